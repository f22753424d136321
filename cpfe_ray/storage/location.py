"""Reads and writes files on a disk or in object storage, retrying transient errors."""

import contextlib
import errno
import io
import os
import posixpath
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote, unquote

import pyarrow as pa
from pyarrow import fs

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact, without_uri_credentials
from cpfe_ray.storage.stores import KINDS, Store, kind_of, store_at

T = TypeVar("T")

_URI = re.compile(
    r"(?P<scheme>[a-z][a-z0-9]+)://(?:(?P<user>[^/:@]+):(?P<password>[^@]+)@)?"
    r"(?P<host>[^/?]*)(?P<path>.*?)(?P<query>\?\w+=.*)?",
    re.DOTALL | re.IGNORECASE,
)
_RETRY_SECONDS = 45
_BYTES_PER_REQUEST = 1 << 22


@dataclass(frozen=True, repr=False)
class Location:
    """The path of a file or folder, on a disk or in a bucket. It prints without credentials."""

    path: str
    store: str = ""  # the bucket's URI with any credentials and options; empty for the local disk
    is_private: bool = field(default=False, compare=False)  # files on a disk get mode 0600

    @classmethod
    def parse(cls, path_or_uri: str | os.PathLike[str]) -> "Location":
        text = os.fspath(path_or_uri)
        uri = _URI.fullmatch(text)
        if uri is None or uri["scheme"] == "file":
            local = Path(unquote(uri["path"]) if uri else text).expanduser()
            return cls(os.path.normpath(local.absolute()))
        if uri["scheme"].lower() not in KINDS or not uri["host"]:
            raise InputError(f"{redact(text)} is not a folder, or an s3://, gs:// or abfs:// URI.")
        login = f"{uri['user']}:{quote(unquote(uri['password']), safe='')}@" if uri["user"] else ""
        store = f"{uri['scheme'].lower()}://{login}{uri['host']}{uri['query'] or ''}"
        return cls("/" + uri["path"].strip("/"), store)

    def __str__(self) -> str:
        return _public_uri(self.store) + self.path

    __repr__ = __str__

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def is_local(self) -> bool:
        return not self.store

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return replace(self, path=posixpath.dirname(self.path))

    def private(self) -> "Location":
        """Return this location, marked so that files written there on a disk get mode 0600."""
        return replace(self, is_private=True)

    def is_within(self, folder: "Location") -> bool:
        """Return whether this location is `folder` itself, or anywhere below it."""
        inside = f"{self.path}/".startswith(folder.path.rstrip("/") + "/")
        return inside and _public_uri(self.store) == _public_uri(folder.store)

    def path_within(self, folder: "Location") -> str:
        return self.path[len(folder.path) :].lstrip("/")

    def exists(self) -> bool:
        return self._info().type != fs.FileType.NotFound

    def is_file(self) -> bool:
        return self._info().type == fs.FileType.File

    def is_folder(self) -> bool:
        return self._info().type == fs.FileType.Directory

    def size(self) -> int:
        """Return the file's size in bytes, or 0 if it does not exist."""
        return self._info().size or 0

    def modified(self) -> float | None:
        """Return when the file was last written, in Unix seconds by the store's clock, or None."""
        nanoseconds = self._info().mtime_ns
        return nanoseconds and nanoseconds / 1e9

    def children(self) -> list["Location"]:
        """Return this folder's direct entries, sorted by name; none if it does not exist."""
        return [self / name for name in sorted(self._call(lambda store, path: store.names(path)))]

    def files(self) -> list[tuple["Location", int]]:
        def walk(store: Store, path: str) -> list[tuple[str, int]]:
            entries = store.system.get_file_info(fs.FileSelector(path, True, recursive=True))
            return [(e.path[len(path) :].lstrip("/"), e.size) for e in entries if e.is_file]

        return [(self / name, size) for name, size in sorted(self._call(walk))]

    def read(self) -> bytes:
        def whole(store: Store, path: str) -> bytes:
            with store.system.open_input_stream(
                path, compression=None, buffer_size=_BYTES_PER_REQUEST
            ) as stream:
                return stream.read()

        return self._call(whole)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file as a seekable stream, and raise OSError on exit if it changed meanwhile."""
        before = self._info()
        file = _RetryingFile(self, before.size or 0)
        with io.BufferedReader(file, _BYTES_PER_REQUEST) as stream:
            if file.is_gzip_encoded:  # GCS unpacks it as it sends it, so its size says nothing
                with self._call(_downloaded) as copy:
                    yield copy
            else:
                yield stream
        after = self._info()
        if (before.size, before.mtime_ns) != (after.size, after.mtime_ns):
            raise OSError("it changed while it was being read")

    def write(self, data: bytes | pa.Buffer) -> None:
        """Write the whole file atomically, so that readers see the old contents or the new."""
        self._call(lambda store, path: store.put(path, data, self.is_private))

    def delete(self) -> None:
        """Delete this file, or this folder with all that is in it, if it exists."""
        with contextlib.suppress(FileNotFoundError):
            if not self.is_folder():
                self._call(lambda store, path: store.system.delete_file(path))
                return
            try:
                self._call(lambda store, path: store.system.delete_dir(path), seconds=0)
            except OSError:  # not every server and token allows many deletions in one request
                for file, _ in self.files():
                    file.delete()

    def _info(self) -> fs.FileInfo:
        return self._call(lambda store, path: store.info(path))

    def _call(self, action: Callable[[Store, str], T], seconds: float | None = None) -> T:
        """Return `action(store, path)`, retrying a bucket's transient errors for `seconds`.

        Any OSError has this location as its filename. A store's refusal is a PermissionError.
        """
        deadline = time.monotonic() + (_RETRY_SECONDS if seconds is None else seconds)
        pause = 0.5
        while True:
            try:
                store = store_at(self.store)
                return action(store, store.path(self.path))
            except (OSError, pa.ArrowException) as error:  # Azure's credentials raise the latter
                number, cause = getattr(error, "errno", None), first_line(error)
                if self.is_local or number == errno.ENOENT:
                    cause = os.strerror(number) if number else cause
                else:
                    number, cause = kind_of(self.store).classify(error)
                if self.is_local or number != errno.EIO or time.monotonic() > deadline:
                    raise OSError(number, redact(cause), str(self)) from None
            time.sleep(pause)
            pause = min(2 * pause, 8)


class _RetryingFile(io.RawIOBase):
    """A read-only file that reads by position, so that a failed read can be retried."""

    def __init__(self, location: Location, size: int) -> None:
        self._location, self._size, self._position = location, size, 0
        self._file: pa.NativeFile | None = None

    @property
    def is_gzip_encoded(self) -> bool:
        metadata = self._location._call(lambda *at: self._opened(*at).metadata())
        return metadata.get("Content-Encoding") == b"gzip"

    def _opened(self, store: Store, path: str) -> pa.NativeFile:
        if self._file is None:
            file = store.system.open_input_file(path)
            if file.closed:  # this is how GCS reports that the first request failed
                # Reading it as a stream may raise the cause.
                store.system.open_input_stream(path, compression=None).read(1)
                raise OSError(errno.EIO, "the store did not send it")
            self._file = file
        return self._file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._size - self._position)
        if size <= 0:  # GCS answers a read past the end with an error
            return 0
        data = self._location._call(lambda *at: self._opened(*at).read_at(size, self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _downloaded(store: Store, path: str) -> IO[bytes]:
    """Return an open temporary copy of a file."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    with store.system.open_input_stream(path, compression=None) as stream:
        shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


@cache
def _public_uri(store: str) -> str:
    return without_uri_credentials(store).partition("?")[0]
