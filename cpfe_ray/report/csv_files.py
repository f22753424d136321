"""Writes reports and the index as CSV, with cells that a spreadsheet will not run as formulas."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from cpfe_ray.escapes import visible
from cpfe_ray.runs import flat
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.platform import Platform
from cpfe_ray.storage.runs import run_time


def metrics_csv(document: Document) -> bytes:
    rows = [_metrics_row(document, platform) for platform in document.all_platforms]
    rows += [{"platform": f.name, "status": "error", "cause": f.cause} for f in document.failed]
    return _report_csv([row | {"notice": document.notice} for row in rows])


def slices_csv(document: Document) -> bytes:
    return _report_csv(flat.slice_rows(document), flat.SLICE_COLUMNS)


def index_csv(newest_first: Sequence[Run]) -> bytes:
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
    return _report_csv(rows)


def _report_csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> bytes:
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


def _metrics_row(document: Document, platform: Platform) -> flat.Row:
    row = {"platform": platform.name, "n": platform.n} | flat.statuses(platform)
    row |= flat.figures(platform, document.positive)
    advice = None if platform.role == "reference" else platform.advice
    row["action"] = advice and advice.action
    if platform.significance:
        row |= platform.significance.model_dump(include={"z", "p_value", "p_adjusted"})
    if platform.versus:
        row["versus_status"] = platform.status_on("regression")
    by_class = {key: [each.value for each in found] for key, found in platform.by_class.items()}
    if platform.attribution and platform.role != "reference":
        by_class["jaccard"] = [each.jaccard for each in platform.attribution]
        by_class["jaccard_baseline"] = [each.baseline for each in platform.attribution]
    for key, values in by_class.items():
        row |= zip((f"{key}[{name}]" for name in document.classes), values, strict=True)
    return row


def _escape_formula(cell: Any) -> Any:
    """Return the cell, after an apostrophe if a spreadsheet would take it for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
