"""How each class's rates differ between a platform and the reference."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from cpfe_ray.axes.pair import Pair
from cpfe_ray.result.estimates import estimate
from cpfe_ray.result.schema import AdjustedRate, ClassEquity, Estimate
from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.rates import FALSE_POSITIVES, PREDICTED, RECALL, Rate, disparate_impact


@dataclass(frozen=True)
class Impact:
    """A rate of prediction beside another, and the log of their ratio."""

    rate: float
    other: float
    signed: Interval

    @property
    def value(self) -> float:
        """The disparate impact."""
        return disparate_impact(self.rate, self.other) or 0.0


@dataclass(frozen=True)
class ClassGaps:
    """A string says why a value is undefined."""

    raw: Impact | str
    adjusted: Impact | str
    truthful: Impact | str  # the adjusted rate beside the class's true share
    tpr: Interval | str
    fpr: Interval | str


def gaps(pair: Pair, z: float) -> list[ClassGaps]:
    def both(kind: Rate) -> Iterator[tuple[Any, Any]]:
        here, there = (side.rates.by_class(kind, z) for side in (pair.platform, pair.reference))
        return zip(here, there, strict=True)

    raw = starmap(_impact, both(PREDICTED))
    tpr, fpr = (
        [
            intervals.difference(a, b) if a and b else f"one side has no {rows} of this class"
            for a, b in both(kind)
        ]
        for kind, rows in ((RECALL, "examples"), (FALSE_POSITIVES, "rows that are not"))
    )
    return list(map(ClassGaps, raw, *_adjusted(pair, z), tpr, fpr))


def class_equity(gap: ClassGaps, size: int, n: int) -> ClassEquity:
    def impact(found: Impact | str) -> Estimate:
        if isinstance(found, str):
            return estimate(found, n)
        log = intervals.folded(found.signed)
        return estimate(Interval(found.value, math.exp(-log.high), math.exp(-log.low)), n)

    def absolute(found: Interval | str, rows: int) -> Estimate:
        return estimate(found if isinstance(found, str) else intervals.folded(found), rows)

    return ClassEquity(
        disparate_impact=impact(gap.raw),
        equalized_odds=absolute(gap.tpr, size),
        fpr_gap=absolute(gap.fpr, n - size),
        disparate_impact_adjusted=impact(gap.adjusted),
    )


def adjusted_rate(gap: ClassGaps, n: int) -> AdjustedRate:
    def ratio(found: Impact | str) -> Estimate:
        if isinstance(found, str):
            return estimate(found, n)
        if math.isinf(found.signed.high):
            return estimate("the rate to compare with could be zero", n)
        value, low, high = map(math.exp, found.signed[:3])
        return estimate(Interval(value, low, high), n)

    return AdjustedRate(of_reference=ratio(gap.adjusted), of_truth=ratio(gap.truthful))


def _impact(platform: Interval, other: Interval, shared_width: float = 0.0) -> Impact | str:
    if not (platform.value or other.value):
        return "the class is predicted on neither side"
    return Impact(platform.value, other.value, intervals.log_ratio(platform, other, shared_width))


def _adjusted(pair: Pair, z: float) -> list[list[Impact | str]]:
    """Beside the reference's rates, and beside those of a model that is always right."""
    if reason := pair.unadjustable:
        return [[reason] * len(pair.classes)] * 2
    here, there = pair.platform.rates, pair.reference.rates
    ours = here.predicted_at(there.mix, z)
    return [
        [_impact(rate, *yardstick) for rate, yardstick in zip(ours, theirs, strict=True)]
        for theirs in zip(*there.yardsticks(here, z), strict=True)
    ]
