"""Lays out the index page: small SVG charts of each series, and its changes by importance."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from cpfe_ray.report.history.changes import Change, Measure, Series, measures_in
from cpfe_ray.report.wording.drift import labels_caveat
from cpfe_ray.report.wording.phrases import some
from cpfe_ray.runs.manifest import Run
from cpfe_ray.storage.runs import run_datetime

WIDTH, HEIGHT = 300, 80
_MAX_POINTS = 20_000  # for each measure on a page, shared among all the series
_MIN_SPAN = 0.1  # of a chart's scale, so that noise looks small
_WORST_LAST = ("reference", "not_evaluated", "pass", "information", "inconclusive", "error", "fail")


class Chart(NamedTuple):
    """The SVG paths of one measure's chart in one series."""

    line: str  # the estimates
    band: str  # their intervals
    harm: str  # the line from where it got worse


class Event(NamedTuple):
    """The changes in one series that began with one run, as an item of a list on the page."""

    series: Series
    run: Run
    texts: list[str]
    marks: list[str]  # what else changed with that run


@dataclass
class Trends:
    """Everything that the index page shows of an output's series.

    All charts share one axis of dates, and all charts of one measure share a scale.
    """

    series: Sequence[Series]
    runs: Sequence[Run]  # the newest first

    def __post_init__(self) -> None:
        self.measures = measures_in(self.runs)
        seconds = {run.folder: run_datetime(run.run_id).timestamp() for run in self.runs}
        first, last = min(seconds.values(), default=0), max(seconds.values(), default=0)
        self._x = {
            folder: round(WIDTH * (each - first) / (last - first)) if last > first else WIDTH
            for folder, each in seconds.items()
        }
        self._step = WIDTH // min(max(_MAX_POINTS // max(len(self.series), 1), 6), WIDTH)
        self._spans = {
            key: max([_MIN_SPAN, *(b - a for a, b in (_range(s, key) for s in self.series))])
            for key, *_ in self.measures
        }

    @property
    def platforms(self) -> list[list[Series]]:
        """Return the series grouped by platform, with the platforms that got worse first."""
        grouped = defaultdict(list)
        for each in sorted(self.series, key=lambda each: (each.platform, each.name)):
            grouped[each.platform].append(each)
        return sorted(grouped.values(), key=lambda group: not any(each.harms for each in group))

    @property
    def failing(self) -> list[str]:
        """Return the platforms on which some model's latest run fails, on a gate or beside one."""
        labelled = (each for each in self.series if not each.points[-1].row.get("monitored"))
        latest = ((each.platform, each.points[-1].status) for each in labelled)
        return sorted({name for name, status in latest if status.style == "fail" or status.note})

    @property
    def harms(self) -> list[Event]:
        """Return an event for each series that got worse, the most recently run first."""
        events = [_event(each, each.harms) for each in self.series if each.harms]
        return sorted(events, key=lambda e: (e.series.points[-1].run.run_id, e.run.run_id))[::-1]

    @property
    def answer(self) -> str:
        """Return the page's headline, which tells a loss of quality from a change of traffic."""
        harms = [(e.series.platform, harm) for e in self.harms for harm in e.series.harms]
        claims = {
            "It got worse on {}.": [name for name, harm in harms if not harm.is_of_traffic],
            "Traffic has drifted on {}.": [name for name, harm in harms if harm.is_of_traffic],
            "It failed on {} when it last had labels there.": [
                each.platform for each in self.series if each.failed_with_labels
            ],
        }
        distinct = {claim: list(dict.fromkeys(names)) for claim, names in claims.items() if names}
        if distinct:
            return " ".join(claim.format(some(names)) for claim, names in distinct.items())
        if not any(each.points[1:] for each in self.series):
            return "There is no earlier run to compare with."
        unknown = sorted({s.platform for s in self.series if s.points[-1].row.get("monitored")})
        caveat = f" {labels_caveat(unknown)}" if unknown else ""
        return f"Nothing has got worse, beyond noise.{caveat}"

    @property
    def other_changes(self) -> list[Event]:
        """Return the events that `harms` omits, such as gains and undone losses, latest first."""
        events = []
        for each in self.series:
            by_run = defaultdict(list)
            for change in each.changes:
                if not change.is_harm:
                    by_run[change.at].append(change)
            events += [_event(each, changes) for changes in by_run.values()]
        return sorted(events, key=lambda event: event.run.run_id, reverse=True)

    @property
    def marks(self) -> list[tuple[Run, str, str]]:
        """Return each distinct change of setup as its run, kind and text, the latest first."""
        distinct = {}
        for each in self.series:
            for at, kind, text in each.marks:
                run = each.points[at].run
                distinct[run.run_id, kind, text] = run, kind, text
        return [distinct[key] for key in sorted(distinct, reverse=True)]

    def ticks(self, series: Series) -> str:
        """Return an SVG path with a vertical line at each of the series' changes of setup."""
        places = {self._x[series.points[mark.at].run.folder] // self._step for mark in series.marks}
        return "".join(f"M{place * self._step} 0v{HEIGHT}" for place in sorted(places))

    def statuses(self, series: Series) -> Iterator[tuple[str, int, int]]:
        """Return each stretch of one status in a series, as its style, left edge and width.

        Where several runs fall on one spot, the worst status is shown.
        """
        worst: dict[int, str] = {}
        for point in series.points:
            x = self._x[point.run.folder] // self._step * self._step
            worst[x] = max(worst.get(x, _WORST_LAST[0]), point.status.style, key=_WORST_LAST.index)
        starts = [next(group) for _, group in groupby(worst.items(), lambda each: each[1])]
        ends = [*(x for x, _ in starts[1:]), max(worst) + 6]
        return ((status, x, end - x) for (x, status), end in zip(starts, ends, strict=True))

    def chart(self, series: Series, measure: Measure) -> Chart:
        """Return the paths that draw one measure of a series over time."""
        key, middle = measure.key, sum(_range(series, measure.key)) / 2
        scale = 0.7 * HEIGHT / self._spans[key]
        shown = {
            self._x[run.folder] // self._step: (at, self._x[run.folder], row)
            for at, (run, row) in enumerate(series.points)
            if row.get(key) is not None
        }

        def path(column: str, start: int = 0) -> list[str]:
            return [
                f"{x} {min(max(round(HEIGHT / 2 - scale * (row[column] - middle)), 0), HEIGHT)}"
                for at, x, row in shown.values()
                if at >= start
            ]

        start = min((each.at for each in series.harms if each.key == key), default=None)
        band = [*path(f"{key}_high"), *reversed(path(f"{key}_low"))]
        return Chart(*map(_svg_path, (path(key), band, [] if start is None else path(key, start))))


def _svg_path(points: Sequence[str]) -> str:
    """Return an SVG path through points that are written as `x y`."""
    return f"M{' '.join(points)}h0" if points else ""  # h0 gives a lone point its dot


def _range(series: Series, key: str) -> tuple[float, float]:
    """Return the lowest and highest value of a measure in a series."""
    values = [row[key] for _, row in series.points if row.get(key) is not None]
    return min(values, default=0), max(values, default=0)


def _event(series: Series, changes: Sequence[Change]) -> Event:
    at = min(change.at for change in changes)
    marks = [mark.text for mark in series.marks if mark.at == at]
    return Event(series, series.points[at].run, [change.text for change in changes], marks)
