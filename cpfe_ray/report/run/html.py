"""The report and the index as single HTML files: no script, and nothing fetched.

Charts are inline SVG written by the templates, so autoescaping covers them and a page of hundreds
of platforms stays small and quick to write.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from cpfe_ray import axes
from cpfe_ray.axes.plain import percent, some
from cpfe_ray.axes.significance import p_value
from cpfe_ray.config import NULL_TURNS_OFF
from cpfe_ray.errors import listed
from cpfe_ray.escapes import visible
from cpfe_ray.report.history import changes, charts
from cpfe_ray.report.run import differences, words
from cpfe_ray.report.run.first_screen import FITTING, FirstScreen
from cpfe_ray.result.manifest import Run
from cpfe_ray.result.schema import DISCLAIMER, Document, Platform
from cpfe_ray.storage.runs import run_time

_ROW_BUDGET = 2000  # per-class or per-slice rows on a page, shared among its platforms


class Example(NamedTuple):
    """A row that the model got wrong."""

    confidence: float
    id: str
    label: str
    predicted: str
    text: str | None
    is_broken: bool  # the baseline got it right


def render_report(
    document: Document, examples: Mapping[str, Sequence[Example]] | None = None
) -> str:
    row_limit = max(4, _ROW_BUDGET // len(document.platforms))
    lows = (platform.performance.macro_auc.low for platform in document.platforms)
    config, ranked = document.provenance.config, axes.worst_first(document)
    in_page_order = [*(platform for platform, _ in ranked), document.platforms[0]]
    return _template("report").render(
        report=document,
        screen=FirstScreen.of(document),
        examples=examples or {},
        reference=document.platforms[0],
        axes=axes.held_by(document),
        ranked=ranked,
        places={p.name: at for at, p in enumerate(in_page_order, 1)},
        description=(config or {}).get("suite", {}).get("description"),
        row_limit=row_limit,
        shown_classes=lambda platform: _worst_classes(platform, row_limit),
        worst_confusions=_worst_confusions,
        auc_floor=_axis_floor(lows),
        level=f"{100 * (1 - document.settings['alpha']):g}%",
        settings=list(_flat((config or {}) | document.settings)),
    )


def render_index(newest_first: Sequence[Run]) -> str:
    shown = charts.Trends(changes.series_of(newest_first), newest_first)
    return _template("index").render(
        trends=shown, MEASURES=changes.MEASURES, WIDTH=charts.WIDTH, HEIGHT=charts.HEIGHT
    )


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """As on the command line. The inputs' table has a suite's platforms."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.") if key != "platforms" else ()
        elif isinstance(value, list):
            yield f"{prefix}{key}=[{listed(value)}]"
        elif value is not None or key in NULL_TURNS_OFF or prefix.endswith("label_map."):
            yield f"{prefix}{key}={'null' if value is None else value}"


def _axis_floor(lows: Iterable[float | None]) -> float:
    """Where an AUC axis starts: a tenth below every interval, so that none is cut."""
    return min(math.floor(10 * min((low for low in lows if low is not None), default=0)) / 10, 0.8)


def _worst_classes(platform: Platform, limit: int) -> list[int]:
    classes = range(len(platform.performance.class_auc))
    if comparison := platform.comparison:
        impacts = [each.impact.value for each in comparison.equity]
        return sorted(sorted(classes, key=lambda c: (impacts[c] is None, impacts[c]))[:limit])
    return list(classes[:limit])


def _worst_confusions(confusion: list[list[float]]) -> list[tuple[float, int, int]]:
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
        loader=jinja2.FileSystemLoader(Path(__file__).parent.parent / "templates"),
        autoescape=True,
        finalize=_with_visible_controls,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {
        "number": words.number,
        "percent": lambda share: "n/a" if share is None else percent(share),
        "listed": listed,
        "p_value": p_value,
        "count": "{:,.0f}".format,
        "run_time": run_time,
        "run_date": lambda run_id: run_time(run_id)[:10],
        "some": some,
        "points": differences.points,
        "along": lambda value, start=0.0: f"{100 * (value - start) / (1 - start):.1f}%",
    }
    environment.filters.update(filters)
    environment.globals.update(
        DISCLAIMER=DISCLAIMER,
        PLACES=words.PLACES,
        WORDS=words.STATUS_WORDS,
        FITTING=FITTING,
        HEADINGS=differences.HEADINGS,
        axis_figure=words.axis_figure,
        axis_status=words.axis_status,
    )
    return environment.get_template(f"{name}.html")
