"""How a value, its intervals and a limit become a status, and how many rows would settle it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cpfe_ray.axes.pair import Pair
from cpfe_ray.errors import counted
from cpfe_ray.notice import NoPass
from cpfe_ray.result.schema import Action, Status
from cpfe_ray.stats import rows_needed
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.sampling import Sampling
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES, MIN_GROUPS, Summary, independent_examples

_HOPELESS_ROWS = 10**6


class Todo(NamedTuple):
    action: Action
    text: str


@dataclass(frozen=True)
class Doubt:
    """Why a check is unsettled, and how many times each side's rows would settle it."""

    text: str
    growth: float = math.inf
    reference_growth: float = 1.0
    todo: Todo | None = None  # where more of the same rows would not
    is_noise: bool = False  # few rows alone could put the estimate outside
    # On a side with unlabelled rows: how much of it is due to each predicted class's few labels.
    strata: Sequence[float] = ()
    reference_strata: Sequence[float] = ()


@dataclass(frozen=True)
class Check:
    """Without doubts it is settled: a pass if its estimate is inside the limit, or a failure."""

    inside: bool
    doubts: Sequence[Doubt] = ()
    trouble: str = ""  # what being outside means, in plain words
    on_reference: str = ""  # the same of the reference, where that misses the limit too
    todo: Todo | None = None  # where it fails, if a refit or retraining is not the answer
    is_certain: bool = False  # however the rows were drawn

    @property
    def growth(self) -> tuple[float, float]:
        return (
            max((doubt.growth for doubt in self.doubts), default=0),
            max((doubt.reference_growth for doubt in self.doubts), default=0),
        )

    @property
    def has_failed(self) -> bool:
        return not self.inside and not self.doubts

    def doubting(self, doubts: Sequence[Doubt]) -> "Check":
        """Return this check with doubts that keep it from both passing and failing."""
        return self if self.is_certain else replace(self, doubts=[*doubts, *self.doubts])

    def doubting_a_pass(self, doubts: Sequence[Doubt]) -> "Check":
        """Return this check with doubts that keep it from passing. A failure stays a failure."""
        return self if self.has_failed else self.doubting(doubts)

    def meaning(self, trouble: str, on_reference: str = "") -> "Check":
        return replace(self, trouble=trouble, on_reference=on_reference)


def held(
    pair: Pair,
    what: str,
    measure: Callable[[float], Interval],
    lower: float = -math.inf,
    upper: float = math.inf,
    show: Callable[[float], str] = "{:.3f}".format,
) -> Check:
    """`measure` gives the interval at a z. The shown one settles a pass, the joint a failure."""
    interval = measure(pair.z)
    inside = lower <= interval.value <= upper
    if not inside:
        interval = measure(pair.joint_z)
    low, high = interval.low, interval.high
    reached = (low < lower, high > upper) if inside else (low < lower < high, low < upper < high)
    crossed = [
        limit for limit, is_reached in zip((lower, upper), reached, strict=True) if is_reached
    ]
    if not crossed:
        return Check(inside)
    text = f"{what} could be anywhere from {show(low)} to {show(high)}"
    text += "" if inside else " (a joint interval)"
    return Check(
        inside,
        [_doubt(pair, text, interval, limit, pair.widening(not inside)) for limit in crossed],
    )


def either(*checks: Check) -> Check:
    """Inside if any of them is."""
    if inside := [check for check in checks if check.inside]:
        return min(inside, key=lambda check: sum(check.growth))
    return Check(False, [doubt for check in checks for doubt in check.doubts])


def undefined(what: str, reason: str, todo: Todo | None = None) -> Check:
    return Check(True, [Doubt(f"{what} is undefined, as {reason}", todo=todo)])


def few_examples(pair: Pair, classes: Sequence[int] | None = None) -> list[Doubt]:
    return [
        doubt
        for side, summary in _sides(pair)
        for doubt in too_few_examples(pair, side, summary.class_sizes, summary.sampling, classes)
    ]


def too_few_examples(
    pair: Pair,
    side: str,
    sizes: np.ndarray,
    sampling: Sampling | None,
    classes: Sequence[int] | None = None,
) -> list[Doubt]:
    by_group = sampling.class_groups if sampling else None
    sizes = independent_examples(sizes, sampling)
    rarest = int(sizes.argmin()) if classes is None else min(classes, key=lambda c: sizes[c])
    size, name = int(sizes[rarest]), pair.classes[rarest]
    if size >= MIN_CLASS_EXAMPLES:
        return []
    found = (
        counted(size, "example") if by_group is None else f"examples in {counted(size, 'group')}"
    )
    text = f"class {name} has {found} {side}, where {MIN_CLASS_EXAMPLES} are needed"
    own = [float(index == rarest) for index in range(len(sizes))]  # its likeliest stratum
    if size == 0:
        todo = f"Label at least {MIN_CLASS_EXAMPLES} texts of class {name} {side}: it has none."
        doubt = Doubt(text, todo=Todo("label", todo))
    else:
        doubt = _short_of(text, MIN_CLASS_EXAMPLES / size, side)
    return [replace(doubt, strata=own) if side == "here" else replace(doubt, reference_strata=own)]


def few_groups(pair: Pair) -> list[Doubt]:
    return [doubt for side, each in _sides(pair) for doubt in too_few_groups(each.groups, side)]


def too_few_groups(count: int | None, side: str) -> list[Doubt]:
    if count is None or count >= MIN_GROUPS:
        return []
    text = f"there are {count:,} of the {MIN_GROUPS} groups needed {side}"
    return [_short_of(text, MIN_GROUPS / count, side)]


def _sides(pair: Pair) -> list[tuple[str, Summary]]:
    sides = [("here", pair.platform), ("on the reference", pair.reference)]
    return sides[:1] if pair.is_reference else sides


def _short_of(text: str, growth: float, side: str) -> Doubt:
    return Doubt(text, growth) if side == "here" else Doubt(text, 1.0, growth)


@dataclass(frozen=True)
class Outlook:
    """What some checks say together. One failure settles them; a pass needs every one settled."""

    status: Status
    outside: list[Check]  # the settled failures or, without any, the checks that lean that way
    doubts: list[Doubt]
    rows: tuple[float, float] | None = None  # here and on the reference, where rows would settle it

    @property
    def obstacle(self) -> Doubt | None:
        """What keeps more of the same rows from settling it."""
        return None if self.rows else next((doubt for doubt in self.doubts if doubt.todo), None)

    @classmethod
    def of(cls, pair: Pair, checks: Sequence[Check]) -> "Outlook":
        if few := few_groups(pair):
            checks = [check.doubting(few) for check in checks]
        outside = [check for check in checks if not check.inside]
        if failed := [check for check in outside if check.has_failed]:
            return cls("fail", failed, [])
        doubts = [doubt for check in outside or checks for doubt in check.doubts]
        if pair.obstacles and not all(check.is_certain for check in checks):
            obstacles = [_obstacle(pair, each) for each in pair.obstacles]
            return cls("inconclusive", outside, [*obstacles, *doubts])
        if not doubts:
            return cls("pass" if checks else "inconclusive", [], [])
        sizes = pair.platform.n, pair.reference.n
        needs = [check.growth for check in outside] or [Check(True, doubts).growth]
        here, there = min(((sizes[0] * g, sizes[1] * h) for g, h in needs), key=sum)
        is_hopeless = here + there > max(_HOPELESS_ROWS, 100 * sum(sizes))
        return cls("inconclusive", outside, doubts, None if is_hopeless else (here, there))


def _obstacle(pair: Pair, doubt: NoPass) -> Doubt:
    where = f"on {doubt.platform}, " * (doubt.platform == pair.reference_name)
    return Doubt(where + doubt.cause, todo=Todo(doubt.action, doubt.remedies))


def round_up(rows: float) -> int:
    """To two significant figures."""
    unit = 10 ** max(0, int(math.log10(max(rows, 1))) - 1)
    return math.ceil(rows / unit) * unit


def _doubt(pair: Pair, text: str, interval: Interval, limit: float, widening: float) -> Doubt:
    share = interval.reference_share
    here = [(1 - share) * each for each in interval.strata]
    there = [share * each for each in interval.reference_strata]
    sizes = pair.platform.n, pair.reference.n
    doubt = Doubt(text, *rows_needed.growth(interval, limit, *sizes, widening))
    if math.isinf(doubt.growth) and rows_needed.from_counts(interval) > 0.5:
        todo = Todo(
            "label",
            "Add unlabelled rows, here or on the reference: labels alone would not settle it.",
        )
        doubt = replace(doubt, todo=todo)
    return replace(doubt, strata=here, reference_strata=there)
