"""A batch of a file's cells to checked rows, with every row accounted for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import MAX_TEXT_CHARACTERS
from cpfe_ray.data import cells, rows
from cpfe_ray.data.columns import Layout, ScoreColumns, ordered_scores
from cpfe_ray.data.labels import DROPPED, EMPTY, UNKNOWN, LabelMatcher, spelling
from cpfe_ray.data.tally import Tally
from cpfe_ray.errors import InputError, RowError
from cpfe_ray.notice import Notice
from cpfe_ray.stats.fingerprint import row_sum
from cpfe_ray.stats.predictions import check_scores


@dataclass(frozen=True)
class Cells:
    """Some rows of one file, as read."""

    path: str  # the file's, within its platform
    layout: Layout
    numbers: np.ndarray
    columns: Mapping[int, pa.Array]

    def take(self, chosen: np.ndarray) -> "Cells":
        columns = {index: column.take(chosen) for index, column in self.columns.items()}
        return replace(self, numbers=self.numbers[chosen], columns=columns)


def checked_rows(
    batch: Cells, matcher: LabelMatcher, keeps_texts: bool
) -> tuple[pa.Table | None, Tally]:
    """A fault in a row is a RowError with the row's number in the file."""
    layout = batch.layout
    if layout.scores:  # first, as the wrong classes would also make every label unknown
        ordered_scores(layout.scores, matcher.classes)
    labels, tally = _labels(batch, matcher)
    faults = {"with an empty label": labels == EMPTY, "dropped by label_map": labels == DROPPED}
    if not layout.scores and layout.text is not None:
        blank = _blank(batch.columns[layout.text], batch.numbers)
        faults["with an empty text"] = blank & (labels >= 0)
    left_out = Counter({reason: int(faulty.sum()) for reason, faulty in faults.items()})
    tally.add(Tally(left_out=left_out))
    kept = np.flatnonzero(~np.any(list(faults.values()), axis=0))
    if not len(kept):
        return None, tally
    if len(kept) < len(labels):
        batch, labels = batch.take(kept), labels[kept]
    try:
        table, evaluated = _evaluated(batch, labels, matcher.classes, keeps_texts)
    except RowError as error:
        raise RowError(error.problem, int(batch.numbers[error.row])) from None
    tally.add(evaluated)
    return table, tally


def _labels(batch: Cells, matcher: LabelMatcher) -> tuple[np.ndarray, Tally]:
    values, codes = cells.distinct(batch.columns[batch.layout.label])
    matched = {value: matcher.match(value) for value in values}
    labels = np.array(list(matched.values()), np.int16)[codes]
    if unknown := [value for value, index in matched.items() if index == UNKNOWN]:
        unnamed = matcher.classes[0] == "0"
        raise RowError(
            f"{matcher.refusal(unknown)} "
            + ("Name the classes in order with 'classes=[...]', or map" if unnamed else "Map")
            + " or drop labels with label_map, as in "
            f"{matcher.example_map(unknown[0])}; see docs/inputs.md",
            int(batch.numbers[(labels == UNKNOWN).argmax()]),
        )
    keys = {value: matcher.key(value) for value in values}
    return labels, Tally(
        label_classes={
            keys[value] or spelling(value): matcher.classes[index]
            for value, index in matched.items()
            if index >= 0
        },
        met_keys=set(keys.values()),
        notices={each.kind: each for each in _guesses(values, matcher, batch.layout.scores)},
    )


def _guesses(values: list[str], matcher: LabelMatcher, scores: ScoreColumns | None) -> list[Notice]:
    classes, messages = matcher.classes, {}
    if any(map(matcher.guesses_truth, values)):
        messages["booleans"] = (
            f"True or yes was read as the second class, {classes[1]}, and false or no as "
            f"{classes[0]}. Set label_map to confirm or change that."
        )
    reordered = scores and ordered_scores(scores, classes) != scores.indices
    if reordered and any(map(matcher.is_index, values)):
        messages["column_order"] = (
            "The score columns are in another order than the classes, and the labels are "
            f"numbers. Label 0 was read as {classes[0]}, and so on in the classes' order; "
            "set label_map if the numbers follow this file's columns."
        )
    return [Notice(kind=kind, message=message) for kind, message in messages.items()]


def _evaluated(
    batch: Cells, labels: np.ndarray, classes: list[str], keeps_texts: bool
) -> tuple[pa.Table, Tally]:
    layout, given = batch.layout, batch.columns
    columns: dict[str, Any] = {"row": batch.numbers, "label": labels}
    columns |= {name: rows.OPTIONAL[name](given[index]) for name, index in layout.optional.items()}
    if "id" not in columns:
        columns["id"] = rows.default_ids(batch.path, batch.numbers)
    if layout.text is not None:
        texts = cells.as_text(given[layout.text])
        columns["text_hash"] = content = cells.text_hashes(texts)
        if keeps_texts or not layout.scores:
            columns["text"] = texts
    if layout.scores:
        columns["scores"] = content = _scores(layout.scores, given, classes)
    slices = {name: cells.slice_values(given[index]) for name, index in layout.slices.items()}
    return rows.row_table(columns, slices), Tally(
        class_sizes=Counter(dict(enumerate(np.bincount(labels).tolist()))),
        slice_values={name: set(values.unique().to_pylist()) for name, values in slices.items()},
        row_sum=row_sum(labels, content),
    )


def _scores(scores: ScoreColumns, given: Mapping[int, pa.Array], classes: list[str]) -> np.ndarray:
    chosen = [given[index] for index in ordered_scores(scores, classes)]
    matrix = cells.score_matrix(chosen, scores.is_list, len(classes))
    if max(matrix.shape[1], 2) != len(classes):
        raise InputError(
            f"one score column serves two classes, but there are {len(classes)}. "
            "Give a column for each class."
        )
    check_scores(matrix, scores.kind)
    return matrix


def _blank(column: pa.Array, numbers: np.ndarray) -> np.ndarray:
    lengths = pc.utf8_length(pc.utf8_trim_whitespace(cells.as_text(column))).to_numpy()
    if lengths.max() > MAX_TEXT_CHARACTERS:
        raise RowError(
            f"the text has over {MAX_TEXT_CHARACTERS:,} characters, the limit. Shorten it",
            int(numbers[lengths.argmax()]),
        )
    return lengths == 0
