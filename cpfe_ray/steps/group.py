"""Finds rows that share an author, thread or text, and groups them if no setting names a group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.cluster.memory import holding_memory, too_large
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.rows import is_evaluated
from cpfe_ray.data.shards import Shard
from cpfe_ray.data.validate.design_columns import split_placeholders
from cpfe_ray.errors import quoted
from cpfe_ray.notice import NoPass, Notice
from cpfe_ray.stats.sample import MIN_GROUPS
from cpfe_ray.steps.scoring.texts import Repeats, cell_hashes

_NOTICE_KINDS = {"likely_group": "unnamed_groups", "text_hash": "repeated_texts"}
# With fewer repeats than this count or this share of the rows, intervals are barely affected.
_MIN_COLUMN_REPEATS, _MIN_TEXT_REPEATS = (20, 0.2), (5, 0.05)


def group(
    platforms: Sequence[PlatformRows], n_classes: int, executor: Executor
) -> list[PlatformRows]:
    """Return the platforms, with rows grouped by author, thread or text where many share one."""
    chosen = [
        each
        for each in platforms
        if each.source.options.columns.group is not False and "group" not in each.design_columns
        if each.tally.rows and (each.form.likely_group or each.form.has_texts)
    ]
    step = partial(_grouped, n_classes=n_classes, memory=executor.largest_memory())
    found = executor.gather(step, chosen, "the search for groups", holding_memory(chosen))
    grouped = {each.name: each for each in found}
    return [grouped.get(each.name, each) for each in platforms]


def _grouped(platform: PlatformRows, n_classes: int, memory: float) -> PlatformRows:
    """Return the platform grouped by a column such as author, or by text, if enough rows repeat."""
    by_column = _repeats(platform, "likely_group")
    name, distinct = quoted(platform.form.likely_group), by_column.distinct
    column_evidence = f"The {name} column has {distinct:,} values in {by_column.rows:,} rows"
    column_repeats = by_column.distinct > 1 and by_column.are_at_least(*_MIN_COLUMN_REPEATS)
    if column_repeats and by_column.distinct >= MIN_GROUPS:
        return _grouped_by(platform, "likely_group", column_evidence, n_classes, memory)
    by_text = _repeats(platform, "text_hash")
    if by_text.are_at_least(*_MIN_TEXT_REPEATS):
        text_evidence = f"{by_text.count:,} of {by_text.rows:,} texts repeat an earlier row's"
        if platform.form.score_kind and by_text.distinct < MIN_GROUPS:  # the texts may be dummies
            why = "Too few are distinct to group by."
            return _ungrouped(platform, "text_hash", text_evidence, why)
        return _grouped_by(platform, "text_hash", text_evidence, n_classes, memory)
    if column_repeats:
        return _ungrouped(platform, "likely_group", column_evidence, "That is too few to group by.")
    return platform


def _grouped_by(
    platform: PlatformRows, column: str, evidence: str, n_classes: int, memory: float
) -> PlatformRows:
    """Return the platform grouped by `column`, or with a doubt if `memory` is too little."""
    grouped = replace(platform, has_default_groups=True)
    if too_large(grouped, n_classes, memory):
        why = "There are too many rows or classes to group."
        return _ungrouped(platform, column, evidence, why)
    message = (
        f"{evidence}. Such rows are seldom independent, so they were grouped by that; "
        "columns.group=false turns it off."
    )
    shards = [_with_groups(shard, column) for shard in platform.shards]
    notice = Notice(kind=_NOTICE_KINDS[column], message=message)
    return replace(grouped, shards=shards).with_notices([notice])


def _ungrouped(platform: PlatformRows, column: str, evidence: str, why: str) -> PlatformRows:
    """Return the platform with a notice that blocks its pass: its rows repeat, ungrouped."""
    doubt = NoPass(
        kind=_NOTICE_KINDS[column],
        message=f"{evidence}. {why}",
        cause="its rows do not look independent",
        fix="Keep one row of each group, or set columns.group=false if they are independent.",
    )
    return platform.with_notices([doubt])


def _repeats(platform: PlatformRows, column: str) -> Repeats:
    """Count the repeats in a column, `text_hash` or `likely_group`, among the evaluated rows."""
    has_column = platform.form.has_texts if column == "text_hash" else platform.form.likely_group
    if not has_column:
        return Repeats(0, 0)
    tables = (shard.read(["label", column]) for shard in platform.shards if shard.evaluated)
    hashes = [cell_hashes(table, column)[is_evaluated(table)] for table in tables]
    return Repeats.among(np.concatenate(hashes))


def _with_groups(shard: Shard, column: str) -> Shard:
    table = shard.read(None)
    groups = split_placeholders(cell_hashes(table, column), table["id"].combine_chunks())
    return shard.rewritten(table.append_column("group", [groups]))
