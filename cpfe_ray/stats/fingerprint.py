"""A platform's fingerprint: the sum of its rows' hashes, which no order of rows or files changes.

A row is its label and its content: the text's hash where a model scores it, or else its scores.
"""

import hashlib

import numpy as np

_BLOCK_CELLS = 1 << 16
_SAMPLED, _TELLING_ROWS, _DISTINCT = 2048, 50, 0.9


def row_sum(labels: np.ndarray, content: np.ndarray) -> int:
    """Return the sum of the rows' hashes, which adds up over a platform's parts."""
    return int(row_hashes(labels, content).sum())


def row_hashes(labels: np.ndarray, content: np.ndarray) -> np.ndarray:
    content = content.reshape(len(labels), -1)
    salts = scrambled(np.arange(1, content.shape[1] + 1, dtype=np.uint64))
    hashes, step = labels.astype(np.uint64), max(1, _BLOCK_CELLS // content.shape[1])
    for start in range(0, len(labels), step):
        block = slice(start, start + step)
        cells = (content[block] + 0).view(np.uint64)  # + 0 makes -0.0 plain zero
        hashes[block] = scrambled(hashes[block] + scrambled(cells + salts).sum(axis=1))
    return hashes


def fingerprint(rows: int, total: int) -> str:
    return hashlib.sha256(f"{rows} {total % 2**64}".encode()).hexdigest()


def scrambled(state: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers with the output function of the SplitMix64 generator."""
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> 31)


def lowest(hashes: np.ndarray) -> np.ndarray:
    """Return the lowest of some rows' hashes: a sample that a copy of the rows would share."""
    return np.sort(np.partition(hashes, min(_SAMPLED, len(hashes)) - 1)[:_SAMPLED])


def overlap(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return the share of a sample's distinct rows that another has, given the `lowest` of each.

    It is 0 where rows are so few or so alike that they may agree by chance.
    """
    ours = np.unique(ours if len(theirs) < _SAMPLED else ours[ours <= theirs[-1]])
    is_telling = len(ours) >= _TELLING_ROWS and len(np.unique(theirs)) > _DISTINCT * len(theirs)
    return float(np.isin(ours, theirs).mean()) if is_telling else 0.0
