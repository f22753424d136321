"""Summarises any number of probabilities in a few kilobytes, and compares two such summaries."""

from typing import NamedTuple

import numpy as np

N_QUANTILES = 1000  # so a distance is within 0.001 of that between the full scores
N_BINS = 256
_MOST_VALUES = 1 << 17
_FINEST = 1e-6  # nearer to 1, a float32 moves by over 0.05 in log-odds at a step
_HALF = int(np.float64(0.5).view(np.int64))


def score_keys(probabilities: np.ndarray) -> np.ndarray:
    """Return integers in the probabilities' order, which are as finely spaced near 1 as near 0.

    They come from the floats' own bits, so equal scores get equal keys on every machine.
    """
    clipped = np.clip(probabilities, 0, 1, dtype=np.float64) + 0.0  # + 0.0 makes -0.0 plain zero
    bits = np.minimum(clipped, 1 - clipped).view(np.int64)
    return np.where(clipped < 0.5, bits, 2 * _HALF - bits)


def score_bins(keys: np.ndarray) -> np.ndarray:
    """Return each key's place among N_BINS bins, which are about evenly spaced in log-odds."""
    return np.clip(((keys - _HALF) >> 50) + N_BINS // 2, 0, N_BINS - 1)


class Quantiles(NamedTuple):
    """The keys at evenly spaced ranks among some scores, each without its last `dropped_bits`."""

    keys: np.ndarray
    dropped_bits: int

    def distance(self, other: "Quantiles", tolerance: float = 0) -> float:
        """Return the Kolmogorov-Smirnov distance: the largest gap between the two distributions.

        Scores within `tolerance` of each other in log-odds count as equal. The default is an
        integer, as adding a float would round the keys.
        """
        # Equal scores stay equal only if both sides are rounded alike.
        bits = max(self.dropped_bits, other.dropped_bits)
        sides = [each.keys >> (bits - each.dropped_bits) for each in (self, other)]
        sides = [_log_odds(keys << bits) for keys in sides] if tolerance else sides
        gaps = (
            np.searchsorted(a, a, "right") - np.searchsorted(b, a + tolerance, "right")
            for a, b in (sides, sides[::-1])
        )
        return float(max(gap.max() for gap in gaps) / N_QUANTILES)


def _log_odds(keys: np.ndarray) -> np.ndarray:
    """Return the log-odds of these keys' scores, as far out as a float32 tells them apart."""
    nearer_end = np.maximum(np.minimum(keys, 2 * _HALF - keys).view(np.float64), _FINEST)
    return np.sign(keys - _HALF) * np.log((1 - nearer_end) / nearer_end)


class ScoreCounter:
    """Counts each distinct score. Once there are too many, it rounds them all just enough.

    The result does not depend on the scores' order, or on how they are split into batches.
    """

    def __init__(self) -> None:
        self._keys, self._counts, self._dropped_bits = np.empty(0, np.int64), np.empty(0), 0

    def add(self, keys: np.ndarray, weights: np.ndarray | None) -> None:
        keys = keys >> self._dropped_bits
        if weights is None:
            keys, weights = np.unique(keys, return_counts=True)
        keys, counts = np.append(self._keys, keys), np.append(self._counts, weights)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        while np.count_nonzero(steps := np.diff(keys, prepend=-1)) > _MOST_VALUES:
            keys >>= 1
            self._dropped_bits += 1
        starts = np.flatnonzero(steps)
        self._keys, self._counts = keys[starts], np.add.reduceat(counts[order], starts)

    def quantiles(self) -> Quantiles:
        totals = self._counts.cumsum()
        ranks = totals[-1] * (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
        return Quantiles(self._keys[np.searchsorted(totals, ranks)], self._dropped_bits)
