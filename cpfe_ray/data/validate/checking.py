"""Converts a batch of unchecked cells to the row table, and accounts for every row."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import FileOptions
from cpfe_ray.data import rows
from cpfe_ray.data.formats.table import LabelNames, column_key
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.tally import DROPPED_BY_LABEL_MAP, NO_LABEL, Tally
from cpfe_ray.data.validate import cells, design_columns, scores, slices, unnamed_columns
from cpfe_ray.data.validate.columns import Layout, ordered_scores
from cpfe_ray.data.validate.label_column import parse_answers, parse_labels
from cpfe_ray.data.validate.labels import UNKNOWN, LabelMatcher, spelling
from cpfe_ray.data.validate.unnamed_columns import OwnPredictions, count_marked
from cpfe_ray.errors import InputError, RowError, quoted
from cpfe_ray.limits import MAX_TEXT_CHARACTERS
from cpfe_ray.notice import Notice
from cpfe_ray.stats.fingerprint import row_sum
from cpfe_ray.stats.predictions import DROPPED, EMPTY, Predictions
from cpfe_ray.stats.scores import as_answers, check_scores

T = TypeVar("T")

_LOG_OF_ZERO = -700.0  # about the log of the smallest float
# How databases write a missing text. NA and the like could be real texts.
_NO_TEXT = pa.array(["", "\\N", "NULL"], pa.large_string())


@dataclass(frozen=True)
class CellBatch:
    """The unchecked cells of some rows of a table, with the rows' numbers and columns' roles."""

    path: str | None  # the file's path within its source; None for a data frame or a block
    layout: Layout
    numbers: np.ndarray  # each row's number in the file
    columns: Mapping[int, pa.Array]  # by index in the table
    label_names: LabelNames

    def take(self, chosen: np.ndarray) -> "CellBatch":
        """Return a batch of the rows at these indices."""
        columns = {index: column.take(chosen) for index, column in self.columns.items()}
        return replace(self, numbers=self.numbers[chosen], columns=columns)

    def read(self, index: int, convert: Callable[[pa.Array], T]) -> T:
        """Return `convert` of column `index`, giving any RowError the file's row number."""
        try:
            return convert(self.columns[index])
        except RowError as error:
            problem = error.problem
            if isinstance(error, cells.CellFormatError):
                name, is_text = self.layout.names[index], index in self.layout.texts.values()
                cell = cells.describe(self.columns[index], error.row, is_text)
                problem = f"the {quoted(name)} column holds {cell}. {problem}"
            raise self.row_error(problem, error.row) from None

    def row_error(self, problem: str, index: int) -> RowError:
        return RowError(problem, int(self.numbers[index]))

    def class_lists(self) -> pa.Array | None:
        """Return the column that may name the classes in each row's list of scores, if any."""
        columns = self.layout.scores
        if columns is None or columns.class_lists is None:
            return None
        return self.columns[columns.class_lists]


def checked_rows(
    batch: CellBatch, matcher: LabelMatcher, rules: ReadSettings, options: FileOptions
) -> tuple[pa.Table | None, Tally]:
    """Check a batch, and return its row table (None if no row is left) and its tally."""
    layout = batch.layout
    if layout.scores:  # checked first, as wrong classes would also make every label unknown
        ordered_scores(layout.scores, rules.model_classes)
    labels, tally, has_indices = _read_labels(batch, matcher, rules)
    kept = np.ones(len(labels), bool)

    def leave_out(reason: str, mask: np.ndarray) -> None:
        tally.add(Tally(left_out=Counter({reason: int((mask & kept).sum())})))
        kept[mask] = False

    if options.unlabelled is None and layout.scores and (labels == EMPTY).any():
        tally.predicted_left_out = _count_predictions(batch, labels == EMPTY, matcher, rules)
    if not options.unlabelled:
        leave_out(NO_LABEL, labels == EMPTY)
        leave_out(DROPPED_BY_LABEL_MAP, labels == DROPPED)
    if not layout.scores:
        blank = np.any([batch.read(index, _is_blank) for index in layout.texts.values()], axis=0)
        leave_out("with an empty text", blank)
    weights = np.ones(len(labels))  # only labelled rows need a weight in the file
    if "weight" in layout.optional and len(labelled := np.flatnonzero(kept & (labels != EMPTY))):
        column = layout.optional["weight"]
        weights[labelled] = batch.take(labelled).read(column, rows.OPTIONAL["weight"])
        leave_out("with a weight of 0", weights == 0)
    if not kept.any():
        return None, tally
    if not kept.all():
        batch, labels, weights = batch.take(np.flatnonzero(kept)), labels[kept], weights[kept]
    parsed = {"label": labels} | ({"weight": weights} if options.columns.weight else {})
    table, staged = _build_row_table(batch, parsed, matcher, rules, has_indices)
    tally.add(staged)
    return table, tally


def labels_tally(labels: np.ndarray, content: np.ndarray) -> Tally:
    """Count staged rows by label, and hash the evaluated ones with their scores or texts."""
    unlabelled, dropped = int((labels == EMPTY).sum()), int((labels == DROPPED).sum())
    if unlabelled or dropped:
        labels, content = labels[labels >= 0], content[labels >= 0]
    return Tally(
        class_sizes=_class_counts(labels),
        left_out=Counter({DROPPED_BY_LABEL_MAP: dropped}),
        row_sum=row_sum(labels, content) if len(labels) else 0,
        unlabelled=unlabelled,
        dropped=dropped,
    )


def _read_labels(
    batch: CellBatch, matcher: LabelMatcher, rules: ReadSettings
) -> tuple[np.ndarray, Tally, bool]:
    """Return each row's class, a tally of the labels, and whether any was written as an index."""
    if batch.layout.label is None:
        return np.full(len(batch.numbers), EMPTY, np.int16), Tally(), False
    is_own = column_key(batch.layout.names[batch.layout.label]) == column_key(rules.head or "")
    heads = [str(rules.head)] if is_own and rules.head else rules.heads
    parse = partial(parse_labels, matcher=matcher, label_names=batch.label_names, heads=heads)
    labels, written, notices = batch.read(batch.layout.label, parse)
    tally = label_names_tally(written, matcher)
    notices += boolean_label_notices(written, matcher)
    tally.notices = {each.kind: each for each in notices}
    return labels, tally, any(map(matcher.is_index, written))


def label_names_tally(labels: list[str], matcher: LabelMatcher) -> Tally:
    """Return a tally that records the class and the label_map key of each distinct label."""
    keys = {label: matcher.key(label) for label in labels}
    return Tally(
        label_classes={
            keys[label] or spelling(label): matcher.classes[index]
            for label in labels
            if (index := matcher.match(label)) >= 0
        },
        used_map_keys=set(keys.values()),
    )


def boolean_label_notices(values: list[str], matcher: LabelMatcher) -> Iterator[Notice]:
    """Yield a warning if true/false or yes/no labels were matched by the classes' order alone."""
    if any(map(matcher.is_guessed_boolean, values)):
        yield Notice(
            kind="booleans",
            message=f"True or yes was read as the second class, {matcher.classes[1]}, and false or "
            f"no as {matcher.classes[0]}. Set label_map to confirm or change that.",
        )


def _build_row_table(
    batch: CellBatch,
    parsed: dict[str, Any],
    matcher: LabelMatcher,
    rules: ReadSettings,
    has_indices: bool,
) -> tuple[pa.Table, Tally]:
    """Parse the columns that are not yet in `parsed`, and return the row table and its tally."""
    layout, scores_tally = batch.layout, Tally()
    columns = {"row": batch.numbers, **parsed}
    for name, index in layout.optional.items():
        if name not in parsed:
            columns[name] = batch.read(index, rows.OPTIONAL[name])
    if layout.likely_group is not None:
        columns["likely_group"] = unnamed_columns.text_or_empty(batch.columns[layout.likely_group])
    if "id" not in columns:
        columns["id"] = rows.default_ids(batch.path, batch.numbers)
    if texts := {name: batch.read(index, cells.as_text) for name, index in layout.texts.items()}:
        columns["text_hash"] = content = cells.text_hashes(*texts.values())
        if rules.is_labelling or rules.keeps_texts or not layout.scores:
            columns |= texts
    if layout.scores:
        content, scores_tally = _read_scores(batch, matcher, rules, has_indices)
        columns["scores"] = content
        rule = rules.decision.rule
        predictions = Predictions.from_scores(parsed["label"], content, layout.scores.kind, rule)
        scores_tally.predicted = _class_counts(predictions.predicted)
        if layout.predicted is not None and rules.decision.threshold is None:
            own_classes = _predicted_classes(batch.columns[layout.predicted], matcher)
            scores_tally.own_predictions = OwnPredictions.of(own_classes, predictions)
    by_column = {n: batch.read(i, slices.parse_values) for n, i in layout.slice_columns.items()}
    sliced = {entry: slices.values_of(entry, by_column) for entry in layout.slices}
    tally = labels_tally(parsed["label"], content)
    tally.slice_values = {entry: slices.distinct_values(entry, v) for entry, v in sliced.items()}
    for index, kind in layout.watched.items():
        name = layout.names[index]
        tally.marked_rows[kind, name] = count_marked(kind, name, batch.columns[index])
    tally.add(scores_tally)
    if (groups := columns.get("group")) is not None:
        tally.notices |= {each.kind: each for each in design_columns.placeholder_notices(groups)}
        columns["group"] = design_columns.split_placeholders(groups, columns["id"])
    return rows.row_table(columns, sliced), tally


def _predicted_classes(column: pa.Array, matcher: LabelMatcher) -> np.ndarray:
    """Return the class index that each cell names, or a negative number if it names none."""
    values, codes = cells.distinct(unnamed_columns.text_or_empty(column))
    # label_map is meant for labels, so it applies only to a prediction that is not itself a class.
    own = map(LabelMatcher(matcher.classes, {}).match, values)
    mapped = (matcher.match(value) if matcher.is_key(value) else UNKNOWN for value in values)
    return np.array([a if a >= 0 else b for a, b in zip(own, mapped, strict=True)])[codes]


def _class_counts(classes: np.ndarray) -> Counter[int]:
    return Counter(dict(enumerate(np.bincount(classes).tolist())))


def _count_predictions(
    batch: CellBatch, chosen: np.ndarray, matcher: LabelMatcher, rules: ReadSettings
) -> Counter[int]:
    """Count the rows in the mask `chosen` by predicted class; empty if any has invalid scores."""
    columns = batch.layout.scores
    assert columns
    try:
        matrix, _ = _read_scores(batch.take(np.flatnonzero(chosen)), matcher, rules, False)
    except InputError:
        return Counter()
    labels = np.full(len(matrix), EMPTY)
    found = Predictions.from_scores(labels, matrix, columns.kind, rules.decision.rule)
    return _class_counts(found.predicted)


def _read_scores(
    batch: CellBatch, matcher: LabelMatcher, rules: ReadSettings, has_indices: bool
) -> tuple[np.ndarray, Tally]:
    """Return the checked scores in class order, and a tally of any doubts about that order.

    `has_indices` says whether any label was written as a class's index rather than its name.
    """
    classes, columns = rules.model_classes, batch.layout.scores
    assert columns
    indices = ordered_scores(columns, classes)
    if columns.kind == "answers":
        rules.decision.check("answers", len(classes))
        how = matcher, batch.label_names, rules.heads, rules.decision.fallback is not None
        answers = batch.read(indices[0], lambda column: parse_answers(column, *how))
        return as_answers(answers, len(classes)), Tally()
    if columns.is_list:
        read = partial(scores.from_lists, class_lists=batch.class_lists(), classes=classes)
        matrix, reordered = batch.read(indices[0], read)
    else:
        parse = scores.parse_logprobs if columns.are_logprobs else scores.parse_numbers
        matrix = np.column_stack([batch.read(index, parse) for index in indices])
        reordered = indices != columns.indices
    if max(matrix.shape[1], 2) != len(classes):
        raise InputError(
            f"one score column serves two classes, but there are {len(classes)}. "
            "Give a column for each class."
        )
    rules.decision.check(columns.kind, matrix.shape[1])
    if columns.are_logprobs:  # replace -inf, except in a row with nothing else, which is refused
        is_impossible = np.isneginf(matrix) & np.isfinite(matrix).any(axis=1, keepdims=True)
        matrix = np.where(is_impossible, _LOG_OF_ZERO, matrix)
    try:
        check_scores(matrix, columns.kind)
    except RowError as error:
        raise batch.row_error(error.problem, error.row) from None
    tally = Tally()
    if reordered is None:
        descending = int((matrix[:, :-1] >= matrix[:, 1:]).all(axis=1).sum())
        tally.marked_rows[unnamed_columns.SORTED, batch.layout.names[indices[0]]] = descending
    elif reordered and has_indices:
        tally.notices["column_order"] = Notice(
            kind="column_order",
            message="The scores are in another order than the classes, and the labels are "
            f"numbers. Label 0 was read as {classes[0]}, and so on in the classes' order; "
            "set label_map if the numbers follow another.",
        )
    return matrix, tally


def _is_blank(column: pa.Array) -> np.ndarray:
    """Return a mask of the blank texts. Raise RowError if a text is over the length limit."""
    texts = pc.utf8_trim_whitespace(cells.as_model_input(column))
    lengths = pc.utf8_length(texts).to_numpy()
    if lengths.max() > MAX_TEXT_CHARACTERS:
        raise RowError(
            f"the text has over {MAX_TEXT_CHARACTERS:,} characters, the limit. Shorten it",
            int(lengths.argmax()),
        )
    return pc.is_in(texts, _NO_TEXT).to_numpy(zero_copy_only=False)
