"""A platform's change since an earlier run, from stored figures, where rows cannot be matched."""

from functools import partial

import numpy as np

from cpfe_ray.baseline.comparison import Unpaired
from cpfe_ray.result.schema import Estimate
from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval, IntervalAt
from cpfe_ray.stats.rates import macro_f1_at, mix_of
from cpfe_ray.stats.summary import Summary


def changes(today: Summary, earlier: Unpaired) -> dict[str, IntervalAt]:
    """Return this run's change in accuracy, ECE, macro F1 and macro AUC, where both runs have them.

    Each change is a function from a critical value to an interval.
    """
    shared = np.flatnonzero(np.minimum(today.class_sizes, earlier.class_sizes))
    pooled = {"accuracy": today.rates.accuracy.interval, "ece": today.calibration.interval}
    return changes_among(today, earlier, shared) | {
        name: partial(_change, now, Interval(*ends), earlier.alpha)
        for name, now in pooled.items()
        if (ends := earlier.performance.ends(name))
    }


def changes_among(today: Summary, earlier: Unpaired, classes: np.ndarray) -> dict[str, IntervalAt]:
    """Return the change in macro F1 and macro AUC since the earlier run, over `classes` alone.

    Today's F1 is weighted to the earlier label mix, so that a change of mix is no regression.
    """
    stored, found = earlier.performance, dict[str, IntervalAt]()

    def stored_mean(whole: Estimate, by_class: list[Estimate]) -> Interval:
        is_whole = len(classes) == np.count_nonzero(earlier.class_sizes)
        parts = [whole] if is_whole else [by_class[earlier.order[index]] for index in classes]
        ends = np.array([(each.value, each.low, each.high) for each in parts], float)
        return Interval(*ends.mean(axis=0).tolist())

    if len(classes) > 1:
        then = stored_mean(stored.macro_auc, stored.class_auc)
        found["macro_auc"] = partial(
            _change, today.macro_auc(classes).interval, then, earlier.alpha
        )
    if len(classes):
        confusion = np.array(stored.confusion)[np.ix_(earlier.order, earlier.order)]
        mix = mix_of(confusion, classes)
        value = macro_f1_at(confusion, mix)
        # The stored interval gives the width, as only it knows how those rows were drawn.
        middle, low, high, *_ = stored_mean(stored.macro_f1, stored.class_f1)
        then = Interval(value, value + low - middle, value + high - middle)
        now = today.rates.macro_f1_at(mix).interval
        found["macro_f1"] = partial(_change, now, then, earlier.alpha)
    return found


def _change(now: IntervalAt, then: Interval, stored_alpha: float, z: float) -> Interval:
    """Return the interval at `z` of today's value minus a stored one, taken as independent.

    `stored_alpha` is the error level at which `then` was computed.
    """
    then = intervals.stretched(then, z / intervals.critical_value(stored_alpha))
    return intervals.difference(now(z), then)
