"""A document's results as flat rows, which the data frames, CSV files and manifest share."""

from itertools import zip_longest
from typing import Any

from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.verdicts import Estimate, Record

Row = dict[str, Any]

CHECK_FIGURES = ["value", "low", "high", "limit"]
CHECK_COLUMNS = [
    "platform",
    "axis",
    "measure",
    "class",
    "slice",
    *CHECK_FIGURES,
    "status",
    "is_gate",
]
SLICE_FIGURES = [
    *(rate + end for rate in ("recall", "fpr") for end in ("", "_low", "_high")),
    *("precision", "rest_recall", "rest_fpr", "auc", "bpsn_auc", "bnsp_auc"),
]
SLICE_COLUMNS = ["platform", "column", "value", "n", "status", "class", *SLICE_FIGURES]
_UNDEFINED = Estimate()


def record(fields: Record) -> Row:
    """Return a record's fields, with each estimate as three: its value and its ends."""
    row: Row = {}
    for key, value in fields:
        row |= value.flat(key) if isinstance(value, Estimate) else {key: value}
    return row


def headline(platform: Platform) -> Row:
    """Return a platform's main figures and their intervals. Those that it lacks are None."""
    keys, scaled = ("macro_auc", "macro_f1", "ece", "delta_auc_pct"), platform.recalibration
    found = {key: platform.estimates.get(key, _UNDEFINED) for key in (*keys, "accuracy")}
    if platform.role == "reference" and found["macro_auc"].value is not None:
        found["delta_auc_pct"] = Estimate(value=0.0)
    row: Row = {key: found[key].value for key in keys}
    row |= {"n": platform.n, "accuracy": found["accuracy"].value}
    row["macro_auc_se"] = found["macro_auc"].se
    for key in keys:
        row |= found[key].flat(key)
    return row | {
        "temperature": scaled and scaled.temperature,
        "ece_before_scaling": scaled and scaled.ece_before,
        "ece_after_scaling": scaled and scaled.ece_after,
    }


def statuses(platform: Platform) -> Row:
    row: Row = {f"{axis}_status": verdict.status for axis, verdict in platform.axes.items()}
    if platform.role == "reference":
        shown = row if platform.slices else {k: v for k, v in row.items() if v != "not_evaluated"}
        return {"status": "reference"} | shown
    row = {"status": platform.status, "ready": platform.ready} | row
    if platform.role == "labelled":
        return row
    # A table has no room to explain that a pass on drift alone shows nothing of the model.
    return row | {"monitored": True} | ({"status": "steady"} if platform.status == "pass" else {})


def traffic(platform: Platform, positive: int | None) -> Row:
    """Return the figures that need no labels: the share of flags, and the distances of scores."""
    shares = platform.by_class.get("share")
    row = shares[positive].flat("flag_share") if shares and positive is not None else {}
    if platform.drift:
        row["drift_distance"] = platform.drift.distance.value
    if distance := platform.estimates.get("distance_from_reference"):
        row["distance_from_reference"] = distance.value
    return row


def figures(platform: Platform, positive: int | None) -> Row:
    row = headline(platform) if platform.n else {}
    row |= {key: each.value for key, each in platform.estimates.items()}
    if versus := platform.versus:
        for key, change in versus.changes.items():
            row |= change.flat(f"versus_{key}")
        row |= {"versus_n": versus.n, "versus_broken": versus.broken, "versus_fixed": versus.fixed}
    if platform.policy:
        row |= {f"policy_{k}": v for k, v in record(platform.policy).items() if k != "reason"}
    return row | traffic(platform, positive)


def check_rows(document: Document) -> list[Row]:
    return [
        {
            "platform": platform.name,
            "axis": axis,
            "measure": check.measure,
            "class": None if check.class_index is None else document.classes[check.class_index],
            "slice": check.slice and "=".join(check.slice),
            **dict(check.estimate or _UNDEFINED),
            "limit": check.limit,
            "status": check.status,
            "is_gate": verdict.is_gate,
        }
        for platform in document.all_platforms
        for axis, verdict in platform.axes.items()
        for check in verdict.checks
    ]


def slice_rows(document: Document) -> list[Row]:
    return [
        (record(of_class) if of_class else {})
        | {"platform": platform.name, "column": each.column, "value": each.value}
        | {"n": each.n, "status": each.status, "class": name}
        for platform in document.platforms
        for each in platform.slices
        for name, of_class in zip_longest(document.classes, each.classes)
    ]
