"""Intervals in the form that a report stores."""

import numpy as np

from cpfe_ray.result.schema import Estimate
from cpfe_ray.stats import rates
from cpfe_ray.stats.intervals import Interval


def estimate(interval: Interval | str, n: int, note: str | None = None) -> Estimate:
    """A string says why there is no value."""
    if isinstance(interval, str):
        return Estimate(n=n, reason=interval)
    return Estimate(value=interval.value, low=interval.low, high=interval.high, n=n, reason=note)


def class_recalls(confusion: np.ndarray, z: float) -> list[Estimate]:
    found = zip(rates.true_positive_rates(confusion, z), confusion.sum(1).tolist(), strict=True)
    return [estimate(each or "the class has no examples", n) for each, n in found]


def class_precisions(confusion: np.ndarray, z: float) -> list[Estimate]:
    found = zip(rates.precisions(confusion, z), confusion.sum(0).tolist(), strict=True)
    return [estimate(each or "the class is never predicted", n) for each, n in found]
