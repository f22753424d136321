"""Parses a table's label column into class indices, which every later step takes as they are."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from cpfe_ray.data.formats.table import LabelNames
from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import UNKNOWN, LabelMatcher, numbered_classes, spelling
from cpfe_ray.errors import InputError, RowError, listed
from cpfe_ray.notice import DoubtfulInput, Notice

_FLAG = re.compile(r"true|false|[\d.-]+")
_ONE_LABEL_ADVICE = "Give one class in each row: its name or index, alone or in a list of one"
_MULTI_LABEL_ADVICE = f"{_ONE_LABEL_ADVICE}. For a multi-label model, set head=NAME or 'head=*'"
_HEAD_ADVICE = (
    "With head, give a list of names, or a column that says whether each row is of that head. "
    "For several heads, name each such column after its head, and have no label column"
)


def parse_labels(
    column: pa.Array, matcher: LabelMatcher, label_names: LabelNames, heads: Sequence[str]
) -> tuple[np.ndarray, list[str], list[Notice]]:
    """Return each row's class index, the distinct labels as written, and any notices.

    `heads` are the outputs of a multi-label model that this column has the labels of, if any.
    """
    unwrapper = _Unwrapper(matcher, label_names, heads)
    written, codes = unwrapper.distinct(column)
    matched = {label: matcher.match(label) for label in written}
    labels = np.array([matched[label] for label in written], np.int16)[codes]
    if unknown := [label for label, index in matched.items() if index == UNKNOWN]:
        are_numbered = matcher.classes[0] == "0"
        start = "Name the classes in order with 'classes=[...]', or map" if are_numbered else "Map"
        example = matcher.example_map(unknown[0])
        advice = (
            f"{start} or drop labels with label_map, as in {example}; see docs/reference/inputs.md"
        )
        raise RowError(matcher.refusal(unknown, advice), int((labels == UNKNOWN).argmax()))
    return labels, written, list(unwrapper.notices())


def parse_answers(
    column: pa.Array,
    matcher: LabelMatcher,
    label_names: LabelNames,
    heads: Sequence[str],
    may_be_unusable: bool,
) -> np.ndarray:
    """Convert a model's answers to class indices as labels are, with unusable ones negative."""
    unwrapper = _Unwrapper(matcher, label_names, heads)
    written, codes = unwrapper.distinct(column, keeps_odd_cells=not heads)
    classes = np.array([matcher.match_answer(each) for each in written], np.int16)[codes]
    if not may_be_unusable and (classes < 0).any():
        row = int((classes < 0).argmax())
        raise RowError(matcher.unusable(written[codes[row]]), row)
    return classes


def written_labels(column: pa.Array, label_names: LabelNames) -> tuple[list[str], np.ndarray]:
    """Return a column's distinct labels, and each row's index into them, without any classes."""
    matcher = LabelMatcher(label_names.names or numbered_classes(2), {})
    return _Unwrapper(matcher, label_names, ()).distinct(column)


class _Unwrapper:
    """Reduces each cell to one label: it unpacks lists, and names integers by a file's metadata."""

    def __init__(self, matcher: LabelMatcher, label_names: LabelNames, heads: Iterable[str]):
        self._matcher, self._label_names = matcher, label_names
        self._heads = set(map(spelling, heads))
        # Numbered classes are not matched by name, as a star rating named "1" is not class 1.
        numbered = matcher.classes == numbered_classes(len(matcher.classes))
        self._is_known = matcher.is_key if numbered else matcher.knows
        # If the file orders the classes differently, its integers cannot be read as indices.
        self._is_reordered = any(
            self._is_known(name) and matcher.match(name) != index
            for index, name in enumerate(label_names.names)
        )
        current = label_names.names if label_names.is_current else ()
        self._names = {str(index): name for index, name in enumerate(current)}
        self._used_indices = False

    def distinct(
        self, column: pa.Array, keeps_odd_cells: bool = False
    ) -> tuple[list[str], np.ndarray]:
        """Return each distinct cell reduced to one label, and each row's index into them.

        A cell that is no single label is refused, or with `keeps_odd_cells` left as it is.
        """
        values, codes = cells.distinct(cells.spelled_out(column))
        labels = []
        for code, value in enumerate(values):
            try:
                labels.append(self._unwrap(value))
            except InputError as error:
                if not keeps_odd_cells:
                    raise cells.CellFormatError(str(error), int((codes == code).argmax())) from None
                labels.append(value)
        return labels, codes

    def _unwrap(self, value: str) -> str:
        cell = value if self._matcher.knows(value) else cells.parse_literal(value)
        if isinstance(cell, str):
            # A yes or a no cannot hold for several heads, and one head's name is a list of one.
            name = spelling(self._name_of(cell))
            is_list = len(self._heads) > 1 and (name in self._heads or _FLAG.fullmatch(name))
            if len(self._heads) > 1 and name in {"yes", "no"} - self._heads:
                raise InputError(_HEAD_ADVICE)
            return self._head_label([cell]) if is_list else self._name_of(cell)
        items = list(cell) if isinstance(cell, list | tuple | set) else [cell]
        is_flat = all(isinstance(item, str | int | float) for item in items)
        if is_flat and self._heads:
            return self._head_label([str(item) for item in items])
        if is_flat and len(items) == 1:
            return self._name_of(str(items[0]))
        if self._matcher.key(value):
            return value
        if items:
            raise InputError(_MULTI_LABEL_ADVICE if is_flat else _ONE_LABEL_ADVICE)
        return ""

    def notices(self) -> Iterator[Notice]:
        """Yield a notice if integers were read as indices though the file names them otherwise."""
        matcher, names = self._matcher, self._label_names.names
        agree = list(map(spelling, names)) == list(map(spelling, matcher.classes))
        if names and not agree and self._used_indices:
            message = (
                f"The file names its labels {listed(names)}, but the classes are "
                f"{listed(matcher.classes)}."
            )
            if self._is_reordered:
                fix = "Say which class each integer stands for with label_map."
                yield DoubtfulInput(kind="label_names", message=message, fix=fix)
            else:
                reading = "Its integers were read as their indices; label_map can change that."
                yield Notice(kind="label_names", message=f"{message} {reading}")

    def _name_of(self, value: str) -> str:
        """Return the name that the metadata gives an integer, if usable, or else the value."""
        if not self._label_names.names or self._matcher.is_key(value):
            return value
        number = spelling(value)
        if number == "-1":  # Hugging Face's mark for a row without a label
            return ""
        name = self._names.get(number)
        if name is not None and (self._is_reordered or self._is_known(name)):
            return name
        self._used_indices |= number.isdecimal() and not self._matcher.key(value)
        return value

    def _head_label(self, items: Sequence[str]) -> str:
        """Reduce a list of labels to one, which says whether the list has the audited output."""
        matcher = self._matcher
        names = [item if matcher.is_key(item) else self._names.get(item, item) for item in items]
        # Numbers are ambiguous: they could be the heads' indices, or a flag or share for each.
        flags = (name for name in map(spelling, names) if _FLAG.fullmatch(name))
        if not all(map(matcher.key, flags)):
            raise InputError(_HEAD_ADVICE)
        positive = (name for name in names if matcher.match(name) == 1)
        mapped = sorted(filter(matcher.is_key, names), key=matcher.match)  # dropped labels first
        return next(chain(positive, mapped), matcher.classes[0])
