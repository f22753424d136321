"""Groups the rows that are plainly not independent, where no setting names a group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.cluster.memory import too_large
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.data.validate import cells, design_columns
from cpfe_ray.errors import JobError, quoted
from cpfe_ray.notice import NoPass, Notice
from cpfe_ray.stats.summary import MIN_GROUPS

_KIND = {"likely_group": "unnamed_groups", "text_hash": "repeated_texts"}  # of notice, by column
# With fewer repeats than this count or this share of the rows, intervals are barely affected.
_REPEATS_OF_A_COLUMN, _REPEATS_OF_TEXTS = (20, 0.2), (5, 0.05)
# What exports put in place of an author or a text. One such group could outweigh all the others.
_PLACEHOLDERS = ("", "deleted", "removed", "redacted", "anonymous", "unknown", "null", "n/a", "-")
_NO_VALUE = cells.text_hashes(
    pa.array(
        form.format(case(word))
        for word in _PLACEHOLDERS
        for case in (str.lower, str.upper, str.title)
        for form in ("{}", "[{}]", "<{}>")
    )
)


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
    by_column = _Repeats.in_column(platform, "likely_group")
    name = quoted(platform.form.likely_group)
    of_column = f"The {name} column has {by_column.distinct:,} values in {by_column.rows:,} rows"
    column_repeats = by_column.distinct > 1 and by_column.are_at_least(*_REPEATS_OF_A_COLUMN)
    if column_repeats and by_column.distinct >= MIN_GROUPS:
        return _grouped_by(platform, "likely_group", of_column, n_classes, memory)
    by_text = _Repeats.in_column(platform, "text_hash")
    if by_text.are_at_least(*_REPEATS_OF_TEXTS):
        of_texts = f"{by_text.count:,} of {by_text.rows:,} texts repeat an earlier row's"
        if platform.form.score_kind and by_text.distinct < MIN_GROUPS:  # the texts may be stand-ins
            return _ungrouped(platform, "text_hash", of_texts, "Too few are distinct to group by.")
        return _grouped_by(platform, "text_hash", of_texts, n_classes, memory)
    if column_repeats:
        message = f"{of_column}: too few to group by, so the rows were taken as independent."
        return platform.noting([Notice(kind=_KIND["likely_group"], message=message)])
    return platform


def _grouped_by(
    platform: PlatformRows, column: str, evidence: str, n_classes: int, memory: float
) -> PlatformRows:
    grouped = replace(platform, has_default_groups=True)
    if too_large(grouped, n_classes, memory):
        return _ungrouped(
            platform, column, evidence, "There are too many rows or classes to group."
        )
    message = (
        f"{evidence}. Such rows are seldom independent, so they were grouped by that; "
        "columns.group=false turns it off."
    )
    shards = [_with_groups(shard, column) for shard in platform.shards]
    return replace(grouped, shards=shards).noting([Notice(kind=_KIND[column], message=message)])


def _ungrouped(platform: PlatformRows, column: str, evidence: str, why: str) -> PlatformRows:
    doubt = NoPass(
        kind=_KIND[column],
        message=f"{evidence}. {why}",
        cause="its rows do not look independent",
        fix="Keep one row of each group, or set columns.group=false if they are independent.",
    )
    return platform.noting([doubt])


@dataclass(frozen=True)
class _Repeats:
    """How many evaluated rows have a value in some column, and how many values they have."""

    rows: int
    distinct: int

    @classmethod
    def in_column(cls, platform: PlatformRows, column: str) -> "_Repeats":
        found = [np.empty(0, np.uint64)]
        is_there = platform.form.has_texts if column == "text_hash" else platform.form.likely_group
        for shard in (shard for shard in platform.shards if is_there and shard.evaluated):
            table = shard.read(["label", column])
            hashes = _hashes(table, column)[table["label"].to_numpy() >= 0]
            found.append(hashes[~np.isin(hashes, _NO_VALUE)])
        values = np.concatenate(found)
        return cls(len(values), pc.count_distinct(pa.array(values)).as_py())

    @property
    def count(self) -> int:
        return self.rows - self.distinct

    def are_at_least(self, least_count: int, least_share: float) -> bool:
        return self.count >= max(least_count, least_share * self.rows)


def _hashes(table: pa.Table, column: str) -> np.ndarray:
    if column not in table.column_names:  # some of a folder's files may lack it
        return np.full(len(table), cells.EMPTY_TEXT)
    given = table[column].combine_chunks()
    return given.to_numpy().copy() if column == "text_hash" else design_columns.group_hashes(given)


def _with_groups(shard: Shard, column: str) -> Shard:
    """Stage the shard again, with groups from that column. An empty cell is a group of its own."""
    table = shard.read(None)
    groups = _hashes(table, column)
    alone = np.flatnonzero(np.isin(groups, _NO_VALUE))
    ids = table["id"].take(alone).combine_chunks()
    groups[alone] = cells.text_hashes(ids, ids)  # as a pair, which no group's name can equal
    return shard.rewritten(table.append_column("group", [groups]))
