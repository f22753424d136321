"""The reasons why a check can be unsettled, each as a record of its facts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cpfe_ray.judge.sides import Sides
from cpfe_ray.notice import NoPass
from cpfe_ray.runs.schema import Action
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.sampling import MIN_GROUPS, Sampling
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES, Sizes, independent_examples

Side = Literal["platform", "reference", "baseline"]


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """A reason why a check is unsettled, with what would settle it."""

    growth: float = math.inf  # how many times its labelled rows the platform would need
    reference_growth: float = 1.0
    remedy: Action | None = None  # set where more of the same rows would not help
    # On a side with unlabelled rows: the share of the doubt that comes from each stratum's labels.
    strata: Sequence[float] = ()
    reference_strata: Sequence[float] = ()


@dataclass(frozen=True)
class WideInterval(Doubt):
    """The interval that has to decide a check lies on both sides of its limit."""

    measure: str
    class_index: int | None
    interval: Interval
    is_joint: bool


@dataclass(frozen=True)
class Undefined(Doubt):
    """The measure that a check is about has no value."""

    measure: str
    class_index: int | None
    reason: str


@dataclass(frozen=True)
class FewExamples(Doubt):
    """A class has too few examples on one side for its intervals to be trusted."""

    side: Side
    class_index: int
    count: int
    counts_groups: bool


@dataclass(frozen=True)
class FewGroups(Doubt):
    """One side has too few groups of rows for any interval to be trusted."""

    side: Side
    count: int


@dataclass(frozen=True)
class SmallSlices(Doubt):
    """Every slice has too few examples of each class, or too few groups, to be judged."""


@dataclass(frozen=True)
class UnsettledDrift(Doubt):
    """The platform's rows cannot tell whether it has drifted. More labels would not help."""


@dataclass(frozen=True)
class ClusteredErrors(Doubt):
    """Errors may come in groups, and there are too few groups to show that they are rare."""

    groups: int
    measure: str
    class_index: int


@dataclass(frozen=True)
class FewRows(Doubt):
    """The platform has too few rows, and too rare a class, for its ECE to be trusted."""

    rarest_class_size: int


@dataclass(frozen=True)
class CalibrationNoise(Doubt):
    """A perfectly calibrated model could show an ECE as high as the platform's."""

    ceiling: float
    is_ordinary: bool  # it could do so even without the correction for many checks


@dataclass(frozen=True)
class RatesDisagree(Doubt):
    """A class's raw and adjusted disparate impacts lie on opposite sides of the limit."""

    class_index: int


@dataclass(frozen=True)
class FewTexts(Doubt):
    """Saliency was measured on too few texts of some class."""


@dataclass(frozen=True)
class NoOverlap(Doubt):
    """Some classes have no top tokens on one side, so their overlap cannot be measured."""

    classes: Sequence[int]


@dataclass(frozen=True)
class OverlapByChance(Doubt):
    """Two random halves of the same texts could have as low an overlap of top tokens."""

    p_value: float


@dataclass(frozen=True)
class InputInDoubt(Doubt):
    """One side's input is doubtful in a way that allows a failure but no pass."""

    notice: NoPass


@dataclass(frozen=True)
class WithoutPairing(Doubt):
    """A doubt that more labels may not settle, as the earlier run's rows could not be matched.

    More labels would narrow today's interval, but not the one that the earlier run stored.
    """

    doubt: Doubt
    how_to_pair: str


def few_examples(sides: Sides, class_index: int | None = None) -> list[Doubt]:
    """Return a doubt for each side with too few examples of `class_index`, or of any if None."""
    return [
        doubt
        for side, each in _named(sides)
        for doubt in few_examples_on(side, each.class_sizes, each.sampling, class_index)
    ]


def few_examples_on(
    side: Side, sizes: np.ndarray, sampling: Sampling | None, class_index: int | None = None
) -> list[Doubt]:
    """Return a doubt if that class, or else the rarest, has too few independent examples."""
    sizes = independent_examples(sizes, sampling)
    rarest = int(sizes.argmin()) if class_index is None else class_index
    if (count := int(sizes[rarest])) >= MIN_CLASS_EXAMPLES:
        return []
    doubt: Doubt = FewExamples(side, rarest, count, bool(sampling and sampling.groups))
    if count:
        doubt = _needing(doubt, side, MIN_CLASS_EXAMPLES / count)
    else:
        doubt = replace(doubt, remedy="label")
    own = [float(index == rarest) for index in range(len(sizes))]  # its likeliest stratum
    if side == "platform":
        return [replace(doubt, strata=own)]
    return [replace(doubt, reference_strata=own)]


def few_groups(sides: Sides) -> list[Doubt]:
    """Return a doubt for each side whose rows come in too few groups."""
    return [doubt for side, each in _named(sides) for doubt in few_groups_on(side, each.groups)]


def few_groups_on(side: Side, count: int | None) -> list[Doubt]:
    if count is None or count >= MIN_GROUPS:
        return []
    return [_needing(FewGroups(side, count), side, MIN_GROUPS / count)]


def _named(sides: Sides) -> list[tuple[Side, Sizes]]:
    if sides.is_reference:
        return [("platform", sides.platform)]
    return [("platform", sides.platform), ("reference", sides.reference)]


def _needing(doubt: Doubt, side: Side, growth: float) -> Doubt:
    """Return the doubt as one that `growth` times that side's rows would settle."""
    if side == "platform":
        return replace(doubt, growth=growth)
    return replace(doubt, growth=1.0, reference_growth=growth)
