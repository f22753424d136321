"""All that is kept of a platform's rows. Comparisons and verdicts are made from these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.stats.aucs import ClassAucs
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.census import Others
from cpfe_ray.stats.predictions import Lookalike, Predictions
from cpfe_ray.stats.ranking import Ranking, class_aucs, macro, rank
from cpfe_ray.stats.rates import Rates, class_f1
from cpfe_ray.stats.refit import Refit, refit
from cpfe_ray.stats.sampling import Sampling, as_weighted, design_of
from cpfe_ray.stats.swaps import Swap, find_swap
from cpfe_ray.stats.temperature import Recalibration, try_temperature
from cpfe_ray.stats.weighted_scores import measured

MIN_CLASS_EXAMPLES = 10  # below this, no interval for the class is trusted
_MIN_AUC_EXAMPLES = 5  # the bootstrap cannot show the error of an AUC that rests on fewer
MIN_GROUPS = 15  # and below this, none at all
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
    rates: Rates
    aucs: ClassAucs
    bins: Bins
    answers: np.ndarray  # rows by predicted class
    recalibration: Recalibration
    refit: Refit | str  # or why there is none
    slices: list[Slice]
    rounded_rows: int
    lookalike: Lookalike | None
    swap: Swap | None
    from_one_column: bool
    sampling: Sampling | None = None  # None for a plain sample

    @property
    def class_sizes(self) -> np.ndarray:
        return self.aucs.class_sizes

    @property
    def n(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def accuracy(self) -> float:
        return self.rates.accuracy

    @property
    def groups(self) -> int | None:
        return self.sampling.groups if self.sampling else None

    @property
    def class_units(self) -> np.ndarray:
        return independent_examples(self.class_sizes, self.sampling)

    def with_replicates(self, replicates: np.ndarray) -> "Summary":
        return replace(self, aucs=self.aucs.with_replicates(replicates))


def independent_examples(class_sizes: np.ndarray, sampling: Sampling | None) -> np.ndarray:
    """Count each class's examples or, where rows are grouped, the groups that have any."""
    return (
        class_sizes if sampling is None or sampling.class_groups is None else sampling.class_groups
    )


def has_sound_auc_error(*examples: np.ndarray) -> bool:
    """Return whether, in each of some samples, every class with an AUC has enough examples."""
    return all((each[each > 0] >= _MIN_AUC_EXAMPLES).all() for each in examples)


def common_classes(*examples: np.ndarray) -> np.ndarray:
    """Return the classes that have enough independent examples in each of some samples."""
    return np.flatnonzero(np.min(examples, axis=0) >= MIN_CLASS_EXAMPLES)


def summarise(
    predictions: Predictions,
    groupings: Mapping[str, Grouping],
    settings: Settings,
    is_reference: bool,
    others: Others | None = None,
) -> tuple[Summary, Ranking | None]:
    """A plain sample's summary still lacks its bootstrap, whose replicates walk the ranking."""
    ranking = sampling = None
    measures: tuple[Rates, ClassAucs, Bins]
    if predictions.is_plain and others is None:
        values, ranking = rank(predictions)
        aucs = ClassAucs(predictions.class_sizes, values)
        measures = Rates(predictions.confusion), aucs, predictions.bins(settings.n_bins)
    else:
        design, sampling = design_of(predictions, others)
        measures = measured(predictions, design, settings.n_bins)
        predictions = as_weighted(predictions, sampling)
        others = partial(_as_weighted, others, sampling) if others and sampling.unlabelled else None
    summary = Summary(
        *measures,
        np.bincount(predictions.predicted, minlength=predictions.n_classes),
        try_temperature(predictions, settings.n_bins, settings.seed),
        "the reference stays as it is" if is_reference else refit(predictions, settings, others),
        [
            _slice(column, value, predictions.take(rows), settings.n_bins)
            for column, grouping in groupings.items()
            for value, rows in _groups(predictions, grouping)
        ],
        predictions.rounded_rows,
        predictions.lookalike,
        find_swap(predictions, MIN_CLASS_EXAMPLES),
        predictions.from_one_column,
        sampling,
    )
    return summary, ranking


def _as_weighted(others: Others, sampling: Sampling) -> Iterator[Predictions]:
    return (as_weighted(part, sampling) for part in others())


def _groups(predictions: Predictions, grouping: Grouping) -> list[tuple[str, np.ndarray]]:
    codes = grouping.codes[predictions.input_rows]
    ends = np.cumsum(np.bincount(codes, minlength=len(grouping.values)))
    members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    groups = [group for group in zip(grouping.values, members, strict=True) if len(group[1])]
    return sorted(groups, key=lambda group: (-len(group[1]), group[0]))


def _slice(column: str, value: str, predictions: Predictions, n_bins: int) -> Slice:
    auc = macro(class_aucs(predictions))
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
