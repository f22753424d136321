"""Counts rows as they are read, so that every row is accounted for."""

from collections import Counter
from dataclasses import dataclass, field

from cpfe_ray.config import MAX_PLATFORM_ROWS
from cpfe_ray.data.validate import slices
from cpfe_ray.data.validate.own_predictions import OwnPredictions
from cpfe_ray.data.validate.unnamed_columns import MarkedRows
from cpfe_ray.errors import InputError
from cpfe_ray.notice import Notice
from cpfe_ray.stats.fingerprint import fingerprint

# Two of the reasons for leaving a row out, as reports word them.
NO_LABEL, DROPPED_BY_LABEL_MAP = "with an empty label", "dropped by label_map"
MANY_UNLABELLED = 0.1  # as a share of the evaluated rows
_MAX_RECORDED_LABELS = 2_000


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
        """Add another tally to this one. Raise InputError if the sum is over a limit."""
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
