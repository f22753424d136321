"""One-vs-rest AUC. Each class is sorted once, and the bootstrap reuses that order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cpfe_ray.stats.predictions import Predictions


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
