"""The report and the index as single HTML files: no script, and nothing fetched.

Charts are inline SVG written by the templates, so autoescaping covers them and a page of hundreds
of platforms stays small and quick to write.
"""

import math
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from cpfe_ray.config import NULL_TURNS_OFF
from cpfe_ray.console import PLACES
from cpfe_ray.errors import listed
from cpfe_ray.escapes import visible
from cpfe_ray.limits import MAX_PLATFORMS
from cpfe_ray.notice import grouped, of_group
from cpfe_ray.report import history, overview
from cpfe_ray.report.first_screen import PLATFORMS_ON_SCREEN, first_screen, signed_points
from cpfe_ray.report.wording import phrases, status
from cpfe_ray.report.wording.findings import rare_classes
from cpfe_ray.runs.document import DISCLAIMER, Document
from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.measures import measure_of
from cpfe_ray.runs.platform import Platform, Slice
from cpfe_ray.runs.verdicts import worst_first
from cpfe_ray.storage.runs import run_date, run_time

_ROW_BUDGET, _SLICE_BUDGET = 2000, 1000  # classes, and slices, on a page, shared by its platforms
_MOST_CLASSES = 8  # in one table


class Example(NamedTuple):
    """A row that the model got wrong. Only the page holds it, as it may hold a whole text."""

    confidence: float
    id: str
    label: str
    predicted: str
    text: str | None
    is_broken: bool  # the baseline got it right
    topics: tuple[str, ...] = ()  # the failing slices and the weak spots that it is in


def render_report(
    document: Document, examples: Mapping[str, Sequence[Example]] | None = None
) -> str:
    config = document.provenance.config or {}
    in_page_order = [*document.worst_first, document.platforms[0]]
    lows = (platform.estimates["macro_auc"].low for platform in document.platforms)
    return _template("report").render(
        report=document,
        blocks=first_screen(document, MAX_PLATFORMS),
        examples=examples or {},
        reference=document.platforms[0],
        in_page_order=in_page_order,
        places={platform.name: f"p{at}" for at, platform in enumerate(in_page_order, 1)},
        description=config.get("suite", {}).get("description"),
        row_limit=max(4, _ROW_BUDGET // len(in_page_order)),
        slice_limit=max(3, _SLICE_BUDGET // max(sum(bool(p.slices) for p in in_page_order), 1)),
        auc_floor=_scale_start(lows),
        level=f"{100 * (1 - document.settings['alpha']):g}%",
        settings=list(_flat(config | document.settings)),
    )


def render_index(newest_first: Sequence[Run]) -> str:
    lines = history.lines_of(newest_first)
    marks = {
        (x.points[at].run.run_id, text): x.points[at].run
        for x in lines
        for at, text in x.marks.items()
    }
    latest: dict[str, dict[str, history.Point]] = {}
    for line in sorted(lines, key=lambda line: line.name):
        latest.setdefault(line.name, {})[line.platform] = line.points[-1]
    return _template("index").render(
        overview=overview.Overview.of(latest),
        tally=overview.tally,
        shared_name=posixpath.dirname(posixpath.commonprefix([*latest])) if len(latest) > 1 else "",
        runs=newest_first,
        lines=lines,
        answer=history.answer(lines),
        marks=[(marks[key], key[1]) for key in sorted(marks, reverse=True)],
        charts=history.Charts(lines, newest_first),
        WIDTH=history.WIDTH,
        HEIGHT=history.HEIGHT,
    )


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the settings as they are typed on the command line, without a suite's platforms."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.") if key != "platforms" else ()
        elif isinstance(value, list):
            yield f"{prefix}{key}=[{listed(value)}]"
        elif value is not None or key in NULL_TURNS_OFF or prefix.endswith("label_map."):
            yield f"{prefix}{key}={'null' if value is None else value}"


def _scale_start(lows: Iterable[float | None]) -> float:
    """Return where the AUC chart's scale starts: at a round tenth below every interval."""
    return min(math.floor(10 * min((low for low in lows if low is not None), default=0)) / 10, 0.8)


def _worst_classes(platform: Platform, positive: int | None) -> list[int]:
    """Return the few classes that a platform's tables show: those with most errors, or answers."""
    if positive is not None:
        return [0, 1]
    if not platform.n:
        shares = [each.value or 0 for each in platform.by_class["share"]]
        return sorted(range(len(shares)), key=lambda at: -shares[at])[:_MOST_CLASSES]
    errors, present = platform.errors, (at for at, row in enumerate(platform.confusion) if any(row))
    return sorted(present, key=lambda at: -errors[at])[:_MOST_CLASSES]


def _worst_slices(
    platform: Platform, positive: int | None, limit: int
) -> tuple[list[Slice], float]:
    """Return up to `limit` slices, the worst first, and where their scale of false flags ends."""
    shown = sorted(platform.slices, key=lambda each: (not each.regressed, each.rank))[:limit]
    judged = (each for each in shown if each.classes)
    plotted = (s.classes[s.worst_class if positive is None else positive] for s in judged)
    highest = max((rate or 0 for c in plotted for rate in (c.fpr.value, c.rest_fpr)), default=0)
    return shown, min(math.floor(15 * highest + 1) / 10, 1)


def _worst_confusions(confusion: list[list[float]]) -> list[tuple[float, int, int]]:
    """Return the commonest errors, each as its count, true class and predicted class."""
    errors = (
        (count, true, predicted)
        for true, row in enumerate(confusion)
        for predicted, count in enumerate(row)
        if count and true != predicted
    )
    return sorted(errors, reverse=True)[:8]


def _with_visible_controls(value: object) -> object:
    # type() keeps what a macro has already marked as HTML from being escaped twice.
    return type(value)(visible(value, keep_layout=True)) if isinstance(value, str) else value


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        finalize=_with_visible_controls,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {
        "number": phrases.number,
        "percent": phrases.percent,
        "listed": listed,
        "shortest": partial(min, key=len),
        "in_table": phrases.in_table,
        "count": "{:,.0f}".format,
        "run_time": run_time,
        "run_date": run_date,
        "some": phrases.some,
        "signed_points": signed_points,
        "measure": lambda key: measure_of(key).title,
        "worst_checks": lambda checks: [each for each in worst_first(checks) if each.estimate],
        "worst_classes": _worst_classes,
        "worst_confusions": _worst_confusions,
        "along": lambda value, start=0.0: f"{100 * (value - start) / (1 - start):.1f}%",
    }
    environment.filters.update(filters)
    environment.globals.update(
        DISCLAIMER=DISCLAIMER,
        PLACES=PLACES,
        PLATFORMS_ON_SCREEN=PLATFORMS_ON_SCREEN,
        kind_of_text=phrases.kind_of_text,
        worst_slices=_worst_slices,
        grouped=grouped,
        of_group=of_group,
        rare_classes=rare_classes,
        shown_status=status.shown_status,
        status_of=status.status_of,
        status_of_axis=status.status_of_axis,
    )
    return environment.get_template(f"{name}.html")
