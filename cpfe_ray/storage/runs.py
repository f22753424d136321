"""The layout of an output: `runs/<run id>/`, where a run exists once its manifest does."""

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
from cpfe_ray.storage import remains
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.remains import MANIFEST

MANIFEST_VERSION = 3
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
    with suppress(PermissionError):  # GCS lets only those who may delete replace an object
        if not (folder / ".cpfe_ray").size():  # or else it is the user's
            (folder / ".cpfe_ray").write(b"")
            return
    (folder / f".cpfe_ray-{secrets.token_hex(6)}").write(b"")


def written_in(output: Location) -> list[Location]:
    """The output and what is in it, which matters where it is also a folder of inputs."""
    names = "runs", "cache", "to_label", "index.html", "index.csv", "index.json"
    return [output, *(output / name for name in names)]


@contextmanager
def new_run(output: Location) -> Iterator[Location]:
    """Give the folder for a new run, and leave nothing of that run unless it is finished."""
    remains.clear_remains(output)
    run = output / "runs" / new_run_id()
    try:
        yield run
    finally:
        remains.release(run)


def to_label_file(run: Location) -> Location:
    return (run.parent.parent / "to_label" / f"{run.name}.csv").private()


def write_file(run: Location, name: str, data: bytes) -> str:
    """Gives the checksum for the manifest."""
    (run / name).write(data)
    return hashlib.sha256(data).hexdigest()


def finish_run(run: Location, checksums: Mapping[str, str], for_index: Mapping[str, Any]) -> None:
    manifest: dict[str, Any] = {
        "schema_version": MANIFEST_VERSION,
        "run_id": run.name,
        "files": checksums,
    }
    manifest |= for_index
    manifest["checksum"] = _checksum(manifest)
    (run / MANIFEST).write(json.dumps(manifest, allow_nan=False).encode())


def is_intact(manifest: Mapping[str, Any]) -> bool:
    """Return whether this release knows the manifest's format, and its checksum holds."""
    version = manifest["schema_version"]
    has_none = version < 3 and "checksum" not in manifest
    return version <= MANIFEST_VERSION and (
        has_none or manifest.get("checksum") == _checksum(manifest)
    )


def _checksum(manifest: Mapping[str, Any]) -> str:
    """Hash a manifest, leaving out its run id and its files, which are checked in other ways."""
    covered = {k: v for k, v in manifest.items() if k not in ("run_id", "files", "checksum")}
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def claims_to_be_finished(run: Location) -> bool:
    """Return whether a folder is named as a run and has a manifest, readable or not."""
    has_manifest = _RUN_ID.fullmatch(run.name) and (run / MANIFEST).is_file()
    return bool(has_manifest and not remains.is_being_written(run))


def damaged(run: Location) -> str:
    return (
        f"the manifest of {run} is damaged, or is from a newer cpfe_ray. Restore it or upgrade, "
        "or else remove that whole folder."
    )


def read_manifest(run: Location) -> dict[str, Any] | None:
    try:
        manifest = json.loads((run / MANIFEST).read())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return manifest if is_manifest(manifest) else None


def is_manifest(value: Any) -> bool:
    match value:
        case {"schema_version": int(), "run_id": str(run_id), "files": dict()}:
            with suppress(ValueError):
                return bool(run_moment(run_id))
    return False


def _latest(output: Location) -> tuple[Location, dict[str, Any] | None]:
    """By run id. A folder that still has one for its name is read only if it could be the one."""
    latest, its_manifest, latest_id = output, None, ""
    for run in reversed((output / "runs").children()):
        if _RUN_ID.fullmatch(run.name) and run.name < latest_id:
            continue
        manifest = read_manifest(run)
        if manifest is None and claims_to_be_finished(run):
            manifest = read_manifest(run)  # it may have been finished meanwhile
            if manifest is None:
                raise InputError(damaged(run))
        if manifest and manifest["run_id"] >= latest_id:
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
