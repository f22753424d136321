"""Summarises every platform's traffic, and finds the earlier run that it is compared with."""

from collections.abc import Sequence
from functools import partial

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.judge.drift import Survey
from cpfe_ray.progress import Progress, Timing
from cpfe_ray.runs.baseline.origins import Past, ScoredBy
from cpfe_ray.runs.schema import PRECOMPUTED
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.survey import SurveyOptions, survey_platform


def survey(
    platforms: Sequence[PlatformRows], outputs: Outputs | None, plan: Plan, executor: Executor
) -> tuple[dict[str, Survey], Timing]:
    """Return each platform's survey by name, and the time taken. The reference comes first."""
    settings = plan.summarising.settings
    word_alpha = settings.alpha / (len(platforms) - 1)
    how = SurveyOptions(
        outputs,
        settings.positive is not None,
        word_alpha if plan.summarising.finds_weak_spots else None,
    )
    found = {}
    with Progress("Survey", "rows") as progress:
        items = [(platform, _past_of(platform, plan)) for platform in platforms]
        results = executor.gather(partial(survey_platform, how), items, "surveying the traffic")
        for platform, result in zip(platforms, results, strict=True):
            found[platform.name] = result
            progress.advance(result.traffic.n)
    return found, progress.record()


def _past_of(platform: PlatformRows, plan: Plan) -> Past | None:
    """Return what the run's series knows of a platform, or None if it is not to be compared."""
    if plan.series is None or platform.name == plan.inputs.reference:
        return None
    model = (plan.model.name, plan.model.revision) if plan.model else (PRECOMPUTED, None)
    scored_by = ScoredBy(*model, plan.summarising.settings.positive, platform.rule.threshold)
    return plan.series.past_of(platform.name, scored_by, plan.inputs.rules.classes)
