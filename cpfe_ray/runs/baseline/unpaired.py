"""A platform's change since an earlier run, from stored figures, where rows cannot be matched."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.runs.baseline.comparison import Unpaired
from cpfe_ray.stats import intervals
from cpfe_ray.stats.differences import ClassChange, ClassChanges
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.intervals import Interval, IntervalAt, Statistic
from cpfe_ray.stats.rates import (
    CLASS_RATES,
    macro_f1_at,
    mix_of,
    precisions_at,
    recalls_or_accuracy,
)
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import Summary


def changes(today: Summary, earlier: Unpaired) -> dict[str, IntervalAt]:
    """Return the change in each headline measure that both runs have, as an interval at any z."""
    shared = np.flatnonzero(np.minimum(today.class_sizes, earlier.class_sizes))
    pooled = {"accuracy": today.rates.accuracy.interval}
    pooled |= {"ece": today.calibration.interval} if today.has_scores else {}
    found = changes_among(today, earlier, shared) | {
        name: partial(_change, now, Interval(*ends), earlier.stored.alpha)
        for name, now in pooled.items()
        if (ends := earlier.stored.estimates[name].ends)
    }
    if today.rates.cells.has_many_classes:
        then = _accuracy_at(earlier, today.rates.mix)
        found["accuracy"] = partial(_change, pooled["accuracy"], then, earlier.stored.alpha)
    return found


def _accuracy_at(earlier: Unpaired, mix: np.ndarray) -> Interval:
    """Return the earlier accuracy at a label mix, with an interval widened for that weighting."""
    stored, own = earlier.stored.estimates["accuracy"].ends, mix_of(earlier.confusion)
    assert stored
    weights = np.divide(mix, own, np.zeros(len(mix)), where=own > 0) + mix[own == 0].sum()
    widened = intervals.stretched(Interval(*stored), float((own * weights**2).sum() ** 0.5))
    return _moved(widened, float((mix * recalls_or_accuracy(earlier.confusion)).sum()))


def changes_among(today: Summary, earlier: Unpaired, classes: np.ndarray) -> dict[str, IntervalAt]:
    """Return the change in those classes' macro AUC, and in their macro F1 at the earlier mix."""
    found = dict[str, IntervalAt]()

    def stored_mean(measure: str) -> Interval:
        parts = [earlier.stored.by_class[measure][earlier.order[index]] for index in classes]
        if len(classes) == np.count_nonzero(earlier.class_sizes):
            parts = [earlier.stored.estimates[f"macro_{measure}"]]
        ends = np.array([(each.value, each.low, each.high) for each in parts], float)
        return Interval(*ends.mean(axis=0).tolist())

    if len(classes) > 1 and today.has_scores and earlier.stored.estimates["macro_auc"].ends:
        auc = today.macro_auc(classes).interval
        found["macro_auc"] = partial(_change, auc, stored_mean("auc"), earlier.stored.alpha)
    if len(classes):
        mix = mix_of(earlier.confusion, classes)
        then = _moved(stored_mean("f1"), macro_f1_at(earlier.confusion, mix))
        now = today.rates.macro_f1_at(mix).interval
        found["macro_f1"] = partial(_change, now, then, earlier.stored.alpha)
    return found


def class_changes(today: Summary, earlier: Unpaired) -> ClassChanges:
    """Return the change in each class's recall and FPR, and in its precision at the earlier mix."""
    shared = np.flatnonzero(np.minimum(today.class_sizes, earlier.class_sizes))
    if not len(shared):
        return {}
    mix, found = mix_of(earlier.confusion, shared), ClassChanges()
    precisions, _ = precisions_at(earlier.confusion, mix)
    for measure, rate in CLASS_RATES.items():
        is_precision = measure == "precision"
        ours = today.rates.precisions_at(mix) if is_precision else today.rates.by_class(rate)
        for index in shared.tolist():
            stored = earlier.stored.by_class[measure][earlier.order[index]]
            if (now := ours[index]) and stored.ends:
                then = Interval(*stored.ends)
                then = _moved(then, float(precisions[index])) if is_precision else then
                found[measure, index] = _class_change(now, then, earlier.stored.alpha)
    both = (index for measure, index in found if measure == "precision")
    return found | {("f1", i): _f1_change(found["recall", i], found["precision", i]) for i in both}


def _f1_change(recall: ClassChange, precision: ClassChange) -> ClassChange:
    """Return a class's change in F1, whose ends take its recall's and precision's at once."""

    def f1(side: int, z: float) -> Interval:
        ends = np.clip([rate.sides[side](z)[:3] for rate in (recall, precision)], 1e-12, 1)
        return Interval(*(2 / (1 / ends).sum(axis=0)).tolist())

    values = f1(0, 1).value, f1(1, 1).value
    return ClassChange(values, lambda z: intervals.difference(f1(0, z), f1(1, z)), ())


def slice_changes(
    today: Iterable[SliceSummary], earlier: Unpaired
) -> dict[SliceName, ClassChanges]:
    """Return the change in each class's recall, for the slices that both runs have."""
    stored = {(s.column, spelling(s.value)): s for s in earlier.stored.slices if s.classes}
    found: dict[SliceName, ClassChanges] = {}
    for each in today:
        if before := stored.get((each.name.column, spelling(each.name.value))):
            found[each.name] = {
                ("recall", index): _class_change(now, Interval(*ends), earlier.stored.alpha)
                for index, now in enumerate(each.rates["recall"])
                if now and (ends := before.classes[earlier.order[index]].recall.ends)
            }
    return found


def _class_change(now: Statistic, then: Interval, stored_alpha: float) -> ClassChange:
    difference = partial(_change, now.interval, then, stored_alpha)
    sides = now.interval, partial(_at_level, then, stored_alpha)
    return ClassChange((now.value, then.value), difference, sides)


def _moved(stored: Interval, value: float) -> Interval:
    """Return an interval around `value` as wide as a stored one, which alone knows the design."""
    return Interval(value, value + stored.low - stored.value, value + stored.high - stored.value)


def _change(now: IntervalAt, then: Interval, stored_alpha: float, z: float) -> Interval:
    """Return the interval at `z` of today's value minus a stored one, taken as independent."""
    return intervals.difference(now(z), _at_level(then, stored_alpha, z))


def _at_level(stored: Interval, stored_alpha: float, z: float) -> Interval:
    """Return an interval that was computed at the error level `stored_alpha` as it is at `z`."""
    return intervals.stretched(stored, z / intervals.critical_value(stored_alpha))
