"""The small SVG charts of the index page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from cpfe_ray.report.history import Line
from cpfe_ray.runs.manifest import Run
from cpfe_ray.storage.runs import run_datetime

WIDTH, HEIGHT = 300, 80
_MAX_POINTS = 20_000  # for each column on a page, shared among all the lines
_MIN_SPAN = 0.1  # of a chart's scale, so that noise looks small
_WORST_LAST = ("reference", "not_evaluated", "pass", "information", "inconclusive", "error", "fail")
# The title and format of each column that is charted. The first three need a positive class.
_COLUMNS = {
    "flag_share": ("Flags", ".1%"),
    "recall": ("Finds", ".1%"),
    "fpr": ("Wrongly flags", ".1%"),
    "accuracy": ("Accuracy", ".1%"),
    "ece": ("ECE", ".3f"),
    "lowest_di": ("Lowest DI", ".2f"),
    "macro_auc": ("Macro AUC", ".3f"),
}


class Chart(NamedTuple):
    """The SVG paths of one column's chart for one line of runs."""

    values: str
    band: str  # their intervals


@dataclass
class Charts:
    """The index's charts. All share one axis of dates, and all those of one column a scale."""

    lines: Sequence[Line]
    runs: Sequence[Run]

    def __post_init__(self) -> None:
        known = {key for run in self.runs for row in run.platforms for key in row}
        self.columns = {key: each for key, each in _COLUMNS.items() if key in known}
        seconds = {run.folder: run_datetime(run.run_id).timestamp() for run in self.runs}
        first, last = min(seconds.values(), default=0), max(seconds.values(), default=0)
        self._x = {
            folder: round(WIDTH * (each - first) / (last - first)) if last > first else WIDTH
            for folder, each in seconds.items()
        }
        self._step = WIDTH // min(max(_MAX_POINTS // max(len(self.lines), 1), 6), WIDTH)
        self._spans = {
            key: max([_MIN_SPAN, *(b - a for a, b in (_range(s, key) for s in self.lines))])
            for key in self.columns
        }

    def ticks(self, line: Line) -> str:
        """Return an SVG path with a vertical line at each of the line's changes of setup."""
        places = {self._x[line.points[at].run.folder] // self._step for at in line.marks}
        return "".join(f"M{place * self._step} 0v{HEIGHT}" for place in sorted(places))

    def statuses(self, line: Line) -> Iterator[tuple[str, int, int]]:
        """Return each stretch of one status in a line, as its style, left edge and width.

        Where several runs fall on one spot, the worst status is shown.
        """
        worst: dict[int, str] = {}
        for point in line.points:
            x = self._x[point.run.folder] // self._step * self._step
            worst[x] = max(worst.get(x, _WORST_LAST[0]), point.status.style, key=_WORST_LAST.index)
        starts = [next(group) for _, group in groupby(worst.items(), lambda each: each[1])]
        ends = [*(x for x, _ in starts[1:]), max(worst) + 6]
        return ((status, x, end - x) for (x, status), end in zip(starts, ends, strict=True))

    def chart(self, line: Line, key: str) -> Chart:
        """Return the paths that draw one column of a line over time."""
        middle = sum(_range(line, key)) / 2
        scale = 0.7 * HEIGHT / self._spans[key]
        shown = {
            self._x[run.folder] // self._step: (self._x[run.folder], row)
            for run, row in line.points
            if row.get(key) is not None
        }

        def path(column: str) -> list[str]:
            return [
                f"{x} {min(max(round(HEIGHT / 2 - scale * (row[column] - middle)), 0), HEIGHT)}"
                for x, row in shown.values()
            ]

        band = [*path(f"{key}_high"), *reversed(path(f"{key}_low"))]
        return Chart(_svg_path(path(key)), _svg_path(band))


def _svg_path(points: Sequence[str]) -> str:
    """Return an SVG path through points that are written as `x y`."""
    return f"M{' '.join(points)}h0" if points else ""  # h0 gives a lone point its dot


def _range(line: Line, key: str) -> tuple[float, float]:
    """Return the lowest and highest value of a column in a line."""
    values = [row[key] for _, row in line.points if row.get(key) is not None]
    return min(values, default=0), max(values, default=0)
