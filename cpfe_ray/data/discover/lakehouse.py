"""Delta, Iceberg and Hudi tables, whose files include rows that were deleted."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from cpfe_ray.errors import InputError
from cpfe_ray.storage.location import Location

_LOGS = {
    "Delta": ("_delta_log", r"/_delta_log/"),
    "Iceberg": ("metadata", r"/metadata/[^/]*\.metadata\.json$"),
    "Hudi": (".hoodie", r"/\.hoodie/"),
}


def refuse_table_formats(
    place: Location, data: Sequence[Location], all_files: Sequence[Location]
) -> None:
    """`data` are the files to be read, of all those at `place`, which may be inside a table."""
    if not (data := [file for file in data if file.name.endswith(".parquet")]):
        return
    root = place.parent if place in data else place
    while "=" in root.name or root.name == "data":
        root = root.parent
    for name, (folder, pattern) in _LOGS.items():
        log = [file for file in all_files if re.search(pattern, file.path)]
        with suppress(OSError):  # the user may have access to no more than was named
            log = log or [f for f in (root / folder).children() if re.search(pattern, f.path)]
        if log and not (name == "Delta" and _are_all_live(data, log)):
            raise InputError(
                f"it is a table in the {name} format, or part of one, and only its log says which "
                "files are live. Read it in a suite with dataset: and a function that returns "
                f"ray.data.read_{name.lower()}(...); see docs/inputs.md."
            )


def _are_all_live(data: Sequence[Location], log: Sequence[Location]) -> bool:
    """Whether a Delta table's commits show that it is just these files."""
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
    return all(file.name in live for file in data)
