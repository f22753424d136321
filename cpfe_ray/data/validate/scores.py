"""Cells of scores as a matrix in the classes' order. A RowError holds an index into the batch."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import class_order
from cpfe_ray.errors import RowError, listed, quoted
from cpfe_ray.model.protocol import uncapitalised

_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)"
_LISTS = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray
_AS_A_NUMBER = "Give a plain number in each row, such as 0.9"
_AS_A_LIST = (
    "Give a plain list of numbers such as [0.1, 0.9], a list of {label, score}, or a column for "
    "each class"
)

_MOSTLY = 0.9

Names = tuple[str, ...]


def numbers(column: pa.Array, form: str = _AS_A_NUMBER) -> np.ndarray:
    try:
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        typed = cells.spelled_out(column)
    # As spreadsheets write them. No score reaches a thousand, so a comma is a decimal mark.
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(typed, "NFKC"))
    for pattern, plain in ((",", "."), ("−", "-"), (r"\s*%$", "e-2"), (r"^\((.*)\)$", r"-\1")):
        text = pc.replace_substring_regex(text, pattern, plain)
    is_number = pc.match_substring_regex(text, f"(?i)^{_NUMBER}$")
    if (row := pc.index(is_number, False).as_py()) < 0:
        return text.cast(pa.float64()).to_numpy()
    if (value := typed[row].as_py()) and len(column) > 1 and not pc.any(is_number).as_py():
        raise cells.WrongForm(form, row)
    problem = f"the score {quoted(value, 20)} is not a number" if value else "a score is empty"
    raise RowError(f"{problem}. Correct it or remove the row", row)


def from_lists(
    column: pa.Array, beside: pa.Array | None, classes: Sequence[str]
) -> tuple[np.ndarray, bool | None]:
    """The matrix, and whether names changed its order; None where it goes by position alone."""
    order_of = cache(lambda names: class_order(names, classes))
    if is_named(column):
        names, values = named_scores(column)
    else:
        values, names = _plain_lists(column, len(classes)), names_beside(beside)
        # Otherwise that column is about something else, such as each annotator's answer.
        if not names or np.mean([bool(order_of(each)) for each in names]) < _MOSTLY:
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


def is_named(column: pa.Array) -> bool:
    if isinstance(column, _LISTS):  # a map is one
        return pa.types.is_nested(column.values.type)
    if pa.types.is_nested(column.type):
        return True
    return pc.any(pc.match_substring_regex(cells.as_text(column), r"[{]|\(['\"]")).as_py()


def named_scores(column: pa.Array) -> tuple[list[Names], Any]:
    is_typed = pa.types.is_nested(column.type)
    given = column.to_pylist() if is_typed else map(cells.parsed, cells.as_text(column).to_pylist())
    names, values = [], []
    for row, cell in enumerate(given):
        if not cell:
            raise RowError("a score is empty. Correct it or remove the row", row)
        if not (pairs := _pairs(cell)):
            raise cells.WrongForm(_AS_A_LIST, row)
        names.append(tuple(_class_name(name) for name, _ in pairs))
        values.append([score for _, score in pairs])
    return names, values


def _class_name(name: object) -> str:
    """transformers calls the classes of a model without names LABEL_0 and so on."""
    return re.sub(r"^LABEL_(?=\d+$)", "", str(name))


def _pairs(cell: Any) -> list[tuple[Any, float]] | None:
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


def names_beside(column: pa.Array | None) -> list[Names]:
    """Numbers are not taken for names: [0, 1] may well be a one-hot label."""
    if column is None:
        return []
    values, codes = cells.distinct(cells.spelled_out(column))
    lists = [each if isinstance(each, list | tuple) else [] for each in map(cells.parsed, values)]
    names = [tuple(_class_name(name) for name in each if isinstance(name, str)) for each in lists]
    return [names[code] for code in codes.tolist()]


def as_lists(column: pa.Array) -> pa.Array:
    """A list column as it is, or one written as `[0.1, 0.9]` or, by NumPy, `[0.1 0.9]`."""
    if isinstance(column, _LISTS):
        return column
    text = pc.utf8_trim(cells.as_text(column), "[]() \t\r\n")
    is_wrapped = pc.match_substring_regex(text, r"[\[(]")  # as in tensor([0.1, 0.9])
    if pc.all(is_wrapped).as_py():
        raise cells.WrongForm(_AS_A_LIST, 0)
    return pc.split_pattern_regex(text, r"[\s,;]+")


def _plain_lists(column: pa.Array, n_classes: int) -> np.ndarray:
    lists = as_lists(column)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if (wrong := lengths != n_classes).any():
        row = int(wrong.argmax())
        raise RowError(
            f"its list holds {lengths[row]} scores, but there are {n_classes} classes. "
            "Give one score for each class",
            row,
        )
    try:
        return numbers(lists.flatten(), _AS_A_LIST).reshape(-1, n_classes)
    except RowError as error:
        raise type(error)(error.problem, error.row // n_classes) from None


def classes_of_lists(column: pa.Array, beside: pa.Array | None) -> list[str] | int:
    """The classes that the cells name or, where they name none, how many there are."""
    if is_named(column):
        found = set(named_scores(column)[0])
    else:
        count = pc.max(pc.list_value_length(as_lists(column))).as_py() or 0
        found = set(names_beside(beside)) - {()}
        if [len(each) for each in set(map(frozenset, found))] != [count]:
            return count
    names = found.pop() if len(found) == 1 else sorted({name for each in found for name in each})
    if len(names) < 2:
        raise cells.WrongForm("Give a score for every class; a pipeline needs top_k=None", 0)
    return uncapitalised(names)
