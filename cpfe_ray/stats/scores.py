"""Converts and checks tables of scores. It imports only NumPy, so that models can use it."""

from typing import Any, Literal

import numpy as np

from cpfe_ray.errors import RowError

# Answers are held as a 1 in the column of the class that was given, or no 1 for an unusable answer.
ScoreKind = Literal["probs", "logits", "answers"]

ROWS_TO_SUSPECT = 20  # fewer may look like other scores by chance
_OVERSHOOT = 1e-3  # of 0 or 1, by a library that adds an epsilon or sums in low precision


def as_array(given: Any, dtype: type | None = None) -> np.ndarray:
    """Convert lists, a tensor on any device, or a column of lists or tensors to a NumPy array."""
    if hasattr(given, "detach"):
        tensor = given.detach().cpu()
        return np.asarray(tensor.double() if tensor.is_floating_point() else tensor, dtype)
    if isinstance(given, list | tuple) and given and hasattr(given[0], "detach"):
        return np.asarray([as_array(row) for row in given], dtype)
    is_typed = hasattr(given, "dtype")  # then it may be a column of lists, and knows its own nulls
    array = np.asarray(given, None if is_typed else dtype)
    if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
        return as_array(array.tolist(), dtype)
    return np.asarray(given, dtype) if is_typed and dtype else array


def check_scores(scores: np.ndarray, kind: ScoreKind, has_heads: bool = False) -> None:
    """Raise RowError, with the row's index, at the first row that is not a set of scores.

    With `has_heads`, each column is an output of a multi-label model, so no sum is checked.
    """
    finite = np.isfinite(scores)
    if not finite.all():
        raise RowError(
            "a score is missing, NaN or infinite. Fill it in or remove the row",
            int(finite.all(axis=1).argmin()),
        )
    if kind != "probs":
        return
    outside = (scores < -_OVERSHOOT) | (scores > 1 + _OVERSHOOT)
    if outside.any():
        row = int(outside.any(axis=1).argmax())
        raise RowError(
            f"{scores[row][outside[row]][0]:g} is not a probability between 0 and 1. "
            "If these are logits, give them as logits; if percentages, divide them by 100",
            row,
        )
    if not has_heads and (off := _has_wrong_sum(scores)).any():
        row = int(off.argmax())
        raise RowError(
            f"the probabilities sum to {scores[row].sum():.3g}, not 1. Give one for every class, "
            "from a softmax. For an LLM's probabilities of its answers, give their logs in "
            "logprob_<class> columns. For a multi-label model, set 'head=*'",
            row,
        )


def as_answers(classes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return class indices as a table of answers. Any other number is an unusable answer."""
    return 1.0 * (classes[:, None] == np.arange(n_classes))


def are_of_one_choice(scores: np.ndarray, kind: ScoreKind) -> bool:
    """Return whether three or more columns are a softmax's, and so are no independent heads.

    Such probabilities add up to 1. So do the exponentials of such logits, unless they add up to 0.
    """
    if len(scores) < ROWS_TO_SUSPECT or scores.shape[1] < 3:
        return False
    if kind == "logits" and np.abs(scores.mean(axis=1)).max() < 0.01:
        return True
    return not _has_wrong_sum(scores if kind == "probs" else np.exp(scores.clip(max=1))).any()


def _has_wrong_sum(probs: np.ndarray) -> np.ndarray:
    # Rounding to two decimals moves each probability by up to 0.005.
    return sum_error(probs) > min(0.005 * probs.shape[1], 0.1) + 1e-9


def sum_error(probs: np.ndarray) -> np.ndarray:
    """Return how far each row's probabilities are from summing to 1. One column gives 0."""
    return np.abs(probs.sum(axis=1) - 1) if probs.shape[1] > 1 else np.zeros(len(probs))


def as_decimals(probs: Any) -> np.ndarray:
    """Return probabilities with the float32 of any short decimal turned back into that decimal.

    In float64, the float32 0.7 is 0.699999988, which would miss a threshold of 0.7.
    """
    short = np.round(probs, 6)
    single = short.astype(np.float32).astype(np.float64)
    is_single = (probs == single) | (probs == single.round(10))  # as pandas writes it to JSON
    return np.where(is_single, short, probs)
