"""A platform's rates and F1 if its true classes came in the reference's shares, the `mix`.

Every class that the mix has needs examples on the platform.
"""

import math

import numpy as np

from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval


def prediction_rates(confusion: np.ndarray, mix: np.ndarray, z: float) -> list[Interval]:
    weights, counts = mix[mix > 0, None], confusion[mix > 0]
    sizes = counts.sum(axis=1, keepdims=True)
    given_class = counts / sizes
    low, high = intervals.jeffreys(counts, sizes, z)
    value = (weights * given_class).sum(axis=0)
    down = np.sqrt(((weights * (given_class - low)) ** 2).sum(axis=0))
    up = np.sqrt(((weights * (high - given_class)) ** 2).sum(axis=0))
    ends = zip(value.tolist(), (value - down).tolist(), (value + up).tolist(), strict=True)
    return [Interval(v, max(lo, 0.0), min(hi, 1.0)) for v, lo, hi in ends]


def mix_error(platform: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """By class, the error that the reference's sampled mix adds to the adjusted log ratio."""
    sizes = reference.sum(axis=1)
    weights = (sizes / sizes.sum())[sizes > 0, None]

    def relative_rates(confusion: np.ndarray) -> np.ndarray:
        counts = confusion[sizes > 0]
        given_class = counts / counts.sum(axis=1, keepdims=True)
        overall = (weights * given_class).sum(axis=0)
        return given_class / np.where(overall > 0, overall, 1)

    slope = relative_rates(platform) - relative_rates(reference)
    return np.sqrt((weights * slope**2).sum(axis=0) / sizes.sum())


def f1(confusion: np.ndarray, mix: np.ndarray, z: float) -> tuple[Interval, np.ndarray]:
    """Macro F1, and its slope in each class's share.

    Each recall enters by its own interval, so a class that is rare here but common in the mix is
    not taken for certain because none of its few examples was missed.
    """
    classes = np.flatnonzero(mix)
    own, shares, counts = (np.arange(len(classes)), classes), mix[classes], confusion[classes]
    sizes = counts.sum(axis=1)
    given_class = counts / sizes[:, None]
    involved = shares + (shares[:, None] * given_class).sum(axis=0)[classes]
    f1 = 2 * shares * given_class[own] / involved
    cost = np.zeros(len(mix))
    cost[classes] = f1 / involved
    slope = -np.add.outer(cost[classes], cost)
    slope[own] += 2 / involved
    slope /= len(classes)

    errors = given_class.copy()
    errors[own] = 0
    kinds = errors + 1e-12  # a class that was never missed could be taken for any other
    kinds[own] = 0
    error_slope = (kinds * slope).sum(axis=1) / kinds.sum(axis=1)
    among_errors = (shares**2 * (errors * (slope - error_slope[:, None]) ** 2).sum(axis=1)) / sizes
    down, up = (
        math.hypot(
            *(shares * (slope[own] - error_slope) * (end - given_class[own])),
            z * math.sqrt(among_errors.sum()),
        )
        for end in intervals.jeffreys(counts[own], sizes, z)
    )
    value = float(f1.mean())
    interval = Interval(value, max(value - down, 0.0), min(value + up, 1.0))
    return interval, (given_class * slope).sum(axis=1)
