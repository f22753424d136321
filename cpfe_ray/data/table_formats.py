"""Delta, Iceberg and Hudi tables, whose files include rows that were deleted."""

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
        if log and not (name == "Delta" and _only_ever_added(log, data)):
            raise InputError(
                f"it is a table in the {name} format, or part of one, and only its log says which "
                "files are live. Read it in a suite with dataset: and a function that returns "
                f"ray.data.read_{name.lower()}(...); see docs/inputs.md."
            )


def _only_ever_added(log: Sequence[Location], data: Sequence[Location]) -> bool:
    """Such a Delta table is just its files."""
    added: set[str] = set()
    for commit in (file for file in reversed(log) if file.name.endswith(".json")):
        actions = commit.read().decode(errors="replace")
        if re.search(r'"remove"\s*:', actions):
            return False
        added.update(re.findall(r'([^/"]+\.parquet)"', actions))
    return all(file.name in added for file in data)
