"""Counts the rows of each predicted class, on every platform that has unlabelled rows."""

from collections.abc import Sequence
from functools import partial

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.labelling.strata import Strata, count_strata, missing_labels
from cpfe_ray.steps.scoring.cached import Outputs


def stratify(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    classes: Sequence[str],
    draws: bool,
    executor: Executor,
) -> tuple[list[Strata], list[Failure]]:
    """Count the rows by predicted class, on each platform with unlabelled or drawn rows.

    Also return a failure for each such platform that has no labels, or none in a stratum that needs
    them. A monitored platform is counted only if the run `draws` rows to label. The reference comes
    first in `platforms`.
    """
    reference = platforms[0].name
    chosen = [p for p in platforms if p.has_strata and (draws or not p.is_monitored(reference))]
    step = partial(count_strata, outputs=outputs, classes=classes)
    strata = list(executor.gather(step, chosen, "counting the unlabelled rows"))
    return strata, [f for each in strata if (f := missing_labels(each, classes, reference))]
