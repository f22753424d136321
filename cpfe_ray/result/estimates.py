"""Intervals in the form that a report stores."""

import numpy as np

from cpfe_ray.result.schema import Estimate
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.rates import PRECISION, RECALL, Rates


def estimate(interval: Interval | str, n: int, note: str | None = None) -> Estimate:
    """A string says why there is no value."""
    if isinstance(interval, str):
        return Estimate(n=n, reason=interval)
    return Estimate(value=interval.value, low=interval.low, high=interval.high, n=n, reason=note)


def class_recalls(rates: Rates, examples: np.ndarray, z: float) -> list[Estimate]:
    found = zip(rates.by_class(RECALL, z), examples.tolist(), strict=True)
    return [estimate(each or "the class has no examples", n) for each, n in found]


def class_precisions(rates: Rates, answers: np.ndarray, z: float) -> list[Estimate]:
    found = zip(rates.by_class(PRECISION, z), answers.tolist(), strict=True)
    return [estimate(each or "the class is never predicted", n) for each, n in found]
