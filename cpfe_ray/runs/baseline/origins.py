"""Finds each platform's *origin*: the run of its series that its drift is measured from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.runs import traffic
from cpfe_ray.runs.manifest import Run, last_failure_with_labels
from cpfe_ray.runs.schema import NO_REVISION, PRECOMPUTED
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


class Past(NamedTuple):
    """What a series' earlier runs say of one platform."""

    origin: Origin | None
    failed_run: str | None  # the id of the last run that labels settled, if it failed there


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
        """Return whether two runs share a threshold, a positive class and, if known, a model."""
        if (self.positive, self.threshold or 0.5) != (other.positive, other.threshold or 0.5):
            return False
        if PRECOMPUTED in (self.model, other.model):
            return True
        ours, theirs = (each.revision or NO_REVISION for each in (self, other))
        # A hash identifies a model even if it has moved, but two models may both be "v1".
        return ours == theirs and (self.model == other.model or len(ours) >= _HASH_LENGTH)


@dataclass(frozen=True)
class StoredSeries:
    """The stored runs of the series that this run continues."""

    oldest_first: Sequence[Run]
    output: Location
    _files: dict[str, dict[str, traffic.StoredTraffic]] = field(default_factory=dict)

    def past_of(self, name: str, scored_by: ScoredBy, classes: Sequence[str]) -> Past:
        """Return what is known of a platform from the runs that scored it as this one does."""
        alike = [
            (run, row)
            for run in self.oldest_first
            if (row := run.rows_with_traffic.get(name))
            and scored_by.matches(ScoredBy.in_run(run, row.get("threshold")))
        ]
        origin = self._origin(alike[0][0], name, classes) if alike else None
        return Past(origin, last_failure_with_labels(alike))

    def _origin(self, run: Run, name: str, classes: Sequence[str]) -> Origin:
        then, words = self._read(run)[name]
        theirs = list(map(spelling, run.classes))
        order = [theirs.index(spelling(each)) for each in classes]
        shares, rows = ([each[i] for i in order] for each in (then.shares, then.rows_for_shares))
        return Origin(run.run_id, replace(then, shares=shares, rows_for_shares=rows), words)

    def _read(self, run: Run) -> dict[str, traffic.StoredTraffic]:
        if run.folder not in self._files:
            folder, checksums = runs.find_run(self.output / "runs" / run.folder)
            data = runs.read_file(folder, traffic.TRAFFIC_FILE, checksums.get(traffic.TRAFFIC_FILE))
            self._files[run.folder] = traffic.read(data)
        return self._files[run.folder]
