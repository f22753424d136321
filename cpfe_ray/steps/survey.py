"""Summarises every platform's traffic, and finds the earlier run that it is compared with."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cpfe_ray.baseline.origins import ScoredBy
from cpfe_ray.checks.drift import Survey
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.result.schema import PRECOMPUTED, Timing
from cpfe_ray.scoring.cached import Outputs
from cpfe_ray.scoring.survey import SurveyOptions, survey_platform
from cpfe_ray.steps.plan import Plan


def survey(
    platforms: Sequence[PlatformRows], outputs: Outputs | None, plan: Plan, executor: Executor
) -> tuple[dict[str, Survey], Timing]:
    """Return each platform's survey by name, and the time taken. The reference comes first."""
    settings, model, classes = plan.summarising.settings, plan.model, plan.inputs.rules.classes
    source = (model.name, model.revision) if model else (PRECOMPUTED, None)
    scored_by = partial(ScoredBy, *source, settings.positive)
    series, (reference, *others) = plan.origins, platforms
    origins = [series and series.of(p.name, scored_by(p.rule.threshold), classes) for p in others]
    word_alpha = settings.alpha / len(others) if plan.summarising.finds_weak_spots else None
    how = SurveyOptions(outputs, settings.positive is not None, series is not None, word_alpha)
    items = [(reference, None), *zip(others, origins, strict=True)]
    found = {}
    with Progress("Survey", "rows") as progress:
        results = executor.gather(partial(survey_platform, how), items, "surveying the traffic")
        for platform, result in zip(platforms, results, strict=True):
            failed = series and series.last_failure(
                platform.name, scored_by(platform.rule.threshold)
            )
            found[platform.name] = replace(result, failed_run=failed)
            progress.advance(result.traffic.n)
    return found, progress.record()
