"""Finds where a series of estimates moves to another level by more than their noise."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cpfe_ray.stats.intervals import critical_value

_MEDIAN_SQUARE = 0.455  # of a standard normal
_ENOUGH_STEPS = 20  # to tell how far runs share their rows


class Shift(NamedTuple):
    at: int  # the first place of the new level
    before: float
    after: float


def shifts(values: np.ndarray, errors: np.ndarray, alpha: float) -> list[Shift]:
    """Return each place where the values move to another level, found by binary segmentation.

    `alpha` is the chance of any false find in the series.
    """
    steps = np.diff(values)
    if not steps.any():
        return []
    z, variances = critical_value(alpha / np.count_nonzero(steps)), errors**2 + 1e-12
    # Runs on the same rows repeat one error, which no averaging shrinks. Steps from run to run
    # show the share of each that is new, and above 1 they show noise that no interval holds.
    fresh = 0.0
    if len(steps) >= _ENOUGH_STEPS:
        fresh = float(np.median(steps**2 / (variances[1:] + variances[:-1]))) / _MEDIAN_SQUARE
    variances, fresh = variances * max(fresh, 1), min(fresh, 1)
    places, waiting = [], [(0, len(values))]
    while waiting:
        start, end = waiting.pop()
        if at := _split(values[start:end], variances[start:end], fresh, z):
            places.append(start + at)
            waiting += [(start, start + at), (start + at, end)]
    ends = [0, *sorted(places), len(values)]
    levels = [float(values[start:end].mean()) for start, end in pairwise(ends)]
    return [Shift(at, *pair) for at, pair in zip(ends[1:], pairwise(levels), strict=False)]


def _split(values: np.ndarray, variances: np.ndarray, fresh: float, z: float) -> int | None:
    """Return the index that best splits the values into two clearly different levels, or None.

    `fresh`, from 0 to 1, is the share of each value's variance that is independent of the others'.
    """
    left = np.arange(1, len(values))
    right = len(values) - left

    def means(each: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = each.cumsum()[:-1]
        return sums / left, (each.sum() - sums) / right

    gap = np.abs(np.subtract(*means(values)))
    before, after = means(variances)
    error = np.sqrt(before / (1 + fresh * (left - 1)) + after / (1 + fresh * (right - 1)))
    is_clear = gap > z * error
    if not is_clear.any():
        return None
    return 1 + int((is_clear * gap**2 * left * right).argmax())  # the closest fit among those
