"""A report as flat rows, and rows as CSV that a spreadsheet will not run."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from cpfe_ray.report.schema import AXES, ClassEquity, Document, Estimate, Platform


def headline_row(platform: Platform) -> dict[str, Any]:
    performance, comparison = platform.performance, platform.comparison
    no_change = None if performance.macro_auc.value is None else 0.0
    estimates = {
        "macro_auc": performance.macro_auc,
        "macro_f1": performance.macro_f1,
        "ece": performance.ece,
        "delta_auc_pct": comparison.delta_auc_pct if comparison else Estimate(value=no_change, n=0),
    }
    return {
        "platform": platform.name,
        **{name: each.value for name, each in estimates.items()},
        "n": performance.n,
        "accuracy": performance.accuracy,
        "macro_auc_se": performance.macro_auc_se,
        **{
            f"{name}_{end}": getattr(each, end)
            for name, each in estimates.items()
            for end in ("low", "high")
        },
        "temperature": performance.recalibration.temperature,
        "ece_before_scaling": performance.recalibration.ece_before,
        "ece_after_scaling": performance.recalibration.ece_after,
    }


def status_row(platform: Platform) -> dict[str, Any]:
    if not (comparison := platform.comparison):
        return {"status": "reference"}
    statuses = {f"{axis}_status": comparison.axes[axis].status for axis in AXES}
    return {"status": comparison.status, "ready": comparison.ready, **statuses}


def metrics_csv(document: Document) -> bytes:
    rows = [
        headline_row(platform) | status_row(platform) | _details(platform, document.classes)
        for platform in document.platforms
    ]
    rows += [{"platform": f.name, "status": "error", "cause": f.cause} for f in document.failed]
    return to_csv([row | {"notice": document.notice} for row in rows])


def to_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    columns = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode()


def _details(platform: Platform, classes: Sequence[str]) -> dict[str, Any]:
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


def _inert(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
