"""Estimates how many more labelled rows would settle a check whose interval holds its limit."""

import math

from cpfe_ray.stats.intervals import Interval


def growth(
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
    if fixed := from_counts(interval):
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


def from_counts(interval: Interval) -> float:
    """Return the share of an interval's variance that only more unlabelled rows would shrink."""
    here, there = (1 - sum(each or [1]) for each in (interval.strata, interval.reference_strata))
    return max((1 - interval.reference_share) * here + interval.reference_share * there, 0.0)
