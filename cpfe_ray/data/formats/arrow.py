"""Reads tables with typed columns: Arrow batches, data frames and Hugging Face Datasets."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cpfe_ray.data.formats.size_limits import check_columns
from cpfe_ray.data.formats.table import (
    BATCH_ROWS,
    Batch,
    LabelNames,
    Table,
    column_of,
    holds_objects,
)
from cpfe_ray.errors import InputError, listed, quoted

ARROW_ROWS = 8 * BATCH_ROWS
_FORMATTED_BY_PANDAS = ("period", "interval", "timedelta")  # Arrow would give their raw integers
# This key marks a Dataset's metadata that predates a transformation, and so may be out of date.
STALE_METADATA_KEY = b"cpfe_ray.before_changes"


def table_of_batches(
    schema: pa.Schema, read: Callable[[list[str]], Iterable[pa.RecordBatch]], first_row: int = 1
) -> Table:
    """Wrap Arrow record batches as a Table. `read(names)` yields batches with those columns."""
    check_columns(len(schema))

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        first, chosen = first_row, [schema.names[index] for index in wanted]
        for whole in read(chosen):
            for start in range(0, len(whole), ARROW_ROWS):
                batch = whole.slice(start, ARROW_ROWS)
                columns = [_storage_column(batch, name) for name in chosen]
                yield np.arange(first, first + len(batch)), columns
                first += len(batch)

    nested = [field.name for field in schema if "struct<" in str(field.type)]
    return Table(schema.names, batches, _class_label_names(schema), nested)


def table_in_memory(data: Any) -> Table:
    """Open a data frame, a Hugging Face Dataset or an Arrow table, with rows numbered from 0."""
    if hasattr(type(data), "with_format"):  # a Hugging Face Dataset or DatasetDict
        if isinstance(data, dict):
            raise InputError(f"it holds several splits ({listed(data)}). Give one of them.")
        parts = data.with_format("arrow").iter  # this respects any shuffle or selection
        return table_of_batches(
            data.features.arrow_schema, lambda _: _batches_of(parts(ARROW_ROWS)), first_row=0
        )
    if type(data).__name__ == "LazyFrame":
        raise InputError("it is a LazyFrame. Call its collect(), and give the data frame.")
    if not hasattr(data, "iloc") or data.ndim != 2:
        try:
            table = pa.table(data)
        except (TypeError, ValueError, pa.ArrowException):
            raise InputError(
                f"it is a {type(data).__name__}, and not a table. Give a data frame or a path."
            ) from None
        return table_of_batches(table.schema, lambda _: table.to_batches(), first_row=0)

    if levels := [name for name in data.index.names if name is not None and name not in data]:
        data = data.reset_index(levels)

    # Only the wanted columns are converted, since Arrow may be unable to hold the others.
    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for start in range(0, len(data), ARROW_ROWS):
            part = data.iloc[start : start + ARROW_ROWS]
            yield start + np.arange(len(part)), [_from_pandas(part.iloc[:, i]) for i in wanted]

    first = data.iloc[0].items() if len(data) else ()
    nested = [str(name) for name, cell in first if holds_objects(cell)]
    return Table([str(name) for name in data.columns], batches, nested=nested)


def _batches_of(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    return (batch for table in tables for batch in table.combine_chunks().to_batches())


def _from_pandas(series: Any) -> pa.Array:
    """Convert a pandas Series to an Arrow array, as text if Arrow has no type for its cells."""
    values = getattr(series.dtype, "categories", series)
    if str(values.dtype).startswith(_FORMATTED_BY_PANDAS):
        return column_of(series.astype(object).where(series.notna(), None).tolist())
    try:
        return pa.table([pa.array(series)], ["cells"])[0].combine_chunks()
    except (pa.ArrowException, UnicodeError, OverflowError):
        cells = series.astype(object).where(series.notna(), None)
        return column_of([cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells])


def _storage_column(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Return a column without its extension type, since decoding one could unpickle the cells."""
    field = batch.schema.field(name)
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", extension) in ("pandas.period", "pandas.interval"):
        return _from_pandas(_to_pandas_series(batch.select([name])))
    column = getattr(batch[name], "storage", batch[name])
    if "extension<" in str(column.type):
        raise InputError(f"its column {quoted(name)} holds {column.type}. Save it as plain values.")
    # Polars writes string views, which few of Arrow's functions accept.
    if column.type == pa.string_view():
        return column.cast(pa.large_string())
    return pa.array(column.to_pylist()) if "string_view" in str(column.type) else column


def _to_pandas_series(column: pa.RecordBatch) -> Any:
    """Convert a batch with one column of pandas periods or intervals to a Series."""
    import pandas.core.arrays.arrow.extension_types  # noqa: F401 (registers pandas's own types)

    # Deserialising again applies those types, which were unknown when the file was opened.
    schema = pa.ipc.read_schema(column.schema.remove_metadata().serialize())
    return pa.ipc.read_record_batch(column.serialize(), schema).to_pandas().iloc[:, 0]


def _class_label_names(schema: pa.Schema) -> dict[str, LabelNames]:
    """Return, by column, the label names that Hugging Face's `datasets` stored in the metadata."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {
            name: kind[0] if isinstance(kind, list) else kind.get("feature", kind)
            for name, kind in features.items()
        }
        return {
            name: LabelNames(
                list(map(str, kind["names"])), STALE_METADATA_KEY not in schema.metadata
            )
            for name, kind in kinds.items()
            if kind.get("_type") == "ClassLabel"
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        return {}
