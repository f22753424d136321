"""The class-stratified bootstrap of the AUC, in which a replicate is a vector of row counts."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

from cpfe_ray import machine
from cpfe_ray.stats.aucs import Ranking

GROUP = 64  # replicates that share a seed; the kernel computes them together
_DRAWS_WORTH_THREADS, _DRAWS_PER_CHUNK = 10**7, 10**9


def split_replicates(n_boot: int, chunks: int) -> list[range]:
    """Split the replicates into up to `chunks` ranges, each starting at a multiple of GROUP."""
    groups = -(-n_boot // GROUP)
    chunks = min(chunks, groups)
    edges = [min(groups * i // chunks * GROUP, n_boot) for i in range(chunks + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]


def replicate_aucs(ranking: Ranking, seed: int, replicates: range) -> np.ndarray:
    """Return each class's AUC in each of those replicates, with 0 for a class that has none.

    A replicate's values do not depend on how the replicates are split into ranges.
    """
    from cpfe_ray.stats import kernel  # numba is slow to import, and the driver never needs it

    sizes = ranking.class_sizes.tolist()
    rows = sum(sizes)
    counts = _cache_aligned(rows, kernel.LANES)
    strata = [part for part in np.split(counts, np.cumsum(sizes)[:-1]) if len(part)]
    block_weights = [
        np.diff(np.arange(0, len(part), kernel.BLOCK_ROWS), append=len(part)) / len(part)
        for part in strata
    ]
    groups = []
    for first in replicates[::GROUP]:
        rng = np.random.default_rng([seed, first // GROUP])
        for stratum, weights in zip(strata, block_weights, strict=True):
            shares = rng.multinomial(len(stratum), weights, size=GROUP)
            kernel.draw_counts(stratum, shares, np.uint64(rng.bit_generator.random_raw()))
        aucs = np.zeros((GROUP, len(sizes)))
        for index, walk in ranking.walks.items():
            pairs = sizes[index] * (rows - sizes[index])
            aucs[:, index] = kernel.half_points(counts, walk) / (2 * pairs)
        groups.append(aucs)
    return np.concatenate(groups)[: len(replicates)]


def all_replicate_aucs(ranking: Ranking, seed: int, n_boot: int) -> np.ndarray:
    """Return each class's AUC in each of `n_boot` replicates, using every core of this machine."""
    rows = int(ranking.class_sizes.sum())
    if rows * n_boot < _DRAWS_WORTH_THREADS:
        return replicate_aucs(ranking, seed, range(n_boot))
    threads = max(1, min(machine.cores(), machine.memory_for_threads() // (rows * GROUP)))
    # Short chunks let Ctrl-C end the work soon.
    chunks = split_replicates(n_boot, threads * -(-rows * n_boot // _DRAWS_PER_CHUNK))
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(partial(replicate_aucs, ranking, seed), chunks)))


def _cache_aligned(rows: int, width: int) -> np.ndarray:
    buffer = np.empty(rows * width + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + rows * width].reshape(rows, width)
