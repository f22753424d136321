"""Shares new labels among strata so as to narrow unsettled checks most (Neyman allocation)."""

from collections.abc import Mapping, Sequence

import numpy as np

from cpfe_ray.runs.verdicts import Doubt
from cpfe_ray.stats.census import by_stratum

LEAST_LABELS = 10  # of each stratum in each round, so that none is judged on its first few for good
_MOST_GROWTH = 10.0  # a check that sits on its limit would otherwise take every label


def shares(
    total: int,
    strata_of: Mapping[str, np.ndarray],
    labelled: np.ndarray,
    left: np.ndarray,
    doubts: Mapping[str, Sequence[Doubt]],
) -> np.ndarray:
    """Return how many of `total` rows to draw from each platform and stratum.

    `strata_of` has each platform's stratum for each class. `labelled` and `left` count the rows
    with and without a label. Like the result, they have a row for each platform and a column for
    each class. `doubts` has those of each judged platform, the reference first, if any.
    """
    variances, none = _variances(doubts), np.zeros(left.shape[1])
    of_strata = [by_stratum(variances.get(name, none), each) for name, each in strata_of.items()]
    spread = np.sqrt(labelled * of_strata)
    if spread.any():  # a platform that is not in the report yet gets an ordinary share
        spread[[name not in doubts for name in strata_of]] = spread[spread > 0].mean()
    return allocate(total, labelled.ravel(), left.ravel(), spread.ravel()).reshape(left.shape)


def _variances(doubts: Mapping[str, Sequence[Doubt]]) -> dict[str, np.ndarray]:
    """Return, by platform, each stratum's part of the variances of the unsettled checks.

    A check counts for more the further it is from being settled.
    """
    found: dict[str, np.ndarray] = {}
    reference = next(iter(doubts), "")
    for name, of_platform in doubts.items():
        for doubt in of_platform:
            excess = min(max(doubt.growth, doubt.reference_growth), _MOST_GROWTH)
            for side, parts in ((name, doubt.strata), (reference, doubt.reference_strata)):
                if parts:
                    found[side] = found.get(side, 0) + excess * np.array(parts)
    return found


def allocate(total: int, labelled: np.ndarray, left: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Split `total` new labels among the strata, and return how many each one gets.

    `labelled` and `left` count each stratum's rows with and without a label. Each first gets up to
    LEAST_LABELS, even if that exceeds `total`. The rest make its old and new labels together as
    nearly proportional to its `spread` as they can be. Any that the strata with a spread above 0
    have no rows for are split equally among the others.
    """
    taken = np.minimum(left, LEAST_LABELS)
    for weights, earlier in ((spread, labelled), (np.ones(len(left)), 0 * labelled)):
        wanted = min(total, int(np.where(weights > 0, left, taken).sum()))
        taken = _filled(wanted, weights, earlier, taken, left)
    return taken


def _filled(
    total: int, weights: np.ndarray, earlier: np.ndarray, least: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """Split `total` into whole counts, each between its `least` and its `most`.

    Each count plus its `earlier` is as nearly proportional to its weight as those bounds allow.
    """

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
