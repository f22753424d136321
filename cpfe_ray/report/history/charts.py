"""The index's series as small charts over dates, and its changes in the order that they matter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from cpfe_ray.report.history.changes import MEASURES, Change, Measure, Series
from cpfe_ray.result.manifest import Run
from cpfe_ray.storage.runs import run_moment

WIDTH, HEIGHT = 300, 80
_POINTS = 20_000  # of each measure on a page, shared among its series
_LEAST_SPAN = 0.1
_WORST_LAST = ("reference", "not_evaluated", "pass", "inconclusive", "error", "fail")


class Chart(NamedTuple):
    line: str
    band: str
    harm: str  # the line from where it got worse


class Event(NamedTuple):
    """What changed in one series, from one run on."""

    series: Series
    run: Run
    texts: list[str]
    marks: list[str]  # what else changed with that run


@dataclass
class Trends:
    """All charts share their dates, and those of a measure their scale."""

    series: Sequence[Series]
    runs: Sequence[Run]  # the newest first

    def __post_init__(self) -> None:
        seconds = {run.folder: run_moment(run.run_id).timestamp() for run in self.runs}
        first, last = min(seconds.values(), default=0), max(seconds.values(), default=0)
        self._x = {
            folder: round(WIDTH * (each - first) / (last - first)) if last > first else WIDTH
            for folder, each in seconds.items()
        }
        self._step = WIDTH // min(max(_POINTS // max(len(self.series), 1), 6), WIDTH)
        self._spans = {
            key: max([_LEAST_SPAN, *(b - a for a, b in (_range(s, key) for s in self.series))])
            for key, *_ in MEASURES
        }

    @property
    def platforms(self) -> list[list[Series]]:
        """Each one's series. Those that got worse come first."""
        grouped = defaultdict(list)
        for each in sorted(self.series, key=lambda each: (each.platform, each.name)):
            grouped[each.platform].append(each)
        return sorted(grouped.values(), key=lambda group: not any(each.harms for each in group))

    @property
    def harms(self) -> list[Event]:
        """One for each series. Those that ran last come first."""
        found = [_event(each, each.harms) for each in self.series if each.harms]
        return sorted(found, key=lambda e: (e.series.points[-1].run.run_id, e.run.run_id))[::-1]

    @property
    def other_changes(self) -> list[Event]:
        """The latest first."""
        found = []
        for each in self.series:
            by_run = defaultdict(list)
            for change in each.changes:
                if not change.is_harm:
                    by_run[change.at].append(change)
            found += [_event(each, changes) for changes in by_run.values()]
        return sorted(found, key=lambda event: event.run.run_id, reverse=True)

    @property
    def marks(self) -> list[tuple[Run, str, str]]:
        """Each once, the latest first."""
        found = {}
        for each in self.series:
            for at, kind, text in each.marks:
                run = each.points[at].run
                found[run.run_id, kind, text] = run, kind, text
        return [found[key] for key in sorted(found, reverse=True)]

    def ticks(self, series: Series) -> str:
        places = {self._x[series.points[mark.at].run.folder] // self._step for mark in series.marks}
        return "".join(f"M{place * self._step} 0v{HEIGHT}" for place in sorted(places))

    def statuses(self, series: Series) -> Iterator[tuple[str, int, int]]:
        """Stretches of one status, with their starts and widths. Where runs crowd, the worst."""
        worst: dict[int, str] = {}
        for run, row in series.points:
            x = self._x[run.folder] // self._step * self._step
            worst[x] = max(worst.get(x, _WORST_LAST[0]), row["status"], key=_WORST_LAST.index)
        starts = [next(group) for _, group in groupby(worst.items(), lambda each: each[1])]
        ends = [*(x for x, _ in starts[1:]), max(worst) + 6]
        return ((status, x, end - x) for (x, status), end in zip(starts, ends, strict=True))

    def chart(self, series: Series, measure: Measure) -> Chart:
        key, middle = measure.key, sum(_range(series, measure.key)) / 2
        scale = 0.7 * HEIGHT / self._spans[key]
        kept = {
            self._x[run.folder] // self._step: (at, self._x[run.folder], row)
            for at, (run, row) in enumerate(series.points)
            if row.get(key) is not None
        }

        def path(column: str, start: int = 0) -> list[str]:
            return [
                f"{x} {min(max(round(HEIGHT / 2 - scale * (row[column] - middle)), 0), HEIGHT)}"
                for at, x, row in kept.values()
                if at >= start
            ]

        start = min((each.at for each in series.harms if each.key == key), default=None)
        band = [*path(f"{key}_high"), *reversed(path(f"{key}_low"))]
        return Chart(*map(_drawn, (path(key), band, [] if start is None else path(key, start))))


def _drawn(points: Sequence[str]) -> str:
    return f"M{' '.join(points)}h0" if points else ""  # h0 gives a lone point its dot


def _range(series: Series, key: str) -> tuple[float, float]:
    values = [row[key] for _, row in series.points if row.get(key) is not None]
    return min(values, default=0), max(values, default=0)


def _event(series: Series, changes: Sequence[Change]) -> Event:
    at = min(change.at for change in changes)
    marks = [mark.text for mark in series.marks if mark.at == at]
    return Event(series, series.points[at].run, [change.text for change in changes], marks)
