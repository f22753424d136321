"""Parses score cells into numbers in class order.

A RowError raised here holds the cell's index in the column, not its row number in the file.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import class_order
from cpfe_ray.errors import RowError, listed, quoted, quoted_cell
from cpfe_ray.model.protocol import lower_if_all_caps

_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)"
# How spreadsheets write numbers. No score reaches a thousand, so a comma is a decimal mark.
_SPREADSHEET_FORMS = ((",", "."), ("−", "-"), (r"\s*%$", "e-2"), (r"^\((.*)\)$", r"-\1"))
_LISTS = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray
_AS_A_NUMBER = "Give a plain number in each row, such as 0.9"
_AS_A_LIST = (
    "Give a plain list of numbers such as [0.1, 0.9], a list of {label, score}, or a column for "
    "each class"
)

_MIN_SHARE_OF_CLASS_LISTS = 0.9  # of rows that must list the classes, for a column to name them

Names = tuple[str, ...]


def parse_numbers(column: pa.Array, advice: str = _AS_A_NUMBER) -> np.ndarray:
    """Convert a column to floats, or raise RowError: with `advice` if no cell is a number."""
    try:
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        written = cells.spelled_out(column)
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(written, "NFKC"))
    for pattern, replacement in _SPREADSHEET_FORMS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    is_number = pc.match_substring_regex(text, f"(?i)^{_NUMBER}$")
    if (row := pc.index(is_number, False).as_py()) < 0:
        return text.cast(pa.float64()).to_numpy()
    if (value := written[row].as_py()) and len(column) > 1 and not pc.any(is_number).as_py():
        raise cells.CellFormatError(advice, row)
    problem = f"the score {quoted_cell(value, 20)} is not a number" if value else "a score is empty"
    raise RowError(f"{problem}. Correct it or remove the row", row)


def parse_logprobs(column: pa.Array) -> np.ndarray:
    """Convert an LLM's log-probabilities of one class to floats, and refuse a missing one."""
    is_missing = column.is_null(nan_is_null=True)
    if not pa.types.is_floating(column.type):
        written = pc.utf8_lower(pc.utf8_trim_whitespace(cells.spelled_out(column)))
        is_missing = pc.is_in(written, pa.array(["", "none", *cells.MISSING], written.type))
    if (row := pc.index(is_missing, True).as_py()) >= 0:
        raise RowError(
            "a log-probability is missing. Write -inf, or -9999 in JSON, for a class that was not "
            "among the model's top answers. Keep the row, as the model was surest on such rows",
            row,
        )
    return parse_numbers(column)


def from_lists(
    column: pa.Array, class_lists: pa.Array | None, classes: Sequence[str]
) -> tuple[np.ndarray, bool | None]:
    """Convert cells that each hold all of a row's scores to a matrix in class order.

    `class_lists` is a column that may name each row's scores. Also return whether class names
    reordered the scores, or None if the scores have no names and so were taken by position.
    """
    order_of = cache(lambda names: class_order(names, classes))
    if _has_class_names(column):
        names, values = _named_scores(column)
    else:
        values, names = _unnamed_scores(column, len(classes)), _listed_classes(class_lists)
        # A column that seldom lists the classes is something else, such as annotators' answers.
        lists_classes = [bool(order_of(each)) for each in names]
        if not names or np.mean(lists_classes) < _MIN_SHARE_OF_CLASS_LISTS:
            return values, None
    orders = list(map(order_of, names))
    if None in orders:
        row = orders.index(None)
        raise RowError(
            f"its scores are for ({listed(map(quoted, names[row]))}), but the classes are "
            f"({listed(classes)}). Give a score for every class; a pipeline needs top_k=None",
            row,
        )
    order = np.array(orders)
    return np.take_along_axis(np.array(values, float), order, 1), bool((np.diff(order) < 0).any())


def _has_class_names(column: pa.Array) -> bool:
    """Return whether the cells pair each score with a class name, as a pipeline's output does."""
    if isinstance(column, _LISTS):  # Arrow's maps are lists too
        return pa.types.is_nested(column.values.type)
    if pa.types.is_nested(column.type):
        return True
    return pc.any(pc.match_substring_regex(cells.as_text(column), r"[{]|\(['\"]")).as_py()


def _named_scores(column: pa.Array) -> tuple[list[Names], Any]:
    """Return each row's class names and each row's scores, from cells that pair the two."""
    if pa.types.is_nested(column.type):
        parsed = column.to_pylist()
    else:
        parsed = map(cells.parse_literal, cells.as_text(column).to_pylist())
    names, values = [], []
    for row, cell in enumerate(parsed):
        if not cell:
            raise RowError("a score is empty. Correct it or remove the row", row)
        if not (pairs := _pairs(cell)):
            raise cells.CellFormatError(_AS_A_LIST, row)
        names.append(tuple(_class_name(name) for name, _ in pairs))
        values.append([score for _, score in pairs])
    return names, values


def _class_name(name: object) -> str:
    """Return a class's name as text, turning transformers' default `LABEL_0` into `0`."""
    return re.sub(r"^LABEL_(?=\d+$)", "", str(name))


def _pairs(cell: Any) -> list[tuple[Any, float]] | None:
    """Return a parsed cell's (class, score) pairs, or None if it has another shape."""
    match cell:
        case [[dict(), *_] as only]:
            return _pairs(only)
        case {"label": _, "score": _}:
            return _pairs([cell])
        case dict():
            return _pairs(list(cell.items()))
        case [*items]:
            pairs = []
            for item in items:
                match item:
                    case {"label": name, "score": int() | float() as score}:
                        pairs.append((name, float(score)))
                    case [str() | int() as name, int() | float() as score]:
                        pairs.append((name, float(score)))
                    case _:
                        return None
            return pairs
    return None


def _listed_classes(column: pa.Array | None) -> list[Names]:
    """Return the class names in each row's list. Numbers are ignored, as they may be one-hot."""
    if column is None:
        return []
    values, codes = cells.distinct(cells.spelled_out(column))
    parsed = map(cells.parse_literal, values)
    lists = [each if isinstance(each, list | tuple) else [] for each in parsed]
    names = [tuple(_class_name(name) for name in each if isinstance(name, str)) for each in lists]
    return [names[code] for code in codes.tolist()]


def _as_lists(column: pa.Array) -> pa.Array:
    """Return a column as Arrow lists, splitting texts such as `[0.1, 0.9]` or `[0.1 0.9]`."""
    if isinstance(column, _LISTS):
        return column
    text = pc.utf8_trim(cells.as_text(column), "[]() \t\r\n")
    is_wrapped = pc.match_substring_regex(text, r"[\[(]")  # as in tensor([0.1, 0.9])
    if pc.all(is_wrapped).as_py():
        raise cells.CellFormatError(_AS_A_LIST, 0)
    return pc.split_pattern_regex(text, r"[\s,;]+")


def _unnamed_scores(column: pa.Array, n_classes: int) -> np.ndarray:
    lists = _as_lists(column)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if (wrong := lengths != n_classes).any():
        row = int(wrong.argmax())
        raise RowError(
            f"its list holds {lengths[row]} scores, but there are {n_classes} classes. "
            "Give one score for each class",
            row,
        )
    try:
        return parse_numbers(lists.flatten(), _AS_A_LIST).reshape(-1, n_classes)
    except RowError as error:
        raise type(error)(error.problem, error.row // n_classes) from None


def classes_of_lists(column: pa.Array, class_lists: pa.Array | None) -> list[str] | int:
    """Return the class names in a column of score lists or, if unnamed, the number of classes."""
    if _has_class_names(column):
        found = set(_named_scores(column)[0])
    else:
        count = pc.max(pc.list_value_length(_as_lists(column))).as_py() or 0
        found = set(_listed_classes(class_lists)) - {()}
        if [len(each) for each in set(map(frozenset, found))] != [count]:
            return count
    names = found.pop() if len(found) == 1 else sorted({name for each in found for name in each})
    if len(names) < 2:
        raise cells.CellFormatError("Give a score for every class; a pipeline needs top_k=None", 0)
    return lower_if_all_caps(names)
