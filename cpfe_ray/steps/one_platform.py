"""What a worker does with one platform's scores: gather its shards and summarise them."""

import numpy as np
import pyarrow as pa

from cpfe_ray.config import Settings
from cpfe_ray.data import cells, rows
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.stats.fingerprint import former_of_files
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import Ranking
from cpfe_ray.stats.scores import ScoreKind
from cpfe_ray.stats.summary import Grouping, Summary, summarise
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.storage.parquet import read_parquet

_WORKER_BYTES, _MEMORY_STEP = 400 << 20, 128 << 20


def summary_memory(n_rows: int, n_classes: int) -> int:
    """Bytes that summarising a platform may take. Ray's scheduler is told this."""
    return _with_worker(n_rows * (80 + 28 * n_classes))


def replicate_memory(n_rows: int, n_classes: int) -> int:
    return _with_worker(n_rows * (72 + 4 * n_classes))


def _with_worker(data_bytes: int) -> int:
    # In steps, because Ray leases workers separately for each distinct request.
    return -(-(_WORKER_BYTES + data_bytes) // _MEMORY_STEP) * _MEMORY_STEP


def too_large(platform: PlatformRows, n_classes: int, memory: float) -> Failure | None:
    need = summary_memory(platform.tally.rows, n_classes)
    if need <= memory:
        return None
    return platform.failure(
        f"its {platform.tally.rows:,} rows need {need / 2**30:.1f} GiB on one worker, and the "
        f"largest node offers {memory / 2**30:.1f} GiB. Sample the platform, or add a larger node."
    )


def summarise_platform(
    platform: PlatformRows,
    n_classes: int,
    outputs: Outputs | None,
    settings: Settings,
    is_reference: bool,
) -> tuple[Summary, Ranking | None]:
    size, form = platform.tally.rows, platform.form
    labels = np.empty(size, np.int16)
    scores = np.empty((size, 1 if form.has_one_score else n_classes))
    groupings = {
        name: Grouping(sorted(platform.tally.slice_values[name]), np.empty(size, np.int16))
        for name in form.slices
    }
    wanted = ["label", *([] if outputs else ["scores"]), *map(rows.slice_column, form.slices)]
    end = 0
    for shard in platform.shards:
        part, end = slice(end, end + shard.rows), end + shard.rows
        table = shard.read(wanted)
        labels[part] = table["label"].to_numpy()
        scores[part] = scores_of(shard, table, outputs)
        for name, grouping in groupings.items():
            values, codes = cells.distinct(table[rows.slice_column(name)].combine_chunks())
            grouping.codes[part] = np.array(list(map(grouping.values.index, values)))[codes]
    predictions = Predictions.as_given(
        labels, scores, score_kind(platform, outputs), settings.threshold
    ).in_content_order()
    del scores
    return summarise(predictions, groupings, settings, is_reference)


def scores_of(shard: Shard, table: pa.Table, outputs: Outputs | None) -> np.ndarray:
    """The model's, or else those in `table`, which was read from the shard."""
    if outputs is None:
        return rows.scores_of(table)
    given = rows.scores_of(read_parquet(outputs.scores_file(shard), ["scores"]))
    return given[:, outputs.output_of_class]


def score_kind(platform: PlatformRows, outputs: Outputs | None) -> ScoreKind:
    kind = outputs.score_kind if outputs else platform.form.score_kind
    assert kind, "a platform has scores or a model"
    return kind


def former_fingerprint(platform: PlatformRows) -> str:
    has_scores = platform.form.score_kind is not None
    tables = (s.read(["label", "scores" if has_scores else "text_hash"]) for s in platform.shards)
    return former_of_files(
        (table[0].to_numpy(), rows.scores_of(table) if has_scores else table[1].to_numpy())
        for table in tables
    )
