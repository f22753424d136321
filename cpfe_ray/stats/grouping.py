"""Says which rows are in which slice. A *slice* is the rows that share a value in some column."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cpfe_ray.stats.predictions import Predictions


class Grouping(NamedTuple):
    """A slice column's distinct values, and its rows. A row may have several of the values."""

    values: Sequence[str]
    # These two have an entry for each value of each row.
    codes: np.ndarray  # the index into `values`
    input_rows: np.ndarray  # the row's position in the input


class SliceName(NamedTuple):
    column: str
    value: str


def members(
    rows: Predictions, columns: Mapping[str, Grouping]
) -> Iterator[tuple[SliceName, np.ndarray]]:
    """Yield each slice of these rows with its ascending positions, a column's largest first."""
    for column, grouping in columns.items():
        position_of = np.full(grouping.input_rows.max() + 1, -1)
        position_of[rows.input_rows] = np.arange(len(rows))
        positions = position_of[grouping.input_rows]
        # A cell may list a value twice, and a row may not be among these.
        keys = np.sort((grouping.codes.astype(np.int64) * len(rows) + positions)[positions >= 0])
        codes, positions = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(rows))
        parts = np.split(positions, np.searchsorted(codes, range(1, len(grouping.values))))
        found = zip(grouping.values, parts, strict=True)
        for value, own in sorted(found, key=lambda each: (-len(each[1]), each[0])):
            if len(own):
                yield SliceName(column, value), own
