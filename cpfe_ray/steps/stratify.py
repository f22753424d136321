"""Counts by predicted class where there are unlabelled rows, and what those counts rule out."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import Drawn, PlatformRows
from cpfe_ray.data.validate.design_columns import unseen_classes
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import JobError, listed
from cpfe_ray.notice import DoubtfulInput, Notice
from cpfe_ray.scoring.cached import Outputs
from cpfe_ray.scoring.scored_rows import ScoredRows
from cpfe_ray.stats.agreement import are_unrelated
from cpfe_ray.stats.predictions import EMPTY

_FLIPS = 0.005  # of the predictions, which the same model may change from one device to another
_NEXT = "to_label=N picks rows to label, and labels=FILE reads them back"


class Strata(NamedTuple):
    platform: PlatformRows
    rows: ScoredRows
    sizes: np.ndarray
    labelled: np.ndarray
    moved: int  # a filled-in file's rows that are predicted as another class than their stratum
    are_unrelated: bool  # the strata and the predictions of those rows agree only as by chance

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
    executor: Executor,
) -> tuple[list[Strata], list[Failure]]:
    """The failures are for want of labels."""
    chosen = [(p, ScoredRows.of(p, outputs)) for p in platforms if p.has_strata]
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


def unverified(strata: Strata) -> Iterator[Notice]:
    """Say where a filled-in file's labels may be on other rows, and no texts can show it."""
    drawn = strata.platform.drawn
    if not strata.drift or not drawn or drawn.has_texts:
        return
    if strata.are_unrelated:
        yield DoubtfulInput(
            kind="moved_rows",
            message=f"{strata.drift}, so it seems that the labels are on the wrong rows, as when a "
            "file or one column was sorted.",
            fix="Give the rows in the order, or with the ids, that they had when they were drawn.",
        )
    else:
        message = f"{strata.drift}. That is as it should be only if this is another model."
        yield Notice(kind="moved_rows", message=message)


def _counts(
    rows: ScoredRows, drawn: Drawn | None, classes: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, int, bool]:
    k, places = len(classes), {spelling(name): index for index, name in enumerate(classes)}
    sizes, labelled = np.zeros(k, int), np.zeros(k, int)
    then: list[int] = []
    now: list[int] = []
    for table, part in rows.every(["id"] if drawn else []):
        predicted = part.predicted[has_label := part.labels != EMPTY]
        sizes += np.bincount(part.predicted, minlength=k)
        labelled += np.bincount(predicted, minlength=k)
        if drawn:
            entries = map(drawn.labels.__getitem__, table["id"].filter(has_label).to_pylist())
            then += (places.get(spelling(entry.stratum), k) for entry in entries)
            now += predicted.tolist()
    moved = sum(a != b for a, b in zip(then, now, strict=True))
    return sizes, labelled, moved, are_unrelated(np.array(then), np.array(now))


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
