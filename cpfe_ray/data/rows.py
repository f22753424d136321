"""Defines the row table: the one Arrow schema that rows have, from reading to summarising."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.validate import design_columns, ids

SCHEMA = pa.schema(
    {
        "id": pa.large_string(),
        "row": pa.int64(),  # the row's number in its file, as messages give it
        "label": pa.int16(),  # a class's index, or EMPTY or DROPPED if it is not evaluated
        "weight": pa.float64(),
        "group": pa.uint64(),  # a hash of the group's name
        "likely_group": pa.large_string(),  # a column such as author, where no group is named
        "text": pa.large_string(),  # beside scores, only where something will read it
        "text_pair": pa.large_string(),
        "text_hash": pa.uint64(),  # one hash covers both texts of a pair
        "scores": pa.list_(pa.float64()),  # from the file or the model; equally long lists
    }
)


# The columns that are read only if `columns.<name>` is set, each with the parser of its cells.
OPTIONAL: Mapping[str, Callable[[pa.Array], Any]] = {
    "id": ids.parse_ids,
    "weight": design_columns.parse_weights,
    "group": design_columns.parse_groups,
}


def default_ids(path: str | None, numbers: np.ndarray) -> pa.Array:
    """Return ids such as `posts.csv:17` for a file's rows, or bare row numbers without a path."""
    if path is None:
        return pa.array(numbers)
    prefix, separator = (pa.scalar(text, pa.large_string()) for text in (path, ":"))
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(prefix.type), separator)


def slice_column(name: str) -> str:
    """Return the name of the row table's column that holds each row's list of a slice's values."""
    return f"slice_{name}"


def row_table(columns: Mapping[str, Any], slices: Mapping[str, pa.Array]) -> pa.Table:
    """Build a row table from arrays named as in SCHEMA, plus a column for each slice."""
    arrays = {name: as_column(name, values) for name, values in columns.items()}
    return pa.table(arrays | {slice_column(name): values for name, values in slices.items()})


def as_column(name: str, values: Any) -> pa.Array:
    """Convert values to the Arrow type that SCHEMA gives this column. A matrix becomes lists."""
    if getattr(values, "ndim", 1) == 2:
        offsets = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        values = pa.ListArray.from_arrays(offsets, values.ravel())
    return pa.array(values).cast(SCHEMA.field(name).type)


def scores_of(table: pa.Table) -> np.ndarray:
    """Return a row table's scores as a matrix with one line for each row."""
    return pc.list_flatten(table["scores"]).to_numpy().reshape(len(table), -1)


def is_evaluated(table: pa.Table) -> np.ndarray:
    """Return a mask of the rows that are evaluated: those whose label is a class."""
    return table["label"].to_numpy() >= 0
