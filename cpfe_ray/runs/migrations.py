"""Opens what any release stored. Nothing else knows of earlier formats."""

import json
from typing import Any

import numpy as np
from pydantic import ValidationError

from cpfe_ray.errors import InputError, first_line, listed
from cpfe_ray.runs.document import SCHEMA_VERSION, Document
from cpfe_ray.runs.measures import HEADLINE
from cpfe_ray.runs.verdicts import WORST_FIRST
from cpfe_ray.stats.intervals import alpha_in_round, critical_value, proportion

Stored = dict[str, Any]

# What format 1 judged by, in the settings that it did not have.
_FORMAT_1_RULES = {
    **dict.fromkeys(("auc_min", "adjusted_f1_drop_max", "recall_min", "precision_min")),
    "equity_on": "both",
    "gates": ["discrimination", "calibration", "equity", "attribution"],
}
_NO_LONGER_READ = "rounds", "baseline_run", "doubted", "new_anchors"
_FORMAT_1_ANSWER = "By version 0.1's rules, which asked joint intervals of a pass too: {}."


def parse(data: bytes, place: str) -> Document:
    """Return the document in a report.json of any released format, or raise InputError."""
    try:
        stored = json.loads(data)
        version = stored["schema_version"]
        if version == 1:
            _from_format_1(stored)
        if version < 4:
            _from_format_3(stored)
        if version <= SCHEMA_VERSION:
            return Document.model_validate(stored)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{place} is not a cpfe_ray report: {first_line(error)}") from None
    raise InputError(f"{place} has format {version}, which is newer than this cpfe_ray. Upgrade.")


def headline(stored: Stored) -> Stored:
    """Return a manifest's summary of its run, with whatever its format lacked filled in."""
    settings = _FORMAT_1_RULES | stored["settings"]
    rows = [_with_accuracy_interval(row, settings["alpha"]) for row in stored["platforms"]]
    kept = {key: value for key, value in stored.items() if key not in _NO_LONGER_READ}
    return {"name": stored["model"], "format": 1} | kept | {"settings": settings, "platforms": rows}


def _from_format_1(stored: Stored) -> None:
    """Add what format 2 has. The statuses stay as they were."""
    stored["settings"] |= _FORMAT_1_RULES
    statuses = (f"{p['comparison']['status']} on {p['name']}" for p in stored["platforms"][1:])
    stored["findings"] = [_FORMAT_1_ANSWER.format(listed(statuses)), *stored["findings"]]
    for platform in stored["platforms"]:
        confusion = np.array(platform["performance"]["confusion"])
        for key, axis in (("class_recall", 1), ("class_precision", 0)):
            counts = zip(confusion.diagonal().tolist(), confusion.sum(axis).tolist(), strict=True)
            platform["performance"][key] = [_share(*c, stored["settings"]["alpha"]) for c in counts]
        for notice in platform["warnings"]:
            notice.setdefault("platform", platform["name"])
            if notice["kind"] in ("swapped_labels", "misnamed_scores"):
                notice.setdefault("severity", "grave")


def _from_format_3(stored: Stored) -> None:
    """Lay out a document of format 2 or 3 as one of format 4. It keeps its sentences."""
    settings, provenance = stored["settings"], stored["provenance"]
    stored |= {"rules_version": stored["schema_version"], "schema_version": SCHEMA_VERSION}
    if former := provenance.pop("former_fingerprint", None):
        provenance["leftovers"] = {"former_fingerprint": former}
    for platform in stored["platforms"]:
        _lay_out_figures(platform, settings["alpha"])
        _lay_out_comparison(platform)
        platform.setdefault("rows", {})
    for platform in stored.get("monitored", ()):
        platform["role"] = "monitored"
        platform["estimates"] = {"distance_from_reference": platform["distance_from_reference"]}
        platform["by_class"] = {"disparate_impact": platform["disparate_impact"]}
    for platform in (*stored["platforms"], *stored.get("monitored", ())):
        platform["alpha"] = alpha_in_round(settings["alpha"], platform.get("round", 1))
        for axis, verdict in platform["axes"].items():
            verdict["is_gate"] = axis in platform.get("gates", settings["gates"])
        gated = (each["status"] for each in platform["axes"].values() if each["is_gate"])
        platform.setdefault("status", min(gated, key=WORST_FIRST.index, default="not_evaluated"))
        platform["answered"] = [k for k, v in platform["axes"].items() if v["status"] == "pass"]
        if platform.get("shares"):
            platform["by_class"]["share"] = platform["shares"]
        if advice := platform.get("advice"):
            advice["remedy"] = advice.get("refit")
        if drift := platform.get("drift"):
            before = [each["before"] for each in drift["shares"].values()]
            _fold(drift, "distance")["shares_before"] = [] if None in before else before


def _lay_out_figures(platform: Stored, alpha: float) -> None:
    own = _fold(_with_accuracy_interval(platform.pop("performance"), alpha), "accuracy")
    own["macro_auc"]["se"], own["accuracy"]["n"] = own["macro_auc_se"], own["n"]
    own.setdefault("class_fpr", _false_positive_rates(own["class_recall"]))
    platform |= own | {
        "estimates": {key: own[key] for key in HEADLINE},
        "by_class": {k: own[f"class_{k}"] for k in ("recall", "precision", "fpr", "f1", "auc")},
    }
    for figures in (each for part in own["slices"] for each in part.get("classes", ())):
        _fold(_fold(figures, "recall"), "fpr")
    if platform.get("policy"):
        _fold(platform["policy"], "recall")


def _lay_out_comparison(platform: Stored) -> None:
    versus, axes = platform.get("versus"), {}
    for each in filter(None, (versus, versus and versus.get("anchor"))):
        each["changes"] = {key: each[key] for key in HEADLINE}
        for changes in (each["changes"], *each.get("classes", {}).values()):
            for change in changes.values():
                change["value"] = change["delta"]
    if not (found := platform.pop("comparison")):
        axes = {"regression": versus, "slices": platform.get("slices_verdict")}
        platform |= {"role": "reference", "axes": {k: dict(v) for k, v in axes.items() if v}}
        return
    platform["fix"] = {"reason": "the run was stored before there were fixes"}
    platform |= found | {"role": "labelled"}
    platform["estimates"] |= {k: v for k, v in found.items() if isinstance(v, dict) and "n" in v}
    names = {"equity": "{}", "error_ratios": "{}_ratio", "adjusted_rates": "rate_{}"}
    for key, name in names.items():
        for of_class in found.get(key, ()):
            for measure, estimate in of_class.items():
                platform["by_class"].setdefault(name.format(measure), []).append(estimate)
    if gaps := found["large_gaps"]:
        found["axes"]["equity"]["notes"] = [f"Large, clear gaps: {'; '.join(gaps)}."]


def _fold(record: Stored, key: str) -> Stored:
    """Turn a record's `key`, `key_low` and `key_high` into one estimate, and return the record."""
    ends = {end: record.get(f"{key}_{end}") for end in ("low", "high")}
    record[key] = {"value": record.get(key)} | ends
    return record


def _share(hits: int, n: int, alpha: float) -> Stored:
    if not n:
        return {"n": 0, "reason": "there is no such row"}
    value, low, high, *_ = proportion(hits, n, critical_value(alpha))
    return {"value": value, "low": low, "high": high, "n": n}


def _with_accuracy_interval(record: Stored, alpha: float) -> Stored:
    if "accuracy" not in record or "accuracy_low" in record:
        return record
    found = _share(round(record["n"] * record["accuracy"]), record["n"], alpha)
    return record | {"accuracy_low": found["low"], "accuracy_high": found["high"]}


def _false_positive_rates(recalls: list[Stored]) -> list[Stored]:
    """Return the rates where they were not stored. Of two classes, each is the other's misses."""
    found = [{"n": 0, "reason": "the run was stored without it"} for _ in recalls]
    for index, other in enumerate(recalls[::-1] if len(recalls) == 2 else ()):
        if other.get("value") is not None:
            ends = {"value": 1 - other["value"], "low": 1 - other["high"], "high": 1 - other["low"]}
            found[index] = other | ends
    return found
