"""Which of a file's columns hold the labels, texts, scores, platforms and slices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cpfe_ray.config import Columns
from cpfe_ray.data.hints import UNREAD_PAIR, hinting, likely
from cpfe_ray.data.labels import class_order
from cpfe_ray.data.rows import OPTIONAL
from cpfe_ray.data.table import column_key, shown_columns
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.stats.scores import ScoreKind

_KINDS: dict[ScoreKind, str] = {"probs": "prob", "logits": "logit"}
_PIPELINE = (
    ' From a pipeline, ask for every class (top_k=None) and call that list "probs"; its own '
    '"label" is a prediction, and not the truth.'
)
_CLASS_LISTS = ("labels", "classes", "class_names", "label_names")


@dataclass(frozen=True)
class ScoreColumns:
    kind: ScoreKind
    indices: list[int]
    class_names: list[str] | None = None  # for a column a class
    is_list: bool = False
    beside: int | None = None  # a column that may list each row's classes


@dataclass(frozen=True)
class Form:
    """What all the files of a platform must have in common."""

    score_kind: ScoreKind | None  # None where a model is to score the texts
    has_one_score: bool
    texts: list[str]  # the row table's columns that hold them
    slices: list[str]
    lacking: list[str]  # the weight or group that the reference may be without
    columns: list[str] = field(compare=False)  # their names in the file
    likely_group: str | None = field(compare=False)
    likely_weight: str | None = field(compare=False)

    @property
    def has_texts(self) -> bool:
        return bool(self.texts)


@dataclass(frozen=True)
class Layout:
    names: Sequence[str]
    label: int | None
    texts: dict[str, int]  # "text", and "text_pair" if there is a second
    platform: int | None
    scores: ScoreColumns | None
    slices: dict[str, int]
    optional: dict[str, int]
    lacking: list[str]
    hints: dict[int, str] = field(default_factory=dict)
    likely_group: int | None = None
    likely_weight: int | None = None

    @property
    def used(self) -> list[int]:
        scores = [*self.scores.indices, self.scores.beside] if self.scores else []
        roles = [self.label, *self.texts.values(), self.platform, *scores, *self.slices.values()]
        roles += self.optional.values()
        return list(dict.fromkeys(index for index in roles if index is not None))

    @property
    def wanted(self) -> list[int]:
        watched = (*self.hints, self.likely_group)
        return [*self.used, *(index for index in watched if index is not None)]

    @property
    def form(self) -> Form:
        scores, likely = self.scores, (self.likely_group, self.likely_weight)
        return Form(
            scores.kind if scores else None,
            bool(scores and not scores.is_list and len(scores.indices) == 1),
            list(self.texts),
            list(self.slices),
            self.lacking,
            [self.names[index].strip() for index in self.used],
            *(None if index is None else self.names[index].strip() for index in likely),
        )


def find_layout(
    names: Sequence[str],
    columns: Columns,
    slices: Sequence[str],
    has_model: bool,
    head: str | None = None,
    labels: Literal["required", "optional", "ignored"] = "required",
    is_reference: bool = False,
) -> Layout:
    def required(role: str, advice: str = "") -> int:
        index = _find(names, name := getattr(columns, role))
        if index is None:
            held = "second texts" if role == "text_pair" else f"{role}s"
            raise InputError(
                f"there is no {quoted(name)} column; the file has: {shown_columns(names)}. "
                f"Set columns.{role} to the column that holds the {held}{advice}."
                + " Flatten nested fields first, as pandas.json_normalize does."
                * ("." in name)
            )
        return index

    label, texts = None, {}
    if labels != "ignored":
        hint = ", or to_label=600 to pick rows to label"
        label = required("label", hint) if labels == "required" else _find(names, columns.label)
    scores = None if has_model else _score_columns(names, label, head)
    if has_model or columns.text_pair or _find(names, columns.text) is not None:
        texts["text"] = required("text", ", or leave model out to use scores" * has_model)
    if columns.text_pair:
        texts["text_pair"] = required("text_pair")
    sliced = {name: index for name in slices if (index := _find(names, name)) is not None}
    if set(texts.values()) & set(sliced.values()):
        raise InputError("slices names the text column, and a report never holds whole texts.")
    platform = _find(names, columns.platform) if columns.platform else None
    if platform in sliced.values():
        platform = None
    roles = [r for r in OPTIONAL if getattr(columns, r) and (r != "weight" or label is not None)]
    # A held-out test set is usually a plain sample, however the platforms were drawn.
    may_lack = ("weight", "group") if is_reference else ()
    lacking = [r for r in roles if r in may_lack and _find(names, getattr(columns, r)) is None]
    optional = {role: required(role) for role in roles if role not in lacking}
    for role, index in optional.items():
        if index in texts.values() and role != "group":
            raise InputError(f"columns.{role} names the text column. Give a column of {role}s.")
    layout = Layout(names, label, texts, platform, scores, sliced, optional, lacking)
    lacks_pair = has_model and not columns.text_pair
    watched = {
        index: kind
        for index, kind in hinting(names).items()
        if index not in layout.used and (lacks_pair or kind != UNREAD_PAIR)
    }
    group, weight = (
        None if getattr(columns, role) else likely(role, names, layout.used)
        for role in ("group", "weight")
    )
    return replace(layout, hints=watched, likely_group=group, likely_weight=weight)


def ordered_scores(scores: ScoreColumns, classes: Sequence[str]) -> list[int]:
    if scores.class_names is None:
        return scores.indices
    order = class_order(scores.class_names, classes)
    if order is None:
        raise InputError(
            f"its score columns are for {listed(scores.class_names)}, but the classes are "
            f"{listed(classes)}. Give one {_KINDS[scores.kind]}_<class> column for each class, "
            "and rename any other column that starts that way."
        )
    return [scores.indices[position] for position in order]


def _find(names: Sequence[str], name: str) -> int | None:
    matches = [index for index, each in enumerate(names) if column_key(each) == column_key(name)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are called {quoted(name)}. Rename all but one.")
    return matches[0] if matches else None


def _score_columns(names: Sequence[str], label: int | None, head: str | None) -> ScoreColumns:
    is_pipelines = {"score", "scores"} & set(map(column_key, names))
    lone = _PIPELINE if is_pipelines else ""
    for kind, prefix in _KINDS.items():
        pattern = re.compile(rf"\W*({prefix})[_ ]+(\S.*?)\s*", re.IGNORECASE | re.DOTALL)
        named = {i: match for i, name in enumerate(names) if (match := pattern.fullmatch(name))}
        # Of a multi-label model's columns, the head's own.
        own = _find(names, f"{prefix}_{head}") if head else None
        if own is not None and _find(names, f"{prefix}_not_{head}") is None:
            return ScoreColumns(kind, [own])
        if len(named) > 1:
            # PROB_JOY and Prob Joy are prob_joy restyled, while prob_Joy means its capital.
            classes = [m[2] if m[1] == prefix else m[2].lower() for m in named.values()]
            return ScoreColumns(kind, list(named), classes)
        if (index := _find(names, kind)) is not None:
            if head:
                raise InputError(
                    f"with head, a list of {kind} is not read. Give the head's own score in a "
                    f"column {prefix}_{head}."
                )
            lists = (i for i, name in enumerate(names) if column_key(name) in _CLASS_LISTS)
            beside = next((i for i in lists if i != label), None)
            return ScoreColumns(kind, [index], is_list=True, beside=beside)
        if (index := _find(names, prefix)) is not None:
            return ScoreColumns(kind, [index])
        for match in named.values():
            lone = f' If {quoted(match[0])} is for the second of two classes, call it "{prefix}".'
    raise InputError(
        f"there are no scores, and no model is set; the file has: {shown_columns(names)}. Set "
        "model= to score its texts, or add a prob_<class> or logit_<class> column for each class, "
        'a list column "probs" or "logits", or one column "prob" for the second of two classes.'
        + lone
    )
