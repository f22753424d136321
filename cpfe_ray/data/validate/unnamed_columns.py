"""Looks for doubtful input in columns that are not audited, such as `split` or `prediction`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.formats.table import column_key
from cpfe_ray.errors import quoted
from cpfe_ray.notice import DoubtfulInput, Notice
from cpfe_ray.stats.predictions import Predictions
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
_TOLERATED_SHARE = 0.01  # of rows whose predictions differ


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
    unused = (index for index in range(len(names)) if index not in used)
    return next((i for i in unused if re.fullmatch(_USUAL_NAMES[role], column_key(names[i]))), None)


def count_marked(kind: str, name: str, column: pa.Array) -> int:
    """Count the column's cells that raise this kind of doubt, such as `train` in `split`."""
    pattern = _DOUBT_RULES[kind].patterns[column_key(name)]
    return pc.match_substring_regex(text_or_empty(column), pattern, ignore_case=True).true_count


def text_or_empty(column: pa.Array) -> pa.Array:
    """Return the column as trimmed text, or empty strings if it cannot be converted."""
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    except pa.ArrowException:
        return pa.repeat("", len(column))


def doubts(marked_rows: MarkedRows, rows: int) -> Iterator[Notice]:
    """Yield the doubts that the counts of suspect cells raise on a platform of so many `rows`."""
    for (kind, column), count in marked_rows.items():
        if kind == SORTED and count < max(rows, ROWS_TO_SUSPECT):
            continue
        # If every row is training data, it may well have been for some other model.
        if kind == "training_rows" and count == rows:
            continue
        rule = _DOUBT_RULES[kind]
        message = rule.message.format(column=quoted(column), rows=f"{count:,} of {rows:,} rows")
        yield DoubtfulInput(kind=kind, message=message, fix=rule.fix)


@dataclass(frozen=True)
class OwnPredictions:
    """Counts the rows on which a model's own prediction is not its likeliest class."""

    rows: int = 0
    differing: int = 0
    # The positive class's probabilities nearest to the model's own threshold, on each side.
    lowest_flagged: float = 1.0
    highest_unflagged: float = 0.0

    @classmethod
    def of(cls, own_classes: np.ndarray, predictions: Predictions) -> "OwnPredictions":
        """Count the rows where `own_classes` is not the likeliest class, ignoring negative ones."""
        rows = len(own_classes)
        named = np.flatnonzero(own_classes >= 0)
        own_classes, predictions = own_classes[named], predictions.take(named)
        # Where scores tie, either class is the likeliest.
        own_scores = predictions.scores[np.arange(len(named)), own_classes]
        differs = own_scores < predictions.scores.max(axis=1)
        probs = predictions.positive_probs
        is_flagged = own_classes == predictions.rule.positive
        nearest = probs[is_flagged].min(initial=1.0), probs[~is_flagged].max(initial=0.0)
        return cls(rows, int(differs.sum()), *map(float, nearest))

    def __add__(self, other: "OwnPredictions") -> "OwnPredictions":
        return OwnPredictions(
            self.rows + other.rows,
            self.differing + other.differing,
            min(self.lowest_flagged, other.lowest_flagged),
            max(self.highest_unflagged, other.highest_unflagged),
        )

    def doubts(self, source: str, classes: Sequence[str], positive: int) -> Iterator[DoubtfulInput]:
        """Yield a doubt if the model's own predictions often differ from the likeliest class."""
        if self.differing <= _TOLERATED_SHARE * self.rows:
            return
        fix = "Give the scores from which those predictions follow."
        if len(classes) > 2:
            fix += " If unsure rows get a class of their own, set fallback and threshold."
        if len(classes) == 2 and (threshold := self._threshold()):
            fix = (
                f"A threshold on {classes[positive]} explains that. To audit those decisions, set "
                f"threshold={threshold} positive={classes[positive]}."
            )
        yield DoubtfulInput(
            kind="other_predictions",
            message=f"{source} differs from the likeliest class on {self.differing:,} of "
            f"{self.rows:,} rows, so the audit would judge other decisions than the model's own.",
            fix=fix,
        )

    def _threshold(self) -> float | None:
        """Return the threshold with the fewest digits that gives the model's own predictions."""
        low, high = self.highest_unflagged, self.lowest_flagged
        for digits in range(1, 16):
            threshold = math.floor(high * 10**digits) / 10**digits
            if low < threshold < 1:
                return threshold
        return high if 0 < low == high < 1 else None  # rounded scores can tie across the threshold
