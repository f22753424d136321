"""Counts the rows of each predicted class, on every platform that has unlabelled rows."""

from functools import partial

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.labelling.strata import Strata, count_strata, missing_labels
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import SoFar


def stratify(run: SoFar, plan: Plan, executor: Executor) -> tuple[list[Strata], list[Failure]]:
    """Count the rows by predicted class, on each platform with unlabelled or drawn rows.

    Also return a failure for each such platform that has no labels, or none in a stratum that needs
    them. A monitored platform is counted only if the run draws rows to label.
    """
    reference, classes = plan.rules.reference, plan.rules.classes
    platforms = run.roster.platforms if plan.config.to_label else run.roster.labelled
    chosen = [each for each in platforms if each.has_strata]
    step = partial(count_strata, outputs=run.outputs, classes=classes)
    strata = list(executor.gather(step, chosen, "counting the unlabelled rows"))
    return strata, [f for each in strata if (f := missing_labels(each, reference))]
