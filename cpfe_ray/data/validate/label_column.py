"""A label in a list, or an integer whose name is in the file's metadata, as the plain label."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.data.formats.table import Coding
from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import UNKNOWN, LabelMatcher, numbered_classes, spelling
from cpfe_ray.errors import InputError, RowError, listed
from cpfe_ray.notice import DoubtfulInput, Notice

_ONE_LABEL = "Give one class in each row: its name or index, alone or in a list of one"
_SEVERAL = f"{_ONE_LABEL}. For a multi-label model, audit one output at a time with head=NAME"
_NAMES = "With head, give a list of names, or a column that says whether each row is of that head"


class ParsedLabels(NamedTuple):
    """The result of parsing a label column."""

    labels: np.ndarray  # each row's class index, or EMPTY or DROPPED
    written: list[str]  # the distinct labels, as the file spells them
    notices: list[Notice]


def parse_labels(
    column: pa.Array, matcher: LabelMatcher, coding: Coding, has_head: bool
) -> ParsedLabels:
    """Convert a column of labels to class indices. Raise RowError at the first unknown label."""
    unwrapper = _Unwrapper(matcher, coding, has_head)
    written, codes = unwrapper.distinct(column)
    matched = {label: matcher.match(label) for label in written}
    labels = np.array([matched[label] for label in written], np.int16)[codes]
    if unknown := [label for label, index in matched.items() if index == UNKNOWN]:
        are_numbered = matcher.classes[0] == "0"
        start = "Name the classes in order with 'classes=[...]', or map" if are_numbered else "Map"
        example = matcher.example_map(unknown[0])
        advice = f"{start} or drop labels with label_map, as in {example}; see docs/inputs.md"
        raise RowError(matcher.refusal(unknown, advice), int((labels == UNKNOWN).argmax()))
    return ParsedLabels(labels, written, list(unwrapper.notices()))


class _Unwrapper:
    def __init__(self, matcher: LabelMatcher, coding: Coding, has_head: bool) -> None:
        self._matcher, self._has_head, self._coding = matcher, has_head, coding
        # Classes that are mere numbers are no names: the name "1" of a star rating is not class 1.
        numbered = matcher.classes == numbered_classes(len(matcher.classes))
        self._is_known = matcher.is_key if numbered else matcher.knows
        # Then the integers are no indices, and an unknown name is an unknown label.
        self._are_moved = any(
            self._is_known(name) and matcher.match(name) != index
            for index, name in enumerate(coding.names)
        )
        self._names = {str(i): name for i, name in enumerate(coding.names) if coding.is_current}
        self._left_as_numbers = False

    def distinct(self, column: pa.Array) -> tuple[list[str], np.ndarray]:
        """Plain labels, and each row's index into them."""
        values, codes = cells.distinct(cells.spelled_out(column))
        plain = []
        for code, value in enumerate(values):
            try:
                plain.append(self._plain(value))
            except InputError as error:
                raise cells.WrongForm(str(error), int((codes == code).argmax())) from None
        return plain, codes

    def _plain(self, value: str) -> str:
        cell = value if self._matcher.knows(value) else cells.parsed(value)
        if isinstance(cell, str):
            return self._named(cell)
        items = list(cell) if isinstance(cell, list | tuple | set) else [cell]
        is_flat = all(isinstance(item, str | int | float) for item in items)
        if is_flat and self._has_head:
            return self._of_head([str(item) for item in items])
        if is_flat and len(items) == 1:
            return self._named(str(items[0]))
        if self._matcher.key(value):
            return value
        if items:
            raise InputError(_SEVERAL if is_flat else _ONE_LABEL)
        return ""

    def notices(self) -> Iterator[Notice]:
        matcher, names = self._matcher, self._coding.names
        agree = list(map(spelling, names)) == list(map(spelling, matcher.classes))
        if names and not agree and self._left_as_numbers:
            message = (
                f"The file names its labels {listed(names)}, but the classes are "
                f"{listed(matcher.classes)}."
            )
            if self._are_moved:
                fix = "Say which class each integer stands for with label_map."
                yield DoubtfulInput(kind="label_names", message=message, fix=fix)
            else:
                taken = "Its integers were read as their indices; label_map can change that."
                yield Notice(kind="label_names", message=f"{message} {taken}")

    def _named(self, value: str) -> str:
        if not self._coding.names or self._matcher.is_key(value):
            return value
        number = spelling(value)
        if number == "-1":  # how such a file marks a row without a label
            return ""
        name = self._names.get(number)
        if name is not None and (self._are_moved or self._is_known(name)):
            return name
        self._left_as_numbers |= number.isdecimal() and not self._matcher.key(value)
        return value

    def _of_head(self, items: Sequence[str]) -> str:
        matcher = self._matcher
        names = [item if matcher.is_key(item) else self._names.get(item, item) for item in items]
        # Numbers may be the outputs' indices, or a flag or a share for each.
        flags = (name for name in map(spelling, names) if re.fullmatch(r"true|false|[\d.-]+", name))
        if not all(map(matcher.key, flags)):
            raise InputError(_NAMES)
        positive = (name for name in names if matcher.match(name) == 1)
        mapped = sorted(filter(matcher.is_key, names), key=matcher.match)  # a dropped one first
        return next(chain(positive, mapped), matcher.classes[0])
