"""Where more labels would narrow a report's unsettled checks most (Neyman allocation)."""

from collections.abc import Mapping, Sequence

import numpy as np

from cpfe_ray.axes.gates import outlook_of
from cpfe_ray.axes.pair import Pair

LEAST_ROWS = 10  # of each stratum in each round, so that none is judged on its first few for good
_MOST_GROWTH = 10.0  # a check that sits on its limit would otherwise take every label


def shares(
    total: int,
    names: Sequence[str],
    labelled: np.ndarray,
    left: np.ndarray,
    pairs: Mapping[str, Pair],
) -> np.ndarray:
    """How many rows to draw. Arrays go by platform and predicted class; `pairs` is the report."""
    variances = _variances(pairs)
    spread = np.sqrt(labelled * [variances.get(name, np.zeros(left.shape[1])) for name in names])
    if spread.any():  # a platform that is not in the report yet gets an ordinary share
        judged = {*pairs, *(pair.reference_name for pair in pairs.values())}
        spread[[name not in judged for name in names]] = spread[spread > 0].mean()
    return allocate(total, labelled.ravel(), left.ravel(), spread.ravel()).reshape(left.shape)


def _variances(pairs: Mapping[str, Pair]) -> dict[str, np.ndarray]:
    """Each stratum's part of the unsettled checks' variances, as multiples of what settles them."""
    found: dict[str, np.ndarray] = {}
    for name, pair in pairs.items():
        for doubt in outlook_of(pair).doubts:
            excess = min(max(doubt.growth, doubt.reference_growth), _MOST_GROWTH)
            for side, parts in (
                (name, doubt.strata),
                (pair.reference_name, doubt.reference_strata),
            ):
                if parts:
                    found[side] = found.get(side, 0) + excess * np.array(parts)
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
