"""Opens a report that any release stored."""

import json
from typing import Any

import numpy as np
from pydantic import ValidationError

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.result.estimates import class_precisions, class_recalls
from cpfe_ray.result.schema import SCHEMA_VERSION, Document
from cpfe_ray.stats.intervals import critical_value, proportion
from cpfe_ray.stats.rates import Rates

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
    try:
        stored = json.loads(data)
        version = stored["schema_version"]
        if version == 1:
            _complete_format_1(stored)
        if version <= SCHEMA_VERSION:
            for platform in stored["platforms"]:
                add_accuracy_interval(platform["performance"], stored["settings"]["alpha"])
            return Document.model_validate(stored)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{place} is not a cpfe_ray report: {first_line(error)}") from None
    raise InputError(f"{place} has format {version}, which is newer than this cpfe_ray. Upgrade.")


def add_accuracy_interval(stored: dict[str, Any], alpha: float) -> None:
    """To a record with `n` and `accuracy` that was stored without it."""
    if "accuracy" in stored and "accuracy_low" not in stored:
        n = stored["n"]
        _, low, high, *_ = proportion(round(n * stored["accuracy"]), n, critical_value(alpha))
        stored |= {"accuracy_low": low, "accuracy_high": high}


def _complete_format_1(stored: dict[str, Any]) -> None:
    """Only adds. The statuses stay those that were given."""
    stored["settings"] |= FORMAT_1_RULES
    z = critical_value(stored["settings"]["alpha"])
    for platform in stored["platforms"]:
        performance = platform["performance"]
        confusion = np.array(performance["confusion"])
        performance["class_recall"] = class_recalls(Rates(confusion), confusion.sum(axis=1), z)
        performance["class_precision"] = class_precisions(Rates(confusion), confusion.sum(0), z)
        for notice in platform["warnings"]:
            notice.setdefault("platform", platform["name"])
            if notice["kind"] in ("swapped_labels", "misnamed_scores"):
                notice.setdefault("severity", "grave")
