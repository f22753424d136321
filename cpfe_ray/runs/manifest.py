"""What a run's manifest says of it, so that finding earlier runs and the index read no report."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_IN_EVERY_ROW = {"platform", "n"} | {m + end for m in HEADLINE for end in ("", "_low", "_high")}
_Manifests = dict[str, dict[str, Any]]  # by folder, newest first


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
    try:
        rows = Run.of("", manifest).platforms
        labelled = (row for row in rows if row["status"] != "error" and not row.get("monitored"))
        return all(row.keys() >= _IN_EVERY_ROW for row in labelled)
    except (KeyError, TypeError, ValueError):
        return False


def for_manifest(document: Document) -> dict[str, Any]:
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


class History(NamedTuple):
    """The complete runs in an output folder, and the damaged ones."""

    output: Location
    runs: list[Run]  # the newest first
    damaged: list[Location]  # the folders of runs whose manifests cannot be read

    def named(self, name: str) -> list[Run]:
        return [run for run in self.runs if run.name == name]

    def has_series(self, name: str) -> bool:
        return any(run.continues_series or run.accepts_series for run in self.named(name))

    def folder_of(self, run: Run) -> Location:
        return self.output / "runs" / run.folder


def history_in(output: Location) -> History:
    folders = (output / "runs").children()
    found = complete_runs(cached_manifests(output) if folders else {}, folders)
    others = (each for each in folders if each.name not in found)
    # A run may have finished since its manifest was looked for.
    damaged = [f for f in others if runs.claims_to_be_finished(f) and not _manifest_of(f)]
    return History(output, [Run.of(*each) for each in found.items()], damaged)


def cached_manifests(output: Location) -> _Manifests:
    """Return the manifests that a bucket's `index.json` holds, by run id; none for local output.

    They are not kept by folder, as a folder can be renamed and its name given to another run. So a
    renamed folder's manifest is always read again.
    """
    if output.is_local:
        return {}
    try:
        stored = json.loads((output / "index.json").read())
        known = {each["run_id"]: each for each in stored if _is_usable(each)}
    except (FileNotFoundError, ValueError, TypeError):
        return {}
    # A lifecycle rule deletes the oldest runs' files, and may leave their folders.
    for run_id in sorted(known):
        if (output / "runs" / run_id / runs.MANIFEST).is_file():
            break
        del known[run_id]
    return known


def complete_runs(known: _Manifests, folders: Sequence[Location]) -> _Manifests:
    """Return the folders' manifests, newest first, reading only those that are not `known`."""
    found: list[tuple[str, dict[str, Any]]] = [
        (run.name, manifest | {"files": {}})
        for run in folders
        if (manifest := known.get(run.name) or _manifest_of(run))
    ]
    return dict(sorted(found, key=lambda entry: entry[1]["run_id"], reverse=True))


def _manifest_of(run: Location) -> dict[str, Any] | None:
    manifest = runs.read_manifest(run)
    return manifest if _is_usable(manifest) else None


def _is_usable(manifest: Any) -> bool:
    return runs.is_manifest(manifest) and runs.is_intact(manifest) and is_readable(manifest)
