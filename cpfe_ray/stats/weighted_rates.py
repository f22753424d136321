"""The rates of a designed sample.

A statistic of the confusion matrix has one influence value for each cell: its *slope*. So the
products of the units' cell totals are all that the driver needs to give any of them an interval.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cpfe_ray.stats import intervals
from cpfe_ray.stats.design import Design, variance_shares
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.rates import Rate, Rates, Yardstick, class_f1, f1_slope


@dataclass(frozen=True)
class WeightedRates(Rates):
    """Arrays by cell have one more true class, last, for the rows that label_map drops."""

    cells: np.ndarray  # their weights
    products: sparse.csr_array  # over the cells, then the strata's counts if there are any
    squares: np.ndarray  # by cell, its own product
    stretch: np.ndarray  # by predicted class
    heft: np.ndarray  # by predicted class: the weight that one more labelled row would have
    row_share: float  # the same of an unlabelled row, or 0 without any
    freedom: float

    @classmethod
    def of(cls, rows: Predictions, design: Design) -> "WeightedRates":
        n, k = len(rows), rows.n_classes
        predicted = np.concatenate([rows.predicted, design.stratum[n:]])
        cell = (
            np.append(rows.labels.astype(np.int64), np.full(len(predicted) - n, k)) * k + predicted
        )
        totals = design.by_unit(cell, (k + 1) * k)
        both = totals if design.counts is None else sparse.hstack([totals, design.counts], "csr")
        cells, squares = (each.sum(axis=0).reshape(-1, k) for each in (totals, totals.power(2)))
        by_class = cells.sum(axis=0)
        heft = np.divide(
            np.bincount(predicted, design.weights**2, k),
            by_class,
            np.full(k, design.row_share or 1 / design.effective_rows),
            where=by_class > 0,
        )
        return cls(
            rows.confusion,
            cells,
            (both.T @ both).tocsr(),
            squares,
            np.broadcast_to(design.stretch, k),
            heft * design.clumping,
            design.row_share,
            design.freedom,
        )

    def accuracy_interval(self, z: float) -> Interval:
        return self.interval(self.accuracy, np.eye(len(self.confusion)), z)

    def rate(self, kind: Rate, index: int, z: float) -> Interval | None:
        hits, trials = self.counts(kind, index)
        if trials <= 0:
            return None
        value, other = hits / trials, (np.arange(len(self.confusion)) != index).astype(int)
        slopes = (np.array(kind.hits) - value * np.array(kind.trials)) * self._total / trials
        slope = slopes[2 * other[:, None] + other]
        return self.interval(value, slope, z)

    def f1(self, classes: np.ndarray, z: float) -> Interval:
        value = float(class_f1(self.confusion)[classes].mean())
        return self.interval(value, f1_slope(self._shares, classes) / len(classes), z)

    def predicted_at(self, mix: np.ndarray, z: float) -> list[Interval]:
        given_class, factor = _given_class(self.confusion), self._towards(mix)
        return [
            self.interval((mix * rates).sum(), factor * (is_class - rates[:, None]), z)
            for rates, is_class in zip(given_class.T, np.eye(len(mix)), strict=True)
        ]

    def yardsticks(self, platform: Rates, z: float) -> list[tuple[Yardstick, Yardstick]]:
        """The mix and the rates share their rows, so each interval holds the mix's error too."""
        found = []
        given_class = _given_class(platform.confusion)
        for rates, is_class in zip(given_class.T, np.eye(len(self.mix)), strict=True):
            relative = rates[:, None] / ((self.mix * rates).sum() or 1)
            own, true = (
                Yardstick(self.interval(value, cells - value * relative, z))
                for cells in (is_class[None, :], is_class[:, None])
                for value in [(self._shares * cells).sum()]
            )
            found.append((own, true))
        return found

    def f1_at(self, mix: np.ndarray, z: float) -> tuple[Interval, np.ndarray]:
        classes, given_class = np.flatnonzero(mix), _given_class(self.confusion)
        moved = mix[:, None] * given_class
        slope = f1_slope(moved, classes) / len(classes)
        pull = (given_class * slope).sum(axis=1)
        value = class_f1(moved)[classes].mean()
        return self.interval(value, self._towards(mix) * (slope - pull[:, None]), z), pull[classes]

    def f1_yardstick(self, pull: np.ndarray, z: float) -> Yardstick:
        classes = np.flatnonzero(self.mix)
        slope = f1_slope(self._shares, classes) / len(classes)
        slope[classes] -= pull[:, None]
        return Yardstick(self.interval(class_f1(self.confusion)[classes].mean(), slope, z))

    def interval(
        self, value: float, slope: np.ndarray, z: float, variance: float | None = None
    ) -> Interval:
        """Jeffreys', at the sample size that the variance implies. No variance is certainty,
        though: it also reaches as far as rows of a kind that went unseen could move the value.
        """
        value, k = min(max(float(value), 0.0), 1.0), len(self.confusion)
        values = np.zeros_like(self.cells)
        values[:k] = slope - (slope * self._shares).sum()
        means = np.zeros(k)
        if self.row_share:
            means = (values * self.cells).sum(axis=0) / np.maximum(self.cells.sum(axis=0), 1e-300)
        residuals = values - means
        lifted = np.append(residuals * self.stretch, means if self.row_share else [])
        if variance is None:
            variance = float((lifted * (self.products @ lifted)).sum())
        steps = residuals[:k] * self.heft
        any_step = np.append(steps, means * self.row_share)
        low, high = intervals.at_variance(value, variance, intervals.student(z, self.freedom))
        down, up = (z * z * max(float(step), 0) for step in (-any_step.min(), any_step.max()))
        strata: tuple[float, ...] = ()
        if self.row_share:
            by_stratum = (self.squares * residuals**2).sum(axis=0) + (steps**2).max(axis=0)
            strata = variance_shares(by_stratum, (means * (self._of_counts @ means)).sum())
        return Interval(
            value,
            min(low, value - _levelled(down, value)),
            max(high, value + _levelled(up, 1 - value)),
            strata=strata,
        )

    @cached_property
    def _shares(self) -> np.ndarray:
        return self.confusion / self._total

    @cached_property
    def _of_counts(self) -> np.ndarray:
        return self.products[self.cells.size :, self.cells.size :].toarray()

    def _towards(self, mix: np.ndarray) -> np.ndarray:
        """By true class, what its rows' weights are multiplied by at that mix."""
        return (mix / np.where(self.mix > 0, self.mix, 1))[:, None]


def _given_class(confusion: np.ndarray) -> np.ndarray:
    sizes = confusion.sum(axis=1, keepdims=True)
    return confusion / np.where(sizes > 0, sizes, 1)


def _levelled(move: float, room: float) -> float:
    """A straight-line move, bent as a ratio's is, so that it stays within its room."""
    return move * room / (move + room) if move else 0.0
