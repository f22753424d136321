"""An earlier run as a baseline, and what comes of meeting today's rows with its own."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from cpfe_ray.data.labels import spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.notice import Notice
from cpfe_ray.result import rows
from cpfe_ray.result.matching import RERUN, NoMatch, Side, match
from cpfe_ray.result.schema import Document, MatchedBy, Performance
from cpfe_ray.stats.census import Others
from cpfe_ray.stats.differences import Difference, agree, alike, differences
from cpfe_ray.stats.predictions import EMPTY, Predictions
from cpfe_ray.stats.sampling import Sampling, design_of

Files = Sequence[Callable[[], bytes]]


@dataclass(frozen=True)
class Paired:
    matched_by: MatchedBy
    class_sizes: np.ndarray
    sampling: Sampling
    differences: dict[str, Difference]
    is_same: bool
    fixed: int
    broken: int
    relabelled: int
    notices: Sequence[Notice]
    worst: np.ndarray  # where the most confident broken rows are among today's


@dataclass(frozen=True)
class Unpaired:
    why: str
    remedy: str
    performance: Performance
    alpha: float  # of its intervals
    groups: int | None
    order: list[int]  # where each of today's classes is among its own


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
        found = match(Side(now.labels, keys), Side(then.labels, theirs))
        if isinstance(found, NoMatch):
            return replace(self.without_rows, why=found.why, remedy=found.remedy)
        by, partners, notices = found
        matched = np.flatnonzero(partners >= 0)
        if others and len(matched) < len(now):
            others = partial(_with_unmatched, others, now.take(np.flatnonzero(partners < 0)))
        now, then = now.take(matched), then.take(partners[matched])
        order = now.content_order(*then.scores.T)
        now, then = alike(now.take(order)), alike(then.take(order))
        relabelled, then = int((now.labels != then.labels).sum()), replace(then, labels=now.labels)
        design, sampling = design_of(now, others)
        if sampling.unseen and now.weights is None:
            return replace(self.without_rows, why="a predicted class has no matched row")
        gain = 1 * (now.predicted == now.labels) - (then.predicted == now.labels)
        broken = np.flatnonzero(gain < 0)
        worst = broken[np.argsort(-now.take(broken).sureness, kind="stable")[:n_worst]]
        return Paired(
            by,
            now.class_sizes,
            sampling,
            differences(now, then, design, n_bins),
            agree(now, then),
            int((gain > 0).sum()),
            len(broken),
            relabelled,
            notices,
            matched[order[worst]],
        )


@dataclass(frozen=True)
class Baseline:
    name: str
    run_id: str | None
    platforms: dict[str, Counterpart]

    @classmethod
    def of(cls, document: Document, files: Files, classes: Sequence[str]) -> "Baseline":
        name, theirs = document.model_name, {spelling(each): each for each in document.classes}
        if sorted(theirs) != sorted(map(spelling, classes)):
            raise InputError(
                f"baseline {quoted(name, 200)} has the classes ({listed(document.classes)}), and "
                f"this run has ({listed(classes)}). Audit both with the same classes."
            )
        in_order, left = [theirs[spelling(each)] for each in classes], iter(files)
        why, alpha = "the baseline was stored without rows", document.settings["alpha"]
        order = list(map(document.classes.index, in_order))
        platforms = {
            p.name: Counterpart(
                list(islice(left, p.rows.files)),
                p.rows.has_ids,
                in_order,
                Unpaired(why, RERUN, p.performance, alpha, p.groups, order),
            )
            for p in document.platforms
        }
        return cls(name, document.run_id, platforms)

    def notices(self, names: Iterable[str]) -> list[Notice]:
        gone = listed(sorted(self.platforms.keys() - set(names)))
        message = f"The baseline also has {gone}, on which this run has no results."
        return [Notice(kind="absent_platform", message=message)] if gone else []

    def check_shares(self, names: Iterable[str]) -> None:
        if self.platforms.keys().isdisjoint(names := list(names)):
            raise InputError(
                f"baseline {quoted(self.name, 200)} has none of these platforms ({listed(names)}), "
                f"only {listed(self.platforms)}. Give them the same names in both runs: a file's "
                "is its stem, unless a suite names it."
            )


def _with_unmatched(others: Others, unmatched: Predictions) -> Iterator[Predictions]:
    """They count as unlabelled, so that the matched rows still stand for the whole platform."""
    yield from others()
    yield replace(unmatched, labels=np.full(len(unmatched), EMPTY))
