"""The bootstrap's compiled loops. Integer arithmetic only, so every machine gives the same bits."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

LANES = 64  # replicates side by side: one row's counts fill one cache line
BLOCK_BITS = 9
BLOCK_ROWS = 1 << BLOCK_BITS  # a block's counts fit the L1 cache
_DRAWS_PER_WORD = 64 // BLOCK_BITS
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)  # of the SplitMix64 generator's state
_PREFETCH_STEPS = 48


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(function, cache=True, nogil=True)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(function, nogil=True)


@intrinsic
def _prefetch(_context: Any, _address: Any) -> Any:
    """Ask the processor to load the cache line at an address, without waiting for it."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        to_read, into_every_cache, as_data = flag(0), flag(3), flag(1)
        address = builder.inttoptr(arguments[0], pointer)
        builder.call(prefetch, [address, to_read, into_every_cache, as_data])

    return numba.void(numba.uint64), emit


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
            left, column = shares[lane, block], tally[lane:]
            if rows == BLOCK_ROWS:  # no draw can overshoot, so the same draws need no checks
                for _ in range(left // _DRAWS_PER_WORD):
                    state += _INCREMENT
                    bits = _mix(state)
                    for _ in range(_DRAWS_PER_WORD):
                        column[(bits & np.uint64(BLOCK_ROWS - 1)) * np.uint64(LANES)] += 1
                        bits >>= np.uint64(BLOCK_BITS)
                left %= _DRAWS_PER_WORD
            while left > 0:
                state += _INCREMENT
                bits = _mix(state)
                for _ in range(_DRAWS_PER_WORD if left >= _DRAWS_PER_WORD else 1):
                    column[(bits & mask) * np.uint64(LANES)] += 1
                    left -= (bits & mask) < limit
                    bits >>= np.uint64(BLOCK_BITS)
        target = flat[block * BLOCK_ROWS * LANES :]
        for cell in range(rows * LANES):
            target[cell] = tally[cell]


@_compiled
def half_points(counts: np.ndarray, walk: np.ndarray) -> np.ndarray:
    """Return twice the Mann-Whitney U of each replicate, with every row weighted by its count.

    `counts` is as `draw_counts` fills it, and `walk` is one class's order of rows from `Ranking`.
    """
    flat, address, last = counts.reshape(-1), np.uint64(counts.ctypes.data), len(walk) - 1
    passed = np.zeros(LANES, np.uint32)
    total = np.zeros(LANES, np.uint64)
    for i in range(len(walk)):
        # A walk jumps all over the counts, so most of its time would go to cache misses.
        _prefetch(address + np.uint64(walk[min(i + _PREFETCH_STEPS, last)] >> 2) * np.uint64(LANES))
        row, credit = np.uint64(walk[i] >> 2) * np.uint64(LANES), np.uint32(walk[i] & 3)
        if credit == 0:
            for lane in range(LANES):
                passed[lane] += flat[row + np.uint64(lane)]
        else:
            for lane in range(LANES):
                weight = np.uint32(flat[row + np.uint64(lane)] * credit)
                total[lane] += np.uint64(weight) * np.uint64(passed[lane])
    return total
