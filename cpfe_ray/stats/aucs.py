"""A sample's AUC for each class, with the covariance that gives any mean of them its error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.stats.bootstrap import auc_covariance
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.intervals import Statistic
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import weighted_aucs
from cpfe_ray.stats.rates import Rates

# A covariance costs units times the square of the classes. Above this many classes, the units are
# therefore pooled at random, which adds less noise to an error than 2,000 replicates do.
_MOST_CLASSES_UNPOOLED, _POOLS = 200, 4096
_BLOCK_CLASSES = 32


@dataclass(frozen=True)
class ClassAucs:
    """Each class's one-vs-rest AUC in a sample, and the covariance of those AUCs."""

    values: np.ndarray  # NaN for a class without an AUC
    covariance: np.ndarray | None = None  # None until a plain sample has its replicates
    freedom: float = math.inf  # the covariance's degrees of freedom
    strata: tuple[float, ...] = ()  # each stratum's share of the variance of macro AUC

    @classmethod
    def from_influence(cls, rows: Predictions, design: Design) -> "ClassAucs":
        """Return the AUCs under a design, with a covariance from the rows' influence values."""
        k, pool = rows.n_classes, np.arange(design.n_units)
        if k > _MOST_CLASSES_UNPOOLED:
            pool = np.random.default_rng(0).permutation(pool) % _POOLS
        values, errors = np.full(k, np.nan), np.zeros((k, pool.max() + 1))
        overall = np.zeros(len(rows))
        for index, value, influence in weighted_aucs(design.weighted(rows)):
            values[index], errors[index] = value, np.bincount(pool, design.unit_errors(influence))
            overall += influence
        return cls(values, _row_products(errors), design.freedom, design.stratum_shares(overall))

    def with_replicates(self, replicates: np.ndarray) -> "ClassAucs":
        """Return these AUCs with the covariance of some bootstrap replicates."""
        return replace(self, covariance=auc_covariance(replicates))

    @property
    def classes(self) -> np.ndarray:
        """Return the classes that have an AUC."""
        return np.flatnonzero(~np.isnan(self.values))

    def only(self, classes: np.ndarray) -> "ClassAucs":
        """Return a copy that keeps only these classes' AUCs, or none if there is just one class."""
        is_kept = np.isin(np.arange(len(self.values)), classes) & (len(classes) > 1)
        return replace(self, values=np.where(is_kept, self.values, np.nan))

    def shared_with(self, other: "ClassAucs") -> np.ndarray:
        """Return the classes that have an AUC in both samples."""
        return np.intersect1d(self.classes, other.classes)

    def mean(self, classes: np.ndarray) -> float:
        return float(self.values[classes].mean())

    def error(self, classes: np.ndarray) -> float:
        """Return the standard error of the mean AUC of those classes."""
        assert self.covariance is not None, "the replicates come first"
        return math.sqrt(max(self.covariance[np.ix_(classes, classes)].sum(), 0)) / len(classes)

    def statistic(self, classes: np.ndarray, rates: Rates) -> Statistic:
        """Return the mean AUC of `classes`, with all that its interval needs.

        `rates`, from the same sample, gives the label mix, row weights and degrees of freedom.
        """
        aucs, mix, weights = self.values[classes], rates.mix[classes], rates.cells.next_row_weights
        # An unseen row is taken to rank halfway to the worst place if it is predicted wrongly,
        # both for its true and for its predicted class, and else halfway to the best.
        as_true, as_predicted = np.zeros((2, len(weights)))
        as_true[classes], as_predicted[classes] = aucs / mix, aucs / np.maximum(1 - mix, 1e-300)
        second, first = np.sort(as_true)[-2:]
        down = ((np.where(as_true == first, second, first) + as_predicted) * weights).max()
        up = ((1 - aucs) / mix * weights[classes]).max()
        down, up = (float(step) / 2 / len(classes) for step in (down, up))
        variance, freedom = self.error(classes) ** 2, rates.cells.freedom
        return Statistic(self.mean(classes), variance, freedom, down, up, self.strata)


def _row_products(rows: np.ndarray) -> np.ndarray:
    """Return `rows @ rows.T`, summed in an order that no number of threads changes."""
    products = np.empty((len(rows), len(rows)))
    for start in range(0, len(rows), _BLOCK_CLASSES):  # being symmetric, half of it is enough
        block = slice(start, start + _BLOCK_CLASSES)
        products[block, start:] = np.einsum("iu,ju->ij", rows[block], rows[start:])
        products[start:, block] = products[block, start:].T
    return products
