"""Gathers one platform's staged rows and their scores into arrays, on a worker."""

import numpy as np
import pyarrow as pa

from cpfe_ray.data import rows
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.slices import as_codes, slice_grouping
from cpfe_ray.judge.evidence import PlatformArrays
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows


def load_platform(
    platform: PlatformRows, outputs: Outputs | None, n_classes: int, with_keys: bool
) -> PlatformArrays:
    """Read a platform's evaluated rows into memory. Its other rows stay in their shards.

    `with_keys` also reads the ids and hashes of texts that match rows with an earlier run's.
    """
    size, form, scored = platform.tally.rows, platform.form, ScoredRows.of(platform, outputs)
    has_key = {"id": platform.has_ids, "text_hash": form.has_texts}
    keys = [key for key in has_key if with_keys and has_key[key]]
    n_columns = 1 if form.has_one_score else n_classes - platform.rule.adds_class
    scores, tables = np.empty((size, n_columns)), []
    values = {entry: sorted(platform.tally.slice_values[entry]) for entry in form.slices}
    coded: dict[str, list[pa.Array]] = {entry: [] for entry in values}
    end = 0
    for table, shard_scores in scored.evaluated([*keys, *map(rows.slice_column, form.slices)]):
        part, end = slice(end, end + len(table)), end + len(table)
        scores[part] = shard_scores
        tables.append(table.select(["label", *scored.design_columns, *keys]))
        for entry, lists in coded.items():
            lists.append(as_codes(table[rows.slice_column(entry)].combine_chunks(), values[entry]))
    whole = pa.concat_tables(tables)
    return PlatformArrays(
        scored.predictions(whole, scores),
        platform.tally.fingerprint,
        {entry: slice_grouping(values[entry], pa.concat_arrays(coded[entry])) for entry in values},
        {key: whole[key] for key in keys},
        scored.others if platform.uses_unlabelled else None,
        platform.notices,
        platform.as_given,
        platform.drawn.round if platform.drawn else None,
    )
