"""Builds an output's index from its runs' manifests.

In a bucket, `index.json` keeps a copy of the manifests, which saves a request for each run.
"""

import json
import re

from cpfe_ray.errors import InputError
from cpfe_ray.report.csv_files import index_csv
from cpfe_ray.report.html import render_index
from cpfe_ray.runs.manifest import Run, cached_manifests, complete_runs
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

# How each of the index's files starts, in every release.
_INDEX_PATTERNS = {
    "index.html": rb"<!doctype html>.{0,500}<title>Cross-platform audits</title>",
    "index.csv": rb"run_id,time,model,revision,precision,reference,|\r\n\Z",
    "index.json": rb'\[\{"schema_version": \d+, "run_id": |\[\]\Z',
}


def check_output(output: Location) -> None:
    """Refuse an output that cannot be written, or in which a file of the user's would be lost."""
    runs.check_writable(output, "output")
    _refuse_users_files(output)


def refresh_index(output: Location) -> None:
    _refuse_users_files(output)
    known, indexed = cached_manifests(output), None
    # Storage offers no lock, so look again afterwards: another run may have finished meanwhile.
    while (found := complete_runs(known, (output / "runs").children())) != indexed:
        past = [Run.of(*each) for each in found.items()]
        (output / "index.html").write(render_index(past).encode())
        (output / "index.csv").write(index_csv(past))
        if not output.is_local:
            (output / "index.json").write(json.dumps(list(found.values())).encode())
        known = indexed = found


def _refuse_users_files(output: Location) -> None:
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
