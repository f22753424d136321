"""All that is kept of a platform's rows. Comparisons and verdicts are made from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.stats.aucs import ClassAucs
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.predictions import Lookalike, Predictions
from cpfe_ray.stats.ranking import Ranking, macro, rank
from cpfe_ray.stats.rates import class_f1
from cpfe_ray.stats.refit import Refit, refit
from cpfe_ray.stats.temperature import Recalibration, try_temperature

MIN_CLASS_EXAMPLES = 10  # below this, no interval for the class is trusted
MIN_SLICE_ROWS = 100


class Grouping(NamedTuple):
    """A slice column: its distinct values, and each input row's index into them."""

    values: Sequence[str]
    codes: np.ndarray


@dataclass(frozen=True)
class Slice:
    column: str
    value: str
    n: int
    macro_auc: float | None
    macro_f1: float | None
    ece: float
    small: bool
    reason: str | None


@dataclass(frozen=True)
class Summary:
    confusion: np.ndarray
    aucs: ClassAucs
    bins: Bins
    recalibration: Recalibration
    refit: Refit | str  # or why there is none
    slices: list[Slice]
    rounded_rows: int
    lookalike: Lookalike | None

    @property
    def class_sizes(self) -> np.ndarray:
        return self.aucs.class_sizes

    @property
    def n(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def accuracy(self) -> float:
        return self.confusion.trace() / self.n

    def with_replicates(self, replicates: np.ndarray) -> "Summary":
        return replace(self, aucs=self.aucs.with_replicates(replicates))


def summarise(
    predictions: Predictions,
    groupings: Mapping[str, Grouping],
    settings: Settings,
    is_reference: bool,
) -> tuple[Summary, Ranking]:
    """The summary, still without its bootstrap, and the ranking that the replicates walk."""
    aucs, ranking = rank(predictions)
    summary = Summary(
        predictions.confusion,
        ClassAucs(predictions.class_sizes, aucs),
        predictions.bins(settings.n_bins),
        try_temperature(predictions, settings.n_bins, settings.seed),
        "the reference stays as it is" if is_reference else refit(predictions, settings),
        [
            _slice(column, value, predictions.take(rows), settings.n_bins)
            for column, grouping in groupings.items()
            for value, rows in _groups(predictions, grouping)
        ],
        predictions.rounded_rows,
        predictions.lookalike,
    )
    return summary, ranking


def _groups(predictions: Predictions, grouping: Grouping) -> list[tuple[str, np.ndarray]]:
    codes = grouping.codes[predictions.input_rows]
    ends = np.cumsum(np.bincount(codes, minlength=len(grouping.values)))
    members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    groups = [group for group in zip(grouping.values, members, strict=True) if len(group[1])]
    return sorted(groups, key=lambda group: (-len(group[1]), group[0]))


def _slice(column: str, value: str, predictions: Predictions, n_bins: int) -> Slice:
    auc = macro(rank(predictions)[0])
    sizes = predictions.class_sizes
    reason = None
    if not sizes.all():
        reason = "one true class, so no AUC" if auc is None else "AUC covers the classes present"
    return Slice(
        column,
        value,
        len(predictions),
        auc,
        macro(class_f1(predictions.confusion)),
        predictions.bins(n_bins).ece,
        len(predictions) < MIN_SLICE_ROWS or bool(sizes.min() < MIN_CLASS_EXAMPLES),
        reason,
    )
