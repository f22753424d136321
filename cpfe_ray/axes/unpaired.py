"""A platform against an earlier run's stored figures, where their rows cannot be matched."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.performance import headline
from cpfe_ray.baseline.comparison import Unpaired
from cpfe_ray.result.schema import Estimate
from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.rates import Rates

Measures = dict[str, Callable[[float], Interval]]  # each gives its interval at a critical value


def earlier_sizes(met: Unpaired) -> np.ndarray:
    return np.array([each.n for each in met.performance.class_auc])[met.order]


def differences(pair: Pair, met: Unpaired) -> Measures:
    """Return today minus the earlier run in each headline measure that both have."""
    now = headline(pair.platform, pair.z)
    shared = np.flatnonzero(np.minimum(pair.platform.class_sizes, earlier_sizes(met)))
    return differences_among(pair, met, shared) | {
        name: partial(_combined, pair, met, now[name], Interval(*ends))
        for name in ("accuracy", "ece")
        if (ends := met.performance.ends(name))
    }


def differences_among(pair: Pair, met: Unpaired, classes: np.ndarray) -> Measures:
    """Return the change in macro F1 and macro AUC since the earlier run, over `classes` alone.

    Today's F1 is weighted to the earlier label mix, so that a change of mix is no regression.
    """
    stored, found = met.performance, Measures()

    def earlier(whole: Estimate, by_class: list[Estimate]) -> Interval:
        is_whole = len(classes) == np.count_nonzero(earlier_sizes(met))
        parts = [whole] if is_whole else [by_class[met.order[index]] for index in classes]
        ends = np.array([(each.value, each.low, each.high) for each in parts], float)
        return Interval(*ends.mean(axis=0).tolist())

    if len(classes) > 1:
        now = pair.platform.aucs.interval(classes, pair.z)
        then = earlier(stored.macro_auc, stored.class_auc)
        found["macro_auc"] = partial(_combined, pair, met, now, then)
    if len(classes):
        rates = Rates(np.array(stored.confusion)[np.ix_(met.order, met.order)])
        now = pair.platform.rates.f1_among(classes, rates.mix, pair.z)
        value = rates.f1_among(classes, rates.mix, pair.z).value
        # The stored interval gives the width, as only it knows how those rows were drawn.
        middle, low, high, *_ = earlier(stored.macro_f1, stored.class_f1)
        then = Interval(value, value + low - middle, value + high - middle)
        found["macro_f1"] = partial(_combined, pair, met, now, then)
    return found


def _combined(pair: Pair, met: Unpaired, now: Interval, then: Interval, z: float) -> Interval:
    """Combine the two runs' own intervals, as those of independent samples."""
    then = intervals.stretched(then, z / intervals.critical_value(met.alpha))
    return intervals.difference(intervals.stretched(now, z / pair.z), then)
