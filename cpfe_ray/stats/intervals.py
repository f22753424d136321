"""Confidence intervals and their combinations. `z` is always a two-sided normal critical value."""

import math
from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import special


class Interval(NamedTuple):
    """An estimate with the ends of its confidence interval, and where its variance comes from."""

    value: float
    low: float
    high: float
    reference_share: float = 0.0  # the share of the variance that comes from the reference's rows
    # Where a side has unlabelled rows: the shares of its variance that more labels of each
    # predicted class would shrink. The rest comes from the number of rows in all.
    strata: tuple[float, ...] = ()
    reference_strata: tuple[float, ...] = ()


IntervalAt = Callable[[float], Interval]  # gives a measure's interval at a critical value


class Statistic(NamedTuple):
    """An estimate between 0 and 1, with all that its interval at any level needs."""

    value: float
    variance: float
    freedom: float  # the variance's degrees of freedom
    step_down: float  # how far one more row of the worst kind would lower the value
    step_up: float
    strata: tuple[float, ...] = ()  # as in Interval
    # The error's third moment over its variance, less that of a proportion with this value.
    excess_skew: float = 0.0

    def interval(self, z: float) -> Interval:
        """Return Jeffreys' interval at the sample size that the variance implies.

        One end moves out if the error is more skewed than a proportion's. Both reach at least as
        far as rows of a kind that went unseen could move the value, so even a sample without
        variation gets an interval of some width.
        """
        value = self.value
        low, high = _ends_at_variance(value, self.variance, student(z, self.freedom))
        shift = (2 * z * z + 1) / 6 * self.excess_skew  # the Cornish-Fisher term
        low = min(low + min(shift, 0), value - _unseen_move(self.step_down, value, z))
        high = max(high + max(shift, 0), value + _unseen_move(self.step_up, 1 - value, z))
        return Interval(value, max(low, 0.0), min(high, 1.0), strata=self.strata)


def excess_skew(value: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return a Statistic's `excess_skew`, given the second and third moments of its error."""
    of_proportion = (1 - 2 * value) * second / np.maximum(value * (1 - value), 1e-300)
    is_defined = (second > 1e-15) & (value > 0) & (value < 1)
    return np.where(is_defined, third / np.maximum(second, 1e-15) - of_proportion, 0)


def critical_value(alpha: float) -> float:
    """Return the two-sided normal critical value for an error level."""
    return -NormalDist().inv_cdf(alpha / 2)


def alpha_in_round(alpha: float, labelling_round: int) -> float:
    """Return the error level for a round of labelling. All rounds after the first share one more
    `alpha`, so labelling until a platform passes at most doubles its chance of a false pass.
    """
    return alpha / max(labelling_round * (labelling_round - 1), 1)


@lru_cache(maxsize=64)
def student(z: float, freedom: float) -> float:
    """Return Student's critical value at the same level as the normal one, `z`."""
    return float(-special.stdtrit(freedom, special.ndtr(-z)))


def proportion(hits: float, trials: float, z: float) -> Interval:
    """Return Jeffreys' interval of a proportion, which holds even far out in the tails."""
    value, tail = hits / trials, special.ndtr(-z)
    a, b = hits + 0.5, trials - hits + 0.5
    low = 0.0 if hits == 0 else float(special.betaincinv(a, b, tail))
    high = 1.0 if hits == trials else 1 - float(special.betaincinv(b, a, tail))
    return Interval(value, min(low, value), max(high, value))


@lru_cache(maxsize=4096)  # the reference's intervals are asked for again with every platform
def _ends_at_variance(value: float, variance: float, z: float) -> tuple[float, float]:
    """Return the interval's ends for a proportion of as many trials as give it this variance."""
    if variance < 1e-15 or not 0 < value < 1:
        return value, value
    trials = value * (1 - value) / variance
    _, low, high, *_ = proportion(value * trials, trials, z)
    # So far out in a tail that SciPy gives no answer, the end is that of the scale.
    return 0.0 if math.isnan(low) else low, 1.0 if math.isnan(high) else high


def unseen_share(rows: float, z: float) -> float:
    """Return the largest share that a kind of row could plausibly have if `rows` rows show none."""
    return z * z / (rows + z * z)


def exact_unseen_share(rows: float, z: float) -> float:
    """Return `unseen_share` by the exact binomial bound, which is the wider one for few rows."""
    return 1 - (math.erfc(z / math.sqrt(2)) / 2) ** (1 / rows)


def difference(platform: Interval, reference: Interval, correlation: float = 0.0) -> Interval:
    """Return platform minus reference from the sides' intervals and errors' correlation (MOVER)."""

    def margin(ours: float, theirs: float) -> float:
        shared = correlation * theirs if math.isfinite(theirs) else 0.0
        return math.hypot(ours - shared, theirs * math.sqrt(1 - correlation**2))

    value = platform.value - reference.value
    return Interval(
        value,
        value - margin(platform.value - platform.low, reference.high - reference.value),
        value + margin(platform.high - platform.value, reference.value - reference.low),
        _share(reference.high - reference.low, platform.high - platform.low),
        platform.strata,
        reference.strata,
    )


def log_ratio(platform: Interval, reference: Interval, correlation: float = 0.0) -> Interval:
    """Return the interval of log(platform / reference). At most one of the values may be zero."""
    sides = 0.0, platform.strata, reference.strata
    if platform.value == 0:
        return Interval(-math.inf, -math.inf, _log(platform.high) - _log(reference.low), *sides)
    if reference.value == 0:
        return Interval(math.inf, _log(platform.low) - _log(reference.high), math.inf, *sides)
    return difference(_logged(platform), _logged(reference), correlation)


def stretched(interval: Interval, factor: float) -> Interval:
    """Return the interval with each end `factor` times as far from the value."""
    value, low, high, *_ = interval
    return Interval(value, value - factor * (value - low), value + factor * (high - value))


def negated(interval: Interval) -> Interval:
    return interval._replace(value=0.0 - interval.value, low=-interval.high, high=-interval.low)


def folded(signed: Interval) -> Interval:
    """Return the interval of the absolute value, which starts at 0 if the signed one holds 0."""
    ends = abs(signed.low), abs(signed.high)
    low = 0.0 if signed.low <= 0 <= signed.high else min(ends)
    return signed._replace(value=abs(signed.value), low=low, high=max(ends))


def _unseen_move(step: float, room: float, z: float) -> float:
    """Return how far unseen rows could move a value that one such row moves by `step`.

    `room` is the distance from the value to the end of its scale, which the move never passes.
    """
    if step <= 0 or room <= 0:
        return 0.0
    rows = room / step
    return room * max(unseen_share(rows, z), exact_unseen_share(rows, z))


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _logged(interval: Interval) -> Interval:
    value, low, high = map(_log, interval[:3])
    return interval._replace(value=value, low=low, high=high)


def _share(part: float, other: float) -> float:
    """Return part² / (part² + other²), the first error's share of the variance, or else 0.5."""
    total = part**2 + other**2
    return part**2 / total if 0 < total < math.inf else 0.5


def growth_to_clear(
    interval: Interval, limit: float, rows: int, reference_rows: int, widening: float = 1.0
) -> tuple[float, float]:
    """Return the factors by which the platform's and the reference's rows must grow.

    They are those that bring the interval clear of `limit` with the fewest rows in all. Each side's
    part of the variance shrinks with its own rows. `widening` is how many times wider the interval
    will be by then, for the same rows, as its level will be stricter.
    """
    value, low, high, share, *_ = interval
    end = high if limit > value else low
    if math.isinf(value):  # the log of a rate of zero, whose interval shrinks with the rows
        times = 2 * widening**2 * math.exp(min(abs(end - limit), 50))
        return (times, 1.0) if value < 0 else (1.0, times)
    if math.isinf(end) or limit == value:
        return math.inf, 1.0
    factor = (widening * (end - value) / (limit - value)) ** 2
    if fixed := share_from_counts(interval):
        if factor * fixed >= 1:
            return math.inf, 1.0
        share *= sum(interval.reference_strata or [1]) / (1 - fixed)
        factor, share = factor * (1 - fixed) / (1 - factor * fixed), min(share, 1.0)
    cost = factor * (math.sqrt((1 - share) * rows) + math.sqrt(share * reference_rows))
    here, there = cost * math.sqrt((1 - share) / rows), cost * math.sqrt(share / reference_rows)
    if there <= 1:
        return factor * (1 - share) / (1 - share * factor), 1.0
    if here <= 1:
        return 1.0, factor * share / (1 - (1 - share) * factor)
    return here, there


def share_from_counts(interval: Interval) -> float:
    """Return the share of an interval's variance that only more unlabelled rows would shrink."""
    here, there = (1 - sum(each or [1]) for each in (interval.strata, interval.reference_strata))
    return max((1 - interval.reference_share) * here + interval.reference_share * there, 0.0)
