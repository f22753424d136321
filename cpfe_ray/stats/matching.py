"""Which of an earlier run's rows is each of today's. -1 stands for none."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def by_id(now: pa.ChunkedArray, then: pa.ChunkedArray) -> np.ndarray:
    now, then = (each.cast(pa.large_string()) for each in (now, then))
    return pc.index_in(now, value_set=then).fill_null(-1).to_numpy()


def by_hash(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Repeats are matched in order."""
    ours, theirs = (np.argsort(each, kind="stable") for each in (now, then))
    now, then = now[ours], then[theirs]
    place = np.searchsorted(then, now) + np.arange(len(now)) - np.searchsorted(now, now)
    found = place < np.searchsorted(then, now, side="right")
    partners = np.full(len(now), -1)
    partners[ours[found]] = theirs[place[found]]
    return partners


def by_position(labels_now: np.ndarray, labels_then: np.ndarray) -> np.ndarray:
    """Only the labels can show that the rows are the same, so every one must agree."""
    if np.array_equal(labels_now, labels_then):
        return np.arange(len(labels_now))
    return np.full(len(labels_now), -1)
