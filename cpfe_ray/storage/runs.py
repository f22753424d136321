"""The layout of an output: `runs/<run id>/`, where a run exists once its manifest does."""

import errno
import hashlib
import json
import re
import secrets
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cpfe_ray.errors import InputError
from cpfe_ray.storage.location import Location

MANIFEST = "manifest.json"
MANIFEST_VERSION = 2
_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{6}")


def new_run_id() -> str:
    """Sorts by time; the random end keeps simultaneous runs apart."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(3)}"


def run_moment(run_id: str) -> datetime:
    return datetime.strptime(run_id[:15], "%Y%m%dT%H%M%S").replace(tzinfo=UTC)


def run_time(run_id: str) -> str:
    return f"{run_moment(run_id):%Y-%m-%d %H:%M:%S} UTC"


def check_writable(folder: Location, key: str) -> None:
    """Fail now, and not after the work. A refused run leaves no new folder behind."""
    try:
        if folder.is_local:
            parent = next(p for p in (Path(folder.path), *Path(folder.path).parents) if p.exists())
            tempfile.TemporaryFile(dir=parent).close()
        else:
            _probe(folder)
    except OSError as error:
        causes = {errno.ENOTDIR: "a file is in the way", errno.ENOENT: "there is no such bucket"}
        raise InputError(
            f"{key} {folder} cannot be written: {causes.get(error.errno or 0, error.strerror)}. "
            f"Set {key} to a folder or bucket that you can write to."
        ) from None


def _probe(folder: Location) -> None:
    """Its empty file stays, as publishing deletes nothing."""
    try:
        (folder / ".cpfe_ray").write(b"")
    except PermissionError:  # GCS lets only those who may delete replace an object
        (folder / f".cpfe_ray-{secrets.token_hex(6)}").write(b"")


def written_in(output: Location) -> list[Location]:
    """The output and what is in it, which matters where it is also a folder of inputs."""
    names = "runs", "cache", "to_label", "index.html", "index.csv", "index.json"
    return [output, *(output / name for name in names)]


def new_run(output: Location) -> Location:
    return output / "runs" / new_run_id()


def to_label_file(run: Location) -> Location:
    return run.parent.parent / "to_label" / f"{run.name}.csv"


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
    return manifest if is_manifest(manifest) else None


def is_manifest(value: Any) -> bool:
    match value:
        case {"schema_version": int(), "run_id": str(run_id), "files": dict()}:
            return bool(re.match(r"\d{8}T\d{6}", run_id))
    return False


def _latest(output: Location) -> tuple[Location, dict[str, Any] | None]:
    """By run id. A folder that still has one for its name is read only if it could be the one."""
    latest, its_manifest, latest_id = output, None, ""
    for run in reversed((output / "runs").children()):
        if _RUN_ID.fullmatch(run.name) and run.name < latest_id:
            continue
        if (manifest := read_manifest(run)) and manifest["run_id"] >= latest_id:
            latest, its_manifest, latest_id = run, manifest, manifest["run_id"]
    return latest, its_manifest


def find_run(place: Location) -> tuple[Location, dict[str, str]]:
    """The run at `place`, or an output's latest complete run, with its files' checksums."""
    run = place.parent if place.name == "report.json" else place
    manifest = read_manifest(run)
    if manifest is None:
        run, manifest = _latest(run)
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
        raise InputError(f"{run / name} cannot be read: {error.strerror}.") from None
    if hashlib.sha256(data).hexdigest() != checksum:
        raise InputError(f"{run / name} has changed since it was written. Restore it or run again.")
    return data
