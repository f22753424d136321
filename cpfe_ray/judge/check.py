"""A check: one measure held to its limit. It is a record, and `report/wording` puts it in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cpfe_ray.judge.doubts import Doubt, Undefined, WideInterval
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.baseline.comparison import Paired, Unpaired
from cpfe_ray.runs.schema import Action, Status
from cpfe_ray.stats import rows_needed
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.intervals import Interval, IntervalAt


@dataclass(frozen=True)
class Check:
    """A measure against its limits. Without doubts it is settled, as a pass or as a failure."""

    measure: str
    inside: bool  # whether the estimate itself is within the limits
    doubts: Sequence[Doubt] = ()
    class_index: int | None = None  # None for a measure of all the classes
    interval: Interval | None = None  # None where the measure is undefined, or has no interval
    lower: float = -math.inf
    upper: float = math.inf
    # The platform's figure and the reference's, where the measure compares two.
    figures: tuple[float, float] | None = None
    reference_misses_limit: bool = False
    is_on_common_classes: bool = False  # it leaves out the classes with too few examples
    earlier: Paired | Unpaired | None = None  # the comparison with an earlier run that it judges
    slice: SliceName | None = None  # the one that it is about, if not the whole platform
    is_certain: bool = False  # it holds however the rows were drawn

    @property
    def status(self) -> Status:
        if self.doubts:
            return "inconclusive"
        return "pass" if self.inside else "fail"

    @property
    def limit(self) -> float:
        """Return the limit of a check that has only one, or else the one nearer to 0."""
        return min(self.lower, self.upper, key=abs)

    @property
    def growth(self) -> tuple[float, float]:
        """Return how many times more rows the platform and the reference need to settle this."""
        return growth_to_settle(self.doubts)

    def doubting(self, doubts: Sequence[Doubt]) -> "Check":
        """Return this check with doubts that keep it from both passing and failing."""
        if self.is_certain or not doubts:
            return self
        return replace(self, doubts=[*doubts, *self.doubts])

    def doubting_a_pass(self, doubts: Sequence[Doubt]) -> "Check":
        """Return this check with doubts that keep it from passing. A failure stays a failure."""
        return self if self.status == "fail" else self.doubting(doubts)


def check_limits(
    sides: Sides,
    measure: str,
    interval_at: IntervalAt,
    lower: float = -math.inf,
    upper: float = math.inf,
    class_index: int | None = None,
) -> Check:
    """Return the check of whether a measure lies between `lower` and `upper`.

    A pass needs its interval at `sides.z` to be inside them. A failure needs its *joint* interval,
    the wider one at `sides.joint_z`, to be outside. Otherwise the check has a doubt.
    """
    own = interval_at(sides.z)
    inside = lower <= own.value <= upper
    deciding = own if inside else interval_at(sides.joint_z)
    low, high = deciding.low, deciding.high
    reached = (low < lower, high > upper) if inside else (low < lower < high, low < upper < high)
    doubts = [
        _with_rows_needed(sides, WideInterval(measure, class_index, deciding, not inside), limit)
        for limit, is_reached in zip((lower, upper), reached, strict=True)
        if is_reached
    ]
    return Check(measure, inside, doubts, class_index, own, lower, upper)


def undefined(
    measure: str, reason: str, class_index: int | None = None, remedy: Action | None = None
) -> Check:
    """Return a check that can neither pass nor fail, because its measure has no value."""
    doubt = Undefined(measure, class_index, reason, remedy=remedy)
    return Check(measure, True, [doubt], class_index)


def either(*checks: Check) -> Check:
    """Combine checks into one that passes if any of them does, and fails only if all do."""
    if inside := [check for check in checks if check.inside]:
        return min(inside, key=lambda check: sum(check.growth))
    return replace(checks[0], doubts=[doubt for check in checks for doubt in check.doubts])


def alarm(*checks: Check) -> list[Check]:
    """Return these checks as one if each one's own interval is wholly outside, or else none.

    An *alarm* is for a harm whose absence few labels could never show. So it can fail or be
    unsettled, but until it sounds it does not stand in the way of a pass.
    """
    sounds = all(
        c.interval and (c.interval.high < c.lower or c.interval.low > c.upper) for c in checks
    )
    return [either(*checks)] if sounds else []


def growth_to_settle(doubts: Sequence[Doubt]) -> tuple[float, float]:
    """Return how many times more rows the platform and the reference need to end all doubts."""
    return (
        max((doubt.growth for doubt in doubts), default=0),
        max((doubt.reference_growth for doubt in doubts), default=0),
    )


def _with_rows_needed(sides: Sides, doubt: WideInterval, limit: float) -> Doubt:
    interval, share = doubt.interval, doubt.interval.reference_share
    sizes = sides.platform.n, sides.reference.n
    here, there = rows_needed.growth(interval, limit, *sizes, sides.widening(doubt.is_joint))
    needs_unlabelled_rows = math.isinf(here) and rows_needed.from_counts(interval) > 0.5
    return replace(
        doubt,
        growth=here,
        reference_growth=there,
        remedy="label" if needs_unlabelled_rows else None,
        strata=[(1 - share) * each for each in interval.strata],
        reference_strata=[share * each for each in interval.reference_strata],
    )
