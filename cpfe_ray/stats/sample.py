"""A sample: labelled rows, how they were drawn, and whether that draw looks random."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cpfe_ray.stats.aucs import ClassAucs
from cpfe_ray.stats.calibration import Calibration
from cpfe_ray.stats.cells import Cells
from cpfe_ray.stats.census import Census, OtherRows, disproportion
from cpfe_ray.stats.design import Design, effective_size
from cpfe_ray.stats.intervals import Statistic
from cpfe_ray.stats.predictions import Outcomes, Predictions
from cpfe_ray.stats.rates import Rates

MIN_GROUPS = 15  # with fewer, no interval at all is trusted
_CLEAR = 4.0  # standard errors: there is a test for each class of each platform
_LEAST_SHIFT = 0.05  # in mean rank, or in a class's share
_HEAVY_ROWS, _HEAVY_SHARE = 0.05, 0.25


@dataclass(frozen=True)
class Sampling:
    """A description of a sample that has weights, groups or unlabelled rows."""

    has_weights: bool  # whether the rows came with weights of their own
    effective_rows: float  # how many rows of equal weight they are worth
    has_few_heavy_rows: bool
    groups: int | None = None
    class_groups: np.ndarray | None = None  # by true class, the groups that have it
    unlabelled: int = 0  # how many unlabelled rows were used
    scales: np.ndarray | None = None  # by predicted class, from the given weights to those used
    has_loose_rows: bool = False  # the unlabelled rows have no groups, and the labelled have
    unlike: tuple[int, ...] = ()  # predicted classes whose labelled rows have other scores
    misweighted: tuple[int, ...] = ()  # those whose share by weight is not their share of rows
    unseen: tuple[int, ...] = ()  # those without a labelled row, so that no unlabelled row is used


@dataclass(frozen=True)
class Sample:
    """Labelled rows, with the design that gives their statistics their errors."""

    rows: Predictions  # with the weights that the estimates use
    design: Design
    sampling: Sampling | None  # None for a plain sample: independent rows of equal weight
    others: OtherRows | None = None  # the unlabelled rows that `rows` stand for, if any

    @classmethod
    def of(cls, rows: Predictions, others: OtherRows | None = None) -> "Sample":
        """Return the sample of some labelled rows. `others` yields the platform's other rows."""
        design, sampling = design_of(rows.outcomes, others)
        weighted_others = None
        if others and sampling and sampling.unlabelled:
            weighted_others = partial(_as_weighted, others, sampling)
        return cls(as_weighted(rows, sampling), design, sampling, weighted_others)

    def subset(self, chosen: np.ndarray) -> "Sample":
        """Return the sample of the rows at these ascending positions, keeping their design."""
        rows, design = self.rows.take(chosen), self.design.subset(chosen)
        sampling = self.sampling and replace(self.sampling, **_sizes(rows.outcomes, design))
        return Sample(rows, design, sampling)

    def as_if_independent(self) -> "Sample":
        return Sample.of(replace(self.rows, groups=None))

    def rates(self) -> Rates:
        rows = with_design_weights(self.rows.outcomes, self.design)
        return Rates(rows.confusion, Cells.of(rows, self.design))


@dataclass(frozen=True)
class Measurements:
    """Everything that a check reads of one sample, with errors that follow its design."""

    rates: Rates
    aucs: ClassAucs
    calibration: Calibration

    def macro_auc(self, classes: np.ndarray | None = None) -> Statistic:
        """Return the mean AUC of those classes, by default of all that have one."""
        return self.aucs.statistic(self.aucs.classes if classes is None else classes, self.rates)


def rates_and_calibration(rows: Outcomes, design: Design, n_bins: int) -> tuple[Rates, Calibration]:
    """Return the rates and the calibration of some rows, with errors that follow their design."""
    rows = with_design_weights(rows, design)
    return Rates(rows.confusion, Cells.of(rows, design)), Calibration.of(rows, design, n_bins)


def with_design_weights(rows: Outcomes, design: Design) -> Outcomes:
    """Return rows with their design's weights at a mean of 1. A plain sample keeps its counts."""
    if rows.weights is None and design.unit is None:
        return rows
    return replace(rows, weights=design.evaluated_weights * len(rows))


def _as_weighted(others: OtherRows, sampling: Sampling) -> Iterator[Predictions]:
    return (as_weighted(part, sampling) for part in others())


def design_of(rows: Outcomes, others: OtherRows | None) -> tuple[Design, Sampling | None]:
    """Return the design of some rows, and a description of it unless they are a plain sample."""
    has_weights = rows.weights is not None
    census = Census.of(rows, others) if others else None
    if census is None or len(census.unseen):
        design = Design.of(rows)
        if census is None and not has_weights and rows.groups is None:
            return design, None
        unseen = tuple(census.unseen.tolist()) if census else ()
        return design, Sampling(has_weights, **_sizes(rows, design), unseen=unseen)
    design = Design.of(rows, census)
    return design, Sampling(
        has_weights,
        **_sizes(rows, design),
        unlabelled=census.unlabelled,
        scales=census.scales,
        has_loose_rows=rows.groups is not None and bool(census.loose.any()),
        unlike=_unlike(census, design),
        misweighted=_misweighted(census),
    )


def as_weighted(rows: Predictions, sampling: Sampling | None) -> Predictions:
    """Return the rows with their weights scaled to stand for any unlabelled rows too."""
    if sampling is None or sampling.scales is None:
        return rows
    given = 1 if rows.weights is None else rows.weights
    return replace(rows, weights=given * sampling.scales[rows.predicted])


def clearly_other_share(counts: np.ndarray, others: np.ndarray) -> int | None:
    """Return, of the classes whose shares clearly differ, the one most in excess in `counts`."""
    pooled = (counts + others) / (counts.sum() + others.sum())
    noise = np.sqrt(pooled * (1 - pooled) * (1 / counts.sum() + 1 / others.sum()))
    gap = counts / counts.sum() - others / others.sum()
    is_clear = np.abs(gap) > np.maximum(_CLEAR * noise, _LEAST_SHIFT)
    return int(np.where(is_clear, gap, -np.inf).argmax()) if is_clear.any() else None


def _sizes(rows: Outcomes, design: Design) -> dict[str, Any]:
    """Return those fields of a Sampling that say how much independent evidence the rows hold."""
    weights, effective = np.sort(design.evaluated_weights), design.effective_rows
    heaviest = weights[int((1 - _HEAVY_ROWS) * len(rows)) :].sum()
    is_heavy = bool(effective < len(rows) / 2 and heaviest > _HEAVY_SHARE)
    found = {"effective_rows": effective, "has_few_heavy_rows": is_heavy}
    if rows.groups is None or design.unit is None:
        return found
    unit, k = design.unit[: len(rows)], rows.n_classes
    pairs = np.sort(unit * k + rows.labels)  # np.unique hashes, and takes ten times as long
    class_groups = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % k, minlength=k)
    groups = int(np.count_nonzero(np.bincount(unit)))
    return found | {"groups": groups, "class_groups": class_groups}


def _unlike(census: Census, design: Design) -> tuple[int, ...]:
    """Return the predicted classes whose labelled rows seem to be no random draw from a stratum.

    They are clearly more or less confident than the rest, or too many or too few for their class.
    """
    counts, sizes, stratum = census.confidences, census.sizes, census.stratum_of[census.predicted]
    ranks = (counts.cumsum(axis=1) - counts / 2) / np.maximum(sizes, 1)[:, None]
    shifts = design.weights * (ranks[census.predicted, census.level] - 0.5)
    shift = np.abs(np.bincount(stratum, shifts, len(counts))) / design.stratum_weights
    noise = 1 / np.sqrt(12 * np.maximum(design.stratum_units, 1))
    is_unlike = (shift > np.maximum(_CLEAR * noise, _LEAST_SHIFT))[census.stratum_of] & (sizes > 0)
    claimed = np.bincount(census.predicted, design.weights, len(sizes))
    is_pooled = (np.bincount(census.stratum_of)[census.stratum_of] > 1) & (sizes > 0)
    if is_pooled.any():
        units = design.stratum_units[census.stratum_of[is_pooled.argmax()]]
        units = min(units, (_CLEAR / _LEAST_SHIFT) ** 2)  # more would find harmless differences
        is_unlike[is_pooled] |= disproportion(claimed[is_pooled], sizes[is_pooled], units) > _CLEAR
    return tuple(np.flatnonzero(is_unlike).tolist())


def _misweighted(census: Census) -> tuple[int, ...]:
    """Return the predicted classes whose share by weight is clearly not their share of rows.

    That happens when the unlabelled rows are only some of the rest. Equal weights claim no shares.
    """
    if not np.ptp(census.weights):
        return ()
    weights = census.weights / census.weights.max()
    claimed = np.bincount(census.predicted, weights, len(census.sizes))
    true = census.sizes / census.sizes.sum()
    units = effective_size(np.bincount(census.unit, weights))
    noise = np.sqrt(true * (1 - true) / max(units, 1))
    is_off = np.abs(claimed / claimed.sum() - true) > np.maximum(_CLEAR * noise, _LEAST_SHIFT)
    return tuple(np.flatnonzero(is_off).tolist())
