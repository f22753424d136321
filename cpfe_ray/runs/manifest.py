"""The summary of a run in its manifest, so that the index and a search by name read no report."""

from typing import Any

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from cpfe_ray.model.protocol import head_classes
from cpfe_ray.runs import flat, migrations
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.flat import Row
from cpfe_ray.runs.measures import HEADLINE
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.provenance import PRECOMPUTED
from cpfe_ray.runs.verdicts import Estimate

_IN_EVERY_ROW = {"platform", "n"} | {m + end for m in HEADLINE for end in ("", "_low", "_high")}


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
    format: int  # that of the release whose rules judged it
    has_regressed: bool = False  # then its name does not stand for it
    continues_series: bool = False
    accepts_series: bool = False

    @classmethod
    def of(cls, folder: str, manifest: dict[str, Any]) -> "Run":
        return cls(folder, manifest["run_id"], **migrations.headline(manifest["headline"]))

    @property
    def head(self) -> str | None:
        """Return the output of a multi-label model that it audited, judging by its classes."""
        return self.classes[-1] if self.classes == head_classes(self.classes[-1]) else None

    @property
    def is_whole(self) -> bool:
        """Return whether the run evaluated every one of its platforms."""
        return all(row["status"] != "error" for row in self.platforms)


def is_readable(manifest: dict[str, Any]) -> bool:
    """Return whether a manifest has everything that a run needs, under the right keys."""
    try:
        rows = Run.of("", manifest).platforms
        labelled = (row for row in rows if row["status"] != "error" and not row.get("monitored"))
        return all(row.keys() >= _IN_EVERY_ROW for row in labelled)
    except (KeyError, TypeError, ValueError):
        return False


def for_manifest(document: Document) -> dict[str, Any]:
    """Return the summary of a report that goes into its run's manifest."""
    model, accepts = document.provenance.model, document.provenance.accepts_series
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
        "format": document.rules_version,
        "has_regressed": any(map(document.is_worse, document.platforms)) and not accepts,
        "continues_series": document.provenance.continues_series,
        "accepts_series": accepts,
        "platforms": [row_of(platform, document.positive) for platform in document.all_platforms]
        + [{"platform": failed.name, "status": "error"} for failed in document.failed],
    }
    return {"headline": headline}


def row_of(platform: Platform, positive: int | None) -> Row:
    """Return a platform's row in the manifest and in the index."""
    row = {"platform": platform.name} | (_with_labels(platform, positive) if platform.n else {})
    row |= flat.statuses(platform) | flat.traffic(platform, positive)
    if shares := platform.by_class.get("share"):
        row["scored_rows"] = shares[0].n
    return row if platform.threshold is None else row | {"threshold": platform.threshold}


def _with_labels(platform: Platform, positive: int | None) -> Row:
    row = flat.headline(platform) | platform.estimates["accuracy"].flat("accuracy")
    for rate in ("recall", "fpr") if positive is not None else ():
        row |= platform.by_class[rate][positive or 0].flat(rate)
    uses = {
        "weights": platform.sampling and platform.sampling.has_weights,
        "groups": platform.groups,
        "unlabelled rows": platform.unlabelled,
    }
    row["design"] = ", ".join(name for name, is_used in uses.items() if is_used) or None
    row["versus_status"] = platform.versus and platform.status_on("regression")
    row |= {"is_better": True} if platform.is_better else {}
    checks = (check for v in platform.axes.values() if v.is_gate for check in v.checks)
    row |= {"is_past_a_limit": True} if any(not check.inside for check in checks) else {}
    return row | _lowest_di(platform).flat("lowest_di")


def _lowest_di(platform: Platform) -> Estimate:
    """Return the lowest adjusted disparate impact. The raw one stands in where there is none."""
    kinds = (platform.by_class.get(f"disparate_impact{kind}", ()) for kind in ("_adjusted", ""))
    impacts = (a if a.value is not None else raw for a, raw in zip(*kinds, strict=True))
    defined = (each for each in impacts if each.value is not None)
    return min(defined, key=lambda each: each.value or 0, default=Estimate())
