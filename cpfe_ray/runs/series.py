"""The state of a *series*: a run, and the later runs that give their own name as `baseline`.

`step` takes the state from one night to the next, and is the only place that knows how. Each run
stores the state that it started from, so the next needs no older run.
"""

import gzip
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pydantic import ConfigDict

from cpfe_ray.runs import traffic
from cpfe_ray.runs.document import Document, OpenFailure
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.provenance import NO_REVISION, PRECOMPUTED
from cpfe_ray.runs.stored import Kept, StoredRun
from cpfe_ray.runs.verdicts import Record

SERIES_FILE = "series.json.gz"
ENOUGH_ROWS = 100  # for a night to be one that later nights are held to
_HASH_LENGTH = 40
_MOST_ORIGINS = 4  # of one platform; those used longest ago are forgotten


class ScoredBy(NamedTuple):
    """What decides the predictions and scores that a platform's texts get."""

    model: str
    revision: str | None
    positive: str | None
    threshold: float | None

    @classmethod
    def of(cls, document: Document, platform: Platform) -> "ScoredBy":
        used, settings = document.provenance.model, document.settings
        name, revision = (used.name, used.revision) if used else (PRECOMPUTED, None)
        threshold = platform.threshold or settings["threshold"]
        return cls(name, revision, settings["positive"], threshold)

    def matches(self, other: "ScoredBy") -> bool:
        """Return whether two runs share a threshold, a positive class and, if known, a model."""
        if (self.positive, self.threshold or 0.5) != (other.positive, other.threshold or 0.5):
            return False
        if PRECOMPUTED in (self.model, other.model):
            return True
        ours, theirs = (each.revision or NO_REVISION for each in (self, other))
        # A hash identifies a model even if it has moved, but two models may both be "v1".
        return ours == theirs and (self.model == other.model or len(ours) >= _HASH_LENGTH)


class Origin(Record):
    """A platform's traffic on the night that its drift is measured from."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    run_id: str | None
    scored_by: ScoredBy
    classes: list[str]
    scored_rows: int
    rows_offered: int | None
    busiest: float | None
    traffic: bytes  # a file of traffic that has this platform alone


class PlatformState(Record):
    """What a series remembers of one platform."""

    baseline: Kept | None = None  # its last night with labels that was no worse than before
    anchor: Kept | None = None  # its first, or the last that clearly beat that
    origins: list[Origin] = []  # one for each model and threshold, the last used first
    # The counts by which missing rows are noticed.
    scored_rows: int = 0
    labelled_rows: int = 0  # the most that it has had since its labelled rows were last new
    own_labels: tuple[int, int] = (0, 0)  # in its own files, in its last two runs
    is_expected: bool = False  # the last run had it, or was refused for lacking it

    def origin(self, scored_by: ScoredBy) -> Origin | None:
        """Return the origin of a platform that is scored so, if it has one."""
        return next((each for each in self.origins if scored_by.matches(each.scored_by)), None)


class Series(Record):
    """A series after some night, in a form that later releases must open. At first it is empty."""

    last_run: str = ""  # the id of that night's run
    platforms: dict[str, PlatformState] = {}
    failures: list[OpenFailure] = []

    @classmethod
    def stored_in(cls, run: StoredRun) -> "Series | None":
        """Return the state that a run started from, or None if it stored none."""
        read = run.files.get(SERIES_FILE)
        return cls.model_validate_json(gzip.decompress(read())) if read else None

    def to_file(self) -> bytes:
        return gzip.compress(self.model_dump_json().encode(), 1)

    def of(self, platform: str) -> PlatformState:
        return self.platforms.get(platform, PlatformState())

    def only(self, names: Collection[str]) -> "Series":
        return Series(
            platforms={name: each for name, each in self.platforms.items() if name in names},
            failures=[each for each in self.failures if each.platform in names],
        )


def outgrows(rows: int, earlier_rows: int) -> bool:
    """Return whether a night should take the place of an earlier one that was too small."""
    return earlier_rows < min(rows, ENOUGH_ROWS)


def step(series: Series, run: StoredRun) -> Series:
    """Return the state of a series after one more run of its name.

    A run that does not continue it starts it anew, except on the platforms that it refused.
    """
    document, failures = run.document, []
    refused = {each.name for each in document.failed}
    if document.provenance.continues_series:
        failures = [*document.open_failures, *document.new_failures]
    else:
        series = series.only(refused)
    states = {
        name: state.changed(is_expected=state.is_expected and name in refused)
        for name, state in series.platforms.items()
    }
    kept, surveyed = run.kept(), run.traffic()
    for platform in document.all_platforms:
        name = platform.name
        state = _counted(series.of(name), document, platform)
        if name in surveyed:
            state = _with_origin(state, document, platform, surveyed[name])
        states[name] = _with_labels(state, document, platform, kept[name]) if platform.n else state
    answered = {(p.name, axis) for p in document.all_platforms for axis in p.answered}
    left = (each for each in series.failures if (each.platform, each.axis) not in answered)
    last_run = max(series.last_run, document.run_id or "")
    return Series(last_run=last_run, platforms=states, failures=_merged([*left, *failures]))


def _counted(state: PlatformState, document: Document, platform: Platform) -> PlatformState:
    """Return the state with tonight's count of labels, and with the others reset if asked."""
    if "missing_rows" in (*platform.as_given, *document.settings.get("as_given", ())):
        state = state.changed(scored_rows=0, labelled_rows=platform.n or state.labelled_rows)
    return state.changed(own_labels=(state.own_labels[1], platform.own_labels), is_expected=True)


def _with_origin(
    state: PlatformState, document: Document, platform: Platform, tonight: traffic.StoredTraffic
) -> PlatformState:
    scored_by, rows = ScoredBy.of(document, platform), tonight.traffic.n
    origin = state.origin(scored_by)
    others = [each for each in state.origins if each is not origin]
    if origin is None or (platform.drift and not platform.drift.origin_run):
        origin = Origin(
            run_id=document.run_id,
            scored_by=scored_by,
            classes=document.classes,
            scored_rows=rows,
            rows_offered=platform.intake and platform.intake.rows_offered,
            busiest=tonight.traffic.busiest,
            traffic=traffic.to_parquet({platform.name: tonight}),
        )
    is_first = origin.run_id == document.run_id or outgrows(rows, state.scored_rows)
    origins = [origin, *others][:_MOST_ORIGINS]
    return state.changed(origins=origins, scored_rows=rows if is_first else state.scored_rows)


def _with_labels(
    state: PlatformState, document: Document, platform: Platform, tonight: Kept
) -> PlatformState:
    """Return the state after a night with labels, which may become the baseline or the anchor."""
    anchor, baseline = state.anchor, state.baseline
    if anchor and baseline:
        is_much_smaller = outgrows(baseline.figures.n, platform.n)
        if platform.doubts or document.is_worse(platform) or is_much_smaller:
            return state
        is_weak = anchor.figures.doubts or outgrows(platform.n, anchor.figures.n)
        if platform.is_new_anchor or is_weak:
            anchor = tonight
    is_renewed = platform.versus is None or platform.versus.has_new_rows
    rows = platform.n if is_renewed else max(platform.n, state.labelled_rows)
    return state.changed(baseline=tonight, anchor=anchor or tonight, labelled_rows=rows)


def _merged(failures: Iterable[OpenFailure]) -> list[OpenFailure]:
    """Return one failure for each platform and axis: the first, with all the others' checks."""
    found: dict[tuple[str, str], OpenFailure] = {}
    for each in sorted(failures, key=lambda each: each.since):
        first = found.get(key := (each.platform, each.axis), each)
        checks = list(dict.fromkeys([*first.checks, *each.checks]))
        origins = sorted({*first.origins, *each.origins})
        found[key] = first.changed(checks=checks, origins=origins, rows=max(first.rows, each.rows))
    return list(found.values())
