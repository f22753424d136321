"""Finds signs that labels stand for other classes, or belong to other rows."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from cpfe_ray.stats.aucs import class_aucs, macro
from cpfe_ray.stats.predictions import Predictions

_LEAST_GAIN = 0.2  # in mean recall
_FALSE_ALARMS = 0.001  # for labels that say nothing of the predictions
_LEAST_KAPPA = 0.5


@dataclass(frozen=True)
class Swap:
    """A relabelling under which the model would do far better, which suggests mixed-up labels.

    `moves` maps each class index that changes to the one that its rows seem to belong to. The two
    recalls are means over those classes alone, and `macro_auc_after` is over all classes.
    """

    moves: dict[int, int]
    recall_before: float
    recall_after: float
    macro_auc_after: float


def find_swap(rows: Predictions, least_examples: int) -> Swap | None:
    """Return the relabelling with the best mean recall, or None unless it gains far beyond chance.

    A small gain in the mean also counts if two classes, each with `least_examples` rows or more,
    are mostly predicted as the classes that they move to.
    """
    present = np.flatnonzero(rows.class_sizes)
    sizes, places = rows.class_sizes[present], np.arange(len(present))
    # Recall, not accuracy: a model that always gives one answer gains nothing from any mapping.
    confusion = rows.confusion[present]
    recall = confusion / confusion.sum(axis=1, keepdims=True)
    as_given = recall[places, present]

    def is_far_better(reading: np.ndarray) -> bool:
        remapped = recall[places, reading]
        # Two classes swapped among many barely move the mean.
        mostly_another = (reading != present) & (remapped > 0.5) & (sizes >= least_examples)
        return bool((remapped - as_given).mean() >= _LEAST_GAIN or mostly_another.sum() >= 2)

    if len(present) < 2 or not is_far_better(recall.argmax(axis=1)):
        return None
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    _, best = linear_sum_assignment(recall, maximize=True)
    reading, moved = np.arange(rows.n_classes, dtype=np.int16), best != present
    reading[present] = best
    if not is_far_better(best) or not _is_beyond_chance(rows, reading):
        return None
    return Swap(
        dict(zip(present[moved].tolist(), best[moved].tolist(), strict=True)),
        float(as_given[moved].mean()),
        float(recall[places, best][moved].mean()),
        macro(class_aucs(replace(rows, labels=reading[rows.labels]))) or 0.0,
    )


def _is_beyond_chance(rows: Predictions, reading: np.ndarray) -> bool:
    """Return whether relabelling class c as `reading[c]` raises recall by more than chance.

    This is a sign test, corrected for every other relabelling that moves as many classes.
    """
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    gains = 1.0 * (rows.predicted == reading[rows.labels]) - (rows.predicted == rows.labels)
    gains *= weights / np.bincount(rows.labels, weights)[rows.labels]
    if rows.groups is not None:
        gains = np.bincount(np.unique(rows.groups, return_inverse=True)[1], gains)
    moved = int((reading != np.arange(len(reading))).sum())
    log_readings = math.lgamma(len(reading) + 1) - math.lgamma(len(reading) - moved + 1)
    z = -NormalDist().inv_cdf(max(_FALSE_ALARMS * math.exp(-log_readings), 1e-300))
    return bool(gains.sum() > z * math.sqrt((gains**2).sum()))


def are_unrelated(a: np.ndarray, b: np.ndarray) -> bool:
    """Return whether two lists of classes agree little better than chance, by Cohen's kappa.

    A strongly negative kappa counts as related: it only means that two classes were swapped.
    """
    if not (changed := (a != b).sum()):
        return False
    k = max(a.max(), b.max()) + 1
    by_chance = len(a) - np.bincount(a, minlength=k) @ np.bincount(b, minlength=k) / len(a)
    return bool(abs(1 - changed / by_chance) < _LEAST_KAPPA)
