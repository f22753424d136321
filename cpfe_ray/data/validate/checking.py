"""A batch of a file's cells to checked rows, with every row accounted for."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import MAX_TEXT_CHARACTERS, FileOptions
from cpfe_ray.data import rows
from cpfe_ray.data.formats.table import Coding
from cpfe_ray.data.rules import Rules
from cpfe_ray.data.tally import MAPPED_AWAY, NO_LABEL, Tally
from cpfe_ray.data.validate import cells, scores, unnamed_columns
from cpfe_ray.data.validate.columns import Layout, ScoreColumns, ordered_scores
from cpfe_ray.data.validate.label_column import parse_labels
from cpfe_ray.data.validate.labels import UNKNOWN, LabelMatcher, spelling
from cpfe_ray.data.validate.own_predictions import OwnPredictions
from cpfe_ray.errors import InputError, RowError, quoted
from cpfe_ray.notice import Notice
from cpfe_ray.stats.fingerprint import row_sum
from cpfe_ray.stats.predictions import DROPPED, EMPTY, Predictions
from cpfe_ray.stats.scores import check_scores

T = TypeVar("T")

_LOG_OF_ZERO = -700.0  # about the log of the smallest float


@dataclass(frozen=True)
class Cells:
    """Some rows of one table, as read. A RowError from here holds the row's number there."""

    path: str | None  # a file's, within its platform
    layout: Layout
    numbers: np.ndarray
    columns: Mapping[int, pa.Array]
    coding: Coding

    def take(self, chosen: np.ndarray) -> "Cells":
        columns = {index: column.take(chosen) for index, column in self.columns.items()}
        return replace(self, numbers=self.numbers[chosen], columns=columns)

    def read(self, index: int, convert: Callable[[pa.Array], T]) -> T:
        try:
            return convert(self.columns[index])
        except RowError as error:
            problem = error.problem
            if isinstance(error, cells.WrongForm):
                name, is_text = self.layout.names[index], index in self.layout.texts.values()
                cell = cells.shown(self.columns[index], error.row, is_text)
                problem = f"the {quoted(name)} column holds {cell}. {problem}"
            raise self.fault(problem, error.row) from None

    def fault(self, problem: str, index: int) -> RowError:
        return RowError(problem, int(self.numbers[index]))

    def beside_scores(self) -> pa.Array | None:
        columns = self.layout.scores
        return None if not columns or columns.beside is None else self.columns[columns.beside]


def checked_rows(
    batch: Cells, matcher: LabelMatcher, rules: Rules, options: FileOptions
) -> tuple[pa.Table | None, Tally]:
    layout = batch.layout
    if layout.scores:  # first, as the wrong classes would also make every label unknown
        ordered_scores(layout.scores, matcher.classes)
    labels, tally, has_indices = _labels(batch, matcher, bool(rules.head))
    kept = np.ones(len(labels), bool)

    def leave_out(reason: str, faulty: np.ndarray) -> None:
        tally.add(Tally(left_out=Counter({reason: int((faulty & kept).sum())})))
        kept[faulty] = False

    if options.unlabelled is None and layout.scores and (labels == EMPTY).any():
        tally.predicted_left_out = _predicted_if_scored(batch, labels == EMPTY, rules)
    if not options.unlabelled:
        leave_out(NO_LABEL, labels == EMPTY)
        leave_out(MAPPED_AWAY, labels == DROPPED)
    if not layout.scores:
        blank = np.any([batch.read(index, _blank) for index in layout.texts.values()], axis=0)
        leave_out("with an empty text", blank)
    weights = np.ones(len(labels))  # only a labelled row needs one
    if "weight" in layout.optional and len(some := np.flatnonzero(kept & (labels != EMPTY))):
        weights[some] = batch.take(some).read(layout.optional["weight"], rows.OPTIONAL["weight"])
        leave_out("with a weight of 0", weights == 0)
    if not kept.any():
        return None, tally
    if not kept.all():
        batch, labels, weights = batch.take(np.flatnonzero(kept)), labels[kept], weights[kept]
    given = {"label": labels} | ({"weight": weights} if options.columns.weight else {})
    table, staged = _staged(batch, given, matcher, rules, has_indices)
    tally.add(staged)
    return table, tally


def labels_tally(labels: np.ndarray, content: np.ndarray) -> Tally:
    """Of staged rows. Their content is their scores or, where a model gives those, text hashes."""
    unlabelled, dropped = int((labels == EMPTY).sum()), int((labels == DROPPED).sum())
    if unlabelled or dropped:
        labels, content = labels[labels >= 0], content[labels >= 0]
    return Tally(
        class_sizes=_counted(labels),
        left_out=Counter({MAPPED_AWAY: dropped}),
        row_sum=row_sum(labels, content) if len(labels) else 0,
        unlabelled=unlabelled,
        dropped=dropped,
    )


def _labels(batch: Cells, matcher: LabelMatcher, has_head: bool) -> tuple[np.ndarray, Tally, bool]:
    """Each row's class, their account, and whether any was given by its index."""
    if batch.layout.label is None:
        return np.full(len(batch.numbers), EMPTY, np.int16), Tally(), False
    parse = partial(parse_labels, matcher=matcher, coding=batch.coding, has_head=has_head)
    labels, written, notices = batch.read(batch.layout.label, parse)
    tally = words_tally(written, matcher)
    tally.notices = {each.kind: each for each in (*notices, *guessed_truth(written, matcher))}
    return labels, tally, any(map(matcher.is_index, written))


def words_tally(labels: list[str], matcher: LabelMatcher) -> Tally:
    """Of the distinct labels, as they were written."""
    keys = {label: matcher.key(label) for label in labels}
    return Tally(
        label_classes={
            keys[label] or spelling(label): matcher.classes[index]
            for label in labels
            if (index := matcher.match(label)) >= 0
        },
        met_keys=set(keys.values()),
    )


def guessed_truth(values: list[str], matcher: LabelMatcher) -> Iterator[Notice]:
    if any(map(matcher.guesses_truth, values)):
        yield Notice(
            kind="booleans",
            message=f"True or yes was read as the second class, {matcher.classes[1]}, and false or "
            f"no as {matcher.classes[0]}. Set label_map to confirm or change that.",
        )


def _staged(
    batch: Cells, given: dict[str, Any], matcher: LabelMatcher, rules: Rules, has_indices: bool
) -> tuple[pa.Table, Tally]:
    layout, of_scores = batch.layout, Tally()
    columns = {"row": batch.numbers, **given}
    for name in (name for name in layout.optional if name not in given):
        columns[name] = batch.read(layout.optional[name], rows.OPTIONAL[name])
    if layout.likely_group is not None:
        columns["likely_group"] = unnamed_columns.as_text(batch.columns[layout.likely_group])
    if "id" not in columns:
        columns["id"] = rows.default_ids(batch.path, batch.numbers)
    marks = {
        (kind, layout.names[index]): unnamed_columns.marked(
            kind, layout.names[index], batch.columns[index]
        )
        for index, kind in layout.hints.items()
    }
    if texts := {name: batch.read(index, cells.as_text) for name, index in layout.texts.items()}:
        columns["text_hash"] = content = cells.text_hashes(*texts.values())
        if rules.keeps_texts or rules.is_labelling or not layout.scores:
            columns |= texts
    if layout.scores:
        content, of_scores = _scores(batch, layout.scores, rules, has_indices)
        columns["scores"] = content
        ours = Predictions.from_scores(
            given["label"], content, layout.scores.kind, rules.positive.rule
        )
        of_scores.predicted = _counted(ours.predicted)
        if layout.predicted is not None and rules.positive.threshold is None:
            theirs = _classes_named(batch.columns[layout.predicted], matcher)
            of_scores.own_predictions = OwnPredictions.of(theirs, ours)
    slices = {name: batch.read(i, cells.slice_values) for name, i in layout.slices.items()}
    tally = labels_tally(given["label"], content)
    tally.slice_values = {name: set(each.unique().to_pylist()) for name, each in slices.items()}
    tally.marks = Counter(marks)
    tally.add(of_scores)
    return rows.row_table(columns, slices), tally


def _classes_named(column: pa.Array, matcher: LabelMatcher) -> np.ndarray:
    """Return the class that each cell names, or a negative number where it names none."""
    values, codes = cells.distinct(unnamed_columns.as_text(column))
    # label_map is about the labels, so it decides only where a prediction names no class itself.
    own = map(LabelMatcher(matcher.classes, {}).match, values)
    mapped = (matcher.match(value) if matcher.is_key(value) else UNKNOWN for value in values)
    return np.array([a if a >= 0 else b for a, b in zip(own, mapped, strict=True)])[codes]


def _counted(classes: np.ndarray) -> Counter[int]:
    return Counter(dict(enumerate(np.bincount(classes).tolist())))


def _predicted_if_scored(batch: Cells, chosen: np.ndarray, rules: Rules) -> Counter[int]:
    """Count rows that are left out by predicted class. Such rows need not have scores."""
    columns = batch.layout.scores
    assert columns
    try:
        matrix, _ = _scores(batch.take(np.flatnonzero(chosen)), columns, rules, False)
    except InputError:
        return Counter()
    labels = np.full(len(matrix), EMPTY)
    return _counted(
        Predictions.from_scores(labels, matrix, columns.kind, rules.positive.rule).predicted
    )


def _scores(
    batch: Cells, columns: ScoreColumns, rules: Rules, has_indices: bool
) -> tuple[np.ndarray, Tally]:
    """The matrix, and what is suspect about its order."""
    classes = rules.classes
    indices = ordered_scores(columns, classes)
    if columns.is_list:
        read = partial(scores.from_lists, beside=batch.beside_scores(), classes=classes)
        matrix, reordered = batch.read(indices[0], read)
    else:
        matrix = np.column_stack([batch.read(index, scores.numbers) for index in indices])
        reordered = indices != columns.indices
    if max(matrix.shape[1], 2) != len(classes):
        raise InputError(
            f"one score column serves two classes, but there are {len(classes)}. "
            "Give a column for each class."
        )
    if matrix.shape[1] == 1 and rules.positive.one_column_refusal:
        raise InputError(rules.positive.one_column_refusal)
    if columns.are_logs:  # a row that is -inf throughout stays so, and is refused
        is_impossible = np.isneginf(matrix) & np.isfinite(matrix).any(axis=1, keepdims=True)
        matrix = np.where(is_impossible, _LOG_OF_ZERO, matrix)
    try:
        check_scores(matrix, columns.kind)
    except RowError as error:
        raise batch.fault(error.problem, error.row) from None
    tally = Tally()
    if reordered is None:
        tally.marks[unnamed_columns.SORTED, batch.layout.names[indices[0]]] = (
            unnamed_columns.descending(matrix)
        )
    elif reordered and has_indices:
        tally.notices["column_order"] = Notice(
            kind="column_order",
            message="The scores are in another order than the classes, and the labels are "
            f"numbers. Label 0 was read as {classes[0]}, and so on in the classes' order; "
            "set label_map if the numbers follow another.",
        )
    return matrix, tally


def _blank(column: pa.Array) -> np.ndarray:
    lengths = pc.utf8_length(pc.utf8_trim_whitespace(cells.as_single_texts(column))).to_numpy()
    if lengths.max() > MAX_TEXT_CHARACTERS:
        raise RowError(
            f"the text has over {MAX_TEXT_CHARACTERS:,} characters, the limit. Shorten it",
            int(lengths.argmax()),
        )
    return lengths == 0
