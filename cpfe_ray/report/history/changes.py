"""A series is a model's name on a platform. What changed around it is marked, and what changed in
it is called out, where that is beyond noise.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cpfe_ray import axes
from cpfe_ray.errors import listed
from cpfe_ray.result.manifest import Row, Run
from cpfe_ray.stats.intervals import alpha_in_round, critical_value
from cpfe_ray.stats.shifts import Shift, shifts

_FALSE_ALARMS = 0.05  # the chance that a whole page calls out any change that is only noise
_NO_CHANGE = ("seed", "n_boot", "baseline", "as_given")


class Measure(NamedTuple):
    key: str
    title: str
    spec: str
    sign: int  # of a change for the better


MEASURES = (
    Measure("accuracy", "Accuracy", ".1%", 1),
    Measure("ece", "ECE", ".3f", -1),
    Measure("lowest_di", "Lowest DI", ".2f", 1),
    Measure("macro_auc", "Macro AUC", ".3f", 1),
)


class Point(NamedTuple):
    run: Run
    row: Row


class Mark(NamedTuple):
    at: int  # the first point after it
    kind: str
    text: str


@dataclass(frozen=True)
class Change:
    at: int
    key: str  # a measure's, or "status"
    text: str
    is_harm: bool  # for the worse, and not undone since


@dataclass(frozen=True)
class Series:
    name: str
    platform: str
    points: list[Point]  # the oldest first
    marks: list[Mark]
    changes: list[Change]

    @property
    def harms(self) -> list[Change]:
        return [change for change in self.changes if change.is_harm]

    @property
    def to_blame(self) -> list[str]:
        """The gates that gave the latest status, unless it is a pass."""
        run, row = self.points[-1]
        if row["status"] == "reference":
            return ["worse than its baseline"] if row.get("versus_status") == "fail" else []
        gates = run.settings["gates"]
        return [gate for gate in gates if row.get(f"{gate}_status") == row["status"] != "pass"]


def series_of(newest_first: Sequence[Run]) -> list[Series]:
    grouped = defaultdict(list)
    for run in reversed(newest_first):
        for row in run.platforms:
            grouped[run.name, row["platform"]].append(Point(run, row))
    alpha = _FALSE_ALARMS / (len(MEASURES) * max(sum(len(p) > 1 for p in grouped.values()), 1))
    runs = {run.folder: run for run in newest_first}
    between = cache(lambda before, after: list(_between(runs[before], runs[after])))
    found = []
    for (name, platform), points in grouped.items():
        marks = list(_marks(points, between))
        changes = [*_of_status(points, marks), *_of_baseline(points)]
        for measure in MEASURES if points[1:] else ():
            changes += _of_measure(points, measure, marks, alpha)
        found.append(Series(name, platform, points, marks, changes))
    return found


def _marks(
    points: Sequence[Point], between: Callable[[str, str], list[tuple[str, str]]]
) -> Iterator[Mark]:
    for at, (before, after) in enumerate(pairwise(points), 1):
        yield from (Mark(at, *each) for each in between(before.run.folder, after.run.folder))
    designs = [(at, row.get("design")) for at, (_, row) in enumerate(points) if "n" in row]
    for (_, former), (at, design) in pairwise(designs):
        if design != former:
            yield Mark(at, "settings", f"the sample now has {design or 'no weights or groups'}")


def _between(before: Run, after: Run) -> Iterator[tuple[str, str]]:
    if (before.model, before.revision) != (after.model, after.revision):
        revision = f" at {after.revision[:19]}" if after.revision else ""
        yield "model", f"the model is now {after.model}{revision}"
    if before.reference != after.reference:
        yield "reference", f"the reference is now {after.reference}"
    elif before.reference_fingerprint != after.reference_fingerprint and (
        (before.format == 1) == (after.format == 1)  # whose fingerprints were of another kind
    ):
        yield "reference", f"the rows of the reference, {after.reference}, changed"
    if before.classes != after.classes:
        yield "settings", f"the classes are now {listed(after.classes, 8)}"
    limits = {"gates", "equity_on", "alpha", *(key for axis in axes.AXES for key in axis.limits)}
    changed = {
        key: f"{key}={_as_typed(value)}"
        for key, value in after.settings.items()
        if key not in _NO_CHANGE
        and before.settings.get(key, value if key in (*limits, "positive") else None) != value
    }
    if texts := [text for key, text in changed.items() if key not in limits]:
        yield "settings", listed(texts)
    if before.format != after.format:
        yield "rules", "another version's rules"
    elif texts := [text for key, text in changed.items() if key in limits]:
        yield "rules", listed(texts)


def _as_typed(value: Any) -> str:
    return "null" if value is None else str(value).replace("'", "")


def _stretches(length: int, marks: Sequence[Mark], kind: str | None) -> Iterator[range]:
    ends = sorted({0, length, *(mark.at for mark in marks if mark.kind == kind)})
    return (range(*pair) for pair in pairwise(ends))


def _of_status(points: Sequence[Point], marks: Sequence[Mark]) -> Iterator[Change]:
    """From one settled status to the other, under the same rules. To or from inconclusive is
    noise, and a change that comes with a new reference need not be the platform's doing.
    """
    statuses = [row["status"] for _, row in points]
    references = {mark.at for mark in marks if mark.kind == "reference"}
    for stretch in _stretches(len(points), marks, "rules"):
        settled = [at for at in stretch if statuses[at] in ("pass", "fail")]
        for before, at in pairwise(settled):
            if statuses[before] != statuses[at]:
                text = f"Status went from {statuses[before]} to {statuses[at]}"
                is_own = references.isdisjoint(range(before + 1, at + 1))
                yield Change(at, "status", text, is_own and "pass" not in statuses[at:])


def _of_baseline(points: Sequence[Point]) -> Iterator[Change]:
    """A paired comparison sees what the runs' own intervals are too wide for."""
    at = len(points)
    while at and points[at - 1].row.get("versus_status") == "fail":
        at -= 1
    if at < len(points):
        text = f"It is worse than its baseline, {points[-1].run.settings['baseline']}"
        yield Change(at, "status", text, True)


def _of_measure(
    points: Sequence[Point], measure: Measure, marks: Sequence[Mark], alpha: float
) -> Iterator[Change]:
    key, title, spec, sign = measure
    # DI is relative to the reference, so a step where that changes is not the platform's.
    breaks = "reference" if key == "lowest_di" else None
    found: list[Shift] = []
    latest = noise = 0.0
    for stretch in _stretches(len(points), marks, breaks):
        if places := [at for at in stretch if points[at].row.get(key) is not None]:
            values = np.array([points[at].row[key] for at in places])
            errors = np.array([_error(points[at], key) for at in places])
            own = shifts(values, errors, alpha)
            found += [each._replace(at=places[each.at]) for each in own]
            latest, noise = own[-1].after if own else values.mean(), 2 * errors[-1]
    for at, before, after in found:
        loss, still_lost = sign * (before - after), sign * (before - latest)
        text = (
            f"{title} {'rose' if after > before else 'fell'} from {before:{spec}} to {after:{spec}}"
        )
        yield Change(at, key, text, bool(loss > 0 and still_lost > min(loss / 2, noise)))


def _error(point: Point, key: str) -> float:
    """By the longer arm, as an interval that ends at 0 or 1 is cut there."""
    value, low, high = (point.row[key + end] for end in ("", "_low", "_high"))
    labelling_round = point.run.rounds.get(point.row["platform"], 1)
    return max(value - low, high - value) / _z(
        alpha_in_round(point.run.settings["alpha"], labelling_round)
    )


_z = cache(critical_value)
