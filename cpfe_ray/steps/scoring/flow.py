"""Takes shards through the model in *bundles*, which are large enough to fill its batches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cpfe_ray.cluster.executor import Flow
from cpfe_ray.data import rows
from cpfe_ray.data.failure import Failure
from cpfe_ray.errors import InputError, RowError
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.model.outputs import NO_TARGET, TextSaliency, outputs_of, take_rows
from cpfe_ray.model.probe import Tuning
from cpfe_ray.model.protocol import Explainable, Inputs, Model, Ragged
from cpfe_ray.stats.scores import check_scores
from cpfe_ray.steps.scoring.cached import Work, probe_metadata
from cpfe_ray.storage.parquet import write_parquet

_Check = Callable[[np.ndarray], None]  # raises a RowError on faulty scores
_INPUT_PREFIX = "input_"  # the prefix of the columns that hold a model's prepared inputs
_SALIENCY = pa.schema(
    {
        "tokens": pa.list_(pa.string()),
        "occurrences": pa.list_(pa.int32()),
        "relative": pa.list_(pa.float64()),
        "mean": pa.float64(),
    }
)
Bundle = Sequence[Work]


def flow_of(model: Model) -> Flow:
    stages = partial(_prepare, model), partial(_start, model), partial(_tune, model)
    check = partial(check_scores, kind=model.score_kind, has_heads=model.has_heads)
    return Flow(*stages, partial(_run, model), partial(_store, check), model.parameters)


@rarely_collected()
def _prepare(model: Model, bundle: Bundle) -> pa.Table:
    """Return the prepared rows of all a bundle's shards, one shard after another."""
    return pa.concat_tables(_prepare_shard(model, work) for work in bundle)


def _prepare_shard(model: Model, work: Work) -> pa.Table:
    table = work.shard.read(["row", *work.text_columns])
    targets = np.full(len(table), NO_TARGET, np.int16)
    targets[work.sampled_rows] = work.targets
    if not work.scores_file:
        table, targets = table.take(work.sampled_rows), targets[work.sampled_rows]
    texts = [table[name].to_pylist() for name in work.text_columns]
    inputs = model.prepare(list(zip(*texts, strict=True)) if len(texts) > 1 else texts[0])
    tokens: list[Any] = [None] * len(table)
    if work.saliency_file and isinstance(model, Explainable):
        sampled = np.flatnonzero(targets != NO_TARGET)
        for row, names in zip(sampled, model.tokens(take_rows(inputs, sampled)), strict=True):
            tokens[row] = names
    return pa.table(
        {
            "row": table["row"],
            "target": targets,
            "truncated": inputs.get("truncated", np.zeros(len(table), bool)),
            "tokens": pa.array(tokens, pa.list_(pa.string())),
        }
        | {_INPUT_PREFIX + name: _to_arrow(values) for name, values in inputs.items()}
    )


@rarely_collected()
def _start(model: Model, gpus: float | None, pulse: Callable[[], None]) -> str:
    """Start the model, which calls `pulse` to show that it has not stalled, and name its device."""
    vars(model).update(pulse=pulse, probe=None)
    return model.start(gpus)


def _tune(model: Any, tuning: Tuning, table: pa.Table) -> None:
    """Have the model score the probe, and keep what that measured for `_run` to pass on."""
    vars(model)["probe"] = model.tune(tuning, _inputs(table))


def _run(model: Model, table: pa.Table) -> pa.Table:
    """Run the model, and return the rows with its outputs in place of its inputs.

    If the model raises a RowError, return one row: the faulty row's number in its file, its
    `index` in the table, and the message as `fault`.
    """
    inputs = _inputs(table)
    try:
        outputs = outputs_of(model, inputs, table["target"].to_numpy())
    except RowError as error:
        # Return the error as data: raising in an actor would drop the shards not yet stored.
        row = table["row"].slice(error.row, 1)
        return pa.table({"row": row, "index": [error.row], "fault": [error.problem]})
    return (
        table.drop_columns([_INPUT_PREFIX + name for name in inputs])
        .append_column("scores", rows.as_column("scores", outputs.scores))
        .append_column("weights", _to_arrow(outputs.weights))
        .append_column("scale", _to_arrow(outputs.scale))
        .replace_schema_metadata(probe_metadata(vars(model)["probe"]))
    )


def _inputs(table: pa.Table) -> Inputs:
    names = [name for name in table.column_names if name.startswith(_INPUT_PREFIX)]
    return {name.removeprefix(_INPUT_PREFIX): _from_arrow(table[name]) for name in names}


def _store(check: _Check, bundle: Bundle, table: pa.Table) -> list[Failure]:
    """Write a bundle's outputs to the cache, and return a failure for each bad shard."""
    ends = np.cumsum([work.texts for work in bundle])
    if "fault" in table.column_names:
        work = bundle[np.searchsorted(ends, table["index"][0].as_py(), side="right")]
        fault = RowError(table["fault"][0].as_py(), table["row"][0].as_py())
        raise InputError(str(Failure.of(work.platform, work.shard.file, fault)))
    failures = (
        _store_shard(check, work, table.slice(end - work.texts, work.texts))
        for work, end in zip(bundle, ends, strict=True)
    )
    return list(filter(None, failures))


def _store_shard(check: _Check, work: Work, table: pa.Table) -> Failure | None:
    """Check a shard's outputs and write them to the cache, or return its platform's failure."""
    sampled = np.flatnonzero((table["target"].to_numpy() != NO_TARGET) & bool(work.saliency_file))
    columns = table.select(["tokens", "weights", "scale"]).take(sampled)
    saliency = [TextSaliency.of(*row.values()) for row in columns.to_pylist()]
    scores = rows.scores_of(table)
    finite = np.isfinite(scores).all(axis=1)
    finite[sampled] &= np.isfinite([text.mean for text in saliency])
    try:
        if not finite.all():
            raise RowError(
                "the model gives no finite result for its text. Use inference.precision=float32, "
                "and check that the tokenizer can read that text",
                int(finite.argmin()),
            )
        check(scores)
    except RowError as error:
        located = RowError(error.problem, table["row"][error.row].as_py())
        return Failure.of(work.platform, work.shard.file, located)
    if work.saliency_file:
        texts = pa.Table.from_pylist([vars(text) for text in saliency], _SALIENCY)
        write_parquet(work.saliency_file, texts)
    if work.scores_file:
        write_parquet(work.scores_file, table.select(["scores", "truncated"]))
    return None


def _to_arrow(values: np.ndarray | Ragged) -> pa.Array:
    if isinstance(values, Ragged):
        return pa.LargeListArray.from_arrays(values.offsets, values.values)
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return pa.array(values)


def _from_arrow(column: pa.ChunkedArray) -> np.ndarray | Ragged:
    array = column.combine_chunks()
    if isinstance(array, pa.LargeListArray):
        return Ragged(array.values.to_numpy(zero_copy_only=False), array.offsets.to_numpy())
    if isinstance(array, pa.FixedSizeListArray):
        return array.flatten().to_numpy(zero_copy_only=False).reshape(len(array), -1)
    return array.to_numpy(zero_copy_only=False)


def bundles_of(todo: Sequence[Work], least_bytes: int) -> list[Bundle]:
    """Join the shards into bundles of at least `least_bytes` of texts. One may be smaller.

    The costliest come first, so that no large one is left until the end. Taking whole bundles out
    of `todo` leaves the others as they were, so a resumed run makes the same batches.
    """
    bundles: list[list[Work]] = []
    size = least_bytes
    for work in sorted(todo, key=lambda work: -work.shard.size):
        if size >= least_bytes:
            bundles.append([])
            size = 0
        bundles[-1].append(work)
        size += work.shard.size
    return sorted(bundles, key=lambda bundle: -sum(work.cost for work in bundle))
