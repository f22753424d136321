"""Counts by predicted class where there are unlabelled rows, and what those counts rule out."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.sampling import unseen_classes
from cpfe_ray.errors import JobError, listed
from cpfe_ray.stats.predictions import EMPTY
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.steps.scored_rows import ScoredRows

_NEXT = "to_label=N picks rows to label, and labels=FILE reads them back"


class Strata(NamedTuple):
    platform: PlatformRows
    rows: ScoredRows
    sizes: np.ndarray
    labelled: np.ndarray


def stratify(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    classes: Sequence[str],
    threshold: float | None,
    executor: Executor,
) -> tuple[list[Strata], list[Failure]]:
    """The failures are for want of labels."""
    chosen = [(p, ScoredRows.of(p, outputs, threshold)) for p in platforms if p.has_strata]
    tasks = [executor.submit(_counts, rows, len(classes)) for _, rows in chosen]
    try:
        strata = [Strata(*each, *executor.result(t)) for each, t in zip(chosen, tasks, strict=True)]
    except Crash as crash:
        raise JobError(f"counting the unlabelled rows broke: {crash}.") from None
    found = (unlabelled(each.platform) or _uncovered(each, classes) for each in strata)
    return strata, [failure for failure in found if failure]


def unlabelled(platform: PlatformRows) -> Failure | None:
    if platform.tally.rows:
        return None
    return platform.failure(
        f"none of its {platform.tally.staged:,} rows has a label to evaluate, and confidence is no "
        f"estimate of accuracy. {_NEXT}; if it has labels, set columns.label."
    )


def _counts(rows: ScoredRows, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    sizes, labelled = np.zeros(n_classes, int), np.zeros(n_classes, int)
    for _, part in rows.every():
        sizes += np.bincount(part.predicted, minlength=n_classes)
        labelled += np.bincount(part.predicted[part.labels != EMPTY], minlength=n_classes)
    return sizes, labelled


def _uncovered(strata: Strata, classes: Sequence[str]) -> Failure | None:
    drawn = strata.platform.drawn
    if drawn and drawn.unfilled:
        return strata.platform.failure(
            f"the labels file has no label in stratum {listed(drawn.unfilled, 6)}, so nothing is "
            "known of those rows. Fill some of them in."
        )
    unseen = list(compress(classes, (strata.sizes > 0) & (strata.labelled == 0)))
    if not unseen or (drawn and drawn.is_current):  # whose weights cover every row, for any model
        return None
    return strata.platform.failure(f"{unseen_classes(unseen)}: {_NEXT}.")
