"""The bootstrap's compiled loops. Integer arithmetic only, so every machine gives the same bits."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

LANES = 64  # replicates side by side: one row's counts fill one cache line
BLOCK_BITS = 9
BLOCK_ROWS = 1 << BLOCK_BITS  # a block's counts fit the L1 cache
_GATHER = 256


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(function, cache=True, nogil=True)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(function, nogil=True)


@_compiled
def _mix(state: np.uint64) -> np.uint64:
    """Scramble a 64-bit integer with the output function of the SplitMix64 generator."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@_compiled
def draw_counts(counts: np.ndarray, shares: np.ndarray, state: np.uint64) -> None:
    """Fill `counts[row, lane]` with how often each row is drawn. A *lane* is one replicate.

    Rows come in blocks of BLOCK_ROWS, and `shares[lane, block]` is the number of draws from a
    block. `state` seeds the random numbers.
    """
    tally = np.empty(BLOCK_ROWS * LANES, np.uint8)
    flat = counts.reshape(-1)
    for block in range(shares.shape[1]):
        rows = min(BLOCK_ROWS, len(counts) - block * BLOCK_ROWS)
        # Drawing from the next power of two and ignoring the overshoot is exactly uniform.
        span = 1
        while span < rows:
            span *= 2
        mask, limit = np.uint64(span - 1), np.uint64(rows)
        tally[: span * LANES] = 0
        for lane in range(LANES):
            left = shares[lane, block]
            while left > 0:
                state += np.uint64(0x9E3779B97F4A7C15)
                bits = _mix(state)
                if left >= 64 // BLOCK_BITS:
                    for _ in range(64 // BLOCK_BITS):
                        row = bits & mask
                        bits >>= np.uint64(BLOCK_BITS)
                        tally[row * np.uint64(LANES) + np.uint64(lane)] += 1
                        left -= row < limit
                else:
                    row = bits & mask
                    tally[row * np.uint64(LANES) + np.uint64(lane)] += 1
                    left -= row < limit
        target = flat[block * BLOCK_ROWS * LANES :]
        for cell in range(rows * LANES):
            target[cell] = tally[cell]


@_compiled
def half_points(counts: np.ndarray, walk: np.ndarray) -> np.ndarray:
    """Return twice the Mann-Whitney U of each replicate, with every row weighted by its count.

    `counts` is as `draw_counts` fills it, and `walk` is one class's order of rows from `Ranking`.
    """
    words = counts.view(np.uint64).reshape(-1)
    gathered_words = np.empty(_GATHER * LANES // 8, np.uint64)
    gathered = gathered_words.view(np.uint8)
    passed = np.zeros(LANES, np.uint32)
    total = np.zeros(LANES, np.uint64)
    for start in range(0, len(walk), _GATHER):
        steps = walk[start : start + _GATHER]
        # Copying first, without branches, lets the cache misses overlap.
        for i in range(len(steps)):
            source = np.uint64(steps[i] >> 2) * np.uint64(LANES // 8)
            for word in range(LANES // 8):
                gathered_words[i * (LANES // 8) + word] = words[source + np.uint64(word)]
        for i in range(len(steps)):
            credit = np.uint32(steps[i] & 3)
            if credit == 0:
                for lane in range(LANES):
                    passed[lane] += gathered[i * LANES + lane]
            else:
                for lane in range(LANES):
                    weight = np.uint32(gathered[i * LANES + lane] * credit)
                    total[lane] += np.uint64(weight) * np.uint64(passed[lane])
    return total
