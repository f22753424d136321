"""Counts the rows of each predicted class, on every platform that has unlabelled rows."""

from collections.abc import Sequence
from functools import partial

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.labelling.strata import Strata, count_strata, missing_labels
from cpfe_ray.scoring.cached import Outputs


def stratify(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    classes: Sequence[str],
    executor: Executor,
) -> tuple[list[Strata], list[Failure]]:
    """Count the rows by predicted class, on each platform with unlabelled or drawn rows.

    Also return a failure for each such platform that has no labels, or none in a stratum that needs
    them.
    """
    chosen = [platform for platform in platforms if platform.has_strata]
    step = partial(count_strata, outputs=outputs, classes=classes)
    strata = list(executor.gather(step, chosen, "counting the unlabelled rows"))
    return strata, [failure for each in strata if (failure := missing_labels(each, classes))]
