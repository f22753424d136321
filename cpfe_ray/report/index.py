"""An output's index. In a bucket, `index.json` repeats the manifests, to spare requests."""

import json
from typing import Any

from cpfe_ray.report.html import render_index
from cpfe_ray.report.tables import index_csv
from cpfe_ray.result.past import Run, runs_of
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_Manifests = dict[str, dict[str, Any]]  # by folder, newest first


def refresh_index(output: Location) -> None:
    known, indexed = _remembered(output), None
    # Storage offers no lock, so look again afterwards: another run may have finished meanwhile.
    while (found := _complete_runs(output, known)) != indexed:
        past = runs_of(list(found.items()))
        (output / "index.html").write(render_index(past).encode())
        (output / "index.csv").write(index_csv(past))
        if not output.is_local:
            (output / "index.json").write(json.dumps(list(found.values())).encode())
        known = indexed = found


def past_runs(output: Location) -> list[Run]:
    """The newest first."""
    return runs_of(list(_complete_runs(output, _remembered(output)).items()))


def _remembered(output: Location) -> _Manifests:
    """By run id, so a folder that was renamed is read again: its name may pass to another run."""
    if output.is_local:
        return {}
    try:
        stored = json.loads((output / "index.json").read())
        known = {each["run_id"]: each for each in stored if runs.is_manifest(each)}
    except (FileNotFoundError, ValueError, TypeError):
        return {}
    # A lifecycle rule deletes the oldest runs' files, and may leave their folders.
    for run_id in sorted(known):
        if (output / "runs" / run_id / runs.MANIFEST).is_file():
            break
        del known[run_id]
    return known


def _complete_runs(output: Location, known: _Manifests) -> _Manifests:
    found: list[tuple[str, dict[str, Any]]] = [
        (run.name, manifest | {"files": {}})
        for run in (output / "runs").children()
        if (manifest := known.get(run.name) or runs.read_manifest(run))
        and manifest["schema_version"] <= runs.MANIFEST_VERSION
    ]
    return dict(sorted(found, key=lambda entry: entry[1]["run_id"], reverse=True))
