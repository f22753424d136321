"""Counts by predicted class where there are unlabelled rows, and what those counts rule out."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.labels import spelling
from cpfe_ray.data.platforms import Drawn, PlatformRows
from cpfe_ray.data.sampling import unseen_classes
from cpfe_ray.errors import JobError, listed
from cpfe_ray.notice import Notice
from cpfe_ray.stats.predictions import EMPTY
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.steps.scored_rows import ScoredRows

_FLIPS = 0.005  # of the predictions, which the same model may change from one device to another
_NEXT = "to_label=N picks rows to label, and labels=FILE reads them back"


class Strata(NamedTuple):
    platform: PlatformRows
    rows: ScoredRows
    sizes: np.ndarray
    labelled: np.ndarray
    moved: int  # a filled-in file's rows that are predicted as another class than their stratum

    @property
    def drift(self) -> str | None:
        if self.moved <= _FLIPS * self.labelled.sum():
            return None
        return (
            f"{self.moved:,} of its {self.labelled.sum():,} labelled rows are now predicted as "
            "another class than their stratum"
        )


def stratify(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    classes: Sequence[str],
    threshold: float | None,
    executor: Executor,
) -> tuple[list[Strata], list[Failure]]:
    """The failures are for want of labels."""
    chosen = [(p, ScoredRows.of(p, outputs, threshold)) for p in platforms if p.has_strata]
    tasks = [executor.submit(_counts, rows, p.drawn, classes) for p, rows in chosen]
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


def unverified(strata: Sequence[Strata]) -> Iterator[Notice]:
    for each in strata:
        if each.drift and each.platform.drawn and not each.platform.drawn.has_texts:
            yield Notice(
                kind="moved_rows",
                message=f"On {each.platform.name}, {each.drift}. That is as it should be for "
                "another model. Otherwise the labels are on the wrong rows, as when a file or one "
                "column was sorted, and there are no texts to show it.",
            )


def _counts(
    rows: ScoredRows, drawn: Drawn | None, classes: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, int]:
    k, names = len(classes), list(map(spelling, classes))
    sizes, labelled, moved = np.zeros(k, int), np.zeros(k, int), 0
    for table, part in rows.every(["id"] if drawn else []):
        predicted = part.predicted[has_label := part.labels != EMPTY]
        sizes += np.bincount(part.predicted, minlength=k)
        labelled += np.bincount(predicted, minlength=k)
        if drawn:
            strata = (drawn.labels[row][1] for row in table["id"].filter(has_label).to_pylist())
            moved += sum(spelling(a) != names[b] for a, b in zip(strata, predicted, strict=True))
    return sizes, labelled, moved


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
