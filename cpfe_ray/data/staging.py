"""Gathers one platform's rows as they are read, and accounts for every one."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import MAX_PLATFORM_ROWS, MAX_SLICE_VALUES, MAX_TEXT_CHARACTERS
from cpfe_ray.data import cells
from cpfe_ray.data.arrays import NO_VALUE, too_many_values
from cpfe_ray.data.columns import Layout, ordered_scores
from cpfe_ray.data.labels import DROPPED, EMPTY, UNKNOWN, LabelMatcher, spelling
from cpfe_ray.data.shards import SaliencySample, Shard, ShardWriter
from cpfe_ray.errors import InputError, RowError, counted
from cpfe_ray.stats.predictions import ScoreKind, check_scores
from cpfe_ray.storage.location import Location

_RECORDED_LABELS = 2_000


@dataclass(frozen=True)
class Rules:
    """What holds for every platform of a run."""

    classes: list[str]
    has_model: bool
    slices: list[str]
    saliency_texts: int
    seed: int


@dataclass
class StagedPlatform:
    name: str
    files: list[tuple[Location, int]]
    picked_by: dict[str, str]  # the sheet and platform column that pick its rows from the files
    columns: list[str]
    shards: list[Shard]
    score_kind: ScoreKind | None  # None where the model is to score the texts
    score_columns: list[str]
    has_texts: bool
    class_sizes: list[int]
    left_out: dict[str, int]
    label_classes: dict[str, str]
    label_keys: dict[str, bool]  # label_map's, and whether a row has each
    slice_values: dict[str, list[str]]
    fingerprint: str
    warnings: dict[str, str]

    @property
    def rows(self) -> int:
        return sum(self.class_sizes)

    @property
    def rows_read(self) -> int:
        return self.rows + sum(self.left_out.values())


class PlatformStager:
    def __init__(self, rules: Rules, matcher: LabelMatcher, folder: Location | None) -> None:
        self._rules, self._matcher = rules, matcher
        self._writer = ShardWriter(folder)
        self._sample = SaliencySample(rules.saliency_texts, rules.seed)
        self._layout: Layout | None = None
        self._score_columns: list[str] = []
        self._class_sizes = np.zeros(len(rules.classes), np.int64)
        self._left_out: Counter[str] = Counter()
        self._label_classes: dict[str, str] = {}
        self._met_keys: set[str | None] = set()
        self._slice_codes: dict[str, dict[str, int]] = {}
        self._label_digest, self._content_digest = hashlib.sha256(), hashlib.sha256()
        self._warnings: dict[str, str] = {}

    def add(self, layout: Layout, numbers: np.ndarray, columns: Mapping[int, pa.Array]) -> None:
        """Take a batch. A fault is a RowError with the row's number in the file."""
        self._require_same_form(layout)
        if layout.scores:  # first, as the wrong classes would also make every label unknown
            ordered_scores(layout.scores, self._rules.classes)
        labels = self._labels(layout, numbers, columns[layout.label])
        faults = {"with an empty label": labels == EMPTY, "dropped by label_map": labels == DROPPED}
        if self._rules.has_model and layout.text is not None:
            faults["with an empty text"] = _blank(columns[layout.text], numbers) & (labels >= 0)
        self._left_out += {reason: int(rows.sum()) for reason, rows in faults.items()}
        keep = ~np.any(list(faults.values()), axis=0)
        if not keep.all():
            labels, numbers = labels[keep], numbers[keep]
            columns = {index: column.filter(keep) for index, column in columns.items()}
        if len(labels):
            try:
                self._stage(layout, labels, columns)
            except RowError as error:
                raise RowError(error.problem, int(numbers[error.row])) from None

    def finish(
        self,
        name: str,
        files: list[tuple[Location, int]],
        picked_by: dict[str, str],
        columns: list[str],
    ) -> StagedPlatform:
        if not self._writer.rows or self._layout is None:
            reasons = ", ".join(f"{n:,} {reason}" for reason, n in self._left_out.items())
            raise InputError(
                f"all {counted(self._left_out.total(), 'row')} are left out: {reasons}."
            )
        self._writer.flush()
        self._sample.assign(self._writer.shards)
        digests = self._label_digest.digest() + self._content_digest.digest()
        return StagedPlatform(
            name=name,
            files=files,
            picked_by=picked_by,
            columns=columns,
            shards=self._writer.shards,
            score_kind=self._layout.scores.kind if self._layout.scores else None,
            score_columns=self._score_columns,
            has_texts=self._layout.text is not None,
            class_sizes=self._class_sizes.tolist(),
            left_out=dict(self._left_out),
            label_classes=dict(sorted(self._label_classes.items())),
            label_keys={key: key in self._met_keys for key in self._matcher.keys},
            slice_values={column: list(codes) for column, codes in self._slice_codes.items()},
            fingerprint=hashlib.sha256(digests).hexdigest(),
            warnings=self._warnings,
        )

    def _require_same_form(self, layout: Layout) -> None:
        def form(each: Layout) -> object:
            scores = each.scores
            one_column = scores and not scores.is_list and len(scores.indices) == 1
            return scores and scores.kind, one_column, each.text is None, list(each.slices)

        self._layout = self._layout or layout
        if form(layout) != form(self._layout):
            raise InputError(
                "its score, text or slice columns differ from those of the folder's earlier "
                "files. Give all the files the same columns."
            )

    def _labels(self, layout: Layout, numbers: np.ndarray, column: pa.Array) -> np.ndarray:
        values, codes = cells.distinct(column)
        matched = np.array([self._matcher.match(value) for value in values], np.int16)
        labels = matched[codes]
        if unknown := [value for value, to in zip(values, matched, strict=True) if to == UNKNOWN]:
            unnamed = self._rules.classes[0] == "0"
            raise RowError(
                f"{self._matcher.refusal(unknown)} "
                + ("Name the classes in order with 'classes=[...]', or map" if unnamed else "Map")
                + " or drop labels with label_map, as in "
                f"{self._matcher.example_map(unknown[0])}; see docs/inputs.md",
                int(numbers[(labels == UNKNOWN).argmax()]),
            )
        self._note_matches(layout, values, matched.tolist())
        return labels

    def _note_matches(self, layout: Layout, values: list[str], matched: list[int]) -> None:
        classes = self._rules.classes
        for value, index in zip(values, matched, strict=True):
            key = self._matcher.key(value)
            self._met_keys.add(key)
            if index >= 0 and len(self._label_classes) < _RECORDED_LABELS:
                self._label_classes[key or spelling(value)] = classes[index]
        if any(map(self._matcher.guesses_truth, values)):
            self._warnings["booleans"] = (
                f"True or yes was read as the second class, {classes[1]}, and false or no as "
                f"{classes[0]}. Set label_map to confirm or change that."
            )
        scores = layout.scores
        reordered = scores and ordered_scores(scores, classes) != scores.indices
        if reordered and any(map(self._matcher.is_index, values)):
            self._warnings["column_order"] = (
                "The score columns are in another order than the classes, and the labels are "
                f"numbers. Label 0 was read as {classes[0]}, and so on in the classes' order; "
                "set label_map if the numbers follow this file's columns."
            )

    def _stage(self, layout: Layout, labels: np.ndarray, columns: Mapping[int, pa.Array]) -> None:
        classes = self._rules.classes
        staged: dict[str, object] = {"label": labels}
        if layout.text is not None:
            texts = cells.as_text(columns[layout.text])
            staged["text_hash"] = content = cells.text_hashes(texts)
        if layout.scores:
            chosen = [columns[index] for index in ordered_scores(layout.scores, classes)]
            content = cells.score_matrix(chosen, layout.scores.is_list, len(classes))
            if max(content.shape[1], 2) != len(classes):
                raise InputError(
                    f"one score column serves two classes, but there are {len(classes)}. "
                    "Give a column for each class."
                )
            check_scores(content, layout.scores.kind)
            self._score_columns = [f"score_{index}" for index in range(content.shape[1])]
            staged |= zip(self._score_columns, np.ascontiguousarray(content.T), strict=True)
        else:
            staged["text"] = texts
            if self._rules.saliency_texts:
                self._sample.add(self._writer.rows, labels, content)
        for name, index in layout.slices.items():
            staged[f"slice_{name}"] = self._slice(name, columns[index])
        self._label_digest.update(labels.tobytes())
        self._content_digest.update(content.tobytes())
        self._class_sizes += np.bincount(labels, minlength=len(classes))
        self._writer.add(pa.table(staged))
        if self._writer.rows > MAX_PLATFORM_ROWS:
            raise InputError(f"it has over {MAX_PLATFORM_ROWS:,} rows, the limit. Sample it.")

    def _slice(self, name: str, column: pa.Array) -> np.ndarray:
        values, codes = cells.distinct(column)
        known = self._slice_codes.setdefault(name, {})
        recoded = [known.setdefault(value.strip() or NO_VALUE, len(known)) for value in values]
        if len(known) > MAX_SLICE_VALUES:
            raise InputError(too_many_values(name))
        return np.array(recoded, np.int16)[codes]


def _blank(column: pa.Array, numbers: np.ndarray) -> np.ndarray:
    lengths = pc.utf8_length(pc.utf8_trim_whitespace(cells.as_text(column))).to_numpy()
    if lengths.max() > MAX_TEXT_CHARACTERS:
        raise RowError(
            f"the text has over {MAX_TEXT_CHARACTERS:,} characters, the limit. Shorten it",
            int(numbers[lengths.argmax()]),
        )
    return lengths == 0
