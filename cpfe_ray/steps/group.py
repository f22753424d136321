"""Groups the rows that are plainly not independent, where no setting names a group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.data import cells, sampling
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.doubtful import NoPass
from cpfe_ray.errors import JobError, quoted
from cpfe_ray.notice import Notice
from cpfe_ray.stats.summary import MIN_GROUPS
from cpfe_ray.steps.one_platform import too_large
from cpfe_ray.steps.texts import count_repeats, evaluated_hashes

_ROWS_SEARCHED = 1_000_000
# With fewer repeats than this count or this share of the rows, intervals are barely affected.
_REPEATS_OF_A_COLUMN, _REPEATS_OF_TEXTS = (20, 0.2), (5, 0.05)


def group(
    platforms: Sequence[PlatformRows], n_classes: int, executor: Executor
) -> list[PlatformRows]:
    memory = executor.largest_memory()
    tasks = {
        each.name: executor.submit(_grouped, each, n_classes, memory)
        for each in platforms
        if each.source.options.columns.group is not False and "group" not in each.design
        if each.tally.rows and (each.form.likely_group or each.form.has_texts)
    }
    try:
        return [executor.result(tasks[p.name]) if p.name in tasks else p for p in platforms]
    except Crash as crash:
        raise JobError(f"the search for groups broke: {crash}.") from None


def _grouped(platform: PlatformRows, n_classes: int, memory: float) -> PlatformRows:
    name, rows = quoted(platform.form.likely_group), platform.tally.rows
    filled, distinct = _count_values(platform) if platform.form.likely_group else (0, 0)
    column_repeats = distinct > 1 and _are_many(filled - distinct, filled, *_REPEATS_OF_A_COLUMN)
    of_column = f"The {name} column has {distinct:,} values in {filled:,} rows"
    if column_repeats and distinct >= MIN_GROUPS:
        column, kind, evidence = "likely_group", "unnamed_groups", of_column
    elif platform.form.has_texts and _are_many(
        repeats := count_repeats(evaluated_hashes(platform)), rows, *_REPEATS_OF_TEXTS
    ):
        column, kind = "text_hash", "repeated_texts"
        evidence = f"{repeats:,} of {rows:,} texts repeat an earlier row's"
    elif column_repeats:
        message = f"{of_column}: too few to group by, so the rows were taken as independent."
        return platform.noting([Notice(kind="unnamed_groups", message=message)])
    else:
        return platform
    evidence += ", and such rows are seldom independent."
    grouped = replace(platform, has_default_groups=True)
    if too_large(grouped, n_classes, memory):
        doubt = NoPass(
            kind=kind,
            message=f"{evidence} With so many rows or classes, they could not be grouped.",
            cause="its rows are not independent",
            fix="Keep one row of each group, or set columns.group=false if they are independent.",
        )
        return platform.noting([doubt])
    message = f"{evidence} So they were grouped by that; columns.group=false turns it off."
    shards = [_with_groups(shard, column) for shard in platform.shards]
    return replace(grouped, shards=shards).noting([Notice(kind=kind, message=message)])


def _are_many(repeats: int, rows: int, least_count: int, least_share: float) -> bool:
    return repeats >= max(least_count, least_share * rows)


def _count_values(platform: PlatformRows) -> tuple[int, int]:
    """Count the evaluated rows that have a value in the likely column, and the distinct values."""
    values: list[pa.Array] = []
    for shard in (shard for shard in platform.shards if shard.evaluated):
        table = shard.read(["label", "likely_group"])
        if "likely_group" in table.column_names:  # some of a folder's files may lack it
            kept = (table["label"].to_numpy() >= 0) & np.asarray(pc.not_equal(table[1], ""))
            values += table[1].filter(kept).chunks
        if sum(map(len, values)) >= _ROWS_SEARCHED:
            break
    column = pa.chunked_array(values, pa.large_string())
    return len(column), pc.count_distinct(column).as_py()


def _with_groups(shard: Shard, column: str) -> Shard:
    """Stage the shard again, with groups from that column. An empty cell is a group of its own."""
    table = shard.read(None)
    groups = np.full(len(table), cells.EMPTY_TEXT)
    if column in table.column_names:
        given = table[column].combine_chunks()
        groups = given.to_numpy().copy() if column == "text_hash" else sampling.group_hashes(given)
    alone = np.flatnonzero(groups == cells.EMPTY_TEXT)
    ids = table["id"].take(alone).combine_chunks()
    groups[alone] = cells.text_hashes(ids, ids)  # as a pair, which no group's name can equal
    return shard.rewritten(table.append_column("group", [groups]))
