"""Converts and checks tables of scores. It imports only NumPy, so that models can use it."""

from typing import Any, Literal

import numpy as np

from cpfe_ray.errors import RowError

ScoreKind = Literal["probs", "logits"]

ROWS_TO_SUSPECT = 20  # fewer may look like other scores by chance
_OVERSHOOT = 1e-3  # of 0 or 1, by a library that adds an epsilon or sums in low precision


def as_array(given: Any) -> np.ndarray:
    """Convert lists, a tensor on any device, or a column of lists or tensors to a NumPy array."""
    if hasattr(given, "detach"):
        tensor = given.detach().cpu()
        return np.asarray(tensor.float() if "bfloat16" in str(tensor.dtype) else tensor)
    if isinstance(given, list | tuple) and given and hasattr(given[0], "detach"):
        return np.asarray([as_array(row) for row in given])
    array = np.asarray(given)
    if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
        return as_array(array.tolist())
    return array


def as_float64(given: Any) -> np.ndarray:
    """Convert anything that `as_array` takes to float64, with short decimals kept as they read.

    A plain conversion would turn the float32 0.7 into 0.69999999, which misses a threshold of 0.7.
    """
    array = as_array(given)
    wide = np.asarray(array, np.float64)
    if array.dtype in (np.float16, np.float32):
        short = wide.round(np.finfo(array.dtype).precision)
        np.copyto(wide, short, where=short.astype(array.dtype) == array)
    return wide


def check_scores(scores: np.ndarray, kind: ScoreKind) -> None:
    """Raise RowError, with the row's index, at the first row that is not a set of scores."""
    finite = np.isfinite(scores)
    if not finite.all():
        raise RowError(
            "a score is missing, NaN or infinite. Fill it in or remove the row",
            int(finite.all(axis=1).argmin()),
        )
    if kind == "logits":
        return
    outside = (scores < -_OVERSHOOT) | (scores > 1 + _OVERSHOOT)
    if outside.any():
        row = int(outside.any(axis=1).argmax())
        raise RowError(
            f"{scores[row][outside[row]][0]:g} is not a probability between 0 and 1. "
            "If these are logits, give them as logits; if percentages, divide them by 100",
            row,
        )
    # Rounding to two decimals moves each probability by up to 0.005.
    off = sum_error(scores) > min(0.005 * scores.shape[1], 0.1) + 1e-9
    if off.any():
        row = int(off.argmax())
        raise RowError(
            f"the probabilities sum to {scores[row].sum():.3g}, not 1. Give one for every class, "
            "from a softmax. For an LLM's probabilities of its answers, give their logs in "
            "logprob_<class> columns. For a multi-label model, audit one score at a time with head",
            row,
        )


def sum_error(probs: np.ndarray) -> np.ndarray:
    """Return how far each row's probabilities are from summing to 1. One column gives 0."""
    return np.abs(probs.sum(axis=1) - 1) if probs.shape[1] > 1 else np.zeros(len(probs))
