"""The headline figures of each slice: the rows of a platform that share a value in some column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cpfe_ray.stats.calibration import bins_of
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import class_aucs, macro
from cpfe_ray.stats.rates import class_f1

MIN_SLICE_ROWS = 100


class Grouping(NamedTuple):
    """A slice column: its distinct values, and each input row's index into them."""

    values: Sequence[str]
    codes: np.ndarray

    def members(self, rows: Predictions) -> list[tuple[str, np.ndarray]]:
        """Return each value that some of the rows have, with their positions, largest first."""
        codes = self.codes[rows.input_rows]
        ends = np.cumsum(np.bincount(codes, minlength=len(self.values)))
        positions = np.split(np.argsort(codes, kind="stable"), ends[:-1])
        found = [each for each in zip(self.values, positions, strict=True) if len(each[1])]
        return sorted(found, key=lambda each: (-len(each[1]), each[0]))


@dataclass(frozen=True)
class Slice:
    column: str
    value: str
    n: int
    macro_auc: float | None
    macro_f1: float | None
    ece: float
    small: bool
    reason: str | None


def slices_of(
    rows: Predictions, columns: Mapping[str, Grouping], n_bins: int, least_examples: int
) -> list[Slice]:
    """Return the figures of every slice of every column.

    A slice is marked as small if it has too few rows, or fewer than `least_examples` of any class.
    """

    def figures(column: str, value: str, own: Predictions) -> Slice:
        auc, sizes, reason = macro(class_aucs(own)), own.class_sizes, None
        if not sizes.all():
            reason = "AUC covers the classes present"
            if auc is None:
                reason = "one true class, so no AUC"
        f1, ece = macro(class_f1(own.confusion)), bins_of(own.outcomes, n_bins).ece
        is_small = len(own) < MIN_SLICE_ROWS or bool(sizes.min() < least_examples)
        return Slice(column, value, len(own), auc, f1, ece, is_small, reason)

    return [
        figures(column, value, rows.take(positions))
        for column, grouping in columns.items()
        for value, positions in grouping.members(rows)
    ]
