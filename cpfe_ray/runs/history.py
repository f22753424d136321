"""Finds an output's earlier runs, by reading their manifests."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from cpfe_ray.runs.manifest import Run, is_readable
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_Manifests = dict[str, dict[str, Any]]  # by folder, newest first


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
    """Read the manifests of all the runs in an output folder."""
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
