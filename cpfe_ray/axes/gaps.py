"""How each class's rates differ between a platform and the reference."""

import math
from dataclasses import dataclass

import numpy as np

from cpfe_ray.axes.pair import Pair
from cpfe_ray.result.estimates import estimate
from cpfe_ray.result.schema import AdjustedRate, ClassEquity, Estimate
from cpfe_ray.stats import at_mix, intervals, rates
from cpfe_ray.stats.intervals import Interval


@dataclass(frozen=True)
class Impact:
    """A rate of prediction beside another, and the log of their ratio."""

    rate: float
    other: float
    signed: Interval

    @property
    def value(self) -> float:
        """The disparate impact."""
        return rates.disparate_impact(self.rate, self.other) or 0.0


@dataclass(frozen=True)
class ClassGaps:
    """A string says why a value is undefined."""

    raw: Impact | str
    adjusted: Impact | str
    truthful: Impact | str  # the adjusted rate beside the class's true share
    tpr: Interval | str
    fpr: Interval | str


def gaps(pair: Pair, z: float) -> list[ClassGaps]:
    here, there = pair.platform.confusion, pair.reference.confusion
    raw = map(_impact, rates.prediction_rates(here, z), rates.prediction_rates(there, z))
    tpr, fpr = (
        [
            intervals.difference(a, b) if a and b else f"one side has no {rows} of this class"
            for a, b in zip(rate(here, z), rate(there, z), strict=True)
        ]
        for rate, rows in (
            (rates.true_positive_rates, "examples"),
            (rates.false_positive_rates, "rows that are not"),
        )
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
        return estimate(Interval(*map(math.exp, found.signed[:3])), n)

    return AdjustedRate(of_reference=ratio(gap.adjusted), of_truth=ratio(gap.truthful))


def _impact(platform: Interval, other: Interval, shared_width: float = 0.0) -> Impact | str:
    if not (platform.value or other.value):
        return "the class is predicted on neither side"
    return Impact(platform.value, other.value, intervals.log_ratio(platform, other, shared_width))


def _adjusted(pair: Pair, z: float) -> list[list[Impact | str]]:
    """Beside the reference's rates, and beside those of a model that is always right."""
    if reason := pair.unadjustable:
        return [[reason] * len(pair.classes)] * 2
    here, there = pair.platform.confusion, pair.reference.confusion
    mix = pair.reference.class_sizes / pair.reference.n
    ours = at_mix.prediction_rates(here, mix, z)
    others = (
        (there, at_mix.prediction_rates(there, mix, z)),
        (np.diag(pair.reference.class_sizes), [Interval(s, s, s) for s in mix.tolist()]),
    )
    return [
        list(map(_impact, ours, theirs, (z * at_mix.mix_error(here, confusion)).tolist()))
        for confusion, theirs in others
    ]
