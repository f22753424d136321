"""An earlier run, opened so that today's platforms can be compared with it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from cpfe_ray.data.failure import Failure
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.notice import DoubtfulInput, Notice
from cpfe_ray.runs.baseline.comparison import EarlierPlatform, EarlierRuns, Unpaired
from cpfe_ray.runs.baseline.matching import RERUN
from cpfe_ray.runs.series import Series
from cpfe_ray.runs.stored import StoredRun

_MISSING = DoubtfulInput(
    kind="missing_platforms",
    message="The baseline has this platform, and this run does not.",
    fix="Check that its file is there, and that platform or the suite names it.",
)


@dataclass(frozen=True)
class Baseline:
    """An earlier run's platforms, with each one's anchor if today's run continues a series."""

    name: str
    run_id: str | None
    platforms: dict[str, EarlierPlatform]
    expected: list[str]  # its platforms, and those that it was already missing itself
    monitored: list[str]  # those of its platforms that had no labels
    # For a run that continues a series. Where the baseline is the anchor, both have one object.
    anchors: Mapping[str, EarlierPlatform] = field(default_factory=dict)
    series: Series | None = None
    is_beside_cache: bool = False  # then a cluster's workers can read its files themselves
    examples: int = 0
    needs_every_row: bool = False  # with fail_on, lost rows refuse a platform
    needs_every_platform: bool = False

    @classmethod
    def of(cls, run: StoredRun, classes: Sequence[str], is_anchor: bool = False) -> "Baseline":
        """Return a stored run as a baseline, or refuse it if its classes are not these."""
        document = run.document
        name, theirs = document.model_name, {spelling(each): each for each in document.classes}
        if sorted(theirs) != sorted(map(spelling, classes)):
            raise InputError(
                f"baseline {quoted(name, 200)} has the classes ({listed(document.classes)}), and "
                f"this run has ({listed(classes)}). Audit both with the same classes."
            )
        in_order, left = [theirs[spelling(each)] for each in classes], iter(run.row_files)
        why = f"the {'anchor' if is_anchor else 'baseline'} was stored without rows"
        anchor_run = document.run_id if is_anchor else None
        order = list(map(document.classes.index, in_order))
        platforms = {
            p.name: EarlierPlatform(
                list(islice(left, p.rows.files)),
                p.rows.has_ids,
                in_order,
                Unpaired(why, RERUN, p, order, anchor_run),
                has_own_labels=not (p.intake and p.intake.has_drawn_labels),
            )
            for p in document.platforms
        }
        missed = [each.name for each in document.failed if _MISSING.kind in each.doubts]
        monitored = [each.name for each in document.monitored]
        return cls(name, document.run_id, platforms, [*platforms, *monitored, *missed], monitored)

    def earlier(self, name: str) -> EarlierRuns:
        """Return the platform of that name in the baseline and in its anchor."""
        both = self.platforms.get(name), self.anchors.get(name)
        return EarlierRuns(*both, self.needs_every_row, self.examples, name in self.monitored)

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
        """Refuse a baseline that has none of the platforms with these names."""
        if not any(self.earlier(name).distinct or name in self.monitored for name in names):
            raise InputError(
                f"baseline {quoted(self.name, 200)} has none of these platforms ({listed(names)}), "
                f"only {listed(self.platforms)}. Give them the same names in both runs: a file's "
                "is its stem, unless a suite names it."
            )
