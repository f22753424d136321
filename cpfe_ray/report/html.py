"""The report and the index as single HTML files: no script, and nothing fetched.

Charts are inline SVG written by the templates, so autoescaping covers them and a page of hundreds
of platforms stays small and quick to write.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from cpfe_ray.config import NULL_TURNS_OFF
from cpfe_ray.console import PLACES
from cpfe_ray.errors import listed
from cpfe_ray.escapes import visible
from cpfe_ray.report import differences
from cpfe_ray.report.examples import Example
from cpfe_ray.report.figures import status_of
from cpfe_ray.report.first_screen import HOW_TO_DRAW, PLATFORMS_ON_SCREEN, FirstScreen
from cpfe_ray.report.history import changes, charts
from cpfe_ray.report.slice_plot import SlicePlot
from cpfe_ray.report.wording import phrases
from cpfe_ray.report.wording.axes import Wording, wording_of
from cpfe_ray.report.wording.weak_spots import kind_of_text
from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.schema import DISCLAIMER, Comparison, Delta, Document, Platform, Versus
from cpfe_ray.storage.runs import run_time

_ROW_BUDGET, _SLICE_BUDGET = 2000, 1000  # classes, and slices, on a page, shared by its platforms


def render_report(
    document: Document, examples: Mapping[str, Sequence[Example]] | None = None
) -> str:
    row_limit = max(4, _ROW_BUDGET // len(document.all_platforms))
    lows = (platform.performance.macro_auc.low for platform in document.platforms)
    config, ranked = document.provenance.config, document.worst_first
    in_page_order = [*(platform for platform, _ in ranked), document.platforms[0]]
    sliced = [platform for platform in in_page_order if platform.performance.slices]
    slice_limit = max(3, _SLICE_BUDGET // max(len(sliced), 1))
    return _template("report").render(
        report=document,
        screen=FirstScreen.of(document),
        examples=examples or {},
        reference=document.platforms[0],
        axes=list(map(wording_of, document.axes)),
        drift=wording_of("drift"),
        ranked=ranked,
        places={p.name: f"p{at}" for at, p in enumerate(in_page_order, 1)}
        | {p.name: f"m{at}" for at, p in enumerate(document.monitored_worst_first, 1)},
        description=(config or {}).get("suite", {}).get("description"),
        row_limit=row_limit,
        shown_classes=lambda platform: _worst_classes(platform, row_limit),
        most_changed=lambda versus: _largest_losses(versus, row_limit),
        sliced=sliced,
        slice_plot=lambda p: SlicePlot.of(p.performance.slices, document.positive, slice_limit),
        searched=[p for p in in_page_order if p.weak_spots],
        worst_confusions=_worst_confusions,
        auc_floor=_scale_start(lows),
        level=f"{100 * (1 - document.settings['alpha']):g}%",
        settings=list(_flat((config or {}) | document.settings)),
    )


def render_index(newest_first: Sequence[Run]) -> str:
    shown = charts.Trends(changes.series_of(newest_first), newest_first)
    return _template("index").render(trends=shown, WIDTH=charts.WIDTH, HEIGHT=charts.HEIGHT)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the settings as they are typed on the command line, without a suite's platforms."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.") if key != "platforms" else ()
        elif isinstance(value, list):
            yield f"{prefix}{key}=[{listed(value)}]"
        elif value is not None or key in NULL_TURNS_OFF or prefix.endswith("label_map."):
            yield f"{prefix}{key}={'null' if value is None else value}"


def _axis_status(document: Document, comparison: Comparison, axis: Wording) -> tuple[str, str]:
    """Return the style and the word for an axis's status. Only a gate is said to pass or fail."""
    status = comparison.axes[axis.name].status
    is_gate = axis.name in document.gates
    if is_gate and axis.name != "drift":
        return status, phrases.STATUS_WORDS[status]
    informs = {"fail": axis.outside, "pass": axis.inside, "inconclusive": "unclear"}
    style = status if is_gate and status != "pass" else "information"
    return style, informs.get(status, phrases.STATUS_WORDS[status])


def _axis_figure(comparison: Comparison, axis: Wording) -> str:
    value = comparison.axes[axis.name].value
    return "" if value is None else axis.figure(value, comparison)


def _scale_start(lows: Iterable[float | None]) -> float:
    """Return where the AUC chart's scale starts: at a round tenth below every interval."""
    return min(math.floor(10 * min((low for low in lows if low is not None), default=0)) / 10, 0.8)


def _worst_classes(platform: Platform, limit: int) -> list[int]:
    """Return up to `limit` of a platform's classes: those that fare worst beside the reference."""
    classes = range(len(platform.performance.class_auc))
    if comparison := platform.comparison:
        ratios = [(each.recall, each.precision) for each in comparison.error_ratios]
        lowest = [
            min((each.value for each in estimates if each.value is not None), default=math.inf)
            for estimates in ratios or ([each.impact] for each in comparison.equity)
        ]
        return sorted(sorted(classes, key=lowest.__getitem__)[:limit])
    return list(classes[:limit])


def _largest_losses(versus: Versus, limit: int) -> list[tuple[str, dict[str, Delta]]]:
    """Return up to `limit` classes and their changes, by their loss of recall or precision."""
    return sorted(
        versus.classes.items(),
        key=lambda each: min(each[1][measure].delta or 0 for measure in ("recall", "precision")),
    )[:limit]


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
        "p_value": phrases.p_value,
        "count": "{:,.0f}".format,
        "run_time": run_time,
        "run_date": lambda run_id: run_time(run_id)[:10],
        "some": phrases.some,
        "points": differences.points,
        "along": lambda value, start=0.0: f"{100 * (value - start) / (1 - start):.1f}%",
    }
    environment.filters.update(filters)
    environment.globals.update(
        DISCLAIMER=DISCLAIMER,
        HOW_TO_DRAW=HOW_TO_DRAW,
        PLACES=PLACES,
        PLATFORMS_ON_SCREEN=PLATFORMS_ON_SCREEN,
        HEADINGS=differences.HEADINGS,
        STATUS_WORDS=phrases.STATUS_WORDS,
        kind_of_text=kind_of_text,
        axis_figure=_axis_figure,
        axis_status=_axis_status,
        status_of=status_of,
    )
    return environment.get_template(f"{name}.html")
