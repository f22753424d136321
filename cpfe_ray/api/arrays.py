"""Checks the arrays that callers of the library pass, and converts them to NumPy."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from cpfe_ray.data.validate import slices
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.data.validate.labels import LabelMatcher, class_order, numbered_classes
from cpfe_ray.errors import InputError, RowError, faults_in, first_line, listed, quoted
from cpfe_ray.stats.grouping import Grouping
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.scores import ScoreKind, as_answers, as_array, check_scores


def column_names(scores: Any) -> list[str]:
    """Return the classes that a data frame's columns name, or no names for an array."""
    columns = getattr(scores, "columns", ())
    return [re.sub(r"(?i)^(prob|logit)[_ ]+", "", str(column)) for column in columns]


def in_order(scores: Any, *orders: Sequence[str]) -> Any:
    """Return scores with their columns in the first of `orders` that matches the columns' names.

    Each order is a list of class names. Scores that match none are returned as they are, unless
    that would leave a named class in the wrong column, which raises an InputError.
    """
    names = column_names(scores)
    if len(names) < 2:
        return scores
    for wanted in orders:
        if order := class_order(names, wanted):
            return (scores.iloc if hasattr(scores, "iloc") else np.asarray(scores))[:, order]
    for wanted in orders:
        misplaced = (n for i, n in enumerate(names) if n in wanted and wanted.index(n) != i)
        if not all(map(str.isdecimal, misplaced)):
            raise InputError(
                f"the score columns ({listed(names)}) match only some of "
                f"{listed(wanted)}. Name one for each class."
            )
    return scores


def refuse_misaligned(arrays: Mapping[str, Any]) -> None:
    """Refuse pandas objects that have the same index in different orders.

    Aligning them would be a guess: scores often get a fresh index, and shuffled labels keep theirs.
    """
    indexed = [(k, v.index) for k, v in arrays.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for (first, a), (second, b) in combinations(indexed, 2):
        if a.is_unique and b.is_unique and len(a) == len(b) and not a.equals(b) and a.isin(b).all():
            raise InputError(
                f"{first} and {second} have the same index in different orders. To match "
                f"rows by index, give {second}.loc[{first}.index]; to match them by position, "
                "give both as .to_numpy()."
            )


def checked_scores(given: ArrayLike, kind: ScoreKind, n_classes: int | None = None) -> np.ndarray:
    """Return scores as a matrix with a row for each example."""
    try:
        scores = as_array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{kind} is not a table of numbers: {first_line(error).rstrip('.')}. Give an "
            "array, a tensor or lists, with a row for each example and a column for each class."
        ) from None
    if scores.ndim not in (1, 2) or scores.size == 0:
        raise InputError(
            f"{kind} has shape {scores.shape}. Give a row for each example and a column "
            "for each class."
        )
    scores = np.ascontiguousarray(scores.reshape(len(scores), -1))
    if n_classes is not None and max(scores.shape[1], 2) != n_classes:
        raise InputError(
            f"{kind} has {scores.shape[1]} column(s), but n_classes is {n_classes}. Give "
            "a column for each class, or for two classes the second's alone."
        )
    check_scores(scores, kind)
    return scores


def checked_answers(given: Any, classes: Sequence[str], decision: Decision) -> np.ndarray:
    """Return `y_pred` as a table of answers."""
    if not hasattr(given, "__len__") or not len(given):
        raise InputError("y_pred must hold one answer for each row.")
    codes, distinct = pd.factorize(column("y_pred", given, len(given)))
    matcher, answers = LabelMatcher(classes, {}), [*distinct, None]  # code -1 is a null
    found = np.array([*map(matcher.match_answer, answers)])[codes]
    if decision.fallback is None and (found < 0).any():
        row = int((found < 0).argmax())
        raise RowError(matcher.unusable(answers[codes[row]]), row)
    return as_answers(found, len(decision.without_new_class(classes)))


def checked_predictions(
    place: str, y_true: ArrayLike, given: ArrayLike, classes: Sequence[str] | None = None
) -> Predictions:
    """Return labels and probabilities in the order given, or raise InputError about `place`."""
    with faults_in(place):
        refuse_misaligned({"y_true": y_true, "probs": given})
        scores = checked_scores(given, "probs", len(classes) if classes else None)
        classes = classes or numbered_classes(max(scores.shape[1], 2))
        return Predictions.from_scores(
            checked_labels(y_true, len(scores), classes), scores, "probs"
        )


def checked_labels(y_true: ArrayLike, rows: int, classes: Sequence[str]) -> np.ndarray:
    """Return each row's class index."""
    codes, distinct = pd.factorize(column("y_true", y_true, rows))
    matcher = LabelMatcher(classes, {})
    labels = np.array([*map(matcher.match, distinct), -1], np.int16)[codes]  # code -1 is a null
    if (labels < 0).any():
        row = int((labels < 0).argmax())
        unknown = [each for each in distinct if matcher.match(each) < 0] if codes[row] >= 0 else []
        advice = "Recode or remove such rows; for labels by name, pass classes to CPFEProtocol"
        raise RowError(matcher.refusal(unknown or [None], advice), row)
    return labels


def checked_groupings(
    given: Mapping[Any, ArrayLike], rows: int, entries: Sequence[str] | None
) -> dict[str, Grouping]:
    """Group the rows by each of the `entries` whose columns are given, or else by each column."""
    if not hasattr(given, "items"):
        raise InputError("slices must be a dict from a column's name to its values.")
    parsed = {str(name): _slice_values(name, each, rows) for name, each in given.items()}
    if entries is not None:
        parsed = {e: slices.values_of(e, parsed) for e in slices.usable(entries, parsed)}
    return {entry: slices.grouping_of(entry, lists) for entry, lists in parsed.items()}


def _slice_values(name: object, given: Any, rows: int) -> pa.Array:
    name = f"slice {quoted(name)}"
    if isinstance(given, pd.Series | pd.Index | pd.Categorical):
        given = given.astype(object).tolist()  # NumPy would turn a timedelta into its inner number
    if not isinstance(given, list | tuple):
        given = column(name, given, rows)
    values = pd.Series(given, dtype=object)
    # As text before it is an array, in which lists would become a second dimension.
    written = values.mask(values.isna(), "").map(_as_written)
    texts = column(name, written.to_numpy(object), rows)
    with faults_in(name):
        return slices.parse_values(pa.array(texts, pa.large_string()))


def _as_written(cell: object) -> str:
    """Return a slice's cell as text. A sequence becomes a Python list, less missing items."""
    if not isinstance(cell, list | tuple | set | np.ndarray):
        return str(cell)
    items = [item.item() if isinstance(item, np.generic) else item for item in cell]
    return str([item for item in items if pd.isna(item) is not True])


def column(name: str, given: ArrayLike, rows: int) -> np.ndarray:
    """Return values as a flat array, or raise InputError unless there is one for each row."""
    try:
        values = as_array(given)
        if values.dtype.kind == "U" and not hasattr(given, "dtype"):  # which spells a NaN out
            values = np.array(given, object)
    except ValueError:
        raise InputError(
            f"{name} has lists of unequal lengths. Give one value for each row."
        ) from None
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} has shape {values.shape}, but there are {rows:,} rows of scores. "
            "Give one value for each row."
        )
    return values.reshape(rows)
