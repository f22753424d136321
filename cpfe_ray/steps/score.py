"""Fills the cache with the model's outputs for every shard that it lacks."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cpfe_ray import console
from cpfe_ray.cluster.executor import Crash, Done, Executor, Probing
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import JobError, counted
from cpfe_ray.model.outputs import NO_TARGET
from cpfe_ray.model.probe import AUTO, Probe, Tunable, Tuning
from cpfe_ray.model.protocol import WITHOUT_BFLOAT16, Model
from cpfe_ray.notice import Notice
from cpfe_ray.progress import Progress
from cpfe_ray.runs.provenance import NO_REVISION, ModelUsed, ProbeResult
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import SMALL_INPUT_BYTES, SoFar, stored_bytes
from cpfe_ray.steps.scoring.cached import Lookup, Outputs, Work, look_up
from cpfe_ray.steps.scoring.flow import bundles_of, flow_of
from cpfe_ray.storage.location import Location

_MAX_FAILED_ATTEMPTS = 3
# A probe is a fiftieth of the run, within these bounds, so that it costs a small run little.
_SHARE, _LEAST_TEXTS, _MOST_TEXTS = 0.02, 200, 2000
_LEAST_SHARDS = 64  # reading every shard for a few of its texts would be slow


def loading_early(plan: Plan, executor: Executor) -> AbstractContextManager[None]:
    """Return a context in which a model without cached scores loads while a large input is read."""
    model, outputs, input_bytes = plan.model, plan.outputs, stored_bytes(plan.inputs.listings)
    if not (model and outputs) or input_bytes <= SMALL_INPUT_BYTES or outputs.may_be_cached():
        return nullcontext()
    return executor.loading_early(flow_of(model), input_bytes // max(model.bundle_bytes(1), 1))


def score(run: SoFar, plan: Plan, executor: Executor) -> SoFar:
    """Run the model on every shard that the cache lacks. Without a model, do nothing."""
    if plan.model is None or plan.outputs is None:
        return run
    model, outputs = plan.model, plan.outputs.staged_in(executor.staging)
    roster, half = run.roster, None
    if isinstance(model, Tunable):
        texts = sum(platform.tally.staged for platform in roster.platforms)
        half = model.precision_to_probe(executor.actor_gpus(), texts)
    outputs = outputs.in_auto_precision() if half == AUTO else outputs
    with Progress("Score", "texts") as progress:
        cached = _look_up(roster.platforms, outputs, executor)
        todo = list(_each_file_once(cached.missing))
        progress.start(sum(work.texts for work in todo))
        finished: list[Done] = []
        probes = cached.probes
        if todo:
            text_bytes = sum(work.shard.size for work in todo if work.scores_file)
            probe = probing(roster.platforms, outputs, text_bytes) if half else None
            how = model, probe, outputs, executor, progress
            finished, probes = _fill_cache(todo, roster.platforms, *how)
    total = sum(len(platform.shards) for platform in roster.platforms)
    if (reused := total - len(cached.missing)) and not console.activity.is_brief:
        console.say(f"Score: {reused:,} of {total:,} shards came from the cache")
    left = roster.without(failure for done in finished for failure in done.result)
    used = ModelUsed(
        name=model.name,
        revision=model.revision or NO_REVISION,
        max_length=model.options.get("max_length"),
        **_precision(model.options.get("precision"), probes),
        devices=sorted({str(done.device) for done in finished}),
        shards_scored=len(todo),
        shards_reused=reused,
    )
    if half == AUTO:
        console.say(f"Score: in {used.precision}. {used.probe or 'The model fails in float16.'}")
    notices, timings = [*run.notices, *_notices(model, used)], [*run.timings, progress.record()]
    return SoFar(roster, notices, timings, outputs, used).with_roster(left)


def _precision(setting: str | None, probes: set[Probe | None]) -> dict[str, Any]:
    """Return the precision of a run's scores, and the worst figures of the probes behind them.

    There can be several probes if the GPUs differ, or if some scores came from the cache.
    """
    measured = [probe for probe in probes if probe]
    used = [probe for probe in measured if probe.is_used]
    if not (worst := max(used or measured, key=lambda probe: probe[2:], default=None)):
        return {"precision": setting}
    precision = worst.precision if used else "float32"
    return {"precision": precision, "probe": ProbeResult.model_validate(worst._asdict())}


def _fill_cache(
    todo: list[Work],
    platforms: Sequence[PlatformRows],
    model: Model,
    probe: Probing | None,
    outputs: Outputs,
    executor: Executor,
    progress: Progress,
) -> tuple[list[Done], set[Probe | None]]:
    """Score the shards in `todo`, retrying what is missing until attempts stop making progress.

    Each attempt gets a new pool of actors, sized to the nodes that are left. Return the bundles'
    results, and the probes behind all the platforms' scores.
    """
    finished: list[Done] = []
    failed_attempts = 0
    while todo:
        cause, bundles = None, bundles_of(todo, model.bundle_bytes(executor.actor_gpus()))
        try:
            for done in executor.stream(flow_of(model), bundles, probe):
                finished.append(done)
                progress.advance(sum(work.texts for work in bundles[done.item]), done.node)
        except Crash as crash:
            cause = str(crash)
        failed = {failure.name for done in finished for failure in done.result}
        usable = [platform for platform in platforms if platform.name not in failed]
        cached = _look_up(usable, outputs, executor)
        left = list(_each_file_once(cached.missing))
        if len(usable) < len(platforms) and not cause:
            # Other platforms must now make the files that they shared with a failed one.
            platforms, todo = usable, left
            continue
        cause = cause or "finished shards are gone: the cache was pruned, or nodes do not share it"
        failed_attempts = 0 if len(left) < len(todo) else failed_attempts + 1
        if failed_attempts == _MAX_FAILED_ATTEMPTS:
            raise JobError(
                f"scoring failed {failed_attempts} times in a row: {cause}. Finished shards are "
                "kept for the next run."
            )
        if todo := left:
            progress.expect(sum(work.texts for work in todo))
            shards = counted(len(todo), "shard")
            console.say(f"Scoring was interrupted ({cause}); retrying {shards}.")
    return finished, cached.probes


def _look_up(platforms: Sequence[PlatformRows], outputs: Outputs, executor: Executor) -> Lookup:
    found = Lookup([], set())
    for each in executor.gather(partial(look_up, outputs=outputs), platforms, "reading the cache"):
        found.missing.extend(each.missing)
        found.probes.update(each.probes)
    return found


def _each_file_once(missing: Sequence[Work]) -> Iterator[Work]:
    """Yield the work without any cache file that earlier work makes: equal shards share files."""
    claimed: set[Location | None] = set()
    for work in missing:
        files = work.scores_file, work.saliency_file
        scores, saliency = (None if file in claimed else file for file in files)
        claimed.update(files)
        if scores or saliency:
            yield replace(work, scores_file=scores, saliency_file=saliency)


def _notices(model: Model, used: ModelUsed) -> Iterator[Notice]:
    if model.caution:
        yield Notice(kind="model", message=model.caution)
    if any(device.endswith(WITHOUT_BFLOAT16) for device in used.devices):
        yield Notice(
            kind="model",
            message="This GPU has no instructions for bfloat16, so it scored slowly. Set "
            "inference.precision=float16, which is fast on it.",
        )
    if model.options.get("precision") not in (None, "float32"):
        unknown = "That moves some models' scores far: compare with inference.precision=float32."
        message = f"Texts were scored in {used.precision}. {used.probe or unknown}"
        yield Notice(kind="half_precision", message=message)


def probing(platforms: Sequence[PlatformRows], outputs: Outputs, text_bytes: int) -> Probing:
    """Draw a seeded probe from the platforms' texts, of which `text_bytes` are still to score."""
    shards = [(platform, shard) for platform in platforms for shard in platform.shards]
    shards.sort(key=lambda each: (each[0].name, each[1].texts_digest))
    sizes = np.array([shard.rows for _, shard in shards])
    count = min(np.clip(int(_SHARE * sizes.sum()), _LEAST_TEXTS, _MOST_TEXTS), sizes.sum())
    random = np.random.default_rng(outputs.seed)
    order = random.permutation(len(shards))
    chosen = order[: max(_LEAST_SHARDS, np.searchsorted(sizes[order].cumsum(), count) + 1)]
    counts = random.multivariate_hypergeometric(sizes[chosen], count)
    bundle, thresholds = [], []
    for index, count in zip(chosen[counts > 0], counts[counts > 0], strict=True):
        platform, shard = shards[index]
        rows, targets = random.choice(shard.rows, count, replace=False), np.full(count, NO_TARGET)
        bundle.append(Work(platform.name, platform.form.texts, shard, rows, targets, None, None))
        thresholds += [platform.rule.threshold] * count
    rule, has_heads = platforms[0].rule, outputs.head is not None
    positive = outputs.output_of_class[rule.positive] if rule.fallback is None else None
    return Probing(bundle, Tuning(text_bytes, np.array(thresholds, float), positive, has_heads))
