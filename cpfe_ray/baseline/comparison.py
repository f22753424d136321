"""An earlier run as a baseline, and what comes of meeting today's rows with its own."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from cpfe_ray.baseline.matching import RERUN, NoMatch, Side, match
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.notice import DoubtfulInput, Notice
from cpfe_ray.result import rows
from cpfe_ray.result.schema import Document, MatchedBy, Performance
from cpfe_ray.stats.census import Others
from cpfe_ray.stats.differences import Difference, agree, alike, differences, differences_among
from cpfe_ray.stats.predictions import EMPTY, Predictions
from cpfe_ray.stats.sampling import Sampling, design_of
from cpfe_ray.stats.summary import common_classes, independent_examples

Files = Sequence[Callable[[], bytes]]

_NEARLY_ALL, _TOLERATED_LOSS = 0.99, 0.1


@dataclass(frozen=True)
class Paired:
    matched_by: MatchedBy
    class_sizes: np.ndarray
    sampling: Sampling
    differences: dict[str, Difference]
    common: dict[str, Difference]  # over the classes with enough examples, where some lack them
    is_same: bool
    fixed: int
    broken: int
    relabelled: int
    notices: Sequence[Notice]
    worst: np.ndarray  # where the most confident broken rows are among today's
    anchor_run: str | None


@dataclass(frozen=True)
class Unpaired:
    why: str
    remedy: str
    performance: Performance
    alpha: float  # of its intervals
    groups: int | None
    order: list[int]  # where each of today's classes is among its own
    anchor_run: str | None  # its id, if the earlier run is an anchor and not the baseline
    notices: Sequence[Notice] = ()


class Absent:
    """The baseline's run lacks the platform."""


Met = Paired | Unpaired | Absent


@dataclass(frozen=True)
class Counterpart:
    """One platform in the baseline. A worker needs no more to compare with it."""

    files: Files
    has_ids: bool
    classes: list[str]  # as the baseline spells them, in today's order
    without_rows: Unpaired

    def meet(
        self,
        now: Predictions,
        keys: Mapping[str, pa.ChunkedArray],
        others: Others | None,
        n_bins: int,
        n_worst: int = 0,
    ) -> Paired | Unpaired:
        """`now` is in the input's order. `keys` has its own ids and its texts' hashes, if any."""
        if not self.files:
            return self.without_rows
        wanted = [key for key in keys if key != "id" or self.has_ids]
        then, theirs = rows.read((read() for read in self.files), self.classes, wanted)
        if len(then) != self.without_rows.performance.n:
            raise InputError("the baseline's rows do not fit its report. Audit its model again.")
        found = match(Side(now, keys), Side(then, theirs))
        if isinstance(found, NoMatch):
            gone = _missing_rows(found.found, len(now), len(then))
            return replace(self.without_rows, why=found.why, remedy=found.remedy, notices=gone)
        by, partners, notices = found
        matched = np.flatnonzero(partners >= 0)
        notices += _missing_rows(len(matched), len(now), len(then))
        if others and len(matched) < len(now):
            others = partial(_with_unmatched, others, now.take(np.flatnonzero(partners < 0)))
        now, then = now.take(matched), then.take(partners[matched])
        order = now.content_order(*then.scores.T)
        now, then = alike(now.take(order)), alike(then.take(order))
        relabelled, then = int((now.labels != then.labels).sum()), replace(then, labels=now.labels)
        design, sampling = design_of(now, others)
        if sampling.unseen and now.weights is None:
            why = "a predicted class has no matched row"
            return replace(self.without_rows, why=why, notices=notices)
        common = common_classes(independent_examples(now.class_sizes, sampling))
        gain = 1 * (now.predicted == now.labels) - (then.predicted == now.labels)
        broken = np.flatnonzero(gain < 0)
        worst = broken[np.argsort(-now.take(broken).sureness, kind="stable")[:n_worst]]
        return Paired(
            by,
            now.class_sizes,
            sampling,
            differences(now, then, design, n_bins),
            differences_among(now, then, design, common) if len(common) < now.n_classes else {},
            agree(now, then),
            int((gain > 0).sum()),
            len(broken),
            relabelled,
            notices,
            matched[order[worst]],
            self.without_rows.anchor_run,
        )


@dataclass(frozen=True)
class Baseline:
    name: str
    run_id: str | None
    platforms: dict[str, Counterpart]
    expected: list[str]  # its platforms, and those that it was already missing itself
    # For a run that continues a series. Where the baseline is the anchor, both have one object.
    anchors: Mapping[str, Counterpart] = field(default_factory=dict)

    @classmethod
    def of(
        cls, document: Document, files: Files, classes: Sequence[str], is_anchor: bool = False
    ) -> "Baseline":
        name, theirs = document.model_name, {spelling(each): each for each in document.classes}
        if sorted(theirs) != sorted(map(spelling, classes)):
            raise InputError(
                f"baseline {quoted(name, 200)} has the classes ({listed(document.classes)}), and "
                f"this run has ({listed(classes)}). Audit both with the same classes."
            )
        in_order, left = [theirs[spelling(each)] for each in classes], iter(files)
        why = f"the {'anchor' if is_anchor else 'baseline'} was stored without rows"
        anchor_run = document.run_id if is_anchor else None
        order = list(map(document.classes.index, in_order))
        platforms = {
            p.name: Counterpart(
                list(islice(left, p.rows.files)),
                p.rows.has_ids,
                in_order,
                Unpaired(
                    why, RERUN, p.performance, document.alpha_of(p), p.groups, order, anchor_run
                ),
            )
            for p in document.platforms
        }
        missed = [each.name for each in document.failed if "missing_platforms" in each.doubts]
        return cls(name, document.run_id, platforms, [*platforms, *missed])

    def earlier(self, name: str) -> list[Counterpart]:
        """Return that platform in the baseline and in its anchor, in that order and each once."""
        found = self.platforms.get(name), self.anchors.get(name)
        return list({id(each): each for each in found if each}.values())

    def missing(self, names: Collection[str]) -> list[DoubtfulInput]:
        """Return a doubt for each platform of the baseline that is not in `names`."""
        message = "The baseline has this platform, and this run does not."
        fix = "Check that its file is there, and that platform or the suite names it."
        return [
            DoubtfulInput(kind="missing_platforms", platform=name, message=message, fix=fix)
            for name in self.expected
            if name not in names
        ]

    def notices(self, names: Collection[str], as_given: Collection[str]) -> list[Notice]:
        """Return a warning that lists the baseline's platforms that are not in `names`."""
        gone = listed(sorted(str(each.platform) for each in self.missing(names)))
        message = f"The baseline also has {gone}, on which this run has no results."
        if "missing_platforms" in as_given:
            message += " That stops nothing, because as_given has missing_platforms."
        return [Notice(kind="missing_platforms", message=message)] if gone else []

    def check_shares(self, names: Iterable[str]) -> None:
        if not any(map(self.earlier, names := list(names))):
            raise InputError(
                f"baseline {quoted(self.name, 200)} has none of these platforms ({listed(names)}), "
                f"only {listed(self.platforms)}. Give them the same names in both runs: a file's "
                "is its stem, unless a suite names it."
            )


def _missing_rows(found: int, now: int, then: int) -> tuple[DoubtfulInput, ...]:
    """Return a doubt if many rows were lost and hardly any gained, unlike in a rolling window."""
    if found < _NEARLY_ALL * now or then - found <= _TOLERATED_LOSS * then:
        return ()
    message = (
        f"It has only {found:,} of the {then:,} rows that the baseline has, and few or none that "
        "are new, so a regression on the others could not show."
    )
    return (DoubtfulInput(kind="missing_rows", message=message, fix="Give it all its rows."),)


def _with_unmatched(others: Others, unmatched: Predictions) -> Iterator[Predictions]:
    """They count as unlabelled, so that the matched rows still stand for the whole platform."""
    yield from others()
    yield replace(unmatched, labels=np.full(len(unmatched), EMPTY))
