"""The row table: the one form that rows have, from reading to summarising."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.validate import design_columns, ids

SCHEMA = pa.schema(
    {
        "platform": pa.large_string(),  # added as a shard is loaded: only all the files settle it
        "id": pa.large_string(),
        "row": pa.int64(),  # in its file, as messages number it
        "label": pa.int16(),  # a class's index or, where unlabelled rows are used, EMPTY or DROPPED
        "weight": pa.float64(),
        "group": pa.uint64(),
        "likely_group": pa.large_string(),  # a column such as author, where no group is named
        "text": pa.large_string(),  # only for a model to score, or for examples
        "text_pair": pa.large_string(),
        "text_hash": pa.uint64(),  # of both texts of a pair
        "scores": pa.list_(pa.float64()),  # as given or by the model; all lists are equally long
    }
)


# The columns that a `columns.<name>` setting brings in, and what checks and converts their cells.
OPTIONAL: Mapping[str, Callable[[pa.Array], Any]] = {
    "id": ids.checked,
    "weight": design_columns.weights,
    "group": design_columns.groups,
}


def default_ids(path: str | None, numbers: np.ndarray) -> pa.Array:
    if path is None:
        return pa.array(numbers)
    prefix, separator = (pa.scalar(text, pa.large_string()) for text in (path, ":"))
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(prefix.type), separator)


def slice_column(name: str) -> str:
    """Each of a run's slices is one more column, of text."""
    return f"slice_{name}"


def row_table(columns: Mapping[str, Any], slices: Mapping[str, pa.Array]) -> pa.Table:
    arrays = {name: as_column(name, values) for name, values in columns.items()}
    return pa.table(arrays | {slice_column(name): values for name, values in slices.items()})


def as_column(name: str, values: Any) -> pa.Array:
    if getattr(values, "ndim", 1) == 2:
        offsets = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        values = pa.ListArray.from_arrays(offsets, values.ravel())
    return pa.array(values).cast(SCHEMA.field(name).type)


def scores_of(table: pa.Table) -> np.ndarray:
    return pc.list_flatten(table["scores"]).to_numpy().reshape(len(table), -1)


def is_evaluated(table: pa.Table) -> np.ndarray:
    """Return a mask of the rows that are evaluated: those whose label is a class."""
    return table["label"].to_numpy() >= 0
