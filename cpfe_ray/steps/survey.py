"""Streams all of each platform's rows through a worker, to summarise its traffic and words."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.cluster.memory import holding_memory
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import SAMPLED_TEXTS
from cpfe_ray.data.validate.cells import PLACEHOLDER_HASHES
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.judge.input_notices import notices_without_labels
from cpfe_ray.notice import Notice
from cpfe_ray.runs.provenance import PRECOMPUTED
from cpfe_ray.runs.series import ScoredBy, outgrows
from cpfe_ray.runs.traffic import Past, StoredTraffic, Survey, from_parquet
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.sample import MIN_GROUPS
from cpfe_ray.stats.traffic import ALONE, GROUP, LIKELY_GROUP, TEXT, Part, measure_traffic
from cpfe_ray.stats.word_table import count_words
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import SoFar
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows
from cpfe_ray.steps.scoring.texts import TextSummary, cell_hashes, joined_texts
from cpfe_ray.steps.summarise import intake_of

_SAMPLE = pa.schema({"hash": pa.uint64(), GROUP: pa.uint64(), "text": pa.large_string()})
_UNUSED_WEIGHTS = Notice(
    kind="unused_weights",
    message="Weights are read only for labelled rows, so all its rows count equally. Give all its "
    "traffic, or a plain random sample of it.",
)


def survey(run: SoFar, plan: Plan, executor: Executor) -> Iterator[tuple[str, Evidence]]:
    """Schedule a survey of each platform, and return an iterator that waits only when asked."""
    platforms, (reference, classes, settings, *_) = run.roster.platforms, plan.rules
    word_alpha = settings.alpha / (len(platforms) - 1) if plan.config.weak_spots else None
    step = partial(_survey, run.outputs, settings.positive is not None, word_alpha)
    items = [(p, _past_of(p, plan), p.is_monitored(reference)) for p in platforms]
    held_whole = [each for each in platforms if "weight" in each.design_columns]
    memory = holding_memory(held_whole, len(classes))
    return _awaited(executor.gather(step, items, "surveying the traffic", memory), run, plan)


def _awaited(results: Iterator[Evidence], run: SoFar, plan: Plan) -> Iterator[tuple[str, Evidence]]:
    for platform, evidence in zip(run.roster.platforms, results, strict=True):
        if plan.baseline:
            earlier = plan.baseline.earlier(platform.name)
            evidence = evidence.held_to(earlier, bool(platform.tally.rows))
        yield platform.name, evidence


def _past_of(platform: PlatformRows, plan: Plan) -> Past | None:
    """Return what the run's series knows of a platform, or None if it is not to be compared."""
    baseline = plan.baseline
    if not (baseline and baseline.series) or platform.name == plan.inputs.reference:
        return None
    model = (plan.model.name, plan.model.revision) if plan.model else (PRECOMPUTED, None)
    scored_by = ScoredBy(*model, plan.rules.settings.positive, platform.rule.threshold)
    state = baseline.series.of(platform.name)
    origin, busiest = state.origin(scored_by), state.origins[0].busiest if state.origins else None
    if not (origin and baseline.continues_series):
        return Past(busiest=busiest)
    if outgrows(platform.tally.staged, origin.scored_rows):
        return Past(busiest=busiest, outgrown=origin.scored_rows)
    stored = from_parquet(origin.traffic, origin.classes, plan.rules.classes)
    return Past(origin.run_id, stored[platform.name], origin.rows_offered, origin.busiest)


def _survey(
    outputs: Outputs | None,
    has_positive: bool,
    word_alpha: float | None,
    item: tuple[PlatformRows, Past | None, bool],
) -> Evidence:
    """Survey one platform. `word_alpha` is the chance of a false new word; None counts no words."""
    platform, past, is_monitored = item
    busiest = past.busiest if past else None
    traffic = measure_traffic(_parts(platform, outputs), has_positive, busiest)
    words, grown = None, list[str]()
    if word_alpha and platform.form.has_texts:
        before = past.origin.words if past and past.origin else None
        words, grown = count_words(*_sampled_texts(platform), before, word_alpha)
    found = Evidence(survey=Survey(StoredTraffic(traffic, words), past, grown))
    if not is_monitored:
        return found
    _, first_shard = next(ScoredRows.of(platform, outputs).all_rows())
    intake = intake_of(platform, TextSummary())
    notices = [*notices_without_labels(first_shard, intake)]
    notices += [each for each in platform.notices if each.kind != "unnamed_weights"]
    if platform.source.options.columns.weight or platform.form.likely_weight:
        notices.append(_UNUSED_WEIGHTS)
    threshold, as_given = platform.rule.threshold, platform.as_given
    return replace(found, threshold=threshold, notices=notices, as_given=as_given, intake=intake)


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
    has = {LIKELY_GROUP: platform.form.likely_group, TEXT: platform.form.has_texts}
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
