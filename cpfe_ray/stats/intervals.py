"""Confidence intervals, and how to combine those of two independent samples.

`z` is always the two-sided normal critical value of the wanted level.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import special


class Interval(NamedTuple):
    value: float
    low: float
    high: float
    reference_share: float = 0.0  # of the variance: more platform rows do not shrink it
    # Where a side has unlabelled rows: the shares of its variance that more labels of each
    # predicted class would shrink. The rest comes from the number of rows in all.
    strata: tuple[float, ...] = ()
    reference_strata: tuple[float, ...] = ()


def critical_value(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)


def alpha_in_round(alpha: float, labelling_round: int) -> float:
    """Return the error level for a round of labelling. All rounds after the first share one more
    `alpha`, so labelling until a platform passes at most doubles its chance of a false pass.
    """
    return alpha / max(labelling_round * (labelling_round - 1), 1)


def student(z: float, freedom: float) -> float:
    """The critical value of the same level, for an error that rests on few independent units."""
    return float(-special.stdtrit(freedom, special.ndtr(-z)))


def jeffreys(hits: np.ndarray, trials: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
    """Ends of the interval of a proportion; it holds in the far tails that joint levels reach."""
    tail = special.ndtr(-z)
    a, b = hits + 0.5, trials - hits + 0.5
    low = np.where(hits == 0, 0.0, special.betaincinv(a, b, tail))
    high = np.where(hits == trials, 1.0, 1 - special.betaincinv(b, a, tail))
    return low, high


def proportion(hits: float, trials: float, z: float) -> Interval:
    low, high = jeffreys(np.asarray(hits), np.asarray(trials), z)
    value = hits / trials
    return Interval(value, min(float(low), value), max(float(high), value))


def at_variance(value: float, variance: float, z: float) -> tuple[float, float]:
    """The ends for a proportion of as many trials as would give it this variance."""
    if variance < 1e-15 or not 0 < value < 1:
        return value, value
    trials = value * (1 - value) / variance
    _, low, high, *_ = proportion(value * trials, trials, z)
    # So far out in a tail that SciPy gives no answer, the end is that of the scale.
    return 0.0 if math.isnan(low) else low, 1.0 if math.isnan(high) else high


def unseen_share(rows: float, z: float) -> float:
    """How common a kind of row can be and still be absent from a sample of this size."""
    return z * z / (rows + z * z)


def bounded(value: float, se: float, rows: int, z: float) -> Interval:
    """For a statistic between 0 and 1: Wilson's interval at the sample size that `se` implies."""
    if se < 1e-12 or not 0 < value < 1:
        unseen = unseen_share(rows, z)  # a sample without variation is not certainty
        return Interval(value, value * (1 - unseen), value + (1 - value) * unseen)
    pull = unseen_share(value * (1 - value) / se**2, z)
    centre = value + (0.5 - value) * pull
    half = math.hypot(z * se * (1 - pull), pull / 2)
    return Interval(value, max(0.0, centre - half), min(1.0, centre + half))


def difference(platform: Interval, reference: Interval) -> Interval:
    """Platform minus reference, by recovering each side's variance from its interval (MOVER)."""
    value = platform.value - reference.value
    return Interval(
        value,
        value - math.hypot(platform.value - platform.low, reference.high - reference.value),
        value + math.hypot(platform.high - platform.value, reference.value - reference.low),
        _share(reference.high - reference.low, platform.high - platform.low),
        platform.strata,
        reference.strata,
    )


def log_ratio(platform: Interval, reference: Interval, shared_width: float = 0.0) -> Interval:
    """The log of platform over reference. At most one of the two values may be zero."""
    sides = 0.0, platform.strata, reference.strata
    if platform.value == 0:
        return Interval(-math.inf, -math.inf, _log(platform.high) - _log(reference.low), *sides)
    if reference.value == 0:
        return Interval(math.inf, _log(platform.low) - _log(reference.high), math.inf, *sides)
    return widened(difference(_logged(platform), _logged(reference)), shared_width)


def widened(interval: Interval, width: float) -> Interval:
    """With a further error that comes from the reference's rows."""
    value, low, high, share, *_ = interval
    return interval._replace(
        low=value - math.hypot(value - low, width),
        high=value + math.hypot(high - value, width),
        reference_share=share + (1 - share) * _share(width, (high - low) / 2) if width else share,
    )


def stretched(interval: Interval, factor: float) -> Interval:
    """At another level, where only its ends are known."""
    value, low, high, *_ = interval
    return Interval(value, value - factor * (value - low), value + factor * (high - value))


def negated(interval: Interval) -> Interval:
    return interval._replace(value=0.0 - interval.value, low=-interval.high, high=-interval.low)


def folded(signed: Interval) -> Interval:
    """The interval of the absolute value. Folding last keeps it right near equality."""
    ends = abs(signed.low), abs(signed.high)
    low = 0.0 if signed.low <= 0 <= signed.high else min(ends)
    return signed._replace(value=abs(signed.value), low=low, high=max(ends))


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _logged(interval: Interval) -> Interval:
    return interval._replace(
        value=_log(interval.value), low=_log(interval.low), high=_log(interval.high)
    )


def _share(part: float, other: float) -> float:
    total = part**2 + other**2
    return part**2 / total if 0 < total < math.inf else 0.5
