"""Writes and finds runs. A run is `<output>/runs/<run id>/`, and counts once it has a manifest."""

import errno
import hashlib
import json
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cpfe_ray.errors import InputError
from cpfe_ray.storage import unfinished
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.unfinished import MANIFEST

MANIFEST_VERSION = 3
_RESTORE = "Restore it, or remove that run's whole folder and run again."
_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{6}")


def new_run_id() -> str:
    """Return an id that sorts by time, with a random end to keep simultaneous runs apart."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(3)}"


def run_datetime(run_id: str) -> datetime:
    return datetime.strptime(run_id[:15], "%Y%m%dT%H%M%S").replace(tzinfo=UTC)


def run_date(run_id: str) -> str:
    """Return the day of a run, such as 2027-03-09."""
    return f"{run_datetime(run_id):%Y-%m-%d}"


def run_time(run_id: str) -> str:
    """Return the time in a run's id as text, such as `2026-01-31 09:30:00 UTC`."""
    return f"{run_datetime(run_id):%Y-%m-%d %H:%M:%S} UTC"


def check_writable(folder: Location, key: str) -> None:
    """Refuse a folder that cannot be written, without creating it. `key` names its setting."""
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
    """Write an empty file to a bucket to test access. It stays, as deleting may be denied."""
    with suppress(PermissionError):  # GCS lets only those who may delete replace an object
        if not (folder / ".cpfe_ray").size():  # a file with contents is the user's
            (folder / ".cpfe_ray").write(b"")
            return
    (folder / f".cpfe_ray-{secrets.token_hex(6)}").write(b"")


def output_locations(output: Location) -> list[Location]:
    """Return the output folder and the places in it that the job writes, which are never inputs."""
    names = "runs", "cache", "to_label", "index.html", "index.csv", "index.json"
    return [output, *(output / name for name in names)]


@contextmanager
def new_run(output: Location) -> Iterator[Location]:
    """Yield the folder for a new run, and delete it on exit if it was left unfinished."""
    unfinished.clear_remains(output)
    run = output / "runs" / new_run_id()
    try:
        yield run
    finally:
        unfinished.release(run)


def to_label_file(run: Location) -> Location:
    return (run.parent.parent / "to_label" / f"{run.name}.csv").private()


def write_file(run: Location, name: str, data: bytes) -> str:
    (run / name).write(data)
    return hashlib.sha256(data).hexdigest()


def finish_run(run: Location, checksums: Mapping[str, str], for_index: Mapping[str, Any]) -> None:
    """Write the manifest, which completes the run. `for_index` is what the index will show."""
    manifest = {"schema_version": MANIFEST_VERSION, "run_id": run.name, "files": checksums}
    manifest |= for_index
    manifest["checksum"] = _checksum(manifest)
    (run / MANIFEST).write(json.dumps(manifest, allow_nan=False).encode())


def is_intact(manifest: Mapping[str, Any]) -> bool:
    """Return whether this release knows the manifest's format, and its checksum holds."""
    version = manifest["schema_version"]
    predates_checksums = version < 3 and "checksum" not in manifest
    return version <= MANIFEST_VERSION and (
        predates_checksums or manifest.get("checksum") == _checksum(manifest)
    )


def _checksum(manifest: Mapping[str, Any]) -> str:
    """Hash a manifest, leaving out its run id and its files, which are checked in other ways."""
    covered = {k: v for k, v in manifest.items() if k not in ("run_id", "files", "checksum")}
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def claims_to_be_finished(run: Location) -> bool:
    has_manifest = _RUN_ID.fullmatch(run.name) and (run / MANIFEST).is_file()
    return bool(has_manifest and not unfinished.is_being_written(run))


def damaged_message(run: Location) -> str:
    return (
        f"the manifest of {run} is damaged, or is from a newer cpfe_ray. Restore it or upgrade, "
        "or else remove that whole folder."
    )


def read_manifest(run: Location) -> dict[str, Any] | None:
    """Return a run's manifest, or None if it is missing or malformed."""
    try:
        manifest = json.loads((run / MANIFEST).read())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return manifest if is_manifest(manifest) else None


def is_manifest(value: Any) -> bool:
    match value:
        case {"schema_version": int(), "run_id": str(run_id), "files": dict()}:
            with suppress(ValueError):
                return bool(run_datetime(run_id))
    return False


def _latest(output: Location) -> tuple[Location, dict[str, Any] | None]:
    """Return the folder and manifest, if any, of the run with the latest id, even if renamed."""
    latest, latest_manifest, latest_id = output, None, ""
    for run in reversed((output / "runs").children()):
        if _RUN_ID.fullmatch(run.name) and run.name < latest_id:
            continue
        manifest = read_manifest(run)
        if manifest is None and claims_to_be_finished(run):
            manifest = read_manifest(run)  # it may have been finished meanwhile
            if manifest is None:
                raise InputError(damaged_message(run))
        if manifest and manifest["run_id"] >= latest_id:
            latest, latest_manifest, latest_id = run, manifest, manifest["run_id"]
    return latest, latest_manifest


def find_run(place: Location) -> tuple[Location, dict[str, str]]:
    """Return the folder and checksums of the run at `place`, or of an output's latest run."""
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
    """Return the bytes of one file of a run, or refuse it if it does not match the checksum."""
    try:
        data = (run / name).read()
    except OSError as error:
        raise InputError(f"{run / name} cannot be read: {error.strerror}. {_RESTORE}") from None
    if hashlib.sha256(data).hexdigest() != checksum:
        raise InputError(f"{run / name} has changed since it was written. {_RESTORE}")
    return data
