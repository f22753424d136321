"""Opens each kind of store, and handles the ways in which it differs from a disk."""

import errno
import mimetypes
import os
import posixpath
import re
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
from pyarrow import fs

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact
from cpfe_ray.storage.owner import partial_name

_CLIENT_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_")


class Store:
    """A `pyarrow.fs` file system, with what `Location` needs. HDFS uses this class as it is."""

    defaults: ClassVar[dict[str, str]] = {}  # options that are added to the URI
    refusal = "Permission denied"  # a pattern for the errors that are not worth retrying

    def __init__(self, system: fs.FileSystem, root: str) -> None:
        self.system, self.root = system, root

    def path(self, within: str) -> str:
        return self.root.rstrip("/") + within

    def names(self, folder: str) -> set[str]:
        """Return the names of a folder's direct entries; none if it does not exist."""
        found = self.system.get_file_info(fs.FileSelector(folder, allow_not_found=True))
        return {entry.base_name for entry in found}

    def info(self, path: str) -> fs.FileInfo:
        return self.system.get_file_info(path)

    def put(self, path: str, data: bytes | pa.Buffer, is_private: bool = False) -> None:
        """Write a whole file. `is_private` matters only on a disk, where it sets mode 0600."""
        kind = mimetypes.guess_type(path)[0]  # without it, a browser would download a page
        metadata = {"Content-Type": kind} if kind else None
        with self.system.open_output_stream(path, compression=None, metadata=metadata) as stream:
            stream.write(data)

    @classmethod
    def classify(cls, error: Exception) -> tuple[int, str]:
        """Return an errno (EACCES for a refusal, EIO if worth a retry) and the error's cause."""
        text = first_line(error)
        is_final = getattr(error, "errno", None) == errno.EACCES or re.search(cls.refusal, text)
        return errno.EACCES if is_final else errno.EIO, cls.cause(text).rstrip(". ")

    @staticmethod
    def cause(text: str) -> str:
        """Return the part of the client's error message that is worth showing to a user."""
        return text


class Disk(Store):
    """The local disk, where a file is written under a hidden name and then renamed."""

    def put(self, path: str, data: bytes | pa.Buffer, is_private: bool = False) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        partial = Path(_partial(path))
        try:
            partial.touch(0o600 if is_private else 0o666)
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class _Bucket(Store):
    def path(self, within: str) -> str:
        """Return the full path with no slash at either end, as Azure's root may be empty."""
        return super().path(within).strip("/")


class _S3(_Bucket):
    defaults: ClassVar = {"allow_delayed_open": "true"}  # a small file is then one request
    refusal = r"AWS Error (ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS|SIGNATURE|.*status 40[0134])"


class _Gcs(_Bucket):
    defaults: ClassVar = {"retry_limit_seconds": "10"}  # or each call may take 15 minutes
    refusal = r"Status\((PERMISSION_DENIED|UNAUTHENTICATED|INVALID_ARGUMENT|FAILED_PRECONDITION)"

    def info(self, path: str) -> fs.FileInfo:
        """Take a bucket's root for a folder, as the user may lack the permission to ask."""
        return super().info(path) if "/" in path else fs.FileInfo(path, fs.FileType.Directory)

    def names(self, folder: str) -> set[str]:
        """List a folder recursively, as a shallow listing misses folders with no marker object."""
        found = self.system.get_file_info(fs.FileSelector(folder, True, recursive=True))
        return {entry.path[len(folder) + 1 :].partition("/")[0] for entry in found} - {""}

    @staticmethod
    def cause(text: str) -> str:
        return text.rpartition("cloud::Status(")[2].partition(" error_info=")[0]


class _Azure(_Bucket):
    refusal = r"Azure Error: \[\w*\] 40[0134] |Failed to get token"

    def put(self, path: str, data: bytes | pa.Buffer, is_private: bool = False) -> None:
        """Write a whole blob, replacing an existing one by copying a temporary blob over it.

        Opening an existing blob for writing would empty it. A new blob does appear empty until it
        is fully written, which manifests and checksums detect.
        """
        if not len(data) or not self.system.get_file_info(path).is_file:
            super().put(path, data)
            return
        # Use a folder, because deleting a single blob takes leases that other runs wait for.
        original = f"{_partial(path)}/{posixpath.basename(path)}"
        try:
            super().put(original, data)
            self.system.copy_file(original, path)
        finally:
            try:
                self.system.delete_dir(posixpath.dirname(original))
            except OSError:
                with suppress(OSError):
                    super().put(original, b"")

    @staticmethod
    def cause(text: str) -> str:
        """Return the end of the error message, as its start has the URL and any token."""
        cause = text.rpartition("Azure Error: ")[2].removeprefix("[] ")
        if "Check for Hierarchical Namespace" in text and " 403 " in f" {cause}":
            advice = "With a hierarchical namespace, a SAS token needs the e (execute) permission"
            return f"{cause.rstrip('. ')}. {advice}"
        return cause


KINDS: dict[str, type[Store]] = {
    "s3": _S3,
    "gs": _Gcs,
    "gcs": _Gcs,
    "abfs": _Azure,
    "abfss": _Azure,
    "hdfs": Store,
}


def kind_of(uri: str) -> type[Store]:
    return KINDS[uri.partition(":")[0]]


def store_at(uri: str) -> Store:
    """Open the store that a URI names, or the local disk if the URI is empty."""
    if not uri:
        return Disk(fs.LocalFileSystem(), "")
    names = [name for name in os.environ if name.startswith(_CLIENT_VARIABLES)]
    return _client(uri, frozenset((name, os.environ[name]) for name in names))


@cache
def _client(uri: str, variables: frozenset[tuple[str, str]]) -> Store:
    """Open a store once for each URI and environment, as a client keeps its server and account."""
    kind, opened = kind_of(uri), uri
    for option, value in kind.defaults.items():
        if f"{option}=" not in uri:
            opened += f"{'&' if '?' in opened else '?'}{option}={value}"
    try:
        return kind(*fs.FileSystem.from_uri(opened))
    except pa.ArrowException as error:
        raise InputError(redact(f"{uri} cannot be opened: {first_line(error)}")) from None


def _partial(path: str) -> str:
    """Return a new hidden path beside `path`, for a file that is still being written."""
    return posixpath.join(posixpath.dirname(path), partial_name(uuid.uuid4().hex))
