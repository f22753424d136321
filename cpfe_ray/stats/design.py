"""How a platform's labelled rows were drawn, and the variance that this gives a statistic.

To first order, a statistic's error is the weighted mean of its rows' *influence values*. Weights,
groups and strata all enter through how those are summed. A *stratum* is a predicted class where
there are unlabelled rows, and otherwise the whole platform.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from cpfe_ray.stats.census import Census
from cpfe_ray.stats.predictions import Predictions


@dataclass(frozen=True)
class Design:
    """Its arrays by row go on past the evaluated rows, to those that label_map drops."""

    weights: np.ndarray  # the evaluated rows' sum to 1
    unit: np.ndarray
    stratum: np.ndarray
    correct: np.ndarray  # of the evaluated rows alone
    # Each unit's rows by stratum, labelled or not, on the weights' scale. None for one stratum.
    counts: sparse.csr_array | None = None
    row_share: float = 0.0  # what one row adds to those

    @classmethod
    def of(cls, rows: Predictions, census: Census | None = None) -> "Design":
        n, correct = len(rows), rows.predicted == rows.labels
        if census is None:
            weights = np.ones(n) if rows.weights is None else rows.weights / rows.weights.max()
            unit = np.arange(n) if rows.groups is None else _codes(rows.groups)
            return cls(weights / weights.sum(), unit, np.zeros(n, np.int16), correct)
        weights = census.weights * scales(census)[census.predicted]
        share = 1 / weights[:n].sum()
        # Independent rows add as much variance as one unit with the root of their number.
        counts = sparse.vstack([census.units, sparse.diags_array(np.sqrt(census.loose))], "csr")
        return cls(weights * share, census.unit, census.predicted, correct, counts * share, share)

    def weighted(self, rows: Predictions) -> Predictions:
        """With these weights, at a mean of 1."""
        return replace(rows, weights=self.weights[: len(rows)] * len(rows))

    @cached_property
    def n_units(self) -> int:
        return int(self.unit.max()) + 1 if self.counts is None else self.counts.shape[0]

    @property
    def n_strata(self) -> int:
        return 1 if self.counts is None else self.counts.shape[1]

    @cached_property
    def effective_rows(self) -> float:
        return effective_size(self.weights)

    @cached_property
    def clumping(self) -> float:
        """How many times the variance of accuracy is what it would be without groups."""
        errors = weights = self.weights[: len(self.correct)]
        # With no errors, or one group, nothing shows that a group's rows are not all alike.
        if np.ptp(1 * self.correct) and self.unit[: len(weights)].any():
            errors = weights * (self.correct - (weights * self.correct).sum())
        by_unit = np.bincount(self.unit[: len(errors)], errors)
        return max(1.0, (by_unit**2).sum() / (errors**2).sum())

    @cached_property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom, if a group's rows are as alike in everything as they
        are in being right. A few large groups or weights leave few.
        """
        alone = np.bincount(self.unit, self.weights**2)
        together = np.bincount(self.unit, self.weights) ** 2 - alone
        alike = min((self.clumping - 1) * alone.sum() / max(together.sum(), 1e-300), 1)
        return max(effective_size(alone + alike * together) - 1, 1)

    @cached_property
    def stratum_weights(self) -> np.ndarray:
        return np.maximum(np.bincount(self.stratum, self.weights, self.n_strata), 1e-300)

    @cached_property
    def stratum_units(self) -> np.ndarray:
        """The effective number in each."""
        totals = self.by_unit(self.stratum, self.n_strata)
        return self.stratum_weights**2 / np.maximum(totals.power(2).sum(axis=0), 1e-300)

    @cached_property
    def stretch(self) -> np.ndarray:
        """By stratum, the root of n / (n - 1): residuals about a fitted mean are too small."""
        units = np.maximum(self.stratum_units, 1.1)
        return np.sqrt(units / (units - 1))

    def by_unit(self, column: np.ndarray, n_columns: int) -> sparse.csr_array:
        """The weights, summed by unit and by each row's value in `column`."""
        return sparse.csr_array((self.weights, (self.unit, column)), (self.n_units, n_columns))

    def totals(self, influence: np.ndarray) -> np.ndarray:
        """Each unit's part of the error. The variance is the sum of their squares."""
        residuals, means = self._split(influence)
        totals = np.bincount(self.unit, residuals, self.n_units)
        return totals if self.counts is None else totals + self.counts @ means

    def variance(self, influence: np.ndarray) -> float:
        return float((self.totals(influence) ** 2).sum())

    def shares(self, influence: np.ndarray) -> tuple[float, ...]:
        """For `Interval.strata`."""
        if self.counts is None:
            return ()
        residuals, means = self._split(influence)
        by_stratum = np.bincount(self.stratum, residuals**2, self.n_strata)
        return variance_shares(by_stratum, ((self.counts @ means) ** 2).sum())

    def _split(self, influence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What only a label reveals, by row, and what the stratum does."""
        values, n = np.zeros(len(self.weights)), len(influence)
        values[:n] = influence - (self.weights[:n] * influence).sum()
        sums = np.bincount(self.stratum, self.weights * values, self.n_strata)
        means = sums / self.stratum_weights
        return self.weights * self.stretch[self.stratum] * (values - means[self.stratum]), means


def scales(census: Census) -> np.ndarray:
    """By predicted class, what makes its labelled rows' weights add up to all its rows."""
    labelled = np.bincount(census.predicted, census.weights, len(census.sizes))
    return census.sizes / np.where(labelled > 0, labelled, 1)


def effective_size(weights: np.ndarray) -> float:
    """Kish's: how many equal weights would give a mean of the same variance."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def variance_shares(by_stratum: np.ndarray, from_counts: float) -> tuple[float, ...]:
    total = by_stratum.sum() + from_counts
    return tuple((by_stratum / total).tolist()) if total > 0 else ()


def _codes(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]
