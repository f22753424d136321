"""Tells whether two lists of classes can belong to the same rows."""

import numpy as np

_LEAST_KAPPA = 0.5


def are_unrelated(a: np.ndarray, b: np.ndarray) -> bool:
    """Return whether two lists of classes agree little better than chance, by Cohen's kappa.

    A strongly negative kappa counts as related: it only means that two classes were swapped.
    """
    if not (changed := (a != b).sum()):
        return False
    k = max(a.max(), b.max()) + 1
    by_chance = len(a) - np.bincount(a, minlength=k) @ np.bincount(b, minlength=k) / len(a)
    return bool(abs(1 - changed / by_chance) < _LEAST_KAPPA)
