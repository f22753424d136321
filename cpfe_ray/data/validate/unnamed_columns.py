"""Looks for doubtful input in columns that no setting names, such as `split` or `status`."""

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

MarkedRows = Counter[tuple[str, str]]  # numbers of rows, by kind of doubt and column name
UNREAD_PAIR, SORTED = "unread_pair", "sorted_scores"
# The usual names of a column with each role.
_USUAL_NAMES = {
    "group": r"(author|user|reviewer|customer|patient|speaker|thread|conversation)(_?(id|name))?"
    r"|screen_name|link_id",
    "weight": r"(sampl(e|ing)_)?weights?",
    "predicted": r"((y|model|label|class)_)?pred(icted|iction)?(_?(label|class))?s?|y_?hat",
}


class _DoubtRule(NamedTuple):
    """How to recognise one kind of doubtful input in a column, and what to tell the user."""

    patterns: Mapping[str, str]  # by column name, the pattern of the cells that raise the doubt
    message: str
    fix: str


_DOUBT_RULES = {
    "rejected_rows": _DoubtRule(
        # "rejected" is left out, as it is often a status of the post or loan itself.
        dict.fromkeys(("answer", "status"), "^(reject|ignore|discarded|skipped)$"),
        "The {column} column marks {rows} as rejected or skipped, as an annotation tool does, so "
        "their labels may be wrong.",
        "Keep only the accepted rows.",
    ),
    "training_rows": _DoubtRule(
        dict.fromkeys(("split", "data_split", "subset", "set", "partition"), "^train(ing)?$")
        | dict.fromkeys(("is_train", "is_training", "in_train", "train"), "^(true|yes|1)$"),
        "The {column} column marks {rows} as training data, which flatters a model that learned "
        "from them.",
        "Keep only the held-out rows.",
    ),
    UNREAD_PAIR: _DoubtRule(
        dict.fromkeys(
            ("text_pair", "text2", "text_2", "text_b", "sentence2", "question2", "hypothesis"),
            r"\S",
        ),
        "The {column} column looks like the second text of a pair, which the model would not see.",
        "If the model reads pairs, set columns.text_pair to that column.",
    ),
    SORTED: _DoubtRule(
        {},
        "Every list in the {column} column runs from high to low, so it may be sorted by score and "
        "not by class.",
        'Give the lists in the classes\' order, or add a "labels" column that '
        "lists each row's classes by name.",
    ),
}


def columns_to_watch(names: Sequence[str]) -> dict[int, str]:
    """Map the index of each column whose cells could raise a doubt to that doubt's kind."""
    kinds = {column: kind for kind, rule in _DOUBT_RULES.items() for column in rule.patterns}
    return {i: kinds[key] for i, key in enumerate(map(column_key, names)) if key in kinds}


def guess_column(role: str, names: Sequence[str], used: Sequence[int | None]) -> int | None:
    """Return the index of the first unused column that has a usual name for this role, or None."""
    found = (
        i for i, name in enumerate(names) if re.fullmatch(_USUAL_NAMES[role], column_key(name))
    )
    return next((index for index in found if index not in used), None)


def count_marked(kind: str, name: str, column: pa.Array) -> int:
    """Count the column's cells that raise this kind of doubt, such as `train` in `split`."""
    return pc.match_substring_regex(
        text_or_empty(column), _DOUBT_RULES[kind].patterns[column_key(name)], ignore_case=True
    ).true_count


def text_or_empty(column: pa.Array) -> pa.Array:
    """Return the column as trimmed text, or empty strings if it cannot be converted."""
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    except pa.ArrowException:
        return pa.repeat("", len(column))


def count_descending(scores: np.ndarray) -> int:
    """Count the rows whose scores run from high to low."""
    return int((scores[:, :-1] >= scores[:, 1:]).all(axis=1).sum())


def doubts(marked_rows: MarkedRows, rows: int) -> Iterator[Notice]:
    """Yield the doubts raised by `marked_rows`, the counts of suspect cells by kind and column.

    `rows` is the number of rows that the platform has.
    """
    for (kind, column), count in marked_rows.items():
        if kind == SORTED and count < max(rows, ROWS_TO_SUSPECT):
            continue
        # If every row is training data, it may well have been for some other model.
        if kind == "training_rows" and count == rows:
            continue
        message = _DOUBT_RULES[kind].message.format(
            column=quoted(column), rows=f"{count:,} of {rows:,} rows"
        )
        yield DoubtfulInput(kind=kind, message=message, fix=_DOUBT_RULES[kind].fix)
