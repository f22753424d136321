"""Finds which of a table's columns hold the labels, texts, scores, platforms and slices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cpfe_ray.config import Columns
from cpfe_ray.data.formats.table import SCORE_PREFIXES, column_key, shown_columns
from cpfe_ray.data.rows import OPTIONAL
from cpfe_ray.data.validate.labels import class_order
from cpfe_ray.data.validate.slices import columns_of, usable
from cpfe_ray.data.validate.unnamed_columns import UNREAD_PAIR, columns_to_watch, guess_column
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.stats.scores import ScoreKind

_PIPELINE_ADVICE = (
    ' From a pipeline, ask for every class (top_k=None) and call that list "probs"; its own '
    '"label" is a prediction, and not the truth.'
)
_CLASS_LISTS = ("labels", "classes", "class_names", "label_names")

LabelUse = Literal["required", "optional", "ignored"]


@dataclass(frozen=True)
class ScoreColumns:
    """The columns of a table that hold scores, and how the scores are arranged in them."""

    prefix: str  # empty for a column of answers
    indices: list[int]
    class_names: list[str] | None = None  # set if each class has its own column
    is_list: bool = False  # one column holds all of a row's scores
    class_lists: int | None = None  # a column that may name the classes of each list

    @property
    def kind(self) -> ScoreKind:
        return SCORE_PREFIXES.get(self.prefix, "answers")

    @property
    def are_logprobs(self) -> bool:
        return self.prefix == "logprob"


@dataclass(frozen=True)
class Form:
    """The kinds of column that a table has. All the files of a platform must agree on these."""

    score_kind: ScoreKind | None  # None where a model is to score the texts
    has_one_score: bool
    texts: list[str]  # "text", "text_pair", both or neither
    slices: list[str]
    absent_roles: list[str]  # "weight" or "group", if it is set but the reference lacks it
    columns: list[str] = field(compare=False)  # the file's names for the columns in use
    # The names of unused columns that look like groups, weights and the model's own predictions.
    likely_group: str | None = field(compare=False)
    likely_weight: str | None = field(compare=False)
    predicted: str | None = field(compare=False)

    @property
    def has_texts(self) -> bool:
        return bool(self.texts)


@dataclass(frozen=True)
class Layout:
    """The index of the column that plays each role in a table, such as label, text or scores."""

    names: Sequence[str]
    label: int | None
    texts: dict[str, int]  # "text", and "text_pair" if there is a second
    platform: int | None
    scores: ScoreColumns | None
    slices: list[str]  # the entries of the setting whose columns the table has
    slice_columns: dict[str, int]
    optional: dict[str, int]  # the id, weight and group columns
    absent_roles: list[str]
    watched: dict[int, str] = field(default_factory=dict)  # the doubt that each column may raise
    likely_group: int | None = None
    likely_weight: int | None = None
    predicted: int | None = None  # the column of the model's own predictions

    @property
    def used(self) -> list[int]:
        """The indices of the columns that have a role in the audit."""
        scores = [*self.scores.indices, self.scores.class_lists] if self.scores else []
        roles = [self.label, *self.texts.values(), self.platform, *scores]
        roles += [*self.slice_columns.values(), *self.optional.values()]
        return list(dict.fromkeys(index for index in roles if index is not None))

    @property
    def wanted(self) -> list[int]:
        """The indices of the columns to read: those in use, and those that may raise a doubt."""
        unnamed = (*self.watched, self.likely_group, self.predicted)
        return [*self.used, *(index for index in unnamed if index is not None)]

    @property
    def form(self) -> Form:
        scores, guessed = self.scores, (self.likely_group, self.likely_weight, self.predicted)
        return Form(
            scores.kind if scores else None,
            bool(scores and scores.prefix and not scores.is_list and len(scores.indices) == 1),
            list(self.texts),
            self.slices,
            self.absent_roles,
            [self.names[index].strip() for index in self.used],
            *(None if index is None else self.names[index].strip() for index in guessed),
        )


def find_layout(
    names: Sequence[str],
    columns: Columns,
    slices: Sequence[str],
    has_model: bool,
    head: str | None = None,
    labels: LabelUse = "required",
    is_reference: bool = False,
    nested: Sequence[str] = (),
    label_if_missing: str | None = None,
) -> Layout:
    """Find which of the columns `names` holds the labels, the texts, the scores and so on.

    Raise InputError if a required column is missing. The reference may lack the weight, group and
    score columns that the settings name. `head` is the audited output of a multi-label model.
    `nested` names the columns that hold objects, which only affects the error's advice.
    `label_if_missing` names a column to take the labels from if there is no label column.
    """
    nesting_advice = ""
    if nested := [name for name in nested if column_key(name) not in ("probs", "logits")]:
        nesting_advice = (
            f" The export is nested (in {shown_columns(nested)}), and only top-level fields are "
            "read. Export it flat, with a column for each field, as a CSV export has."
        )

    def required(role: str, advice: str = "") -> int:
        index = _find(names, name := getattr(columns, role))
        if index is None:
            contents = "second texts" if role == "text_pair" else f"{role}s"
            ending = f".{nesting_advice}" if nesting_advice else f"{advice}."
            raise InputError(_no_column(name, names, role, contents) + ending)
        return index

    label, texts = None, {}
    if labels != "ignored" and label_if_missing and _find(names, columns.label) is None:
        label = _find(names, label_if_missing)
    if labels != "ignored" and label is None:
        advice = ", or to_label=600 to pick rows to label, or unlabelled=true to watch it for drift"
        label = required("label", advice) if labels == "required" else _find(names, columns.label)
    scores = None
    if not has_model:
        scores = _configured_scores(names, columns, may_lack=is_reference)
        scores = scores or _scores_by_prefix(names, label, head, columns, nesting_advice)
    if has_model or columns.text_pair or _find(names, columns.text) is not None:
        texts["text"] = required("text", ", or leave model out to use scores" if has_model else "")
    if columns.text_pair:
        texts["text_pair"] = required("text_pair")
    wanted = (name for entry in slices for name in columns_of(entry))
    sliced = {name: index for name in wanted if (index := _find(names, name)) is not None}
    if set(texts.values()) & set(sliced.values()):
        raise InputError("slices names the text column, and a report never holds whole texts.")
    platform = _find(names, columns.platform) if columns.platform else None
    if platform in sliced.values():
        platform = None
    roles = [r for r in OPTIONAL if getattr(columns, r) and (r != "weight" or label is not None)]
    # A held-out test set is usually a plain sample, however the platforms were drawn.
    may_lack = ("weight", "group") if is_reference else ()
    absent_roles = [r for r in roles if r in may_lack and _find(names, getattr(columns, r)) is None]
    optional = {role: required(role) for role in roles if role not in absent_roles}
    for role, index in optional.items():
        if index in texts.values() and role != "group":
            raise InputError(f"columns.{role} names the text column. Give a column of {role}s.")
    entries = usable(slices, sliced)
    layout = Layout(names, label, texts, platform, scores, entries, sliced, optional, absent_roles)
    lacks_pair = has_model and not columns.text_pair
    watched = {
        index: kind
        for index, kind in columns_to_watch(names).items()
        if index not in layout.used and (lacks_pair or kind != UNREAD_PAIR)
    }
    group, weight = (
        guess_column(role, names, layout.used) if getattr(columns, role) is None else None
        for role in ("group", "weight")
    )
    predicted = None
    if scores and scores.prefix:
        predicted = _find(names, columns.prediction) if columns.prediction != "prediction" else None
        if predicted is None:
            predicted = guess_column("predicted", names, [label, *scores.indices])
    return replace(
        layout, watched=watched, likely_group=group, likely_weight=weight, predicted=predicted
    )


def refuse_shared_scores(layout: Layout, head: str) -> None:
    scores = layout.scores
    if scores and scores.prefix and not scores.class_names:
        name = layout.names[scores.indices[0]]
        if column_key(name) != column_key(f"{scores.prefix}_{head}"):
            raise InputError(
                f"its {quoted(name)} column cannot hold the scores of several heads. Give a "
                f"{scores.prefix}_<head> column for each, and leave columns.{scores.prefix} out."
            )


def ordered_scores(scores: ScoreColumns, classes: Sequence[str]) -> list[int]:
    """Return the score columns' indices in class order. Refuse columns for other classes."""
    if scores.class_names is None:
        return scores.indices
    order = class_order(scores.class_names, classes)
    if order is None:
        raise InputError(
            f"its score columns are for {listed(scores.class_names)}, but the classes are "
            f"{listed(classes)}. Give one {scores.prefix}_<class> column for each class, "
            "and rename any other column that starts that way."
        )
    return [scores.indices[position] for position in order]


def _find(names: Sequence[str], name: str) -> int | None:
    """Return the index of the column with this name, whatever its case and spacing, or None."""
    matches = [index for index, each in enumerate(names) if column_key(each) == column_key(name)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are called {quoted(name)}. Rename all but one.")
    return matches[0] if matches else None


def _no_column(name: str, names: Sequence[str], role: str, contents: str) -> str:
    return (
        f"there is no {quoted(name)} column; the file has: {shown_columns(names)}. "
        f"Set columns.{role} to the column that holds the {contents}"
    )


def _configured_scores(
    names: Sequence[str], columns: Columns, may_lack: bool
) -> ScoreColumns | None:
    """Return the columns that `columns.prob` or `columns.logit` names, or None if neither is set.

    A missing column raises InputError, but with `may_lack`, a table with none of them gives None.
    """
    problem = None
    for prefix in ("prob", "logit"):
        setting = getattr(columns, prefix) or {}
        wanted = [setting] if isinstance(setting, str) else list(setting.values())
        found = [index for name in wanted if (index := _find(names, name)) is not None]
        if wanted and len(found) == len(wanted):
            return ScoreColumns(prefix, found, None if isinstance(setting, str) else list(setting))
        if wanted and (found or not may_lack):
            absent = next(name for name in wanted if _find(names, name) is None)
            problem = f"{_no_column(absent, names, prefix, 'scores')}."
    if problem:
        raise InputError(problem)
    return None


def _scores_by_prefix(
    names: Sequence[str], label: int | None, head: str | None, columns: Columns, further_advice: str
) -> ScoreColumns:
    answers = _find(names, columns.prediction)
    is_from_pipeline = {"score", "scores"} & set(map(column_key, names))
    advice = _PIPELINE_ADVICE if is_from_pipeline else ""
    for prefix in SCORE_PREFIXES:
        may_be_single = prefix != "logprob"  # one log-probability cannot be normalised
        pattern = re.compile(rf"\W*({prefix})[_ ]+(\S.*?)\s*", re.IGNORECASE | re.DOTALL)
        named = {i: match for i, name in enumerate(names) if (match := pattern.fullmatch(name))}
        # A multi-label model has a column for each head, and only this head's is read.
        own = _find(names, f"{prefix}_{head}") if head and may_be_single else None
        if own is not None and _find(names, f"{prefix}_not_{head}") is None:
            return ScoreColumns(prefix, [own])
        if len(named) > 2 and head and own is None:
            heads = listed(match[2] for match in named.values())
            raise InputError(
                f"there is no {prefix}_{head} column. Those that it has are for {heads}."
            )
        if len(named) > 1:
            # The class is joy in PROB_JOY and Prob Joy, but keeps its capital in prob_Joy.
            classes = [m[2] if m[1] == prefix else m[2].lower() for m in named.values()]
            return ScoreColumns(prefix, list(named), classes)
        if (index := _find(names, f"{prefix}s")) is not None:
            if head:
                raise InputError(
                    f"with head, a list of {prefix}s is not read. Give the head's own score in a "
                    f"column {prefix}_{head}."
                )
            lists = (i for i, name in enumerate(names) if column_key(name) in _CLASS_LISTS)
            class_lists = next((i for i in lists if i != label), None)
            return ScoreColumns(prefix, [index], is_list=True, class_lists=class_lists)
        if may_be_single and (index := _find(names, prefix)) is not None:
            return ScoreColumns(prefix, [index])
        if may_be_single and named:
            (match,) = named.values()
            # Answers would silently leave these scores unjudged, unless the user has chosen them.
            answers = answers if "prediction" in columns.model_fields_set else None
            advice = (
                f" If {quoted(match[0])} is for one of two classes, set columns.{prefix} to it, "
                "classes to their names, and positive to that class. If it is one output of a "
                "multi-label model, set head to that output's name."
            )
    if answers is not None and answers == label:
        raise InputError("columns.prediction names the label column. Give the model's answers.")
    if answers is not None:
        return ScoreColumns("", [answers])
    raise InputError(
        f"there are no scores, and no model is set; the file has: {shown_columns(names)}. Set "
        "model= to score its texts, or add a prob_<class> or logit_<class> column for each class, "
        'a list column "probs" or "logits", or one column "prob" for the positive of two classes. '
        "If the scores have another name, set columns.prob or columns.logit to it. If the model "
        "gives only answers, set columns.prediction to their column." + advice + further_advice
    )
