"""Finds each platform's *origin*: the run of its series that its drift is measured from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.result import traffic
from cpfe_ray.result.manifest import Run, is_judged_on_drift
from cpfe_ray.result.schema import NO_REVISION, PRECOMPUTED
from cpfe_ray.stats.traffic import Traffic
from cpfe_ray.stats.word_growth import WordCounts
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_HASH_LENGTH = 40


class Origin(NamedTuple):
    """One platform's traffic in an earlier run, with its classes in today's order."""

    run_id: str
    traffic: Traffic
    words: WordCounts | None


class ScoredBy(NamedTuple):
    """What decides the predictions and scores that a platform's texts get."""

    model: str
    revision: str | None
    positive: str | None
    threshold: float | None

    @classmethod
    def in_run(cls, run: Run, threshold: float | None) -> "ScoredBy":
        """Return how a stored run scored a platform. `threshold` is the platform's own, if any."""
        settings = run.settings
        return cls(
            run.model, run.revision, settings["positive"], threshold or settings["threshold"]
        )

    def matches(self, other: "ScoredBy") -> bool:
        """Return whether both decide alike, and nothing shows that their models differ."""
        if (self.positive, self.threshold or 0.5) != (other.positive, other.threshold or 0.5):
            return False
        if PRECOMPUTED in (self.model, other.model):
            return True
        ours, theirs = (each.revision or NO_REVISION for each in (self, other))
        # A hash tells a model even if it has moved, but many may call themselves "v1".
        return ours == theirs and (self.model == other.model or len(ours) >= _HASH_LENGTH)


@dataclass(frozen=True)
class Origins:
    """The stored runs of the series that this run continues, the oldest first."""

    series: Sequence[Run]
    output: Location
    _files: dict[str, dict[str, traffic.StoredTraffic]] = field(default_factory=dict)

    def of(self, name: str, scored_by: ScoredBy, classes: Sequence[str]) -> Origin | None:
        """Return a platform's traffic in the earliest run that scored it alike, or else None."""
        if (run := next(self._alike(name, scored_by), None)) is None:
            return None
        then, words = self._read(run)[name]
        theirs = list(map(spelling, run.classes))
        order = [theirs.index(spelling(each)) for each in classes]
        shares, rows = ([each[i] for i in order] for each in (then.shares, then.rows_for_shares))
        return Origin(run.run_id, replace(then, shares=shares, rows_for_shares=rows), words)

    def last_failure(self, name: str, scored_by: ScoredBy) -> str | None:
        """Return the id of the latest run whose labels settled a platform, if it failed there."""
        for run in reversed(list(self._alike(name, scored_by))):
            row = run.rows_with_traffic[name]
            if not is_judged_on_drift(run, row) and row["status"] in ("pass", "fail"):
                return run.run_id if row["status"] == "fail" else None
        return None

    def _alike(self, name: str, scored_by: ScoredBy) -> Iterator[Run]:
        for run in self.series:
            row = run.rows_with_traffic.get(name)
            if row and scored_by.matches(ScoredBy.in_run(run, row.get("threshold"))):
                yield run

    def _read(self, run: Run) -> dict[str, traffic.StoredTraffic]:
        if run.folder not in self._files:
            folder, checksums = runs.find_run(self.output / "runs" / run.folder)
            data = runs.read_file(folder, traffic.TRAFFIC_FILE, checksums.get(traffic.TRAFFIC_FILE))
            self._files[run.folder] = traffic.read(data)
        return self._files[run.folder]
