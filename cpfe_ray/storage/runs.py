"""The layout of an output: `runs/<run id>/`, where a run exists once its manifest does."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact
from cpfe_ray.storage.location import Location

MANIFEST = "manifest.json"
MANIFEST_VERSION = 2


def new_run_id() -> str:
    """Sorts by time; the random end keeps simultaneous runs apart."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(3)}"


def run_time(run_id: str) -> str:
    return f"{datetime.strptime(run_id[:15], '%Y%m%dT%H%M%S'):%Y-%m-%d %H:%M:%S} UTC"


def check_writable(folder: Location, key: str) -> None:
    """Fail now, and not after the work. A refused run leaves no new folder behind."""
    try:
        parent = folder
        while parent.is_local and not Path(parent.path).exists():
            parent = parent.parent
        probe = parent / f".cpfe_ray-{secrets.token_hex(6)}"
        probe.write(b"")
        if probe.is_local:
            Path(probe.path).unlink()
        else:
            probe.delete()
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(
            f"{key} {folder} cannot be written: {cause or first_line(error)}. "
            f"Set {key} to a folder or bucket that you can write to."
        ) from None


def written_in(output: Location) -> list[Location]:
    """The output and what is in it, which matters where it is also a folder of inputs."""
    return [output, *(output / name for name in ("runs", "cache", "index.html", "index.csv"))]


def new_run(output: Location) -> Location:
    return output / "runs" / new_run_id()


def write_file(run: Location, name: str, data: bytes) -> str:
    """Gives the checksum for the manifest."""
    (run / name).write(data)
    return hashlib.sha256(data).hexdigest()


def finish_run(run: Location, checksums: Mapping[str, str], for_index: Mapping[str, Any]) -> None:
    manifest = {"schema_version": MANIFEST_VERSION, "run_id": run.name, "files": checksums}
    (run / MANIFEST).write(json.dumps({**manifest, **for_index}, allow_nan=False).encode())


def read_manifest(run: Location) -> dict[str, Any] | None:
    try:
        manifest = json.loads((run / MANIFEST).read())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    match manifest:
        case {"schema_version": int(), "run_id": str(run_id), "files": dict()}:
            return manifest if re.match(r"\d{8}T\d{6}", run_id) else None
    return None


def complete_runs(output: Location) -> Iterator[tuple[Location, dict[str, Any]]]:
    """Newest first, by run id, since people rename folders."""
    found = [(run, m) for run in (output / "runs").children() if (m := read_manifest(run))]
    return iter(sorted(found, key=lambda entry: entry[1]["run_id"], reverse=True))


def find_run(place: Location) -> tuple[Location, dict[str, str]]:
    """The run at `place`, or an output's latest complete run, with its files' checksums."""
    run = place.parent if place.name == "report.json" else place
    manifest = read_manifest(run)
    if manifest is None:
        run, manifest = next(complete_runs(run), (run, None))
    if manifest is None:
        raise InputError(
            f"{place} holds no complete run. Give an output folder, or a run's folder with its "
            f"{MANIFEST}."
        )
    return run, manifest["files"]


def read_file(run: Location, name: str, checksum: str | None) -> bytes:
    try:
        data = (run / name).read()
    except OSError as error:
        raise InputError(redact(f"{run / name} cannot be read: {first_line(error)}")) from None
    if hashlib.sha256(data).hexdigest() != checksum:
        raise InputError(f"{run / name} has changed since it was written. Restore it or run again.")
    return data
