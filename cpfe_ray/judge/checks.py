"""Holds measures to their limits, doubts what a sample cannot show, and gives the status."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from cpfe_ray.errors import counted
from cpfe_ray.judge.sides import Sides
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.notice import Notice, blocking_doubts
from cpfe_ray.runs.measures import measure_of
from cpfe_ray.runs.verdicts import Check, Doubt, Estimate, Status
from cpfe_ray.stats import intervals
from cpfe_ray.stats.compared_rates import ComparedRate
from cpfe_ray.stats.differences import ClassChange
from cpfe_ray.stats.intervals import Interval, IntervalAt
from cpfe_ray.stats.sample import MIN_GROUPS
from cpfe_ray.stats.summary import Sizes

Limits = tuple[float, float]  # the lower and the upper

_LARGEST_LOG = 700  # of a float
_FEW_UNLABELLED = {
    "cause": "there are too few unlabelled rows",
    "action": "label",
    "fix": "Add unlabelled rows, here or on the reference: labels alone would not settle it.",
}
_HOPELESS_ROWS = 10**6
HERE = "here"
THERE = {
    "reference": "on the reference",
    "rest": "in the rest",
    "baseline": "in the baseline",
    "anchor": "in the anchor",
    "origin": "at the origin",
}


class Judgement(NamedTuple):
    """The status of some checks. One failure settles it, and a pass needs every check to pass."""

    status: Status
    outside: Sequence[Check] = ()  # the failures or, without any, the checks that lean that way
    doubts: Sequence[Doubt] = ()
    # The labelled rows in all, here and on the reference, that would settle it, if any would.
    rows_needed: tuple[float, float] | None = None

    @property
    def is_only_in_slices(self) -> bool:
        """Return whether something fails, and all that fails is in slices."""
        return self.status == "fail" and all(check.slice for check in self.outside)

    @property
    def obstacle(self) -> Doubt | None:
        """Return a doubt that needs some remedy other than more rows like these, or else None."""
        if self.rows_needed:
            return None
        return next((doubt for doubt in self.doubts if doubt.action), None)


def check_limits(
    sides: Sides,
    measure: str,
    interval_at: IntervalAt,
    lower: float = -math.inf,
    upper: float = math.inf,
    class_index: int | None = None,
    figures: tuple[float, float] | None = None,
    in_logs: bool = False,
) -> Check:
    """Return the check of whether a measure lies between `lower` and `upper`.

    A pass needs its interval at `sides.z` to be inside them. A failure needs its *joint* interval,
    the wider one at `sides.joint_z`, to be outside. Otherwise the check has a doubt. With
    `in_logs`, the interval and the limits are those of the measure's logarithm.
    """
    own = interval_at(sides.z)
    inside = bool(lower <= own.value <= upper)
    deciding = own if inside else interval_at(sides.joint_z)
    low, high = deciding.low, deciding.high
    reached = (low < lower, high > upper) if inside else (low < lower < high, low < upper < high)
    limits = zip((lower, upper), reached, strict=True)
    nearest = upper if math.isinf(lower) or own.value > (lower + upper) / 2 else lower
    return Check(
        measure=measure,
        inside=inside,
        doubts=tuple(_too_wide(sides, deciding, x, not inside) for x, is_met in limits if is_met),
        class_index=class_index,
        estimate=(ratio_estimate if in_logs else estimate)(own, sides.platform.n),
        limit=round(math.exp(nearest), 12) if in_logs else nearest,
        against=sides.against,
        figures=figures,
    )


def estimate(interval: Interval | str, n: int | None = None) -> Estimate:
    """Return an interval in its stored form. A string is the reason why there is no value."""
    if isinstance(interval, str):
        return Estimate(n=n, reason=interval)
    return Estimate(value=interval.value, low=interval.low, high=interval.high, n=n)


def ratio_estimate(log: Interval, n: int) -> Estimate:
    """Return a ratio in its stored form, given the interval of its logarithm."""
    value, low, high = (math.exp(each) if each < _LARGEST_LOG else None for each in log[:3])
    reason = "the other side's rate could be zero" if high is None else None
    return Estimate(value=value, low=low, high=high, n=n, reason=reason)


def ratio_or_gap(
    sides: Sides,
    name: str,
    index: int | None,
    rate: ComparedRate | ClassChange,
    ratios: Limits,
    gaps: Limits,
) -> Check:
    """Return the check that a rate is near the other side's, either by ratio or by difference."""
    lower, upper = (math.log(ratio) if ratio else -math.inf for ratio in ratios)
    checks = [check_limits(sides, f"{name}_change", rate.difference, *gaps, index, rate.values)]
    if any(rate.values):
        how = rate.log_ratio, lower, upper, index, rate.values
        checks.insert(0, check_limits(sides, f"{name}_ratio", *how, in_logs=True))
    if inside := [check for check in checks if check.inside]:
        return min(inside, key=lambda check: sum(growth_to_settle(check.doubts)))
    return checks[0].changed(doubts=tuple(doubt for check in checks for doubt in check.doubts))


def undefined(measure: str, reason: str, class_index: int | None = None) -> Check:
    title = measure_of(measure).title
    doubt = Doubt(cause=f"there is no {title[0].lower()}{title[1:]}, as {reason}")
    check = Check(measure=measure, inside=True, class_index=class_index)
    return check.changed(doubts=(doubt,), estimate=Estimate(reason=reason))


def never_predicted(sides: Sides, measure: str, index: int) -> Check:
    """Return the check of a measure that is undefined because the model never gives a class."""
    cause = f"the model never answers {sides.classes[index]} here"
    doubt = Doubt(cause=cause, action="retrain", fix=f"Retrain: {cause}.")
    return undefined(measure, cause, index).changed(doubts=(doubt,))


def alarm(check: Check, loss: IntervalAt, z: float) -> Check:
    """Return a check as an *alarm*, which guards against a harm that few labels cannot rule out.

    It is silent unless it fails or *sounds*: its estimate is past its limit, and the interval at
    `z` of `loss`, the difference between the two sides, excludes zero.
    """
    if not check.inside and (check.status == "fail" or not (gap := loss(z)).low <= 0 <= gap.high):
        return check
    return check.silenced()


def growth_to_settle(doubts: Sequence[Doubt]) -> tuple[float, float]:
    """Return how many times more rows the platform and the reference need to end all doubts."""
    return (
        max((doubt.growth for doubt in doubts), default=0),
        max((doubt.reference_growth for doubt in doubts), default=0),
    )


def _too_wide(sides: Sides, interval: Interval, limit: float, is_joint: bool) -> Doubt:
    sizes, share = (sides.platform.n, sides.reference.n), interval.reference_share
    here, there = intervals.growth_to_clear(interval, limit, *sizes, sides.widening(is_joint))
    doubt = Doubt(
        growth=here,
        reference_growth=there,
        strata=tuple((1 - share) * each for each in interval.strata),
        reference_strata=tuple(share * each for each in interval.reference_strata),
    )
    needs_unlabelled_rows = math.isinf(here) and intervals.share_from_counts(interval) > 0.5
    return doubt.changed(**_FEW_UNLABELLED) if needs_unlabelled_rows else doubt


def judge(sides: Sides, checks: Iterable[Check]) -> Judgement:
    """Return the status that these checks give together."""
    checks = [check for check in checks if not check.is_silent]
    if failed := [check for check in checks if check.status == "fail"]:
        return Judgement("fail", failed)
    outside = [check for check in checks if not check.inside and not check.stands_alone]
    doubts = [doubt for check in outside or checks for doubt in check.doubts]
    if not doubts:
        return Judgement("pass" if checks else "inconclusive")
    sizes = sides.platform.n, sides.reference.n
    growths = [growth_to_settle(check.doubts) for check in outside] or [growth_to_settle(doubts)]
    here, there = min(((sizes[0] * g, sizes[1] * h) for g, h in growths), key=sum)
    is_hopeless = here + there > max(_HOPELESS_ROWS, 100 * sum(sizes))
    return Judgement("inconclusive", outside, doubts, None if is_hopeless else (here, there))


def round_up(rows: float) -> int:
    """Round a number of rows up to two significant figures."""
    unit = 10 ** max(0, int(math.log10(max(rows, 1))) - 1)
    return math.ceil(rows / unit) * unit


def few_examples(sides: Sides, class_index: int | None = None) -> list[Doubt]:
    """Return a doubt for each side with too few examples of that class, or else of its rarest."""
    doubts, classes = [], sides.judged_classes if class_index is None else [class_index]
    for where, side in _named(sides) if len(classes) else ():
        sizes = side.class_units
        rarest = classes[sizes[classes].argmin()]
        if (count := int(sizes[rarest])) >= MIN_CLASS_EXAMPLES:
            continue
        name, found = sides.classes[rarest], counted(count, "example")
        found = f"examples in {counted(count, 'group')}" if side.groups else found
        needed = f"where {MIN_CLASS_EXAMPLES} are needed"
        doubt = Doubt(cause=f"class {name} has {found} {where}, {needed}")
        if count:
            doubt = _needing(doubt, where, MIN_CLASS_EXAMPLES / count)
        else:
            fix = f"Label at least {MIN_CLASS_EXAMPLES} texts of class {name} {where}: it has none."
            doubt = doubt.changed(action="label", fix=fix)
        own = tuple(float(at == rarest) for at in range(len(sizes)))  # its likely stratum
        doubts.append(doubt.changed(**{"strata" if where == HERE else "reference_strata": own}))
    return doubts


def few_groups(where: str, count: int | None) -> list[Doubt]:
    """Return a doubt if the rows of one side, such as HERE, come in too few groups."""
    if count is None or count >= MIN_GROUPS:
        return []
    doubt = Doubt(cause=f"there are {count:,} of the {MIN_GROUPS} groups needed {where}")
    return [_needing(doubt, where, MIN_GROUPS / count)]


def about_input(
    notices: Iterable[Notice], as_given: Collection[str], where: str = "", gate: str | None = None
) -> list[Doubt]:
    """Return the doubts about input that keep every axis, or `gate` alone, from passing."""
    blocking = blocking_doubts(notices, as_given)
    found = (each for each in blocking if (gate in each.axes if gate else not each.axes))
    return [Doubt(cause=where + d.cause, action=d.action, fix=d.remedies) for d in found]


def with_doubts_of(sides: Sides, checks: Sequence[Check]) -> list[Check]:
    """Return the checks with the doubts that hold for all the checks of these two sides."""
    few = [doubt for where, side in _named(sides) for doubt in few_groups(where, side.groups)]
    return [
        check if check.stands_alone else check.doubting(few).doubting_a_pass(sides.input_doubts)
        for check in checks
    ]


def _named(sides: Sides) -> list[tuple[str, Sizes]]:
    both = [(HERE, sides.platform), (THERE[sides.against], sides.reference)]
    return both[:1] if sides.platform is sides.reference else both


def _needing(doubt: Doubt, where: str, growth: float) -> Doubt:
    if where == HERE:
        return doubt.changed(growth=growth)
    return doubt.changed(growth=1.0, reference_growth=growth)
