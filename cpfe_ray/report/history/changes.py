"""Finds what changed over an output's runs, for each model name on each platform.

A `Mark` is a change in the setup, such as a new model. A `Change` is a change in the results that
is beyond noise.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from cpfe_ray.errors import listed
from cpfe_ray.judge import axes
from cpfe_ray.judge.drift import is_large_change
from cpfe_ray.report.wording.status import ShownStatus, shown_status
from cpfe_ray.runs.manifest import Row, Run, is_judged_on_drift, last_failure_with_labels
from cpfe_ray.stats.intervals import alpha_in_round, critical_value
from cpfe_ray.stats.shifts import Shift, shifts

_FALSE_ALARM_RATE = 0.05  # the chance that a page reports any change that is only noise
_UNMARKED_SETTINGS = ("seed", "n_boot", "baseline", "as_given", "review_share")
_critical_value = cache(critical_value)


class Measure(NamedTuple):
    """A metric that the index follows over time."""

    key: str
    title: str
    spec: str  # how to format a value
    sign: int  # 1 if higher is better, -1 if lower is, and 0 if neither


_FLAGS = Measure("flag_share", "Flags", ".1%", 0)
_MEASURES = (
    _FLAGS,  # these three are the positive class's, if there is one
    Measure("recall", "Finds", ".1%", 1),
    Measure("fpr", "Wrongly flags", ".1%", -1),
    Measure("accuracy", "Accuracy", ".1%", 1),
    Measure("ece", "ECE", ".3f", -1),
    Measure("lowest_di", "Lowest DI", ".2f", 1),
    Measure("macro_auc", "Macro AUC", ".3f", 1),
)


class Point(NamedTuple):
    """One platform's results in one run."""

    run: Run
    row: Row

    @property
    def status(self) -> ShownStatus:
        return shown_status(self.row, self.run.settings["gates"])


class Mark(NamedTuple):
    """A change in the setup between two runs: of the model, reference, settings or rules."""

    at: int  # the index of the first point with the new setup
    kind: str
    text: str


@dataclass(frozen=True)
class Change:
    """A change in a series' status, or a change in one of its measures that is beyond noise."""

    at: int  # the index of the first point that shows the change
    key: str  # a measure's key, or "status"
    text: str
    is_harm: bool  # for the worse, and not undone since
    is_of_traffic: bool = False  # it says what the model does, and not how well


@dataclass(frozen=True)
class Series:
    """The history of one model name on one platform."""

    name: str
    platform: str
    points: list[Point]  # the oldest first
    marks: list[Mark]
    changes: list[Change]

    @property
    def harms(self) -> list[Change]:
        """Return the changes for the worse that have not been undone since."""
        return [change for change in self.changes if change.is_harm]

    @property
    def failed_with_labels(self) -> bool:
        """Return whether it is monitored now, and failed when labels last settled its status."""
        return bool(self.points[-1].row.get("monitored") and last_failure_with_labels(self.points))

    @property
    def grounds(self) -> str:
        """Return a phrase with the gates that the latest status comes from, if it has any."""
        run, row = self.points[-1]
        gates = [] if row.get("monitored") else run.settings["gates"]
        deciding = [gate for gate in gates if row.get(f"{gate}_status") == row["status"]]
        return f"on {', '.join(deciding)}" if deciding else ""


def measures_in(runs: Sequence[Run]) -> Sequence[Measure]:
    """Return the measures to follow. Those about flags need a run with a positive class."""
    known = {key for run in runs for row in run.platforms for key in row}
    return [*(each for each in _MEASURES[:3] if each.key in known), *_MEASURES[3:]]


def series_of(newest_first: Sequence[Run]) -> list[Series]:
    """Group the runs' results into series, and find the marks and changes of each."""
    grouped = defaultdict(list)
    for run in reversed(newest_first):
        for row in run.platforms:
            grouped[run.name, row["platform"]].append(Point(run, row))
    with_history = sum(len(points) > 1 for points in grouped.values())
    measures = measures_in(newest_first)
    alpha = _FALSE_ALARM_RATE / (len(measures) * max(with_history, 1))  # Bonferroni's correction
    runs = {run.folder: run for run in newest_first}
    between = cache(lambda before, after: list(_setup_changes(runs[before], runs[after])))
    series = []
    for (name, platform), points in grouped.items():
        marks = list(_marks(points, between))
        changes = [*_status_changes(points, marks), *_baseline_changes(points), *_drifts(points)]
        if len(points) > 1:
            for measure in measures:
                changes += _measure_changes(points, measure, marks, alpha)
        series.append(Series(name, platform, points, marks, changes))
    return series


def _marks(
    points: Sequence[Point], between: Callable[[str, str], list[tuple[str, str]]]
) -> Iterator[Mark]:
    """Yield a series' changes of setup. `between` compares two runs, given their folders."""
    for at, (before, after) in enumerate(pairwise(points), 1):
        yield from (Mark(at, *each) for each in between(before.run.folder, after.run.folder))
    scored = [(at, row) for at, (_, row) in enumerate(points) if row["status"] != "error"]
    for (_, former), (at, row) in pairwise(each for each in scored if "n" in each[1]):
        if (design := row.get("design")) != former.get("design"):
            yield Mark(at, "settings", f"the sample now has {design or 'no weights or groups'}")
    for (_, former), (at, row) in pairwise(scored):
        if (threshold := row.get("threshold")) != former.get("threshold"):
            yield Mark(at, "settings", f"{row['platform']} has threshold={_as_argument(threshold)}")


def _setup_changes(before: Run, after: Run) -> Iterator[tuple[str, str]]:
    """Yield the kind and the description of each difference in setup between two runs."""
    if (before.model, before.revision) != (after.model, after.revision):
        revision = f" at {after.revision[:19]}" if after.revision else ""
        yield "model", f"the model is now {after.model}{revision}"
    if before.reference != after.reference:
        yield "reference", f"the reference is now {after.reference}"
    elif before.reference_fingerprint != after.reference_fingerprint and (
        (before.format == 1) == (after.format == 1)  # format 1 has another kind of fingerprint
    ):
        yield "reference", f"the rows of the reference, {after.reference}, changed"
    elif before.platforms[0].get("threshold") != after.platforms[0].get("threshold"):
        yield "reference", f"the threshold of the reference, {after.reference}, changed"
    if before.classes != after.classes:
        yield "settings", f"the classes are now {listed(after.classes, 8)}"
    limits = {"gates", "equity_on", "alpha", *(key for axis in axes.AXES for key in axis.limits)}
    # A limit, `positive` or `slices` that the earlier run did not record counts as unchanged.
    changed = {
        key: f"{key}={_as_argument(value)}"
        for key, value in after.settings.items()
        if key not in _UNMARKED_SETTINGS
        and before.settings.get(key, value if key in (*limits, "positive", "slices") else None)
        != value
    }
    if texts := [text for key, text in changed.items() if key not in limits]:
        yield "settings", listed(texts)
    if before.format != after.format:
        yield "rules", "another version's rules"
    elif texts := [text for key, text in changed.items() if key in limits]:
        yield "rules", listed(texts)


def _as_argument(value: Any) -> str:
    """Return a setting's value as it would be written on the command line."""
    return "null" if value is None else str(value).replace("'", "")


def _stretches(length: int, marks: Sequence[Mark], kind: str | None) -> Iterator[range]:
    """Split a series' indices into ranges at each mark of this kind."""
    ends = sorted({0, length, *(mark.at for mark in marks if mark.kind == kind)})
    return (range(*pair) for pair in pairwise(ends))


def _status_changes(points: Sequence[Point], marks: Sequence[Mark]) -> Iterator[Change]:
    """Yield each change between pass and fail, among runs that were judged by the same rules.

    Inconclusive runs are skipped. A change is marked as a harm only if the platform has not passed
    since, and the reference did not change with it.
    """
    statuses = [None if is_judged_on_drift(*point) else point.row["status"] for point in points]
    references = {mark.at for mark in marks if mark.kind == "reference"}
    for stretch in _stretches(len(points), marks, "rules"):
        settled = [at for at in stretch if statuses[at] in ("pass", "fail")]
        for before, at in pairwise(settled):
            if statuses[before] != statuses[at]:
                text = f"Status went from {statuses[before]} to {statuses[at]}"
                has_same_reference = references.isdisjoint(range(before + 1, at + 1))
                yield Change(at, "status", text, has_same_reference and "pass" not in statuses[at:])


def _baseline_changes(points: Sequence[Point]) -> Iterator[Change]:
    """Yield a change for the worse if the latest run is worse than its baseline.

    It is dated to the first of the unbroken line of such runs. A paired comparison detects losses
    that the runs' own intervals are too wide to show.
    """
    at = len(points)
    while at and points[at - 1].row.get("versus_status") == "fail":
        at -= 1
    if at < len(points):
        text = f"It is worse than its baseline, {points[-1].run.settings['baseline']}"
        yield Change(at, "status", text, True)


def _drifts(points: Sequence[Point]) -> Iterator[Change]:
    """Yield a change for each run with which drift began. It is a harm for as long as it fails.

    Inconclusive runs are skipped. A run without an origin ends a drift, which is a change too.
    """
    statuses = {at: row.get("drift_status") for at, (_, row) in enumerate(points)}
    settled = [at for at in statuses if statuses[at] not in (None, "inconclusive")]
    for has_drifted, in_a_row in groupby(settled, lambda at: statuses[at] == "fail"):
        if has_drifted:
            places = list(in_a_row)
            lasts = places[-1] == settled[-1] and points[places[-1]].row["status"] == "fail"
            yield Change(places[0], "status", "Its traffic drifted", lasts, is_of_traffic=True)
    for before, at in pairwise(settled):
        if (statuses[before], statuses[at]) == ("fail", "not_evaluated"):
            text = "Its drift was accepted, as later runs are compared with this one"
            yield Change(at, "status", text, False, is_of_traffic=True)


def _measure_changes(
    points: Sequence[Point], measure: Measure, marks: Sequence[Mark], alpha: float
) -> Iterator[Change]:
    """Yield each shift in a measure's level that is significant at `alpha`."""
    key, title, spec, sign = measure
    # DI is relative to the reference, so a step where that changes is not the platform's.
    breaks = "reference" if key == "lowest_di" else None
    found: list[Shift] = []
    latest = noise = 0.0
    for stretch in _stretches(len(points), marks, breaks):
        if places := [at for at in stretch if points[at].row.get(key) is not None]:
            values = np.array([points[at].row[key] for at in places])
            errors = np.array([_error(points[at], key) for at in places])
            in_stretch = shifts(values, errors, alpha)
            found += [each._replace(at=places[each.at]) for each in in_stretch]
            latest, noise = in_stretch[-1].after if in_stretch else values.mean(), 2 * errors[-1]
    for at, before, after in found:
        loss, still_lost = sign * (before - after), sign * (before - latest)
        verb = "rose" if after > before else "fell"
        text = f"{title} {verb} from {before:{spec}} to {after:{spec}}"
        if measure is not _FLAGS:
            yield Change(at, key, text, bool(loss > 0 and still_lost > min(loss / 2, noise)))
        elif is_large_change(after, before):  # with many rows, any trifle is beyond noise
            is_harm = any(each.is_harm and each.at <= at for each in _drifts(points))
            yield Change(at, key, text, is_harm, is_of_traffic=True)


def _error(point: Point, key: str) -> float:
    """Return a measure's standard error, from the farther end of its stored interval.

    The nearer end may have been cut off at 0 or 1.
    """
    value, low, high = (point.row[key + end] for end in ("", "_low", "_high"))
    labelling_round = point.run.rounds.get(point.row["platform"], 1)
    alpha = alpha_in_round(point.run.settings["alpha"], labelling_round)
    return max(value - low, high - value) / _critical_value(alpha)
