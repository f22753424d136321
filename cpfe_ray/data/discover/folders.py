"""Chooses which of a folder's files to read, and reports what is doubtful about them."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from cpfe_ray.errors import InputError, counted, listed
from cpfe_ray.notice import DoubtfulInput, NoPass, Notice
from cpfe_ray.storage.location import Location

_HIDDEN = re.compile(r"(^|/)[._~]")  # markers, checksums and editors' lock files
# The files that Hugging Face's `datasets` saves beside its Arrow files.
_BOOKKEEPING = re.compile(r"(^|/)((state|dataset_info|dataset_dict)\.json|cache-\w+\.arrow)$")
_TRAIN, _TEST, _VALIDATION = (
    re.compile(rf"(?i)(?<![a-z])({names})(?![a-z])")
    for names in ("train|training", "test|testing", "validation|valid|val|dev|eval")
)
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
# For each table format: the folder that holds its log, and the pattern of a log file's path.
_LOGS = {
    "Delta": ("_delta_log", r"/_delta_log/"),
    "Iceberg": ("metadata", r"/metadata/[^/]*\.metadata\.json$"),
    "Hudi": (".hoodie", r"/\.hoodie/"),
}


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


def choose_files(
    folder: str, sizes: Mapping[str, int], reads_any_ending: bool
) -> tuple[list[str], list[Notice]]:
    """Return the paths of a folder's data files, and notices about skipped or doubtful files.

    `sizes` maps each file's path within the folder to its size in bytes. With `reads_any_ending`,
    files whose names show no known format are chosen too.
    """
    endings = {p: Ending.of(PurePosixPath(p).name) for p in sizes if not _HIDDEN.search(p)}
    if any(ending.format == "arrow" for ending in endings.values()):
        endings = {path: each for path, each in endings.items() if not _BOOKKEEPING.search(path)}
    archives = [path for path, ending in endings.items() if ending.is_archive]
    others = [path for path, ending in endings.items() if not ending.is_archive]
    readable = [path for path in others if reads_any_ending or endings[path].format]
    unknown = [path for path in others if not reads_any_ending and not endings[path].format]
    chosen = [path for path in readable if sizes[path]] or readable  # Spark writes empty parts
    if not chosen:
        advice = f"Unpack {listed(archives, 3)}" if archives else "Set read.format"
        raise InputError(f"the folder holds no file of a known format. {advice}.")
    is_much = sum(sizes[path] for path in unknown) > sum(sizes[path] for path in endings) / 10
    empty = sorted(set(readable) - set(chosen))
    notices = [
        *_unread(unknown, "of no known format", "Set read.format to read every file.", is_much),
        *_unread(archives, "packed as an archive", "Unpack what should be read.", True),
        *_unread(empty, "of no bytes", "Check that no rows are missing.", False),
        *_same_stem_doubts(endings),
        *_training_file_doubts(folder, chosen),
    ]
    return chosen, notices


def partitions(path: str) -> dict[str, str]:
    """Return the keys and values of a path's `key=value` folders, as Spark and Hive write them."""
    pairs = (part.partition("=") for part in path.split("/"))
    return {
        unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
        for key, equals, value in pairs
        if key and equals
    }


def _unread(paths: Sequence[str], reason: str, fix: str, may_hold_rows: bool) -> Iterator[Notice]:
    """Yield a notice about skipped files, which blocks a pass if they may hold many rows."""
    files = counted(len(paths), "file")
    message = f"{files} {reason} in the folder went unread: {listed(paths, 5)}."
    if paths and may_hold_rows:
        yield NoPass(kind="unread_files", message=message, cause="some files went unread", fix=fix)
    elif paths:
        yield Notice(kind="ignored_files", message=f"{message} {fix}")


def _same_stem_doubts(endings: Mapping[str, Ending]) -> Iterator[Notice]:
    """Yield a doubt if some files differ only in their ending, as they may be copies."""
    by_stem: dict[tuple[str, str], list[str]] = {}
    for path, ending in endings.items():
        if ending.format:
            by_stem.setdefault((posixpath.dirname(path), ending.stem), []).append(path)
    if paths := [path for group in by_stem.values() if len(group) > 1 for path in group]:
        yield NoPass(
            kind="copied_files",
            message=f"Files in the folder differ only in their ending: {listed(paths, 6)}. If "
            "they hold the same rows, those count twice and the intervals are too narrow.",
            cause="its folder may hold the same rows twice",
            fix="Keep one copy of each file.",
        )


def _training_file_doubts(folder: str, paths: Sequence[str]) -> Iterator[Notice]:
    """Yield a doubt if the files' names show both a training split and a held-out one."""
    training = [path for path in paths if _TRAIN.search(path)]
    rest = sorted(set(paths) - set(training))
    held_out = list(filter(_TEST.search, rest)) or list(filter(_VALIDATION.search, rest))
    if training and held_out:
        start = posixpath.commonprefix(held_out)
        if len(held_out) == 1:
            advice = f"give {folder}/{start}"
        elif any(path.startswith(start) for path in training):
            advice = "move them to a folder of their own"
        else:
            advice = f"give a suite's entry the path {folder}/{start}*"
        yield DoubtfulInput(
            kind="training_rows",
            message=f"The folder holds both training and test files ({listed(training, 2)}; "
            f"{listed(held_out, 2)}), which flatters a model that learned from them.",
            fix=f"For the test files alone, {advice} instead.",
        )


def refuse_table_formats(
    place: Location, data_files: Sequence[Location], all_files: Sequence[Location]
) -> None:
    """Raise InputError if the files to be read belong to a Delta, Iceberg or Hudi table.

    A Delta table is accepted if none of `data_files` has deleted rows. `all_files` is everything
    that was found at `place`, including any log.
    """
    if not (data_files := [file for file in data_files if file.name.endswith(".parquet")]):
        return
    root = place.parent if place in data_files else place
    while "=" in root.name or root.name == "data":  # climb from a partition to the table's folder
        root = root.parent
    for name, (folder, pattern) in _LOGS.items():
        log = [file for file in all_files if re.search(pattern, file.path)]
        with suppress(OSError):  # the user may not be allowed to list the table's folder
            log = log or [f for f in (root / folder).children() if re.search(pattern, f.path)]
        if log and not (name == "Delta" and _are_all_live(data_files, log)):
            raise InputError(
                f"it is a table in the {name} format, or part of one, and only its log says which "
                "files are live. Read it in a suite with dataset: and a function that returns "
                f"ray.data.read_{name.lower()}(...); see docs/reference/inputs.md."
            )


def _are_all_live(data_files: Sequence[Location], log: Sequence[Location]) -> bool:
    """Return whether a Delta log added each of these files and deleted none of their rows."""
    live: set[str] = set()
    commits = (file for file in log if re.fullmatch(r"\d+\.json", file.name))
    try:
        for line in (line for commit in commits for line in commit.read().splitlines()):
            match json.loads(line):
                case {"remove": {"path": str(path)}}:
                    live.discard(path.rpartition("/")[2])
                case {"add": {"path": str(path)} as added} if not added.get("deletionVector"):
                    live.add(path.rpartition("/")[2])
    except ValueError:
        return False
    return all(file.name in live for file in data_files)
