"""Each class's AUC: its value, the ranking that the bootstrap reuses, and its error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.stats.design import Design
from cpfe_ray.stats.intervals import Statistic
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.rates import Rates

# A covariance costs units times the square of the classes. Above this many classes, the units are
# therefore pooled at random, which adds less noise to an error than 2,000 replicates do.
_MOST_CLASSES_UNPOOLED, _POOLS = 200, 4096
_BLOCK_CLASSES = 32


@dataclass(frozen=True)
class Ranking:
    """The rows in the order of each class's score, encoded for the bootstrap's kernel.

    Each class with an AUC has a *walk* over the rows, from the lowest score to the highest. A step
    is `row << 2 | credit`. Credit 0 marks a negative. A positive earns `credit` half-points for
    each negative already passed: it has one step of credit 2 or, where it ties with negatives, a
    step of credit 1 on each side of them.
    """

    class_sizes: np.ndarray
    walks: dict[int, np.ndarray]


def rank(predictions: Predictions) -> tuple[np.ndarray, Ranking]:
    """Return each class's AUC, or NaN if it has none, and the ranking that the bootstrap reuses."""
    sizes = predictions.class_sizes
    aucs = np.full(len(sizes), np.nan)
    walks = {}
    for index, size in enumerate(sizes.tolist()):
        if 0 < size < len(predictions):
            aucs[index], walks[index] = _walk(
                np.ascontiguousarray(predictions.ranking_scores(index)), predictions.labels == index
            )
    return aucs, Ranking(sizes, walks)


def _walk(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, np.ndarray]:
    order = np.argsort(scores).astype(np.uint32)
    in_class = is_positive[order]
    positives, negatives = order[in_class], order[~in_class]
    positive_scores, negative_scores = scores[positives], scores[negatives]
    below = np.searchsorted(negative_scores, positive_scores, side="left")
    not_above = np.searchsorted(negative_scores, positive_scores, side="right")
    auc = int(below.sum() + not_above.sum()) / (2 * len(positives) * len(negatives))
    tied = below != not_above
    steps = np.insert(
        negatives << 2,
        np.concatenate([below, not_above[tied]]),
        np.concatenate([positives << 2 | (2 - tied).astype(np.uint32), positives[tied] << 2 | 1]),
    )
    return auc, steps


def weighted_aucs(predictions: Predictions) -> Iterator[tuple[int, float, np.ndarray]]:
    """Yield each class that has an AUC, with that weighted AUC and each row's influence on it."""
    weights = predictions.weights
    assert weights is not None
    for index, size in enumerate(predictions.class_sizes.tolist()):
        if not 0 < size < len(predictions):
            continue
        is_positive = predictions.labels == index
        _, place = np.unique(predictions.ranking_scores(index), return_inverse=True)
        positive, negative = (np.bincount(place, weights * s) for s in (is_positive, ~is_positive))
        positives, negatives = positive.sum(), negative.sum()
        beats = (negative.cumsum() - negative / 2) / negatives
        loses_to = (positive.cumsum() - positive / 2) / positives
        won, lost = (positive * beats).sum() / positives, (negative * loses_to).sum() / negatives
        auc = float(won / (won + lost))  # their sum is 1, and so a perfect ranking gives exactly 1
        influence = np.where(
            is_positive, (beats[place] - auc) / positives, (1 - loses_to[place] - auc) / negatives
        )
        yield index, auc, influence * (positives + negatives)


def class_aucs(predictions: Predictions) -> np.ndarray:
    """Return each class's AUC under any weights, or NaN for a class that has none."""
    if predictions.weights is None:
        return rank(predictions)[0]
    found = {index: auc for index, auc, _ in weighted_aucs(predictions)}
    return np.array([found.get(index, np.nan) for index in range(predictions.n_classes)])


def macro(values: np.ndarray) -> float | None:
    """Return the mean over the classes whose value is not NaN, or None if there are none."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None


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
        return replace(self, covariance=auc_covariance(replicates))

    @property
    def classes(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    def only(self, classes: np.ndarray) -> "ClassAucs":
        """Return a copy that keeps only these classes' AUCs, or none if there is just one class."""
        is_kept = np.isin(np.arange(len(self.values)), classes) & (len(classes) > 1)
        return replace(self, values=np.where(is_kept, self.values, np.nan))

    def shared_with(self, other: "ClassAucs") -> np.ndarray:
        return np.intersect1d(self.classes, other.classes)

    def mean(self, classes: np.ndarray) -> float:
        return float(self.values[classes].mean())

    def error(self, classes: np.ndarray) -> float:
        assert self.covariance is not None, "the replicates come first"
        return math.sqrt(max(self.covariance[np.ix_(classes, classes)].sum(), 0)) / len(classes)

    def statistic(self, classes: np.ndarray, rates: Rates) -> Statistic:
        """Return the mean AUC of `classes` with its error, by the mix and weights in `rates`."""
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


def auc_covariance(replicates: np.ndarray) -> np.ndarray:
    shifted = replicates - replicates[0]  # constant replicates then give exactly zero
    centred = shifted - shifted.mean(axis=0)
    # einsum, unlike BLAS, sums in an order that does not depend on the number of threads.
    return np.einsum("ri,rj->ij", centred, centred) / (len(replicates) - 1)
