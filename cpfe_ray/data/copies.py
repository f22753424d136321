"""Finds files of one platform that hold the same rows, as a retried export leaves behind."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cpfe_ray.data.rows import scores_of
from cpfe_ray.errors import listed
from cpfe_ray.notice import NoPass
from cpfe_ray.stats.fingerprint import row_hashes

_TELLING = 20  # with fewer distinct rows, or changes from row to row, files may agree by chance


@dataclass
class Contents:
    """Hashes of the labels, scores and texts in one file, with and without the rows' order."""

    file: str
    rows: int = 0
    in_any_order: int = 0
    in_order: int = 0
    changes: int = 0  # how many rows differ from the one before
    some_distinct: set[int] = field(default_factory=set)

    def add(self, table: pa.Table) -> None:
        """Note the file's next rows, which are a row table."""
        hashes = table["label"].to_numpy()
        if "scores" in table.column_names:
            hashes = row_hashes(hashes, scores_of(table))
        if "text_hash" in table.column_names:
            hashes = row_hashes(hashes, table["text_hash"].to_numpy())
        positions = np.arange(self.rows, self.rows + len(table), dtype=np.uint64)
        self.rows += len(table)
        self.in_any_order += int(hashes.sum())
        self.in_order += int((hashes * (2 * positions + 1)).sum())
        self.changes += int(np.count_nonzero(np.diff(hashes)))
        if len(self.some_distinct) < _TELLING:
            self.some_distinct.update(np.unique(hashes)[:_TELLING].tolist())

    @property
    def signature(self) -> int | None:
        """A number that only a copy of the file shares, or None if its rows are too alike."""
        if len(self.some_distinct) >= _TELLING:
            return self.in_any_order % 2**64
        return self.in_order % 2**64 if self.changes >= _TELLING else None


def copy_doubts(files: Iterable[Contents]) -> Iterator[NoPass]:
    """Yield a doubt if some of these files hold the same rows."""
    alike = defaultdict(list)
    for contents in files:
        alike[contents.signature].append(contents.file)
    copies = [names for signature, names in alike.items() if signature and len(names) > 1]
    if copies:
        sets = listed((listed(names, 3, " = ") for names in copies), 2, "; ")
        yield NoPass(
            kind="copied_files",
            message=f"Some of its files hold the same rows ({sets}). Those count more than once, "
            "so the intervals are too narrow.",
            cause="it holds the same rows twice",
            fix="Keep one copy of each file.",
        )
