"""Opens a report that any release stored."""

import json
from typing import Any

import numpy as np
from pydantic import ValidationError

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.judge.figures import NEVER_PREDICTED, NO_EXAMPLES, estimate
from cpfe_ray.runs.schema import SCHEMA_VERSION, Document
from cpfe_ray.stats.intervals import critical_value, proportion

# What format 1 judged by, in the settings that it did not have.
FORMAT_1_RULES = {
    "auc_min": None,
    "adjusted_f1_drop_max": None,
    "recall_min": None,
    "precision_min": None,
    "equity_on": "both",
    "gates": ["discrimination", "calibration", "equity", "attribution"],
}


def parse(data: bytes, place: str) -> Document:
    """Return the document in a report.json of any released format, or raise InputError."""
    try:
        stored = json.loads(data)
        version = stored["schema_version"]
        if version == 1:
            _complete_format_1(stored)
        if version <= SCHEMA_VERSION:
            for platform in stored["platforms"]:
                add_accuracy_interval(platform["performance"], stored["settings"]["alpha"])
                _add_false_positive_rates(platform["performance"])
            return Document.model_validate(stored)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{place} is not a cpfe_ray report: {first_line(error)}") from None
    raise InputError(f"{place} has format {version}, which is newer than this cpfe_ray. Upgrade.")


def add_accuracy_interval(stored: dict[str, Any], alpha: float) -> None:
    """Add the interval of `accuracy` to a stored record that has the value but not its ends."""
    if "accuracy" in stored and "accuracy_low" not in stored:
        n = stored["n"]
        _, low, high, *_ = proportion(round(n * stored["accuracy"]), n, critical_value(alpha))
        stored |= {"accuracy_low": low, "accuracy_high": high}


def _add_false_positive_rates(performance: dict[str, Any]) -> None:
    """Add `class_fpr` where it was not stored. Of two classes, it is the other one's miss rate."""
    if "class_fpr" in performance:
        return
    recalls = performance["class_recall"]
    found = [{"n": 0, "reason": "the run was stored without it"} for _ in recalls]
    for index, other in enumerate(recalls[::-1] if len(recalls) == 2 else ()):
        if other["value"] is not None:
            ends = {"value": 1 - other["value"], "low": 1 - other["high"], "high": 1 - other["low"]}
            found[index] = other | ends
    performance["class_fpr"] = found


def _complete_format_1(stored: dict[str, Any]) -> None:
    """Add what later formats have to a document of format 1. Its statuses stay as they were."""
    stored["settings"] |= FORMAT_1_RULES
    z = critical_value(stored["settings"]["alpha"])
    for platform in stored["platforms"]:
        performance = platform["performance"]
        confusion = np.array(performance["confusion"])
        for key, axis, why in (
            ("class_recall", 1, NO_EXAMPLES),
            ("class_precision", 0, NEVER_PREDICTED),
        ):
            counts = zip(confusion.diagonal().tolist(), confusion.sum(axis).tolist(), strict=True)
            found = (estimate(proportion(h, n, z) if n else why, n) for h, n in counts)
            performance[key] = [each.model_dump() for each in found]
        for notice in platform["warnings"]:
            notice.setdefault("platform", platform["name"])
            if notice["kind"] in ("swapped_labels", "misnamed_scores"):
                notice.setdefault("severity", "grave")
