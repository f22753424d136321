"""Columns that no setting names, but whose cells say that the rows are not what they seem."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.formats.table import column_key
from cpfe_ray.errors import quoted
from cpfe_ray.notice import DoubtfulInput, Notice
from cpfe_ray.stats.scores import ROWS_TO_SUSPECT

Marks = Counter[tuple[str, str]]  # rows, by kind of notice and column
UNREAD_PAIR, SORTED = "unread_pair", "sorted_scores"
_LIKELY = {
    "group": r"(author|user|reviewer|customer|patient|speaker|thread|conversation)(_?(id|name))?"
    r"|screen_name|link_id",
    "weight": r"(sampl(e|ing)_)?weights?",
    "predicted": r"((y|model|label|class)_)?pred(icted|iction)?(_?(label|class))?s?|y_?hat",
}


class _Hint(NamedTuple):
    cells: Mapping[str, str]  # by a column's name, the pattern of the cells that give cause
    message: str
    fix: str


_HINTS = {
    "rejected_rows": _Hint(
        # Not "rejected", which is said of posts and loans.
        dict.fromkeys(("answer", "status"), "^(reject|ignore|discarded|skipped)$"),
        "The {column} column marks {rows} as rejected or skipped, as an annotation tool does, so "
        "their labels may be wrong.",
        "Keep only the accepted rows.",
    ),
    "training_rows": _Hint(
        dict.fromkeys(("split", "data_split", "subset", "set", "partition"), "^train(ing)?$")
        | dict.fromkeys(("is_train", "is_training", "in_train", "train"), "^(true|yes|1)$"),
        "The {column} column marks {rows} as training data, which flatters a model that learned "
        "from them.",
        "Keep only the held-out rows.",
    ),
    UNREAD_PAIR: _Hint(
        dict.fromkeys(
            ("text_pair", "text2", "text_2", "text_b", "sentence2", "question2", "hypothesis"),
            r"\S",
        ),
        "The {column} column looks like the second text of a pair, which the model would not see.",
        "If the model reads pairs, set columns.text_pair to that column.",
    ),
    SORTED: _Hint(
        {},
        "Every list in the {column} column runs from high to low, so it may be sorted by score and "
        "not by class.",
        'Give the lists in the classes\' order, or add a "labels" column that '
        "lists each row's classes by name.",
    ),
}


def hinting(names: Sequence[str]) -> dict[int, str]:
    """The columns to watch, each with its kind of notice."""
    kinds = {column: kind for kind, hint in _HINTS.items() for column in hint.cells}
    return {i: kinds[key] for i, key in enumerate(map(column_key, names)) if key in kinds}


def likely(role: str, names: Sequence[str], used: Sequence[int | None]) -> int | None:
    """A column whose name says that it may have that role."""
    found = (i for i, name in enumerate(names) if re.fullmatch(_LIKELY[role], column_key(name)))
    return next((index for index in found if index not in used), None)


def marked(kind: str, name: str, column: pa.Array) -> int:
    return pc.match_substring_regex(
        as_text(column), _HINTS[kind].cells[column_key(name)], ignore_case=True
    ).true_count


def as_text(column: pa.Array) -> pa.Array:
    """Empty where it is none, as no setting asks for this column."""
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    except pa.ArrowException:
        return pa.repeat("", len(column))


def descending(scores: np.ndarray) -> int:
    return int((scores[:, :-1] >= scores[:, 1:]).all(axis=1).sum())


def notices(marks: Marks, rows: int) -> Iterator[Notice]:
    for (kind, column), count in marks.items():
        if kind == SORTED and count < max(rows, ROWS_TO_SUSPECT):
            continue
        if kind == "training_rows" and count == rows:  # for some other model, as likely as not
            continue
        message = _HINTS[kind].message.format(
            column=quoted(column), rows=f"{count:,} of {rows:,} rows"
        )
        yield DoubtfulInput(kind=kind, message=message, fix=_HINTS[kind].fix)
