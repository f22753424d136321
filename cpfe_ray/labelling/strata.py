"""Counts a platform's strata, and checks that its labels cover them.

A stratum is the rows that the model predicts as one class, or as any of the rare ones among many.
Rows to label are drawn from each.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.design_columns import unseen_classes
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import listed
from cpfe_ray.notice import DoubtfulInput, Notice
from cpfe_ray.stats.census import by_stratum, pooled_strata
from cpfe_ray.stats.predictions import EMPTY
from cpfe_ray.stats.swaps import are_unrelated
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows

# The share of predictions that the same model may change from one device to another.
_TOLERATED_MOVES = 0.005
RARE_CLASSES = "(rare classes)"  # the name of their stratum in the labels file
_WHY_LABELS = "without unlabelled=true it is not watched for drift"
_HOW_TO_LABEL = "to_label=N picks rows to label, and labels=FILE reads them back"


class Strata(NamedTuple):
    """A platform's rows and labels, counted by stratum, at the index of its first class."""

    platform: PlatformRows
    rows: ScoredRows
    stratum_of: np.ndarray  # by predicted class
    names: list[str]  # of each predicted class's stratum
    sizes: np.ndarray  # the rows in each stratum
    labelled: np.ndarray  # the labelled rows in each stratum
    moved: int  # the labels file's rows that are now predicted as another class than their stratum
    are_unrelated: bool  # the file's strata agree with the predictions no better than chance

    @property
    def moved_message(self) -> str | None:
        """A message on the labelled rows that are now in another stratum, unless hardly any are."""
        if self.moved <= _TOLERATED_MOVES * self.labelled.sum():
            return None
        return (
            f"{self.moved:,} of its {self.labelled.sum():,} labelled rows are now predicted as "
            "another class than their stratum"
        )


def count_strata(platform: PlatformRows, outputs: Outputs | None, classes: Sequence[str]) -> Strata:
    """Read a platform's predictions, and count its rows and its labels in each stratum."""
    rows, drawn, n_classes = ScoredRows.of(platform, outputs), platform.drawn, len(classes)
    sizes, labelled = np.zeros(n_classes, int), np.zeros(n_classes, int)
    when_drawn: list[str] = []
    now: list[int] = []
    for table, part in rows.all_rows(["id"] if drawn else []):
        has_label = part.labels != EMPTY
        predicted = part.predicted[has_label]
        sizes += np.bincount(part.predicted, minlength=n_classes)
        labelled += np.bincount(predicted, minlength=n_classes)
        if drawn:
            entries = (drawn.labels[each] for each in table["id"].filter(has_label).to_pylist())
            when_drawn += (spelling(entry.stratum) for entry in entries)
            now += predicted.tolist()
    # Later rounds keep the strata of the first, even those of a release that pooled none.
    are_apart = bool(drawn) and RARE_CLASSES not in when_drawn
    stratum_of = np.arange(n_classes) if are_apart else pooled_strata(sizes)
    is_pooled = np.bincount(stratum_of)[stratum_of] > 1
    names = [RARE_CLASSES if each else name for name, each in zip(classes, is_pooled, strict=True)]
    index_of = {spelling(name): index for name, index in zip(names, stratum_of, strict=True)}
    before, after = np.array([index_of.get(n, n_classes) for n in when_drawn]), stratum_of[now]
    counts = (by_stratum(each, stratum_of) for each in (sizes, labelled))
    moves = int((before != after).sum()), are_unrelated(before, after)
    return Strata(platform, rows, stratum_of, names, next(counts), next(counts), *moves)


def no_labels_failure(platform: PlatformRows, reference: str) -> Failure | None:
    """Return the platform's failure if it needs labels and none of its rows has one."""
    if platform.tally.rows or platform.is_monitored(reference):
        return None
    why = "the reference needs some" if platform.name == reference else _WHY_LABELS
    return platform.failure(
        f"none of its {platform.tally.staged:,} rows has a label to evaluate, and {why}. "
        f"{_HOW_TO_LABEL}; if it has labels, set columns.label."
    )


def moved_rows_notices(strata: Strata) -> Iterator[Notice]:
    """Yield a notice if many labelled rows are now predicted as another class than when drawn.

    The labels may then be on the wrong rows. There is no notice if texts have confirmed the ids.
    """
    drawn, moved = strata.platform.drawn, strata.moved_message
    if not moved or not drawn or drawn.has_texts:
        return
    if strata.are_unrelated:
        yield DoubtfulInput(
            kind="moved_rows",
            message=f"{moved}, so it seems that the labels are on the wrong rows, as when a "
            "file or one column was sorted.",
            fix="Give the rows in the order, or with the ids, that they had when they were drawn.",
        )
    else:
        message = f"{moved}. That is as it should be only if this is another model."
        yield Notice(kind="moved_rows", message=message)


def missing_labels(strata: Strata, reference: str) -> Failure | None:
    """Return the platform's failure if it, or one of its strata, has no labels; or else None."""
    if not strata.platform.tally.rows:
        return no_labels_failure(strata.platform, reference)
    drawn = strata.platform.drawn
    if drawn and drawn.unfilled:
        return strata.platform.failure(
            f"the labels file has no label in stratum {listed(drawn.unfilled, 6)}, so nothing is "
            "known of those rows. Fill some of them in."
        )
    unseen = list(compress(strata.names, (strata.sizes > 0) & (strata.labelled == 0)))
    # The weights of an up-to-date labels file cover every row, whatever the model predicts.
    if not unseen or (drawn and drawn.is_current):
        return None
    return strata.platform.failure(f"{unseen_classes(unseen)}: {_HOW_TO_LABEL}.")
