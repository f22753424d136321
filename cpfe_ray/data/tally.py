"""Counts and hashes rows as they are read, so that each is accounted for, and none counts twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cpfe_ray.data.rows import scores_of
from cpfe_ray.data.validate import slices
from cpfe_ray.data.validate.unnamed_columns import MarkedRows, OwnPredictions
from cpfe_ray.errors import InputError, listed
from cpfe_ray.limits import MAX_PLATFORM_ROWS
from cpfe_ray.notice import NoPass, Notice
from cpfe_ray.stats.fingerprint import fingerprint, row_hashes

# Two of the reasons for leaving a row out, as reports word them.
NO_LABEL, DROPPED_BY_LABEL_MAP = "with an empty label", "dropped by label_map"
MANY_UNLABELLED = 0.1  # as a share of the evaluated rows
_MAX_RECORDED_LABELS = 2_000
_TELLING = 20  # with fewer distinct rows, or changes from row to row, files may agree by chance


@dataclass
class Tally:
    """Counts and notices about some rows. The tallies of batches add up to a platform's."""

    class_sizes: Counter[int] = field(default_factory=Counter)  # evaluated rows, by class index
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by reason
    label_classes: dict[str, str] = field(default_factory=dict)  # the class that each label became
    used_map_keys: set[str | None] = field(default_factory=set)  # label_map's keys that matched
    slice_values: dict[str, set[str]] = field(default_factory=dict)  # by entry of `slices`
    row_sum: int = 0  # the sum of the evaluated rows' hashes
    unlabelled: int = 0
    dropped: int = 0  # rows that label_map drops, but that are still staged and scored
    marked_rows: MarkedRows = field(default_factory=Counter)
    notices: dict[str, Notice] = field(default_factory=dict)  # one of each kind
    own_predictions: OwnPredictions = field(default_factory=OwnPredictions)
    # Rows by predicted class, if the file has scores: staged rows, and rows left out as unlabelled.
    predicted: Counter[int] = field(default_factory=Counter)
    predicted_left_out: Counter[int] = field(default_factory=Counter)

    @property
    def rows(self) -> int:
        """The number of evaluated rows, which are those whose label is a class."""
        return self.class_sizes.total()

    @property
    def rows_read(self) -> int:
        """The number of rows read, whether evaluated, unlabelled or left out."""
        return self.rows + self.unlabelled + self.left_out.total()

    @property
    def staged(self) -> int:
        """The number of rows written to shards, including unlabelled ones."""
        return self.rows + self.unlabelled + self.dropped

    @property
    def fingerprint(self) -> str:
        """A hash of the evaluated rows that does not depend on their order."""
        return fingerprint(self.rows, self.row_sum)

    def add(self, other: "Tally") -> None:
        self.class_sizes += other.class_sizes
        self.left_out += other.left_out
        if len(self.label_classes) < _MAX_RECORDED_LABELS:
            self.label_classes |= other.label_classes
        self.used_map_keys |= other.used_map_keys
        self.row_sum += other.row_sum
        self.unlabelled += other.unlabelled
        self.dropped += other.dropped
        self.marked_rows += other.marked_rows
        self.notices |= other.notices
        self.own_predictions += other.own_predictions
        self.predicted += other.predicted
        self.predicted_left_out += other.predicted_left_out
        for name, values in other.slice_values.items():
            self.slice_values.setdefault(name, set()).update(values)
            slices.check_count(name, len(self.slice_values[name]))
        if self.rows > MAX_PLATFORM_ROWS:
            raise InputError(f"it has over {MAX_PLATFORM_ROWS:,} rows, the limit. Sample it.")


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
