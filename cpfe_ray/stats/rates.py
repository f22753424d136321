"""Everything that depends only on confusion matrices (true class by predicted class).

The intervals treat the label mix as sampled too, which a class-stratified bootstrap would not.
"""

import math

import numpy as np

from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval


def class_f1(confusion: np.ndarray) -> np.ndarray:
    """NaN for a class that is neither present nor predicted."""
    involved = confusion.sum(axis=0) + confusion.sum(axis=1)
    return 2 * confusion.diagonal() / np.where(involved > 0, involved, np.nan)


def f1_interval(confusion: np.ndarray, classes: np.ndarray, z: float) -> Interval:
    """The mean F1 of `classes`, with the delta method's error over the multinomial cells."""
    f1 = class_f1(confusion)[classes]
    involved = (confusion.sum(axis=0) + confusion.sum(axis=1))[classes]
    if len(classes) == 1:  # spares a pass over the whole matrix for each of many classes
        hits = confusion[classes[0], classes[0]]
        variance = ((2 - 2 * f1[0]) ** 2 * hits + f1[0] ** 2 * (involved[0] - 2 * hits)) / (
            involved[0] ** 2
        )
    else:
        cost = np.zeros(len(confusion))
        cost[classes] = f1 / involved
        slope = -np.add.outer(cost, cost)
        slope[classes, classes] += 2 / involved
        variance = (confusion * slope**2).sum() / len(classes) ** 2
        # The delta method sees no error in an F1 of 0 or 1, however few rows it rests on.
        for rows in involved[(f1 == 0) | (f1 == 1)].tolist():
            variance += (intervals.unseen_share(rows / 2, z) / z / len(classes)) ** 2
    return intervals.bounded(
        float(f1.mean()), math.sqrt(variance), int(involved.sum()) // 2 or 1, z
    )


def disparate_impact(a: float, b: float) -> float | None:
    return min(a, b) / max(a, b) if a or b else None


def prediction_rates(confusion: np.ndarray, z: float) -> list[Interval]:
    rows = int(confusion.sum())
    return [intervals.proportion(hits, rows, z) for hits in confusion.sum(axis=0).tolist()]


def true_positive_rates(confusion: np.ndarray, z: float) -> list[Interval | None]:
    return _proportions(confusion.diagonal(), confusion.sum(axis=1), z)


def precisions(confusion: np.ndarray, z: float) -> list[Interval | None]:
    return true_positive_rates(confusion.T, z)


def false_positive_rates(confusion: np.ndarray, z: float) -> list[Interval | None]:
    negatives = confusion.sum() - confusion.sum(axis=1)
    return _proportions(confusion.sum(axis=0) - confusion.diagonal(), negatives, z)


def _proportions(hits: np.ndarray, trials: np.ndarray, z: float) -> list[Interval | None]:
    pairs = zip(hits.tolist(), trials.tolist(), strict=True)
    return [intervals.proportion(k, n, z) if n else None for k, n in pairs]
