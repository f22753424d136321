"""Builds an output's index from its runs' manifests.

In a bucket, `index.json` keeps a copy of the manifests, which saves a request for each run.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from cpfe_ray.errors import InputError
from cpfe_ray.report.run.html import render_index
from cpfe_ray.report.tables import index_csv
from cpfe_ray.result.manifest import Run, is_readable, runs_of
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_Manifests = dict[str, dict[str, Any]]  # by folder, newest first

# How each of the index's files starts, in every release.
_INDEX_PATTERNS = {
    "index.html": rb"<!doctype html>.{0,500}<title>Cross-platform audits</title>",
    "index.csv": rb"run_id,time,model,revision,precision,reference,|\r\n\Z",
    "index.json": rb'\[\{"schema_version": \d+, "run_id": |\[\]\Z',
}


class History(NamedTuple):
    """The complete runs in an output folder, and the damaged ones."""

    runs: list[Run]  # the newest first
    damaged: list[Location]  # the folders of runs whose manifests cannot be read


def check_output(output: Location) -> None:
    """Refuse an output that cannot be written, or in which a file of the user's would be lost."""
    runs.check_writable(output, "output")
    _refuse_users_files(output)


def refresh_index(output: Location) -> None:
    """Rewrite an output's index files, so that they list every complete run."""
    _refuse_users_files(output)
    known, indexed = _cached_manifests(output), None
    # Storage offers no lock, so look again afterwards: another run may have finished meanwhile.
    while (found := _complete_runs(known, (output / "runs").children())) != indexed:
        past = runs_of(list(found.items()))
        (output / "index.html").write(render_index(past).encode())
        (output / "index.csv").write(index_csv(past))
        if not output.is_local:
            (output / "index.json").write(json.dumps(list(found.values())).encode())
        known = indexed = found


def history_in(output: Location) -> History:
    """Read the manifests of all the runs in an output folder."""
    folders = (output / "runs").children()
    found = _complete_runs(_cached_manifests(output), folders)
    others = (each for each in folders if each.name not in found)
    # A run may have finished since its manifest was looked for.
    damaged = [f for f in others if runs.claims_to_be_finished(f) and not _manifest_of(f)]
    return History(runs_of(list(found.items())), damaged)


def _refuse_users_files(output: Location) -> None:
    """Refuse an output that has a file of the user's under one of the index's names."""
    for name, pattern in _INDEX_PATTERNS.items():
        if name == "index.json" and output.is_local:  # it is written only in buckets
            continue
        try:
            content = (output / name).read()
            is_ours = not content or bool(re.match(pattern, content, re.DOTALL))
        except FileNotFoundError:
            continue
        except IsADirectoryError:
            is_ours = False
        if not is_ours:
            raise InputError(
                f"{output / name} was not written by cpfe_ray, and its index would replace it. "
                "Set output to a folder of its own, or move that file."
            )


def _cached_manifests(output: Location) -> _Manifests:
    """Return the manifests that a bucket's `index.json` holds, by run id.

    A renamed folder matches no id and so is read again, as its name may pass to another run.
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


def _complete_runs(known: _Manifests, folders: Sequence[Location]) -> _Manifests:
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
