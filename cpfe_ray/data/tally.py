"""The account of some rows. The tallies of a platform's files add up to the platform's."""

from collections import Counter
from dataclasses import dataclass, field

from cpfe_ray.config import MAX_PLATFORM_ROWS, MAX_SLICE_VALUES
from cpfe_ray.data.validate.own_predictions import OwnPredictions
from cpfe_ray.data.validate.unnamed_columns import Marks
from cpfe_ray.errors import InputError, quoted
from cpfe_ray.notice import Notice
from cpfe_ray.stats.fingerprint import fingerprint

NO_LABEL, MAPPED_AWAY = "with an empty label", "dropped by label_map"
MANY_UNLABELLED = 0.1  # as a share of the evaluated rows
_RECORDED_LABELS = 2_000


@dataclass
class Tally:
    class_sizes: Counter[int] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    label_classes: dict[str, str] = field(default_factory=dict)
    met_keys: set[str | None] = field(default_factory=set)  # of label_map
    slice_values: dict[str, set[str]] = field(default_factory=dict)
    row_sum: int = 0
    unlabelled: int = 0
    dropped: int = 0  # of those left out, the ones that are scored all the same
    marks: Marks = field(default_factory=Counter)
    notices: dict[str, Notice] = field(default_factory=dict)  # one of each kind
    own_predictions: OwnPredictions = field(default_factory=OwnPredictions)
    # Rows by predicted class, where a file has scores: those staged, and those without a label.
    predicted: Counter[int] = field(default_factory=Counter)
    predicted_left_out: Counter[int] = field(default_factory=Counter)

    @property
    def rows(self) -> int:
        return self.class_sizes.total()

    @property
    def rows_read(self) -> int:
        return self.rows + self.unlabelled + self.left_out.total()

    @property
    def staged(self) -> int:
        return self.rows + self.unlabelled + self.dropped

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.rows, self.row_sum)

    def add(self, other: "Tally") -> None:
        self.class_sizes += other.class_sizes
        self.left_out += other.left_out
        if len(self.label_classes) < _RECORDED_LABELS:
            self.label_classes |= other.label_classes
        self.met_keys |= other.met_keys
        self.row_sum += other.row_sum
        self.unlabelled += other.unlabelled
        self.dropped += other.dropped
        self.marks += other.marks
        self.notices |= other.notices
        self.own_predictions += other.own_predictions
        self.predicted += other.predicted
        self.predicted_left_out += other.predicted_left_out
        for name, values in other.slice_values.items():
            self.slice_values.setdefault(name, set()).update(values)
            if len(self.slice_values[name]) > MAX_SLICE_VALUES:
                raise InputError(too_many_values(name))
        if self.rows > MAX_PLATFORM_ROWS:
            raise InputError(f"it has over {MAX_PLATFORM_ROWS:,} rows, the limit. Sample it.")


def too_many_values(column: object) -> str:
    return (
        f"slice column {quoted(column)} has more than {MAX_SLICE_VALUES} distinct values. "
        "Group them, or take it out of slices."
    )
