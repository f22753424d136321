"""A label in a list, or an integer whose name is in the file's metadata, as the plain label."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from cpfe_ray.data import cells
from cpfe_ray.data.labels import LabelMatcher, spelling
from cpfe_ray.errors import InputError, listed
from cpfe_ray.notice import Notice

_ONE_LABEL = "Give one class in each row: its name or index, alone or in a list of one"
_SEVERAL = f"{_ONE_LABEL}. For a multi-label model, audit one output at a time with head=NAME"
_NAMES = "With head, give a list of names, or a column that says whether each row is of that head"


class LabelForms:
    def __init__(self, matcher: LabelMatcher, names: Sequence[str], has_head: bool) -> None:
        self._matcher, self._has_head = matcher, has_head
        self._names = {str(index): name for index, name in enumerate(names)}
        # Then the integers are no indices, and an unknown name is an unknown label.
        self._are_moved = any(
            matcher.knows(name) and matcher.match(name) != index for index, name in enumerate(names)
        )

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

    def notices(self, plain: Sequence[str]) -> Iterator[Notice]:
        matcher = self._matcher
        if any(matcher.is_index(value) and spelling(value) in self._names for value in plain):
            yield Notice(
                kind="label_names",
                message=f"The file names its labels {listed(self._names.values())}, but the "
                f"classes are {listed(matcher.classes)}. Its integers were read as their indices; "
                "map those names with label_map to confirm or change that.",
            )

    def _named(self, value: str) -> str:
        if not self._names or self._matcher.is_key(value):
            return value
        if spelling(value) == "-1":  # how such a file marks a row without a label
            return ""
        name = self._names.get(spelling(value), value)
        return name if self._are_moved or self._matcher.knows(name) else value

    def _of_head(self, items: Sequence[str]) -> str:
        matcher = self._matcher
        names = [item if matcher.is_key(item) else self._names.get(item, item) for item in items]
        # Numbers may be the outputs' indices, or one flag for each.
        flags = (
            name for name in map(spelling, names) if name in ("true", "false") or name.isdigit()
        )
        if not all(map(matcher.key, flags)):
            raise InputError(_NAMES)
        return next((name for name in names if matcher.match(name) == 1), matcher.classes[0])
