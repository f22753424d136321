"""Gives a report's document to callers as plain dicts and rows."""

import hashlib
import re
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from cpfe_ray.runs.schema import (
    MEASURES,
    ClassEquity,
    Document,
    Estimate,
    MonitoredPlatform,
    Platform,
    SliceClass,
    WeakSpot,
)

if TYPE_CHECKING:
    import pandas as pd

_SLICE_FIGURES = [name for name in SliceClass.model_fields if name not in ("n", "reason")]
SLICE_COLUMNS = ["platform", "column", "value", "n", "status", "class", *_SLICE_FIGURES]


class Result:
    """The accessors of a report, which `CPFEReport` inherits."""

    def __init__(self, _document: Document) -> None:
        self._document = _document

    @property
    def reference(self) -> str:
        return self._document.reference

    @property
    def classes(self) -> list[str]:
        return list(self._document.classes)

    @property
    def performance(self) -> dict[str, dict[str, Any]]:
        found = {
            p.name: {key: value for key, value in headline_row(p).items() if key != "platform"}
            | {
                "class_auc": dict(enumerate(each.value for each in p.performance.class_auc)),
                "class_f1": dict(enumerate(each.value for each in p.performance.class_f1)),
            }
            for p in self._document.platforms
        }
        for platform in self._document.monitored:
            by_class = self._undefined_by_class("class_auc", "class_f1")
            found[platform.name] = dict.fromkeys(found[self.reference]) | {"n": 0} | by_class
        return found

    @property
    def significance(self) -> dict[str, dict[str, Any]]:
        return {
            platform.name: comparison.significance.model_dump(exclude={"reason"})
            for platform, comparison in self._document.compared
        }

    @property
    def equity(self) -> dict[str, dict[str, dict[int, float | None]]]:
        found = {
            platform.name: {
                metric: dict(enumerate(getattr(each, metric).value for each in comparison.equity))
                for metric in ClassEquity.model_fields
            }
            for platform, comparison in self._document.compared
        }
        for each in self._document.monitored:
            raw = {"disparate_impact": dict(enumerate(di.value for di in each.disparate_impact))}
            found[each.name] = self._undefined_by_class(*ClassEquity.model_fields) | raw
        return found

    def _undefined_by_class(self, *measures: str) -> dict[str, dict[int, float | None]]:
        return {measure: dict.fromkeys(range(len(self.classes))) for measure in measures}

    @property
    def attribution(self) -> dict[str, dict[str, dict[int, Any]]]:
        """Return each platform's top tokens and their overlap, if a model with saliency was run."""
        keys = ("top_tokens", "jaccard", "baseline", "p_value")
        return {
            p.name: {
                key: dict(enumerate(each.model_dump()[key] for each in p.attribution))
                for key in (keys if p.comparison else keys[:1])
            }
            for p in self._document.platforms
            if p.attribution
        }

    @property
    def fixes(self) -> dict[str, dict[str, Any]]:
        """Return each platform's temperature and bias, with the results they give on held-out
        folds.
        """
        return {p.name: comparison.fix.model_dump() for p, comparison in self._document.compared}

    @property
    def versus(self) -> dict[str, dict[str, Any]]:
        """Return each platform's comparison with the baseline as a dict, if both runs have it."""
        return {p.name: p.versus.model_dump() for p in self._document.platforms if p.versus}

    @property
    def policy(self) -> dict[str, dict[str, Any]]:
        """Return each platform's threshold for `fpr_max`, with what it finds and wrongly flags."""
        return {p.name: p.policy.model_dump() for p in self._document.platforms if p.policy}

    @property
    def drift(self) -> dict[str, dict[str, Any]]:
        """Return how each platform's traffic has changed since the first run of its series."""
        found = {name: each.model_dump() for name, each in self._document.drifts.items()}
        for platform in self._document.monitored:
            found[platform.name]["distance_from_reference"] = platform.distance_from_reference.value
        return found

    def metrics(self) -> dict[str, float]:
        """Return every defined headline number as `<platform>/<name>`, for `mlflow.log_metrics`."""
        found: dict[str, float] = {}
        for platform in self._document.platforms:
            row = headline_row(platform)
            name = _metric_key(row.pop("platform"))
            for metric, values in class_rates(platform).items():
                keys = (f"{metric}/{_metric_key(each)}" for each in self.classes)
                row |= zip(keys, values, strict=True)
            if comparison := platform.comparison:
                row |= {key: each.value for key, each in comparison.further_estimates.items()}
                row |= {f"status_{s}": comparison.status == s for s in ("pass", "fail")}
            row |= versus_row(platform) | policy_row(platform)
            found |= {f"{name}/{key}": float(v) for key, v in row.items() if v is not None}
        for each in self._document.all_platforms:
            name, row = _metric_key(each.name), traffic_row(each, self._document.positive)
            found |= {f"{name}/{key}": v for key, v in row.items() if v is not None}
        return found

    def deployment_readiness(self) -> dict[str, dict[str, Any]]:
        """Return each platform's verdicts, which are a screening diagnostic and not a decision."""
        return {
            platform.name: comparison.model_dump(include={"ready", "status", "axes"})
            for platform, comparison in self._document.compared
        } | {
            p.name: {"ready": False} | p.model_dump(include={"status", "axes"})
            for p in self._document.monitored
        }

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd  # slow to import, and the command has no use for it

        rows = zip(self._document.all_platforms, self.performance.values(), strict=True)
        frame = pd.DataFrame([{"platform": p.name} | row | status_row(p) for p, row in rows])
        return frame.drop(columns="ready")

    def slices(self) -> "pd.DataFrame":
        """Return a data frame with a row for each platform, slice and class."""
        return _frame(slice_rows(self._document), SLICE_COLUMNS)

    def weak_spots(self) -> "pd.DataFrame":
        """Return a data frame of the words and traits that go with errors, the strongest first."""
        rows = [
            {"platform": platform.name} | spot.model_dump()
            for platform in self._document.platforms
            for spot in (platform.weak_spots.found if platform.weak_spots else ())
        ]
        rows.sort(key=lambda row: row["p_adjusted"])
        return _frame(rows, ["platform", *WeakSpot.model_fields])

    def to_dict(self) -> dict[str, Any]:
        """Return all of report.json: intervals, reasons, slices, warnings and provenance."""
        return self._document.model_dump(mode="json")


def headline_row(platform: Platform) -> dict[str, Any]:
    """Return a platform's main figures and their intervals as one flat row."""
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


def status_row(platform: Platform | MonitoredPlatform) -> dict[str, Any]:
    if isinstance(platform, MonitoredPlatform):
        statuses = {f"{axis}_status": verdict.status for axis, verdict in platform.axes.items()}
        # A table has no room to explain that a pass on drift alone shows nothing of the model.
        status = "steady" if platform.status == "pass" else platform.status
        return {"status": status, "ready": False, **statuses, "monitored": True}
    if not (comparison := platform.comparison):
        verdict = platform.slices_verdict
        return {"status": "reference"} | ({"slices_status": verdict.status} if verdict else {})
    statuses = {f"{axis}_status": verdict.status for axis, verdict in comparison.axes.items()}
    return {"status": comparison.status, "ready": comparison.ready, **statuses}


def versus_row(platform: Platform) -> dict[str, float | None]:
    """Return a platform's changes since the baseline as one flat row, if there is a baseline."""
    if not (versus := platform.versus):
        return {}
    row = {
        f"versus_{name}{suffix}": getattr(getattr(versus, name), key)
        for name in MEASURES
        for key, suffix in (("delta", ""), ("low", "_low"), ("high", "_high"))
    }
    return row | {f"versus_{key}": getattr(versus, key) for key in ("n", "broken", "fixed")}


def traffic_row(
    platform: Platform | MonitoredPlatform, positive: int | None
) -> dict[str, float | None]:
    """Return the figures that need no labels as one flat row: the share of flags, and distances."""
    row: dict[str, float | None] = {}
    if platform.shares and positive is not None:
        flags = platform.shares[positive]
        row |= {
            "flag_share": flags.value,
            "flag_share_low": flags.low,
            "flag_share_high": flags.high,
        }
    if platform.drift:
        row["drift_distance"] = platform.drift.distance
    if isinstance(platform, MonitoredPlatform):
        row["distance_from_reference"] = platform.distance_from_reference.value
    return row


def policy_row(platform: Platform) -> dict[str, float | None]:
    """Return the numbers of a platform's policy as one flat row, if `fpr_max` gave it one."""
    numbers = platform.policy.model_dump(exclude={"reason"}) if platform.policy else {}
    return {f"policy_{key}": value for key, value in numbers.items()}


def slice_rows(document: Document) -> list[dict[str, Any]]:
    """Return a flat row for each platform, slice and class."""
    rows = []
    for platform in document.platforms:
        for each in platform.performance.slices:
            of_slice = each.model_dump(include={"column", "value", "n", "status"})
            for name, figures in zip_longest(document.classes, each.classes):
                own = {key: getattr(figures, key, None) for key in _SLICE_FIGURES}
                rows.append({"platform": platform.name, **of_slice, "class": name, **own})
    return rows


def class_rates(platform: Platform) -> dict[str, list[float | None]]:
    by_measure = platform.performance.class_rates.items()
    return {measure: [each.value for each in estimates] for measure, estimates in by_measure}


def _frame(rows: list[dict[str, Any]], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(rows, columns=columns)
    # A column without any defined figure would otherwise hold None, and not NaN.
    return frame.astype({name: float for name in _SLICE_FIGURES if name in columns})


def _metric_key(name: str) -> str:
    """Return a name that MLflow accepts. An altered one ends in a hash, to stay distinct."""
    safe = re.sub(r"[^\w -]", "_", name, flags=re.ASCII)[:80]
    if name and safe == name:
        return name
    return f"{safe}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"
