"""Compares one platform's rows today with the same platform's in an earlier run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from cpfe_ray.errors import InputError
from cpfe_ray.notice import DoubtfulInput, Notice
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
from cpfe_ray.stats.sample import Sample
from cpfe_ray.stats.sampling import Sampling
from cpfe_ray.stats.summary import Sizes, common_classes, independent_examples

_NEARLY_ALL, _TOLERATED_LOSS = 0.99, 0.1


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
    common: dict[str, Difference]  # over the classes with enough examples, where some lack them
    by_class: ClassChanges
    by_slice: dict[SliceName, ClassChanges]  # of recall alone
    is_identical: bool  # both models give every matched row the same scores
    fixed: int  # rows that only today's model gets right
    broken: int  # rows that only the earlier model gets right
    relabelled: int
    notices: Sequence[Notice]
    worst: np.ndarray  # where the most confident broken rows are among today's
    anchor_run: str | None  # its id, if the earlier run is an anchor and not the baseline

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
    anchor_run: str | None  # its id, if the earlier run is an anchor and not the baseline
    notices: Sequence[Notice] = ()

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
class Absent:
    """Stands for a comparison that cannot be made, because the baseline lacks the platform."""

    was_monitored: bool  # it has the platform, but without labels


@dataclass(frozen=True)
class EarlierPlatform:
    """One platform in an earlier run. A worker needs no more than this to compare with it."""

    files: RowFiles
    has_ids: bool
    classes: list[str]  # as that run spells them, in today's order
    without_rows: Unpaired  # the comparison to fall back on if the rows cannot be matched
    has_own_labels: bool  # they were in its own files, and not from the `labels` file

    def compare(self, today: TodaysRows, n_bins: int, n_worst: int = 0) -> Paired | Unpaired:
        """Match today's rows with the earlier ones, and compare the two models on those.

        The result points out up to `n_worst` rows that have become wrong, the most confident first.
        If the rows cannot be matched, it is the earlier run's stored figures instead.
        """
        if not self.files:
            return self.without_rows
        now, keys, others = today.rows, today.keys, today.others
        wanted = [key for key in keys if key != "id" or self.has_ids]
        then, their_keys = rows.read((read() for read in self.files), self.classes, wanted)
        if len(then) != self.without_rows.stored.n:
            raise InputError("the baseline's rows do not fit its report. Audit its model again.")
        found = match(KeyedRows(now, keys), KeyedRows(then, their_keys))
        if isinstance(found, NoMatch):
            gone = _missing_rows(found.found, len(now), len(then))
            return replace(self.without_rows, why=found.why, remedy=found.remedy, notices=gone)
        matched = np.flatnonzero(found.partners >= 0)
        notices = found.notices + _missing_rows(len(matched), len(now), len(then))
        if others and len(matched) < len(now):
            others = partial(_with_unmatched, others, now.take(np.flatnonzero(found.partners < 0)))
        now, then = now.take(matched), then.take(found.partners[matched])
        order = now.content_order(*then.scores.T)
        now, then = with_inferred_column(now.take(order)), with_inferred_column(then.take(order))
        relabelled, then = int((now.labels != then.labels).sum()), replace(then, labels=now.labels)
        sample = Sample.of(now, others)
        if sample.sampling and sample.sampling.unseen and now.weights is None:
            why = "a predicted class has no matched row"
            return replace(self.without_rows, why=why, notices=notices)
        common = common_classes(independent_examples(now.class_sizes, sample.sampling))
        has_rare_class = len(common) < now.n_classes
        gain = 1 * (now.predicted == now.labels) - (then.predicted == now.labels)
        broken = np.flatnonzero(gain < 0)
        by_confidence = np.argsort(-now.take(broken).predicted_probability, kind="stable")
        return Paired(
            found.by,
            now.class_sizes,
            sample.sampling,
            differences(now, then, sample.design, n_bins),
            differences_among(now, then, sample.design, common) if has_rare_class else {},
            class_changes(now, then, sample.design),
            dict(_slice_changes(sample, then, today.slices)),
            are_identical(now, then),
            int((gain > 0).sum()),
            len(broken),
            relabelled,
            notices,
            matched[order[broken[by_confidence[:n_worst]]]],
            self.without_rows.anchor_run,
        )


@dataclass(frozen=True)
class EarlierRuns:
    """One platform as the baseline and the anchor have it. Each may be None, or both the same."""

    baseline: EarlierPlatform | None
    anchor: EarlierPlatform | None = None
    needs_every_row: bool = False  # then rows lost since the baseline refuse the platform
    n_worst: int = 0  # how many of the broken rows to point out, for examples
    was_monitored: bool = False  # the baseline has the platform, but without labels

    @property
    def distinct(self) -> list[EarlierPlatform]:
        """Return `baseline` and then `anchor`, leaving out None and any duplicate."""
        return list({id(each): each for each in (self.baseline, self.anchor) if each}.values())

    def compare(
        self, today: TodaysRows, n_bins: int
    ) -> tuple[Paired | Unpaired | Absent, Paired | Unpaired | None]:
        """Return today's rows compared with the baseline's, and with the anchor's if there is one.

        Where the baseline lacks the platform, the anchor takes its place.
        """
        found = [each.compare(today, n_bins, self.n_worst) for each in self.distinct]
        if not found:
            return Absent(self.was_monitored), None
        return found[0], found[-1] if self.anchor else None

    def notices_of(self, comparison: Paired | Unpaired | Absent) -> Sequence[Notice]:
        """Return a comparison's notices. Doubts become warnings unless `needs_every_row`."""
        found = () if isinstance(comparison, Absent) else comparison.notices
        return self._as_strict_as_needed(found)

    def lost_labels(self, rows: int) -> Sequence[Notice]:
        """Return a doubt if the baseline had labels for a platform whose `rows` now have none."""
        if not (self.baseline and self.baseline.has_own_labels):
            return ()
        message = (
            f"None of its {rows:,} rows has a label, but the baseline had "
            f"{self.baseline.without_rows.stored.n:,} in its own files, so a regression could "
            "not show."
        )
        fix = "Give it its labels, or set columns.label."
        return self._as_strict_as_needed(
            [DoubtfulInput(kind="missing_rows", message=message, fix=fix)]
        )

    def _as_strict_as_needed(self, found: Sequence[Notice]) -> Sequence[Notice]:
        """Return the doubts as they are if `needs_every_row`, and else as mere warnings."""
        if self.needs_every_row:
            return found
        return [Notice(kind=each.kind, message=each.message) for each in found]


def _slice_changes(
    now: Sample, then: Predictions, columns: Mapping[str, Grouping]
) -> Iterator[tuple[SliceName, ClassChanges]]:
    """Yield the change in each class's recall, for every slice that has enough groups to tell."""
    for name, chosen in members(now.rows, columns):
        part = now.subset(chosen)
        if Sizes(part.rows.class_sizes, part.sampling).has_enough_groups:
            yield name, class_changes(part.rows, then.take(chosen), part.design, ["recall"])


def _missing_rows(found: int, now: int, then: int) -> tuple[DoubtfulInput, ...]:
    """Return a doubt if many of the earlier rows are gone and hardly any of today's are new.

    The arguments count the matched rows, today's rows and the earlier run's rows.
    """
    if found < _NEARLY_ALL * now or then - found <= _TOLERATED_LOSS * then:
        return ()
    message = (
        f"It has only {found:,} of the {then:,} rows that the baseline has, and few or none that "
        "are new, so a regression on the others could not show."
    )
    return (DoubtfulInput(kind="missing_rows", message=message, fix="Give it all its rows."),)


def _with_unmatched(others: OtherRows, unmatched: Predictions) -> Iterator[Predictions]:
    """Yield `others`, then the unmatched rows as unlabelled, so matched rows represent them too."""
    yield from others()
    yield replace(unmatched, labels=np.full(len(unmatched), EMPTY))
