"""Reads slice columns, whose cells may be lists and may be crossed, and groups rows by them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, quoted
from cpfe_ray.limits import MAX_SLICE_VALUES
from cpfe_ray.stats.grouping import Grouping

NO_VALUE = "(empty)"  # the slice of rows whose cell is empty
_CROSS = " × "  # between the values of crossed columns
_HALF_OPEN_BAND = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")
_LIST_OF_TEXTS = re.compile(r"""\[(np\.\w+\()?['"].*\]""", re.DOTALL)


def columns_of(entry: str) -> list[str]:
    """Return the columns that an entry of `slices` names: `a*b` crosses the columns a and b."""
    return [name.strip() for name in entry.split("*")]


def usable(entries: Iterable[str], columns: Iterable[str]) -> list[str]:
    """Return those entries of `slices` whose columns are all among these."""
    present = set(columns)
    return [entry for entry in entries if present.issuperset(columns_of(entry))]


def refuse_unused(entries: Iterable[str], used: Collection[str]) -> None:
    """Refuse an entry of `slices` that is not among those that some platform can use."""
    for entry in (entry for entry in entries if entry not in used):
        which = "all those columns" if columns_of(entry)[1:] else "that column"
        raise InputError(
            f"slices names {quoted(entry)}, but no platform has {which}. Spell it as in the header."
        )


def parse_values(column: pa.Array) -> pa.Array:
    """Return a slice column as a list of trimmed values for each row, with at least one in each."""
    written, codes = cells.distinct(cells.spelled_out(column))
    # Beside the band (18,30], the cell [0,18] is a band too, and no list.
    has_bands = any(map(_HALF_OPEN_BAND.fullmatch, written))
    parsed = written if has_bands else list(map(cells.parse_literal, written))
    _refuse_closed_bands(parsed, codes)
    lists = []
    for code, (text, cell) in enumerate(zip(written, parsed, strict=True)):
        if isinstance(cell, str) and _LIST_OF_TEXTS.fullmatch(cell):
            advice = 'It cannot be read as a list. Write it as ["a", "b"]'
            raise cells.CellFormatError(advice, int((codes == code).argmax()))
        items = list(cell) if isinstance(cell, list | tuple | set) else [text]
        if isinstance(cell, dict) or any(isinstance(each, list | dict) for each in items):
            advice = "Give one plain value in each row, or a list of those"
            raise cells.CellFormatError(advice, int((codes == code).argmax()))
        values = [str(each).strip() for each in items if each is not None]
        lists.append(list(filter(None, values)) or [NO_VALUE])
    return pa.array(lists, pa.list_(pa.large_string())).take(codes)


def _refuse_closed_bands(parsed: Sequence[object], codes: np.ndarray) -> None:
    """Raise an error if every list among a column's distinct cells could be a band of numbers."""
    lists = {at: each for at, each in enumerate(parsed) if each and isinstance(each, list | tuple)}
    if lists and all(map(_may_be_band, lists.values())):
        raise cells.CellFormatError(
            "That may be one band or a list of two values. Write a band as 18-29, and a list's "
            'values as texts, as in ["18", "29"]',
            int((codes == min(lists)).argmax()),
        )


def _may_be_band(items: Sequence[object]) -> bool:
    ends = [each for each in items if isinstance(each, int | float)]
    return len(items) == len(ends) + items.count(None) == 2 and ends == sorted(ends)


def values_of(entry: str, parsed: Mapping[str, pa.Array]) -> pa.Array:
    """Return each row's list of values for an entry of `slices`, from its parsed columns."""
    return reduce(_crossed, (parsed[name] for name in columns_of(entry)))


def _crossed(first: pa.Array, second: pa.Array) -> pa.Array:
    """Return, for each row, every pair of one of its first values with one of its second."""
    row_of_value = pc.list_parent_indices(first)
    partners = second.take(row_of_value)
    repeated = pc.list_flatten(first).take(pc.list_parent_indices(partners))
    cross = pa.scalar(_CROSS, repeated.type)
    pairs = pc.binary_join_element_wise(repeated, pc.list_flatten(partners), cross)
    return pa.ListArray.from_arrays(partners.offsets.take(first.offsets), pairs)


def distinct_values(entry: str, lists: pa.Array) -> set[str]:
    """Return the values that some rows have, or raise InputError if they are too many."""
    values = pc.list_flatten(lists).unique()
    check_count(entry, len(values))
    return set(values.to_pylist())


def check_count(entry: str, n_values: int) -> None:
    if n_values > MAX_SLICE_VALUES:
        raise InputError(
            f"slice column {quoted(entry)} has more than {MAX_SLICE_VALUES} distinct values. "
            "Group them, or take it out of slices."
        )


def as_codes(lists: pa.Array, values: Sequence[str]) -> pa.Array:
    """Return the rows' lists with each value replaced by its index in `values`, to save memory."""
    codes = pc.index_in(pc.list_flatten(lists), pa.array(values, pa.large_string()))
    return pa.ListArray.from_arrays(lists.offsets, codes.cast(pa.int16()))


def slice_grouping(values: Sequence[str], coded: pa.Array) -> Grouping:
    """Group rows by their indices into `values`, merging spellings under the commonest one."""
    codes = pc.list_flatten(coded).to_numpy()
    counts, names = np.bincount(codes, minlength=len(values)), dict[str, str]()
    for _, value in sorted(zip(counts.tolist(), values, strict=True)):
        names[spelling(value)] = value
    places = {key: place for place, key in enumerate(names)}
    recoded = np.array([places[spelling(value)] for value in values], np.int16)
    rows = pc.list_parent_indices(coded).to_numpy().astype(np.int32)
    return Grouping(list(names.values()), recoded[codes], rows)


def grouping_of(entry: str, lists: pa.Array) -> Grouping:
    """Group rows by their lists of values for one entry of `slices`."""
    values = sorted(distinct_values(entry, lists))
    return slice_grouping(values, as_codes(lists, values))
