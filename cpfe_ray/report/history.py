"""What the index page shows: each model name's line of runs on each platform, and its charts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from cpfe_ray.errors import listed
from cpfe_ray.report.wording.headline import DRIFT_CLAIMS, WITHOUT_LABELS
from cpfe_ray.report.wording.phrases import percent, some
from cpfe_ray.report.wording.status import ShownStatus, shown_status
from cpfe_ray.runs.flat import Row
from cpfe_ray.runs.manifest import Run
from cpfe_ray.storage.runs import run_datetime

_UNMARKED_SETTINGS = "seed", "n_boot", "baseline", "as_given", "review_share"
_CLAIMS = {
    "worse": "It is worse than its baseline on {}.",
    "fails": "It fails on {}.",
    "drifted": DRIFT_CLAIMS["fail"],
    "past a limit": "It is past a limit on {}.",
    "refused": "It could not be evaluated on {}.",
}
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


class Point(NamedTuple):
    """One platform's results in one run."""

    run: Run
    row: Row

    @property
    def status(self) -> ShownStatus:
        return shown_status(self.row, self.run.settings["gates"])

    @property
    def deciding(self) -> list[str]:
        """Return the gates that give its status."""
        status, gates = self.row["status"], self.run.settings["gates"]
        is_judged = status == "fail" or not self.row.get("monitored")
        return [gate for gate in gates if is_judged and self.row.get(f"{gate}_status") == status]

    @property
    def is_in_doubt(self) -> bool:
        return self.row["status"] in ("fail", "inconclusive") and bool(self.deciding)

    @property
    def is_leaning(self) -> bool:
        """Return whether it is inconclusive, with some estimate past its limit."""
        return self.row["status"] == "inconclusive" and bool(self.row.get("is_past_a_limit"))

    @property
    def why(self) -> str:
        """Return a few words on its status: any note, or else the gates that give it."""
        if self.status.note or not self.is_in_doubt:
            return self.status.note
        return f"on {', '.join(self.deciding)}" + (", and past a limit" if self.is_leaning else "")

    @property
    def figure(self) -> str:
        """Return its recall of the positive class, or else its accuracy, and the reference's."""
        key, claim = ("recall", "finds") if "recall" in self.row else ("accuracy", "right on")
        if self.row.get(key) is None:
            return "has no examples" if key in self.row else ""
        theirs = percent(self.run.platforms[0].get(key))
        return f"{claim} {percent(self.row[key])} ({self.run.reference}: {theirs})"

    @property
    def trouble(self) -> str | None:
        """Return what its run found wrong here, as a key of _CLAIMS, or None."""
        if self.row.get("versus_status") == "fail":
            return "worse"
        if self.row["status"] == "fail":
            return "drifted" if self.deciding in ([], ["drift"]) else "fails"
        if self.status.note and not self.row.get("monitored"):
            return "past a limit"
        return "refused" if self.row["status"] == "error" else None


class Line(NamedTuple):
    """The history of one model name on one platform."""

    name: str
    platform: str
    points: list[Point]  # the oldest first
    marks: dict[int, str]  # how the setup changed, by the index of the first point after that
    trouble: str | None  # at its end
    since: int  # the index of the first point of that trouble

    @property
    def claim(self) -> str:
        return _CLAIMS[self.trouble].format(self.platform) if self.trouble else ""


def lines_of(newest_first: Sequence[Run]) -> list[Line]:
    """Group the runs' results into lines, those of platforms in trouble first."""
    points, heads = defaultdict(list), defaultdict(set)
    for run in newest_first:
        heads[run.name].add(run.head)
    for run in reversed(newest_first):
        name = f"{run.name} ({run.head})" if run.head and len(heads[run.name]) > 1 else run.name
        for row in run.platforms:
            points[row["platform"], name].append(Point(run, row))
    setups = {run.folder: _setup(run) for run in newest_first}
    lines = []
    for (platform, name), own in sorted(points.items()):
        trouble = own[-1].trouble
        since = len(own) - len(list(next(groupby(reversed(own), lambda point: point.trouble))[1]))
        lines.append(Line(name, platform, own, dict(_marks(own, setups)), trouble, since))
    troubled = {line.platform for line in lines if line.trouble}
    return sorted(lines, key=lambda line: line.platform not in troubled)


def answer(lines: Sequence[Line]) -> str:
    """Return the page's headline, which repeats what the last run of each line found."""
    said = [
        claim.format(some(names))
        for trouble, claim in _CLAIMS.items()
        if (names := list(dict.fromkeys(x.platform for x in lines if x.trouble == trouble)))
    ]
    unknown = list(dict.fromkeys(x.platform for x in lines if x.points[-1].row.get("monitored")))
    caveat = f" {WITHOUT_LABELS.format(some(unknown, 'or'))}" if unknown else ""
    unsure = [x.platform for x in lines if x.points[-1].is_in_doubt and not x.trouble]
    if not said and (names := list(dict.fromkeys(unsure))):
        said = [f"There is no verdict yet on {some(names)}.", *leaning(x.points[-1] for x in lines)]
        return " ".join(said) + caveat
    return " ".join(said) or f"No gate fails in the latest runs.{caveat}"


def leaning(points: Iterable[Point]) -> list[str]:
    """Return a sentence on the inconclusive results that are past a limit, if there are any."""
    results = [x for x in points if x.status.style != "reference"]
    if not (count := sum(x.is_leaning for x in results)):
        return []
    which = f" in {count:,} of {len(results):,} results" if results[1:] else ""
    return [f"The model looks too weak{which}, but there are too few labels to be sure."]


def _setup(run: Run) -> dict[str, Any]:
    settings = {key: value for key, value in run.settings.items() if key not in _UNMARKED_SETTINGS}
    model = {"model": run.model, "revision": run.revision and run.revision[:19]}
    # Formats differ in their fingerprints, so each has a key of its own.
    rows = {f"reference rows (format {run.format})": run.reference_fingerprint[:12]}
    others = {"reference": run.reference, "classes": run.classes, "format": run.format}
    return model | rows | settings | others


def _marks(points: Sequence[Point], setups: dict[str, dict[str, Any]]) -> Iterator[tuple[int, str]]:
    """Yield each point at which something in the setup changed that both runs recorded."""
    evaluated = [(at, point) for at, point in enumerate(points) if point.row["status"] != "error"]
    for (_, former), (at, point) in pairwise(evaluated):
        before, after = (
            setups[run.folder]
            | {"own threshold": row.get("threshold")}
            | {k: row[k] for k in row.keys() & {"design"}}
            for run, row in (former, point)
        )
        changed = (key for key, value in after.items() if before.get(key, value) != value)
        changes = [f"{key}={_as_argument(after[key])}" for key in changed]
        if former.run.continues_series and not point.run.continues_series:
            changes.append("a new series (which accepts any earlier drift or regression)")
        if changes:
            yield at, listed(changes)


def _as_argument(value: Any) -> str:
    """Return a setting's value as it would be written on the command line."""
    return "null" if value is None else str(value).replace("'", "")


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
        """Return each stretch of one status, the worst at each spot, as a style, edge and width."""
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
    return f"M{' '.join(points)}h0" if points else ""  # h0 gives a lone point its dot


def _range(line: Line, key: str) -> tuple[float, float]:
    values = [row[key] for _, row in line.points if row.get(key) is not None]
    return min(values, default=0), max(values, default=0)
