"""The files of evaluated rows that a run stores. They hold labels and scores, and never a text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cpfe_ray.stats.predictions import DecisionRule, Predictions
from cpfe_ray.stats.scores import ScoreKind, as_answers

if TYPE_CHECKING:
    import pandas as pd

FOLDER = "rows/"


def file_name(index: int) -> str:
    return f"{FOLDER}{index:06}.parquet"


def to_parquet(
    platform: str,
    ids: Any,
    predictions: Predictions,
    classes: Sequence[str],
    further: Mapping[str, Any],
) -> bytes:
    """Return one platform's rows as a Parquet file, with any `further` columns after the scores."""
    named = {
        "platform": pa.DictionaryArray.from_arrays(np.zeros(len(ids), np.int8), [platform]),
        "label": pa.DictionaryArray.from_arrays(predictions.labels, classes),
        "predicted": pa.DictionaryArray.from_arrays(predictions.predicted, classes),
    }
    scores = {"prob": predictions.probs} if predictions.has_scores else {}
    if predictions.kind == "logits":
        scores["logit"] = predictions.scores
    by_class = {
        f"{kind}_{name}": values[:, index]
        for kind, values in scores.items()
        for index, name in enumerate(classes)
    }
    if predictions.weights is not None:
        further = {**further, "weight": predictions.weights}
    table = pa.table({"platform": named["platform"], "id": ids} | named | by_class | dict(further))
    sink = pa.BufferOutputStream()
    # Without Arrow's own schema, the names read back as plain text.
    pq.write_table(table, sink, use_dictionary=list(named), store_schema=False)
    return sink.getvalue().to_pybytes()


def read(
    files: Iterable[bytes], classes: Sequence[str], wanted: Sequence[str]
) -> tuple[Predictions, dict[str, pa.ChunkedArray]]:
    """Return one platform's stored rows, and those of the `wanted` columns that its files have."""
    kind: ScoreKind = "probs"
    tables = []
    for data in files:
        file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=["label", "predicted"])
        names = file.schema_arrow.names
        kind = "logits" if f"logit_{classes[0]}" in names else "probs"
        by_class = [f"{kind.removesuffix('s')}_{name}" for name in classes]
        if by_class[0] not in names:
            kind, by_class = "answers", []
        keys = [name for name in wanted if name in names]
        tables.append(file.read(["label", "predicted", *by_class, *keys], use_threads=False))
    table = pa.concat_tables(tables)
    labels, predicted = (
        pc.index_in(table[name], pa.array(classes)).to_numpy().astype(np.int16)
        for name in ("label", "predicted")
    )
    columns = [table[name].to_numpy() for name in by_class]
    scores = np.column_stack(columns) if columns else as_answers(predicted, len(classes))
    found = replace(Predictions.from_scores(labels, scores, kind), decisions=predicted)
    if columns and len(classes) > 3 and not found.probs[:, -1].any():  # a new fallback has no score
        found = replace(found, rule=DecisionRule(fallback=len(classes) - 1, adds_class=True))
    return found, {name: table[name] for name in keys}


def to_frame(files: Iterable[bytes]) -> "pd.DataFrame":
    import pandas as pd

    tables = [pq.read_table(pa.BufferReader(data)) for data in files]
    if len({table["id"].type for table in tables}) > 1:  # positions, beside ids of the user's
        tables = [t.set_column(1, "id", t["id"].cast(pa.string())) for t in tables]
    table = pa.concat_tables(tables, promote_options="default")
    # Where only some platforms have texts, pandas would round the others' hashes to floats.
    return table.to_pandas(types_mapper={pa.uint64(): pd.UInt64Dtype()}.get)
