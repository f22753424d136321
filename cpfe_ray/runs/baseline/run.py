"""An earlier run, opened so that today's platforms can be compared with it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from cpfe_ray.data.failure import Failure
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.escapes import with_settings
from cpfe_ray.notice import DoubtfulInput, Notice
from cpfe_ray.runs import rows
from cpfe_ray.runs.baseline.comparison import EarlierPlatform, EarlierRuns, Unpaired
from cpfe_ray.runs.baseline.matching import RERUN
from cpfe_ray.runs.document import OpenFailure
from cpfe_ray.runs.series import ENOUGH_ROWS, Series
from cpfe_ray.runs.stored import Kept, RowFiles, StoredRun
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_MISSING = DoubtfulInput(
    kind="missing_platforms",
    message="The baseline has this platform, and this run does not.",
    fix="Check that its file is there, and that platform or the suite names it.",
)


@dataclass(frozen=True)
class Baseline:
    """What today's platforms are compared with: one earlier run, or what a series remembers."""

    name: str
    run_id: str | None  # in a series, the latest that some platform is compared with
    platforms: dict[str, EarlierPlatform]
    expected: list[str]  # its platforms, and those that it was already missing itself
    anchors: Mapping[str, EarlierPlatform] = field(default_factory=dict)  # where those differ
    series: Series | None = None  # the one that today's run continues, or else accepts
    continues_series: bool = False
    is_beside_cache: bool = False  # then a cluster's workers can read its files themselves
    examples: int = 0
    needs_every_row: bool = False  # with fail_on, lost rows refuse a platform
    needs_every_platform: bool = False

    @classmethod
    def of(cls, run: StoredRun, classes: Sequence[str]) -> "Baseline":
        """Return a stored run as a baseline, or refuse it if its classes are not these."""
        document, name = run.document, run.document.model_name
        platforms = {
            platform: _earlier(name, kept, [run.files[each] for each in kept.files], classes)
            for platform, kept in run.kept().items()
        }
        missed = [each.name for each in document.failed if _MISSING.kind in each.doubts]
        expected = [*(each.name for each in document.all_platforms), *missed]
        return cls(name, document.run_id, platforms, expected)

    @classmethod
    def continuing(
        cls, name: str, series: Series, folders: Mapping[str, Location], classes: Sequence[str]
    ) -> "Baseline":
        """Return a series as a baseline. `folders` has those of its runs that are left, by id."""
        listing = cache(lambda run: {each.name for each in (run / rows.FOLDER[:-1]).children()})

        def opened(kept: Kept, is_anchor: bool) -> EarlierPlatform:
            folder, files = folders.get(kept.run_id or ""), []
            if folder and {n.removeprefix(rows.FOLDER) for n in kept.files} <= listing(folder):
                files = [partial(runs.read_file, folder, *each) for each in kept.files.items()]
            return _earlier(name, kept, files, classes, is_anchor)

        platforms, anchors = {}, {}
        for platform, state in series.platforms.items():
            if state.baseline and state.anchor:
                platforms[platform] = opened(state.baseline, False)
                if state.anchor.run_id != state.baseline.run_id:
                    anchors[platform] = opened(state.anchor, True)
        run_id = max((each.without_rows.run_id or "" for each in platforms.values()), default=None)
        expected = [platform for platform, state in series.platforms.items() if state.is_expected]
        return cls(name, run_id, platforms, expected, anchors, series, continues_series=True)

    @property
    def failures(self) -> list[OpenFailure]:
        """Return the failures that are in force as today's run starts, unless it accepts them."""
        return self.series.failures if self.series and self.continues_series else []

    def earlier(self, name: str) -> EarlierRuns:
        """Return what the platform of that name is compared with, and the counts it is held to."""
        baseline, state = self.platforms.get(name), self.series and self.series.of(name)
        figures = baseline and baseline.without_rows.stored
        labelled, own_labels = (figures.n, figures.own_labels) if figures else (0, 0)
        if state:
            own_labels = state.own_labels[1] * (min(state.own_labels) >= ENOUGH_ROWS)
            labelled = state.labelled_rows if self.continues_series else labelled
        return EarlierRuns(
            baseline,
            self.anchors.get(name),
            labelled,
            own_labels,
            state.scored_rows if state else 0,
            awaits_anchor=bool(state) and not baseline,
            needs_every_row=self.needs_every_row,
            n_worst=self.examples,
        )

    def missing(self, names: Collection[str], as_given: Collection[str]) -> list[Failure]:
        """Return a failure for each platform that today's run must have, and is not in `names`."""
        if not self.needs_every_platform or _MISSING.kind in as_given:
            return []
        place = f"baseline {quoted(self.name, 200)}"
        return [Failure.from_doubts(n, place, [_MISSING]) for n in self.expected if n not in names]

    def notices(self, names: Collection[str], as_given: Collection[str]) -> list[Notice]:
        """Return a warning that lists the baseline's platforms that are not in `names`."""
        gone = listed(sorted(set(self.expected) - set(names)))
        message = f"The baseline also has {gone}, on which this run has no results."
        if _MISSING.kind in as_given:
            message += " That stops nothing, because as_given has missing_platforms."
        return [Notice(kind=_MISSING.kind, message=message)] if gone else []

    def require_shared_platform(self, names: Collection[str]) -> None:
        known = {*self.platforms, *self.expected}
        if known and known.isdisjoint(names):
            raise InputError(
                f"baseline {quoted(self.name, 200)} has none of these platforms ({listed(names)}), "
                f"only {listed(self.platforms)}. Give them the same names in both runs: a file's "
                "is its stem, unless a suite names it."
            )


def accepting(command: str | None, name: str, folder: Location) -> str:
    """Return the command that accepts the run in `folder`, or without a command its keywords."""
    here = Location.parse(".")
    place = folder.path_within(here) if folder.is_within(here) else str(folder)
    settings = {"name": name, "baseline": place}
    if command is None:
        return ", ".join(f"{key}={value!r}" for key, value in settings.items())
    return with_settings(command, settings)


def _earlier(
    name: str, kept: Kept, files: RowFiles, classes: Sequence[str], is_anchor: bool = False
) -> EarlierPlatform:
    """Return a platform of the baseline `name`, or refuse it if its classes are not these."""
    theirs = {spelling(each): at for at, each in enumerate(kept.classes)}
    if sorted(theirs) != sorted(map(spelling, classes)):
        raise InputError(
            f"baseline {quoted(name, 200)} has the classes ({listed(kept.classes)}), and "
            f"this run has ({listed(classes)}). Audit both with the same classes."
        )
    order = [theirs[spelling(each)] for each in classes]
    role = "anchor" if is_anchor else "baseline"
    why = f"the {role}'s rows were deleted" if kept.files else f"the {role} was stored without rows"
    without_rows = Unpaired(why, RERUN, kept.figures, order, kept.run_id, is_anchor)
    return EarlierPlatform(files, [kept.classes[at] for at in order], without_rows)
