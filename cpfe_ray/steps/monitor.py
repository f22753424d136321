"""Gathers what is known of each platform that has no labels."""

from collections.abc import Mapping, Sequence
from functools import partial

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.judge.drift import Survey
from cpfe_ray.judge.input_notices import notices_without_labels
from cpfe_ray.judge.monitored import Monitored
from cpfe_ray.notice import Notice
from cpfe_ray.runs.baseline.choice import ChosenBaseline
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows
from cpfe_ray.steps.scoring.texts import TextSummary
from cpfe_ray.steps.summarise import intake_of


def monitor(
    platforms: Sequence[PlatformRows],
    surveys: Mapping[str, Survey],
    outputs: Outputs | None,
    baseline: ChosenBaseline | None,
    executor: Executor,
) -> dict[str, Monitored]:
    """Return each of these platforms' evidence by name, with any doubts about its input."""
    step = partial(_input_notices, outputs)
    found = {}
    results = executor.gather(step, platforms, "checking the unlabelled scores")
    for platform, notices in zip(platforms, results, strict=True):
        name, intake = platform.name, intake_of(platform, TextSummary())
        if baseline:
            notices += baseline.earlier(name).lost_labels(platform.tally.staged)
        threshold = platform.rule.threshold
        found[name] = Monitored(surveys[name], threshold, notices, platform.as_given, intake)
    return found


def _input_notices(outputs: Outputs | None, platform: PlatformRows) -> list[Notice]:
    _, first_shard = next(ScoredRows.of(platform, outputs).all_rows())
    own = [each for each in platform.notices if each.kind != "unnamed_weights"]
    if platform.source.options.columns.weight or platform.form.likely_weight:
        message = (
            "Weights are read only for labelled rows, so all its rows count equally. Give all its "
            "traffic, or a plain random sample of it."
        )
        own.append(Notice(kind="unused_weights", message=message))
    return [*notices_without_labels(first_shard, intake_of(platform, TextSummary())), *own]
