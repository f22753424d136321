"""Refuses to read a Delta, Iceberg or Hudi table's files, as they may hold deleted rows."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from cpfe_ray.errors import InputError
from cpfe_ray.storage.location import Location

# For each table format: the folder that holds its log, and the pattern of a log file's path.
_LOGS = {
    "Delta": ("_delta_log", r"/_delta_log/"),
    "Iceberg": ("metadata", r"/metadata/[^/]*\.metadata\.json$"),
    "Hudi": (".hoodie", r"/\.hoodie/"),
}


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
                f"ray.data.read_{name.lower()}(...); see docs/inputs.md."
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
