"""One table of runs by platforms, which ends a sweep in the terminal and opens the index."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cpfe_ray.report.history import Point
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.manifest import Run, for_manifest
from cpfe_ray.storage.location import Location

_WORST_FIRST = "fail", "error", "inconclusive", "information", "not_evaluated", "pass", "reference"


@dataclass
class Finished:
    """One run of a command, with its summary if it wrote a report."""

    name: str  # its head, if the command has a run for each
    output: Location
    summary: Run | None = None
    warnings: int = 0

    def record(self, document: Document, folder: Location) -> None:
        self.summary = Run.of(folder.name, {"run_id": folder.name} | for_manifest(document))
        self.warnings = len(document.notices)


class Overview(NamedTuple):
    """Results by the name of a run and by platform, both worst first."""

    platforms: list[str]
    rows: dict[str, dict[str, Point]]  # a run that wrote no report has an empty one

    @classmethod
    def of(cls, rows: Mapping[str, Mapping[str, Point]]) -> "Overview":
        """Sort some results. A reference is left out unless it has a fault of its own."""
        shown = {
            name: {p: x for p, x in row.items() if x.status.style != "reference" or x.status.note}
            for name, row in rows.items()
        }
        platforms = sorted({platform for row in shown.values() for platform in row})
        platforms.sort(key=lambda p: _rank(row[p] for row in shown.values() if p in row))
        names = sorted(shown, key=lambda name: (bool(shown[name]), _rank(shown[name].values())))
        return cls(platforms, {name: shown[name] for name in names})

    @classmethod
    def of_sweep(cls, runs: Iterable[tuple[str, Sequence[Finished]]]) -> "Overview":
        """Return the table of a command's runs, given those for each of its swept settings."""
        rows: dict[str, dict[str, Point]] = {}
        for settings, finished in runs:
            for head, run in [(each.name, each.summary) for each in finished] or [("", None)]:
                name = f"{settings} {head}".strip() or (run.name if run else "(another run)")
                points = {row["platform"]: Point(run, row) for row in run.platforms} if run else {}
                rows.setdefault(name, {}).update(points)
        return cls.of(rows)


def tally(points: Iterable[Point]) -> str:
    """Return how many results have each status, such as "2 FAIL, 40 pass"."""
    ranked = sorted(points, key=_severity)
    return ", ".join(f"{n:,} {word}" for word, n in Counter(x.status.word for x in ranked).items())


def _severity(point: Point) -> int:
    is_failing_reference = point.status.style == "reference" and point.status.note
    return 0 if is_failing_reference else _WORST_FIRST.index(point.status.style)


def _rank(points: Iterable[Point]) -> list[float]:
    """Return a key that sorts by failures, errors, estimates past a limit, and then doubts."""
    points = list(points)
    counts, past = Counter(map(_severity, points)), sum("is_past_a_limit" in x.row for x in points)
    return [-counts[0], -counts[1], -past, -counts[2]]
