"""How the error of a slice's recall goes together with that of the rest of its platform.

A group that spans both sides moves them the same way, which narrows the interval of their gap.
Unlabelled rows fix each stratum's total, so one side's gain is the other's loss, which widens it.
"""

from dataclasses import dataclass

import numpy as np

from cpfe_ray.stats.census import by_stratum
from cpfe_ray.stats.rates import RECALL, Rates, class_rates
from cpfe_ray.stats.sample import Sample

_HIGHEST = 0.8  # sides that have agreed in every group so far may still differ in the next


@dataclass(frozen=True)
class GroupTotals:
    """A grouped sample's weights and right answers, summed for each true class of each group."""

    total_of_row: np.ndarray  # the index of the total that each row adds to
    labels: np.ndarray  # each total's true class
    weights: np.ndarray
    hits: np.ndarray
    products: np.ndarray  # by class, the sums of hits², hits × weights, and weights²

    @classmethod
    def of(cls, sample: Sample) -> "GroupTotals | None":
        """Return a sample's totals, or None if its rows have no groups."""
        rows, design, k = sample.rows, sample.design, sample.rows.n_classes
        if rows.groups is None or design.unit is None:
            return None
        keys, of_row = np.unique(design.unit[: len(rows)] * k + rows.labels, return_inverse=True)
        weights = np.bincount(of_row, design.evaluated_weights)
        hits = np.bincount(of_row, design.evaluated_weights * design.correct)
        products = [np.bincount(keys % k, p, k) for p in (hits**2, hits * weights, weights**2)]
        return cls(of_row, keys % k, weights, hits, np.array(products))


def recall_correlations(
    sample: Sample, totals: GroupTotals | None, chosen: np.ndarray, own: Rates, rest: Rates
) -> np.ndarray:
    """Return, by class, the correlation between the recall of the `chosen` rows and the rest's."""
    found = np.zeros(sample.rows.n_classes)
    if totals:
        found += _from_groups(sample, totals, chosen, own, rest)
    if sample.design.stratum is not None:
        found += _from_strata(sample.design.stratum_units, own, rest)
    return found.clip(-1, _HIGHEST)


def _from_groups(
    sample: Sample, totals: GroupTotals, chosen: np.ndarray, own: Rates, rest: Rates
) -> np.ndarray:
    """Return the correlations of the groups' errors, visiting only the groups in the slice."""
    ours, theirs = (np.nan_to_num(class_rates(side.confusion, RECALL)) for side in (own, rest))
    touched, of_row = np.unique(totals.total_of_row[chosen], return_inverse=True)
    labels, row_weights = totals.labels[touched], sample.design.weights[chosen]
    weights = np.bincount(of_row, row_weights)
    hits = np.bincount(of_row, row_weights * sample.design.correct[chosen])

    def by_class(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values, len(ours))

    own_errors = hits - ours[labels] * weights
    whole_errors = totals.hits[touched] - theirs[labels] * totals.weights[touched]
    rest_errors = whole_errors - (hits - theirs[labels] * weights)
    of_whole = totals.products[0] - 2 * theirs * totals.products[1] + theirs**2 * totals.products[2]
    rest_variance = of_whole - by_class(whole_errors**2 - rest_errors**2)
    both_vary = (ours % 1 > 0) & (theirs % 1 > 0)  # or else the sums are only rounding errors
    variances = by_class(own_errors**2) * rest_variance * both_vary
    return _correlations(by_class(own_errors * rest_errors), variances)


def _from_strata(stratum_units: np.ndarray, own: Rates, rest: Rates) -> np.ndarray:
    """Return the correlations that come from weighting each stratum to a known total."""
    influences, variances = [], []
    for side in (own, rest):
        shares = side.confusion / np.maximum(side.confusion.sum(axis=1, keepdims=True), 1e-300)
        by_class = shares * (np.eye(len(shares)) - shares.diagonal()[:, None])
        influences.append(by_stratum(by_class.T, side.cells.stratum_of).T)
        variances.append([each.variance if each else 0.0 for each in side.by_class(RECALL)])
    covariances = -(np.prod(influences, axis=0) / np.maximum(stratum_units, 1)).sum(axis=1)
    return _correlations(covariances, np.prod(variances, axis=0))


def _correlations(covariances: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Divide covariances by the root of the two sides' multiplied variances, or give 0 for none."""
    spread = np.sqrt(np.maximum(variances, 0))
    return np.divide(covariances, spread, np.zeros(len(spread)), where=spread > 0)
