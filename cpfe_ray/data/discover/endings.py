"""Infers a file's format and compression from its name."""

from pathlib import PurePosixPath
from typing import NamedTuple

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
}
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_ARCHIVES = (".zip", ".xz", ".7z", ".rar", ".tar", ".tgz")


class Ending(NamedTuple):
    """The stem, format and compression codec that a file name such as `posts.csv.gz` shows."""

    stem: str
    format: str | None  # None if the ending is unknown
    codec: str | None
    is_archive: bool

    @classmethod
    def of(cls, name: str) -> "Ending":
        path = PurePosixPath(name)
        if codec := _CODECS.get(path.suffix.lower()):
            path = PurePosixPath(path.stem)
        suffix = path.suffix.lower()
        return cls(path.stem, _FORMATS.get(suffix), codec, suffix in _ARCHIVES)
