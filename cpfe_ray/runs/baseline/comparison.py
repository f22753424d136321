"""Compares one platform's rows today with the same platform's in an earlier run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, counted, quoted, texts_of
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.notice import DoubtfulInput, NoPass, Notice
from cpfe_ray.runs import rows
from cpfe_ray.runs.baseline.matching import KeyedRows, NoMatch, match
from cpfe_ray.runs.platform import MatchedBy, Platform
from cpfe_ray.runs.stored import RowFiles
from cpfe_ray.stats.census import OtherRows
from cpfe_ray.stats.differences import (
    ClassChanges,
    Difference,
    are_identical,
    class_changes,
    differences,
    differences_among,
    with_inferred_column,
)
from cpfe_ray.stats.grouping import Grouping, SliceName, members
from cpfe_ray.stats.predictions import EMPTY, Predictions
from cpfe_ray.stats.sample import Sample, Sampling
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import Sizes, common_classes, independent_examples

NEARLY_ALL = 0.99
_TOLERATED_LOSS, _LEAST_TRAFFIC = 0.1, 0.1


@dataclass(frozen=True)
class TodaysRows:
    """One platform's rows in the input's order, with all that a comparison needs of them."""

    rows: Predictions
    keys: Mapping[str, pa.ChunkedArray]  # their ids and their texts' hashes, if any
    others: OtherRows | None
    slices: Mapping[str, Grouping]


@dataclass(frozen=True)
class Paired:
    """Two models compared on the rows that both runs have."""

    matched_by: MatchedBy
    class_sizes: np.ndarray
    sampling: Sampling | None
    differences: dict[str, Difference]
    common: dict[str, Difference]  # over the classes with enough examples
    by_class: ClassChanges
    by_slice: dict[SliceName, ClassChanges]  # of recall, and of F1 where that fell
    is_identical: bool  # both models give every matched row the same scores
    fixed: int  # rows that only today's model gets right
    broken: int  # rows that only the earlier model gets right
    relabelled: int
    notices: Sequence[Notice]
    worst: np.ndarray  # where the most confident broken rows are among today's
    run_id: str | None
    is_anchor: bool

    @property
    def known(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def groups(self) -> int | None:
        return self.sampling.groups if self.sampling else None


@dataclass(frozen=True)
class Unpaired:
    """An earlier run's stored figures for a platform whose rows cannot be matched with today's."""

    why: str  # the reason why the rows could not be matched
    remedy: str  # what the user can do to have them matched
    stored: Platform
    order: list[int]  # where each of today's classes is among its own
    run_id: str | None
    is_anchor: bool
    notices: Sequence[Notice] = ()
    known: int = 0  # how many of today's rows are known to be in the earlier run all the same

    @property
    def groups(self) -> int | None:
        return self.stored.groups

    @property
    def class_sizes(self) -> np.ndarray:
        """Return the earlier run's number of rows of each class, in today's order of classes."""
        return np.array([each.n for each in self.stored.by_class["auc"]])[self.order]

    @property
    def confusion(self) -> np.ndarray:
        """Return the earlier run's confusion matrix, in today's order of classes."""
        return np.array(self.stored.confusion)[np.ix_(self.order, self.order)]


@dataclass(frozen=True)
class EarlierPlatform:
    """One platform in an earlier run. A worker needs no more than this to compare with it."""

    files: RowFiles
    classes: list[str]  # as that run spells them, in today's order
    without_rows: Unpaired  # the comparison to fall back on if the rows cannot be matched

    def compare(self, today: TodaysRows, n_bins: int, n_worst: int = 0) -> Paired | Unpaired:
        """Match today's rows with the earlier ones, and compare the two models on those.

        The result points out up to `n_worst` rows that have become wrong, the most confident first.
        If the rows cannot be matched, it is the earlier run's stored figures instead.
        """
        if not self.files:
            return self.without_rows
        now, keys, others = today.rows, today.keys, today.others
        wanted = [key for key in keys if key != "id" or self.without_rows.stored.rows.has_ids]
        then, their_keys = rows.read((read() for read in self.files), self.classes, wanted)
        if len(then) != self.without_rows.stored.n:
            raise InputError("the baseline's rows do not fit its report. Audit its model again.")
        found = match(KeyedRows(now, keys), KeyedRows(then, their_keys))
        if isinstance(found, NoMatch):
            return replace(self.without_rows, why=found.why, remedy=found.remedy, known=found.found)
        matched = np.flatnonzero(found.partners >= 0)
        if others and len(matched) < len(now):
            others = partial(_with_unmatched, others, now.take(np.flatnonzero(found.partners < 0)))
        now, then = now.take(matched), then.take(found.partners[matched])
        order = now.content_order(*then.scores.T)
        now, then = with_inferred_column(now.take(order)), with_inferred_column(then.take(order))
        relabelled, then = int((now.labels != then.labels).sum()), replace(then, labels=now.labels)
        sample = Sample.of(now, others)
        if sample.sampling and sample.sampling.unseen and now.weights is None:
            why = "a predicted class has no matched row"
            return replace(self.without_rows, why=why, notices=found.notices, known=len(matched))
        common = common_classes(independent_examples(now.class_sizes, sample.sampling))
        changes = differences(now, then, sample.design, n_bins)
        has_rare_class = len(common) < now.n_classes
        gain = 1 * (now.predicted == now.labels) - (then.predicted == now.labels)
        broken = np.flatnonzero(gain < 0)
        by_confidence = np.argsort(-now.take(broken).predicted_probability, kind="stable")
        return Paired(
            found.by,
            now.class_sizes,
            sample.sampling,
            changes,
            differences_among(now, then, sample.design, common) if has_rare_class else changes,
            class_changes(now, then, sample.design),
            dict(_slice_changes(sample, then, today.slices)),
            are_identical(now, then),
            int((gain > 0).sum()),
            len(broken),
            relabelled,
            found.notices,
            matched[order[broken[by_confidence[:n_worst]]]],
            self.without_rows.run_id,
            self.without_rows.is_anchor,
        )

    def lost_parts(self, known: int, today: Sizes, slices: Sequence[SliceSummary]) -> Iterator[str]:
        """Yield what is left of each class and slice that has lost many of its rows.

        `known` of the earlier rows are still there, so any further loss is only a change of label.
        """
        then, names = self.without_rows, map(texts_of, self.classes)
        now = {(each.name.column, spelling(each.name.value)): each.n for each in slices}
        parts = list(zip(names, today.class_sizes, then.class_sizes, strict=True))
        columns = {column for column, _ in now}
        for each in (each for each in then.stored.slices if each.column in columns):
            left = now.get((each.column, spelling(each.value)), 0)
            parts.append((f"rows with {each.column} {quoted(each.value)}", left, each.n))
        for what, left, had in parts:
            if min(had - left, then.stored.n - known) > max(had / 4, MIN_CLASS_EXAMPLES):
                yield f"{left:,} of the {had:,} {what}"


@dataclass(frozen=True)
class EarlierRuns:
    """One platform as the baseline has it, if at all, and as its anchor does if that is another."""

    baseline: EarlierPlatform | None
    anchor: EarlierPlatform | None = None
    # The rows that it had before, by which missing ones are noticed. 0 expects none.
    labelled_rows: int = 0
    own_labels: int = 0  # in its own files, and not from the `labels` file
    scored_rows: int = 0
    awaits_anchor: bool = False  # it is in a series, which has had no labels for it yet
    needs_every_row: bool = False  # then lost rows refuse it, and do not just keep it from passing
    n_worst: int = 0  # how many of the broken rows to point out, for examples

    def compare(self, today: TodaysRows, n_bins: int) -> list[Paired | Unpaired | None]:
        """Return today's rows compared with the baseline's, and then with the anchor's."""
        both = self.baseline, self.anchor
        return [each.compare(today, n_bins, self.n_worst) if each else None for each in both]

    def notices_of(
        self, versus: Paired | Unpaired, today: Sizes, slices: Sequence[SliceSummary]
    ) -> Iterator[Notice]:
        """Yield a comparison's notices, and a doubt if many rows are gone and few are new."""
        yield from versus.notices
        if versus.known < NEARLY_ALL * today.n or not self.baseline:
            return
        had, lost = self.labelled_rows, self.baseline.lost_parts(versus.known, today, slices)
        if had - versus.known > _TOLERATED_LOSS * had:
            lost = iter([f"{versus.known:,} of the {had:,} rows"])
        if left := next(lost, None):
            yield self._missing_rows(
                f"It has only {left} that it had, and few or none that are new, so a regression on "
                "the others could not show."
            )

    def lost_traffic(self, scored: int, has_labels: bool) -> Iterator[Notice]:
        """Yield a doubt if a platform has lost nearly all its rows, or else all its labels."""
        if scored < _LEAST_TRAFFIC * self.scored_rows:
            yield self._missing_rows(
                f"It has {counted(scored, 'row')}, under a tenth of the {self.scored_rows:,} "
                "that its series expects."
            )
        elif self.own_labels and not has_labels:
            yield self._missing_rows(
                f"None of its {scored:,} rows has a label, but the baseline had "
                f"{self.own_labels:,} in its own files, so a regression could not show.",
                "Give it its labels, or set columns.label.",
            )

    def _missing_rows(self, message: str, fix: str = "Give it all its rows.") -> DoubtfulInput:
        if self.needs_every_row:
            return DoubtfulInput(kind="missing_rows", message=message, fix=fix)
        cause, axes = "some of its rows or labels are missing", ("regression", "drift")
        return NoPass(kind="missing_rows", message=message, fix=fix, cause=cause, axes=axes)


def _slice_changes(
    now: Sample, then: Predictions, columns: Mapping[str, Grouping]
) -> Iterator[tuple[SliceName, ClassChanges]]:
    """Yield the change in each class's recall for every slice, ignoring groups that are too few."""
    for name, chosen in members(now.rows, columns):
        part = now.subset(chosen)
        if Sizes(part.rows.class_sizes, part.sampling).is_from_few_groups:
            part = part.as_if_independent()
        yield name, class_changes(part.rows, then.take(chosen), part.design, ["recall"])


def _with_unmatched(others: OtherRows, unmatched: Predictions) -> Iterator[Predictions]:
    """Yield `others`, then the unmatched rows as unlabelled, so matched rows represent them too."""
    yield from others()
    yield replace(unmatched, labels=np.full(len(unmatched), EMPTY))
