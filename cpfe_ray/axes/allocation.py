"""Where more labels would narrow a report's unsettled checks most (Neyman allocation)."""

from collections.abc import Mapping

import numpy as np

from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.refits import outlook_of

LEAST_ROWS = 10  # of each stratum in each round, so that none is judged on its first few for good
_MOST_GROWTH = 10.0  # a check that sits on its limit would otherwise take every label


def variances(pairs: Mapping[str, Pair], reference: str) -> dict[str, np.ndarray]:
    """By platform and predicted class: its part of the unsettled checks' variances, each as a
    multiple of what would settle that check.
    """
    found: dict[str, np.ndarray] = {}
    for name, pair in pairs.items():
        for doubt in outlook_of(pair).doubts:
            excess = min(max(doubt.growth, doubt.reference_growth), _MOST_GROWTH)
            for side, shares in ((name, doubt.strata), (reference, doubt.reference_strata)):
                if shares:
                    found[side] = found.get(side, 0) + excess * np.array(shares)
    return found


def allocate(total: int, labelled: np.ndarray, left: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """How many of its `left` rows each stratum gives, so that its labels in all come nearest to
    being in proportion to its `spread`. Rows that those cannot take are split equally.
    """
    taken = np.minimum(left, LEAST_ROWS)
    for weights, earlier in ((spread, labelled), (np.ones(len(left)), 0 * labelled)):
        wanted = min(total, int(np.where(weights > 0, left, taken).sum()))
        taken = _filled(wanted, weights, earlier, taken, left)
    return taken


def _filled(
    total: int, weights: np.ndarray, earlier: np.ndarray, least: np.ndarray, most: np.ndarray
) -> np.ndarray:
    def at(log_level: float) -> np.ndarray:
        return np.clip(np.floor(2**log_level * weights - earlier), least, most).astype(int)

    low, high = -100.0, 200.0
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if at(middle).sum() <= total else (low, middle)
    taken = at(low)
    tied = np.flatnonzero(at(high) > taken)
    taken[tied[: max(total - taken.sum(), 0)]] += 1
    return taken
