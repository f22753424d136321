"""Tables whose columns have types: Arrow's, from a file or a Dataset, and data frames."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cpfe_ray.data.bounds import check_columns
from cpfe_ray.data.table import BATCH_ROWS, Batch, Coding, Table, column_of
from cpfe_ray.errors import InputError, quoted

ARROW_ROWS = 8 * BATCH_ROWS
BEFORE_CHANGES = b"cpfe_ray.before_changes"  # marks metadata that may no longer fit the rows


def table_of_batches(
    schema: pa.Schema, read: Callable[[list[str]], Iterable[pa.RecordBatch]], first_row: int = 1
) -> Table:
    """`read` gives batches that have at least the columns named."""
    check_columns(len(schema))

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        first, chosen = first_row, [schema.names[index] for index in wanted]
        for whole in read(chosen):
            for start in range(0, len(whole), ARROW_ROWS):
                batch = whole.slice(start, ARROW_ROWS)
                yield np.arange(first, first + len(batch)), [_stored(batch, n) for n in chosen]
                first += len(batch)

    return Table(schema.names, batches, _coded_names(schema))


def table_in_memory(data: Any) -> Table:
    """A pandas data frame, or whatever pyarrow takes as a table. Rows count from 0."""
    if not hasattr(data, "iloc") or data.ndim != 2:
        try:
            table = pa.table(data)
        except (TypeError, ValueError, pa.ArrowException):
            raise InputError(
                f"it is a {type(data).__name__}, and not a table. Give a data frame or a path."
            ) from None
        return table_of_batches(table.schema, lambda _: table.to_batches(), first_row=0)

    # Column by column, so that one that Arrow cannot hold matters only if it is used.
    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for start in range(0, len(data), ARROW_ROWS):
            part = data.iloc[start : start + ARROW_ROWS]
            yield start + np.arange(len(part)), [_from_pandas(part.iloc[:, i]) for i in wanted]

    return Table([str(name) for name in data.columns], batches)


def _from_pandas(series: Any) -> pa.Array:
    try:
        return pa.table([pa.array(series)], ["cells"])[0].combine_chunks()
    except (pa.ArrowException, UnicodeError, OverflowError):
        cells = series.astype(object).where(series.notna(), None)
        return column_of([cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells])


def _stored(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Without extension types, whose own code would decode the cells: Ray's unpickles them."""
    column = getattr(batch[name], "storage", batch[name])
    if "extension<" in str(column.type):
        raise InputError(f"its column {quoted(name)} holds {column.type}. Save it as plain values.")
    # Polars writes views, which few of Arrow's functions take.
    if column.type == pa.string_view():
        return column.cast(pa.large_string())
    return pa.array(column.to_pylist()) if "string_view" in str(column.type) else column


def _coded_names(schema: pa.Schema) -> dict[str, Coding]:
    """The names that Hugging Face's `datasets` keeps for a column of integers, or lists of them."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {
            name: kind[0] if isinstance(kind, list) else kind.get("feature", kind)
            for name, kind in features.items()
        }
        return {
            name: Coding(list(map(str, kind["names"])), BEFORE_CHANGES not in schema.metadata)
            for name, kind in kinds.items()
            if kind.get("_type") == "ClassLabel"
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        return {}
