"""How a sample's labelled rows were drawn, and the variance that this gives any statistic.

To first order, a statistic's error is the weighted mean of its rows' *influence values*. Weights,
groups and strata all enter through how those values are summed. A *unit* is what was drawn: a
group, or else a row. Where there are unlabelled rows, a *stratum* is a predicted class, or all the
rare ones among many. Otherwise it is the whole sample. A plain sample has equal weights, no groups
and one stratum.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from cpfe_ray.stats.census import Census, by_stratum
from cpfe_ray.stats.predictions import Outcomes, Predictions


@dataclass(frozen=True)
class Design:
    """The weight, unit and stratum of every labelled row.

    The evaluated rows come first. With strata, they are followed by labelled rows that still count
    in their stratum: those that label_map drops, and those outside a subset.
    """

    weights: np.ndarray  # those of the evaluated rows sum to 1
    correct: np.ndarray  # whether each evaluated row is predicted rightly
    unit: np.ndarray | None = None  # None where every row is a unit of its own
    stratum: np.ndarray | None = None  # None where there is one stratum
    counts: sparse.csr_array | None = None  # all rows, by unit and stratum, on the weights' scale
    unlabelled_weight: float = 0.0  # what one row adds to `counts`
    stratum_of: np.ndarray | None = None  # by predicted class

    @classmethod
    def of(cls, rows: Outcomes, census: Census | None = None) -> "Design":
        """Return the weights, units and strata of some labelled rows.

        A `census` counts all rows by predicted class, and makes these stand for the unlabelled too.
        """
        n, correct = len(rows), rows.predicted == rows.labels
        if census is None:
            unit = None if rows.groups is None else _numbered(rows.groups)
            if rows.weights is None:
                return cls(np.broadcast_to(1 / n, n), correct, unit)
            weights = rows.weights / rows.weights.max()
            return cls(weights / weights.sum(), correct, unit)
        weights = census.weights * census.scales[census.predicted]
        share = 1 / weights[:n].sum()
        # Independent rows add as much variance as one unit with the root of their number.
        stratum_of, k = census.stratum_of, rows.n_classes
        loose = sparse.diags_array(np.sqrt(by_stratum(census.loose, stratum_of)))
        pooling = sparse.csr_array((np.ones(k), (np.arange(k), stratum_of)), (k, k))
        counts = sparse.vstack([(census.units @ pooling).sorted_indices(), loose], "csr") * share
        strata = stratum_of[census.predicted]
        return cls(weights * share, correct, census.unit, strata, counts, share, stratum_of)

    def subset(self, chosen: np.ndarray) -> "Design":
        """Return the design for estimates that use only the evaluated rows at these positions."""
        scale, correct = 1 / self.weights[chosen].sum(), self.correct[chosen]
        if self.unit is None or self.stratum is None or self.counts is None:
            unit = None if self.unit is None else _numbered(self.unit[chosen])
            return Design(self.weights[chosen] * scale, correct, unit)
        order = np.append(chosen, np.delete(np.arange(len(self.weights)), chosen))
        return Design(
            self.weights[order] * scale,
            correct,
            self.unit[order],
            self.stratum[order],
            self.counts * scale,
            self.unlabelled_weight * scale,
            self.stratum_of,
        )

    @property
    def evaluated_weights(self) -> np.ndarray:
        return self.weights[: len(self.correct)]

    def weighted(self, rows: Predictions) -> Predictions:
        """Return the evaluated rows with this design's weights, scaled to a mean of 1."""
        return replace(rows, weights=self.evaluated_weights * len(rows))

    @cached_property
    def n_units(self) -> int:
        if self.counts is not None:
            return self.counts.shape[0]
        return len(self.weights) if self.unit is None else int(self.unit.max()) + 1

    @property
    def n_strata(self) -> int:
        return 1 if self.counts is None else self.counts.shape[1]

    @cached_property
    def effective_rows(self) -> float:
        """Return how many rows of equal weight the evaluated rows are worth."""
        return effective_size(self.evaluated_weights)

    @cached_property
    def group_effect(self) -> float:
        """Return how many times larger the groups make the variance of accuracy, at least 1."""
        return self.group_effect_on(self.correct)

    def group_effect_on(self, values: np.ndarray) -> float:
        """Return how many times larger the groups make the variance of a mean, at least 1."""
        if self.unit is None:
            return 1.0
        errors = weights = self.evaluated_weights
        unit = self.unit[: len(weights)]
        # With equal values, or one group, nothing shows that a group's rows are not all alike.
        if np.ptp(1 * values) and np.ptp(unit):
            errors = weights * (values - (weights * values).sum())
        return max(1.0, (np.bincount(unit, errors) ** 2).sum() / (errors**2).sum())

    @cached_property
    def freedom(self) -> float:
        """Return the degrees of freedom of a variance under this design (Satterthwaite's).

        That is the number of units less one, or fewer if a few groups or weights dominate. It
        assumes that a group's rows are as correlated in every statistic as they are in accuracy.
        """
        weights = self.evaluated_weights
        unit_variances = self._sum_by_unit(weights**2)
        if self.group_effect > 1:
            cross_terms = self._sum_by_unit(weights) ** 2 - unit_variances
            excess = (self.group_effect - 1) * unit_variances.sum()
            unit_variances += min(excess / max(cross_terms.sum(), 1e-300), 1) * cross_terms
        return max(effective_size(unit_variances) - 1, 1)

    @cached_property
    def stratum_weights(self) -> np.ndarray:
        return np.maximum(self._sum_by_stratum(self.weights), 1e-300)

    @cached_property
    def stratum_units(self) -> np.ndarray:
        """Return the effective number of labelled units in each stratum."""
        if self.stratum is None:
            return np.array([effective_size(self._sum_by_unit(self.weights))])
        totals = self.weights_by_unit(self.stratum, self.n_strata)
        return self.stratum_weights**2 / np.maximum(totals.power(2).sum(axis=0), 1e-300)

    @cached_property
    def bessel_factors(self) -> np.ndarray:
        """Return Bessel's correction, sqrt(n / (n - 1)), for each stratum of n effective units."""
        units = np.maximum(self.stratum_units, 1.1)
        return np.sqrt(units / (units - 1))

    def weights_by_unit(self, column: np.ndarray, n_columns: int) -> sparse.csr_array:
        """Return a matrix whose cell [u, c] is the weight of unit u's rows where `column` is c."""
        unit = np.arange(len(self.weights)) if self.unit is None else self.unit
        return sparse.csr_array((self.weights, (unit, column)), (self.n_units, n_columns))

    def next_row_weights(self, predicted: np.ndarray, n_classes: int) -> np.ndarray:
        """Return, by predicted class, the weight that one more labelled row would have."""
        predicted = predicted if self.stratum is None else self.stratum
        squares, sums = (np.bincount(predicted, self.weights**p, n_classes) for p in (2, 1))
        fallback = np.full(n_classes, self.unlabelled_weight or 1 / self.effective_rows)
        found = np.divide(squares, sums, fallback, where=sums > 0) * self.group_effect
        return found if self.stratum_of is None else found[self.stratum_of]

    def unseen_weights(self, rows: Outcomes) -> np.ndarray:
        """Return, by predicted class, the weight that a row of an unseen kind could have.

        Weights may go by the label, as where few negatives were kept. So where no row of some true
        class is predicted as this one, such a row could be as heavy as the others of its class.
        """
        k, usual = rows.n_classes, self.next_row_weights(rows.predicted, rows.n_classes)
        go_by_stratum = self.stratum is not None and np.allclose(
            self.weights * self.group_effect, usual[self.stratum], atol=0
        )
        if rows.weights is None or go_by_stratum:
            return usual
        squares, sums = (np.bincount(rows.labels, self.evaluated_weights**p, k) for p in (2, 1))
        by_label = self.group_effect * squares / np.maximum(sums, 1e-300)
        return np.maximum(usual, (by_label[:, None] * (rows.confusion == 0)).max(axis=0))

    def unit_errors(self, influence: np.ndarray) -> np.ndarray:
        """Return each unit's part of a statistic's error. Their squares add up to its variance."""
        residuals, means = self._residuals_and_means(influence)
        errors = self._sum_by_unit(residuals)
        return errors if self.counts is None else errors + self.counts @ means

    def variance(self, influence: np.ndarray) -> float:
        """Return the variance of a statistic, given each evaluated row's influence value."""
        return float((self.unit_errors(influence) ** 2).sum())

    def variances_by_bin(self, values: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
        """Return the variance of each bin's part of the weighted mean of `values`.

        `bins` has each row's bin. A bin's part is the mean with all other bins' values set to 0.
        """
        if self.unit is None:  # independent rows need no pass for each bin
            terms = self.weights * values
            means, squares = (np.bincount(bins, terms**p, n_bins) for p in (1, 2))
            cross = np.bincount(bins, terms * self.weights, n_bins)
            spread = squares - 2 * means * cross + means**2 / self.effective_rows
            return np.maximum(spread, 0) * self.bessel_factors**2
        variances = np.zeros(n_bins)
        for index in np.flatnonzero(np.bincount(bins)):
            variances[index] = self.variance(values * (bins == index))
        return variances

    def stratum_shares(self, influence: np.ndarray) -> tuple[float, ...]:
        """Return the share of a statistic's variance that each stratum's labels account for."""
        if self.counts is None:
            return ()
        residuals, means = self._residuals_and_means(influence)
        from_counts = ((self.counts @ means) ** 2).sum()
        return variance_shares(self._sum_by_stratum(residuals**2), from_counts)

    def _residuals_and_means(self, influence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split influence values into each row's weighted residual and each stratum's mean."""
        values = influence - (self.evaluated_weights * influence).sum()
        if self.stratum is None:
            return self.weights * self.bessel_factors * values, np.zeros(1)
        values = np.pad(values, (0, len(self.weights) - len(values)))
        means = self._sum_by_stratum(self.weights * values) / self.stratum_weights
        factors = self.weights * self.bessel_factors[self.stratum]
        return factors * (values - means[self.stratum]), means

    def _sum_by_unit(self, values: np.ndarray) -> np.ndarray:
        if self.unit is None:
            return values
        return np.bincount(self.unit[: len(values)], values, self.n_units)

    def _sum_by_stratum(self, values: np.ndarray) -> np.ndarray:
        if self.stratum is None:
            return values.sum(keepdims=True)
        return np.bincount(self.stratum, values, self.n_strata)


def effective_size(weights: np.ndarray) -> float:
    """Return how many equal weights would give a mean of the same variance (Kish's formula)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def variance_shares(of_strata: np.ndarray, from_counts: float) -> tuple[float, ...]:
    """Return each stratum's share of the total variance, or an empty tuple if that is 0.

    The total is the sum of `of_strata` plus `from_counts`, the variance due to the strata's sizes.
    """
    total = of_strata.sum() + from_counts
    return tuple((of_strata / total).tolist()) if total > 0 else ()


def _numbered(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]
