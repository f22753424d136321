"""The summary of a run in its manifest, so that the index and a search by name read no report."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from cpfe_ray.runs.accessors import headline_row, status_row, traffic_row
from cpfe_ray.runs.migrations import FORMAT_1_RULES, add_accuracy_interval
from cpfe_ray.runs.schema import (
    MEASURES,
    PRECOMPUTED,
    Document,
    Estimate,
    MonitoredPlatform,
    Platform,
)

Row = dict[str, Any]

_IN_EVERY_ROW = {"platform", "n"} | {m + end for m in MEASURES for end in ("", "_low", "_high")}


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Run:
    """One earlier run, as its manifest describes it."""

    folder: str
    run_id: str
    name: str
    model: str
    revision: str | None
    reference: str
    reference_fingerprint: str
    classes: list[str]
    settings: dict[str, Any]
    platforms: list[Row]
    format: int = 1
    has_regressed: bool = False
    continues_series: bool = False
    baseline_run: str | None = None
    doubted: list[str] = field(default_factory=list)  # the platforms whose input was in doubt
    new_anchors: list[str] = field(default_factory=list)  # the platforms whose anchor it became
    rounds: dict[str, int] = field(default_factory=dict)  # of labelling, where past the first

    @property
    def evaluated(self) -> list[str]:
        """Return the platforms that the run evaluated with labels."""
        return [row["platform"] for row in self.platforms if "accuracy" in row]

    @cached_property
    def rows_with_traffic(self) -> dict[str, Row]:
        """Return the rows of the platforms whose traffic the run stored, by name."""
        return {row["platform"]: row for row in self.platforms if row.get("scored_rows")}

    @property
    def is_whole(self) -> bool:
        """Return whether the run evaluated every one of its platforms."""
        return all(row["status"] != "error" for row in self.platforms)


def is_judged_on_drift(run: Run, row: Row) -> bool:
    """Return whether a platform's status in a run says nothing of how well the model works."""
    return bool(row.get("monitored")) or run.settings["gates"] == ["drift"]


def last_failure_with_labels(oldest_first: Sequence[tuple[Run, Row]]) -> str | None:
    """Return the id of the last run with a verdict on a platform's labels, if that is a fail."""
    for run, row in reversed(oldest_first):
        if row["status"] in ("pass", "fail") and not is_judged_on_drift(run, row):
            return run.run_id if row["status"] == "fail" else None
    return None


def for_manifest(document: Document) -> dict[str, Any]:
    """Return the summary of a report that goes into its run's manifest."""
    model = document.provenance.model
    settings: dict[str, Any] = dict(document.settings)
    if model and document.provenance.config:
        attribution = document.provenance.config["attribution"]
        settings |= {"precision": model.precision, "max_length": model.max_length}
        settings |= {f"attribution.{key}": value for key, value in attribution.items()}
    headline = {
        "name": document.model_name,
        "model": model.name if model else PRECOMPUTED,
        "revision": model.revision if model else None,
        "reference": document.reference,
        "reference_fingerprint": document.platforms[0].fingerprint,
        "classes": document.classes,
        "settings": settings,
        "format": document.schema_version,
        "has_regressed": _has_regressed(document),
        "continues_series": document.provenance.continues_series,
        "baseline_run": document.provenance.baseline_run,
        "doubted": [p.name for p in document.platforms if p.doubts],
        "new_anchors": [p.name for p in document.platforms if p.is_new_anchor],
        "rounds": {p.name: p.round for p in document.platforms if p.round > 1},
        "platforms": [
            headline_row(p)
            | status_row(p)
            | _further(p, document.positive)
            | _traffic(p, document.positive)
            for p in document.platforms
        ]
        + [
            {"platform": p.name} | status_row(p) | _traffic(p, document.positive)
            for p in document.monitored
        ]
        + [{"platform": failed.name, "status": "error"} for failed in document.failed],
    }
    return {"headline": headline}


def runs_of(manifests: Sequence[tuple[str, dict[str, Any]]]) -> list[Run]:
    """Return a Run for each pair of a folder's name and its manifest."""
    return [_completed(folder, each["run_id"], each["headline"]) for folder, each in manifests]


def is_readable(manifest: dict[str, Any]) -> bool:
    """Return whether a manifest has everything that a run needs, under the right keys."""
    try:
        run = _completed("", manifest["run_id"], manifest["headline"])
        labelled = (
            row for row in run.platforms if row["status"] != "error" and not row.get("monitored")
        )
        return all(row.keys() >= _IN_EVERY_ROW for row in labelled)
    except (KeyError, TypeError, ValueError):
        return False


def _completed(folder: str, run_id: str, headline: dict[str, Any]) -> Run:
    """Return a manifest's run, with whatever its format lacked filled in."""
    settings, rows = FORMAT_1_RULES | headline["settings"], list(map(dict, headline["platforms"]))
    for row in rows:
        add_accuracy_interval(row, settings["alpha"])
    given: dict[str, Any] = (
        {"name": headline["model"]} | headline | {"settings": settings, "platforms": rows}
    )
    return Run(folder, run_id, **given)


def _has_regressed(document: Document) -> bool:
    """Return whether a run is worse than its baseline, so that `baseline=<name>` must skip it.

    With a regression gate and fail_on=inconclusive, it counts as worse unless shown to be no worse.
    """
    statuses = {p.versus.status if p.versus else None for p in document.platforms}
    is_strict = (document.provenance.config or {}).get("fail_on") == "inconclusive"
    if is_strict and "regression" in document.gates and statuses != {None}:
        return statuses != {"pass"}
    return "fail" in statuses


def _further(platform: Platform, positive: int | None) -> Row:
    """Return the columns of a platform's row that only the index uses."""
    performance, sampling, lowest = platform.performance, platform.sampling, _lowest_di(platform)
    uses = {
        "weights": sampling and sampling.has_weights,
        "groups": platform.groups,
        "unlabelled rows": platform.unlabelled,
    }
    row: Row = {
        "accuracy_low": performance.accuracy_low,
        "accuracy_high": performance.accuracy_high,
        "lowest_di": lowest.value,
        "lowest_di_low": lowest.low,
        "lowest_di_high": lowest.high,
        "design": ", ".join(name for name, is_used in uses.items() if is_used) or None,
        "versus_status": platform.versus and platform.versus.status,
    }
    if positive is not None:
        for measure in ("recall", "fpr"):
            rate = performance.class_rates[measure][positive]
            row |= {measure: rate.value, f"{measure}_low": rate.low, f"{measure}_high": rate.high}
    return row


def _traffic(platform: Platform | MonitoredPlatform, positive: int | None) -> Row:
    """Return the columns of a platform's row that need no labels."""
    row: Row = traffic_row(platform, positive)
    row |= {"scored_rows": platform.shares[0].n} if platform.shares else {}
    return row if platform.threshold is None else row | {"threshold": platform.threshold}


def _lowest_di(platform: Platform) -> Estimate:
    impacts = [each.impact for each in platform.comparison.equity] if platform.comparison else []
    defined = (each for each in impacts if each.value is not None)
    return min(defined, key=lambda each: each.value or 0, default=Estimate(n=0))
