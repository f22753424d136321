"""What a worker does with one platform's scores: gather its shards and summarise them."""

import numpy as np
import pyarrow as pa

from cpfe_ray.config import MAX_CLASSES_WITH_A_DESIGN, Settings
from cpfe_ray.data import cells, rows
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.sampling import too_many_classes
from cpfe_ray.data.slices import slice_grouping
from cpfe_ray.stats.fingerprint import former_of_files
from cpfe_ray.stats.ranking import Ranking
from cpfe_ray.stats.summary import Grouping, Summary, summarise
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.steps.scored_rows import ScoredRows

_WORKER_BYTES, _MEMORY_STEP = 400 << 20, 128 << 20


def summary_memory(n_rows: int, n_classes: int) -> int:
    """Bytes that summarising a platform may take. Ray's scheduler is told this."""
    return _with_worker(n_rows * (80 + 28 * n_classes))


def versus_memory(n_rows: int, baseline_rows: int, n_classes: int) -> int:
    return _with_worker(n_rows * (260 + 32 * n_classes) + baseline_rows * (100 + 24 * n_classes))


def replicate_memory(n_rows: int, n_classes: int) -> int:
    return _with_worker(n_rows * (72 + 4 * n_classes))


def _with_worker(data_bytes: int) -> int:
    # In steps, because Ray leases workers separately for each distinct request.
    return -(-(_WORKER_BYTES + data_bytes) // _MEMORY_STEP) * _MEMORY_STEP


def too_large(platform: PlatformRows, n_classes: int, memory: float) -> Failure | None:
    if n_classes > MAX_CLASSES_WITH_A_DESIGN and not platform.is_plain:
        return platform.failure(too_many_classes(n_classes))
    need = memory_for(platform, n_classes)
    if need <= memory:
        return None
    return platform.failure(
        f"its {platform.tally.rows:,} rows need {need / 2**30:.1f} GiB on one worker, and the "
        f"largest node offers {memory / 2**30:.1f} GiB. Sample the platform, or add a larger node."
    )


def memory_for(platform: PlatformRows, n_classes: int) -> int:
    return summary_memory(platform.tally.rows * (1 if platform.is_plain else 3), n_classes)


def summarise_platform(
    platform: PlatformRows,
    n_classes: int,
    outputs: Outputs | None,
    settings: Settings,
    is_reference: bool,
) -> tuple[Summary, Ranking | None]:
    """Only the evaluated rows are held. The others pass by, a shard at a time."""
    size, form = platform.tally.rows, platform.form
    scored = ScoredRows.of(platform, outputs)
    scores, tables = np.empty((size, 1 if form.has_one_score else n_classes)), []
    groupings = {
        name: Grouping(sorted(platform.tally.slice_values[name]), np.empty(size, np.int16))
        for name in form.slices
    }
    end = 0
    for table, given in scored.evaluated(list(map(rows.slice_column, form.slices))):
        part, end = slice(end, end + len(table)), end + len(table)
        scores[part] = given
        tables.append(table.select(["label", *scored.design]))
        for name, grouping in groupings.items():
            values, codes = cells.distinct(table[rows.slice_column(name)].combine_chunks())
            grouping.codes[part] = np.array(list(map(grouping.values.index, values)))[codes]
    groupings = {name: slice_grouping(*each) for name, each in groupings.items()}
    predictions = scored.predictions(pa.concat_tables(tables), scores).in_content_order()
    del scores, tables
    others = scored.others if platform.uses_unlabelled else None
    return summarise(predictions, groupings, settings, is_reference, others)


def former_fingerprint(platform: PlatformRows) -> str:
    has_scores = platform.form.score_kind is not None
    wanted = ["label", "scores" if has_scores else "text_hash"]
    tables = (shard.read(wanted) for shard in platform.shards if shard.evaluated)
    return former_of_files(
        (table[0].to_numpy(), rows.scores_of(table) if has_scores else table[1].to_numpy())
        for table in (each.filter(each[0].to_numpy() >= 0) for each in tables)
    )
