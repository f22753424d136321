"""Writes reports and the index as CSV, with cells that a spreadsheet will not run as formulas."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from cpfe_ray.escapes import visible
from cpfe_ray.runs.accessors import (
    SLICE_COLUMNS,
    class_rates,
    headline_row,
    policy_row,
    slice_rows,
    status_row,
    traffic_row,
    versus_row,
)
from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.schema import ClassEquity, Document, MonitoredPlatform, Platform
from cpfe_ray.storage.runs import run_time

_NEWEST = (
    "recall",
    "fpr",
    "threshold",
    "slices_status",
    "drift_",
    "distance_",
    "flag_share",
    "monitored",
    "scored_rows",
)
_LATER_STATUSES = "regression_status", "slices_status", "drift_status", "monitored"


def metrics_csv(document: Document) -> bytes:
    """Return a run's `metrics.csv`, which has a row for each platform.

    Columns keep their positions from release to release, so newer ones come last.
    """
    rows = [
        headline_row(platform) | status_row(platform) | _details(platform, document.classes)
        for platform in document.platforms
    ]
    rows += [_monitored_row(platform, document.classes) for platform in document.monitored]
    rows += [{"platform": f.name, "status": "error", "cause": f.cause} for f in document.failed]
    rows = [row | {"notice": document.notice} for row in rows]
    first = [name for name in _columns(rows) if name not in _LATER_STATUSES]
    later = [_later_details(platform, document.classes) for platform in document.platforms]
    last = [_by_class(p, "fpr", document.classes) | policy_row(p) for p in document.platforms]
    statuses = [name for name in _columns(rows) if name == "regression_status"]
    columns = [*first, *_columns(later), *statuses, *_columns(last), *_columns(rows)]
    for row, details, newest in zip(rows, later, last, strict=False):  # the others have none
        row |= details | newest
    traffic = [_traffic(platform, document) for platform in document.all_platforms]
    for row, details in zip(rows, traffic, strict=False):
        row |= details
    columns += _columns(traffic)
    return _report_csv(rows, list(dict.fromkeys(columns)))


def slices_csv(document: Document) -> bytes:
    """Return a run's `slices.csv`, which has a row for each platform, slice and class."""
    return _report_csv(slice_rows(document), SLICE_COLUMNS)


def index_csv(newest_first: Sequence[Run]) -> bytes:
    """Return an output's `index.csv`, which has a row for each platform of each run."""
    rows = [
        {
            "run_id": run.run_id,
            "time": run_time(run.run_id),
            "model": run.model,
            "revision": run.revision,
            "precision": run.settings.get("precision"),
            "reference": run.reference,
            "reference_fingerprint": run.reference_fingerprint,
            "classes": "|".join(run.classes),
            **row,
            "name": run.name,
        }
        for run in newest_first
        for row in run.platforms
    ]
    # Columns keep their positions from release to release, so newer ones come last.
    return _report_csv(rows, sorted(_columns(rows), key=lambda name: name.startswith(_NEWEST)))


def _report_csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> bytes:
    """Return the rows as CSV, with control characters escaped."""
    return visible(to_csv(rows, columns).decode(), keep_layout=True).encode()


def to_csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> bytes:
    """Return the rows as UTF-8 CSV, with these columns or else with all that the rows have."""
    columns = columns or _columns(rows)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_escape_formula(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode()


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return every key of the rows, in the order of the row that has the most."""
    return list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))


def _details(platform: Platform, classes: Sequence[str]) -> dict[str, Any]:
    """Return a platform's further columns: its z test, and its figures for each class."""
    comparison = platform.comparison
    row: dict[str, Any] = {}
    if comparison:
        row |= comparison.significance.model_dump(include={"z", "p_value", "p_adjusted"})
    for index, name in enumerate(classes):
        row[f"auc[{name}]"] = platform.performance.class_auc[index].value
        row[f"f1[{name}]"] = platform.performance.class_f1[index].value
        if comparison:
            for metric in ClassEquity.model_fields:
                row[f"{metric}[{name}]"] = getattr(comparison.equity[index], metric).value
        if comparison and platform.attribution:
            row[f"jaccard[{name}]"] = platform.attribution[index].jaccard
            row[f"jaccard_baseline[{name}]"] = platform.attribution[index].baseline
    return row


def _monitored_row(platform: MonitoredPlatform, classes: Sequence[str]) -> dict[str, Any]:
    impacts = zip(classes, platform.disparate_impact, strict=True)
    by_class = {f"disparate_impact[{name}]": each.value for name, each in impacts}
    return {"platform": platform.name, "n": 0} | status_row(platform) | by_class


def _traffic(platform: Platform | MonitoredPlatform, document: Document) -> dict[str, Any]:
    """Return a platform's columns that need no labels. A run of format 1 or 2 has none."""
    shares = zip(document.classes, platform.shares, strict=False)
    by_class = {f"share[{name}]": each.value for name, each in shares}
    return by_class | traffic_row(platform, document.positive)


def _later_details(platform: Platform, classes: Sequence[str]) -> dict[str, Any]:
    """Return a platform's later columns: class rates, advice, and any baseline comparison."""
    row: dict[str, Any] = {}
    for metric in ("recall", "precision"):
        row |= _by_class(platform, metric, classes)
    if comparison := platform.comparison:
        row |= {name: each.value for name, each in comparison.further_estimates.items()}
        row["action"] = comparison.advice and comparison.advice.action
    if platform.versus:
        row |= versus_row(platform) | {"versus_status": platform.versus.status}
    return row


def _by_class(platform: Platform, metric: str, classes: Sequence[str]) -> dict[str, Any]:
    values = zip(classes, class_rates(platform)[metric], strict=True)
    return {f"{metric}[{name}]": value for name, value in values}


def _escape_formula(cell: Any) -> Any:
    """Return the cell, after an apostrophe if a spreadsheet would take it for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
