"""The state of a *series*: a run, and the later runs that give their own name as `baseline`.

`step` takes the state from one night to the next, and is the only place that knows how.
"""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from cpfe_ray.runs.flat import Row
from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.provenance import NO_REVISION, PRECOMPUTED

_HASH_LENGTH = 40


class ScoredBy(NamedTuple):
    """What decides the predictions and scores that a platform's texts get."""

    model: str
    revision: str | None
    positive: str | None
    threshold: float | None

    @classmethod
    def in_run(cls, run: Run, row: Row) -> "ScoredBy":
        threshold = row.get("threshold") or run.settings["threshold"]
        return cls(run.model, run.revision, run.settings["positive"], threshold)

    def matches(self, other: "ScoredBy") -> bool:
        """Return whether two runs share a threshold, a positive class and, if known, a model."""
        if (self.positive, self.threshold or 0.5) != (other.positive, other.threshold or 0.5):
            return False
        if PRECOMPUTED in (self.model, other.model):
            return True
        ours, theirs = (each.revision or NO_REVISION for each in (self, other))
        # A hash identifies a model even if it has moved, but two models may both be "v1".
        return ours == theirs and (self.model == other.model or len(ours) >= _HASH_LENGTH)


class PlatformState(NamedTuple):
    """What a series remembers of one platform."""

    anchor: Run | None = None  # its first run with labels, or the last that clearly beat that
    origins: dict[ScoredBy, Run] = {}  # the first run with each model and threshold
    # For each of those: the id of the last run that labels settled, and whether it failed there.
    last_verdicts: dict[ScoredBy, tuple[str, bool]] = {}

    def origin(self, scored_by: ScoredBy) -> Run | None:
        """Return the run that drift is measured from, for a platform that is scored so."""
        return next((run for key, run in self.origins.items() if scored_by.matches(key)), None)

    def open_failure(self, scored_by: ScoredBy) -> str | None:
        """Return the id of the last run with a verdict on labels, if that was a failure."""
        alike = (each for key, each in self.last_verdicts.items() if scored_by.matches(key))
        run_id, has_failed = max(alike, default=(None, False))
        return run_id if has_failed else None


class Series(NamedTuple):
    """A series after some night. Before its first, it is empty."""

    first: Run | None = None  # the run that started it, unless that was deleted
    baseline: Run | None = None  # the run that its name stands for
    platforms: dict[str, PlatformState] = {}

    @classmethod
    def after(cls, oldest_first: Iterable[Run]) -> "Series":
        """Return the state after these stored runs of one name."""
        return reduce(step, oldest_first, cls())

    def of(self, platform: str) -> PlatformState:
        return self.platforms.get(platform, PlatformState())


def step(series: Series, run: Run) -> Series:
    """Return the state of a series after one more run of its name."""
    # Running a failed job again must not turn it green, nor a platform's bad night excuse it.
    has_whole_baseline = series.baseline and series.baseline.is_whole
    is_baseline = not run.has_regressed and (run.is_whole or not has_whole_baseline)
    if not is_baseline and not (run.continues_series and series.baseline):
        return series
    if not run.continues_series:
        series = Series(first=run)
    tonight = {row["platform"]: _step_platform(series, run, row) for row in run.platforms}
    return Series(series.first, run if is_baseline else series.baseline, series.platforms | tonight)


def _step_platform(series: Series, run: Run, row: Row) -> PlatformState:
    name = row["platform"]
    anchor, origins, last_verdicts = series.of(name)
    if "accuracy" in row and not run.has_regressed:
        # A run in which the platform's input was in doubt serves only until there is another.
        is_better = anchor and (name in anchor.doubted or name in run.new_anchors)
        if anchor is None or (is_better and name not in run.doubted):
            anchor = run
    if row.get("scored_rows"):
        scored_by = ScoredBy.in_run(run, row)
        origins = origins if scored_by in origins else origins | {scored_by: run}
        if row["status"] in ("pass", "fail") and not run.is_judged_on_drift(row):
            last_verdicts = last_verdicts | {scored_by: (run.run_id, row["status"] == "fail")}
    return PlatformState(anchor, origins, last_verdicts)
