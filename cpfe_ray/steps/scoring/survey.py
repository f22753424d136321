"""Streams all of a platform's scored rows through a worker, to summarise its traffic and words."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.text_sample import SAMPLED_TEXTS
from cpfe_ray.data.validate.cells import PLACEHOLDER_HASHES
from cpfe_ray.judge.drift import Survey
from cpfe_ray.runs.baseline.origins import Past
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.sampling import MIN_GROUPS
from cpfe_ray.stats.traffic import ALONE, GROUP, TEXT, Part, measure_traffic
from cpfe_ray.stats.word_growth import count_words
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows
from cpfe_ray.steps.scoring.texts import cell_hashes, joined_texts

_SAMPLE = pa.schema({"hash": pa.uint64(), GROUP: pa.uint64(), "text": pa.large_string()})


class SurveyOptions(NamedTuple):
    """What the surveys of all a run's platforms have in common."""

    outputs: Outputs | None
    has_positive: bool
    word_alpha: float | None  # the chance of a false new word on one platform; None counts no words


def survey_platform(how: SurveyOptions, item: tuple[PlatformRows, Past | None]) -> Survey:
    """Return a platform's traffic, and the words that have grown since its origin."""
    platform, past = item
    traffic = measure_traffic(_parts(platform, how.outputs), how.has_positive)
    found = Survey(traffic, past=past)
    if not (how.word_alpha and platform.form.has_texts):
        return found
    before = found.origin.words if found.origin else None
    words, grown = count_words(*_sampled_texts(platform), before, how.word_alpha)
    return replace(found, words=words, new_words=grown)


def _parts(platform: PlatformRows, outputs: Outputs | None) -> Iterator[Part]:
    """Yield a platform's rows in parts, with the author or text hashes that may group them."""
    scored, likely = ScoredRows.of(platform, outputs), _likely_groupings(platform)
    if "weight" in platform.design_columns and not platform.has_strata:
        batches: Iterator[tuple[pa.Table, Predictions]] = iter([scored.all_evaluated(likely)])
    else:  # every row is here, so none stands for others
        batches = ((table, replace(rows, weights=None)) for table, rows in scored.all_rows(likely))
    for table, rows in batches:
        yield rows, {name: _groups(table, name) for name in likely}


def _likely_groupings(platform: PlatformRows) -> list[str]:
    """Return the columns that may hold the groups of a platform that has none."""
    if platform.source.options.columns.group is False or GROUP in platform.design_columns:
        return []
    has = {"likely_group": platform.form.likely_group, TEXT: platform.form.has_texts}
    return [column for column in has if has[column]]


def _groups(table: pa.Table, column: str) -> np.ndarray:
    hashes = cell_hashes(table, column)
    hashes[np.isin(hashes, PLACEHOLDER_HASHES, kind="sort")] = ALONE
    return hashes


def _sampled_texts(platform: PlatformRows) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct texts with the lowest hashes, and a group for each."""
    columns = [GROUP] if GROUP in platform.design_columns else _likely_groupings(platform)
    grouping, texts = next(iter(columns), "text_hash"), platform.form.texts
    kept = _SAMPLE.empty_table()
    for shard in platform.shards:
        table = shard.read(list(dict.fromkeys(["text_hash", grouping, *texts])))
        if not set(texts) <= set(table.column_names):  # a pool of unlabelled scores may lack them
            continue
        if len(kept) == SAMPLED_TEXTS:
            table = table.filter(table["text_hash"].to_numpy() <= kept["hash"].to_numpy()[-1])
        table = table.combine_chunks()
        new = {"hash": table["text_hash"], GROUP: _groups(table, grouping)}
        new["text"] = joined_texts(table, texts)
        kept = _lowest(pa.concat_tables([kept, pa.table(new)]))
    hashes, groups, sampled = (each.combine_chunks() for each in kept.columns)
    hashes, groups = hashes.to_numpy(), groups.to_numpy()
    are_too_few = grouping != GROUP and len(np.unique(groups)) < MIN_GROUPS
    return sampled, np.where(are_too_few | (groups == ALONE), hashes, groups)


def _lowest(table: pa.Table) -> pa.Table:
    """Return one row for each of the lowest hashes, in their order."""
    hashes = table["hash"].to_numpy()
    order = np.lexsort((table[GROUP].to_numpy(), hashes))
    is_first = np.append(True, np.diff(hashes[order]) > 0)
    return table.take(order[is_first][:SAMPLED_TEXTS])
