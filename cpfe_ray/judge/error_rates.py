"""Holds a sample's recall, precision and false flags to those of the sample it is compared with."""

import math
from collections.abc import Iterator, Sequence

from cpfe_ray.judge.checks import alarm, few_examples, never_predicted, ratio_or_gap, undefined
from cpfe_ray.judge.sides import Sides
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.runs.verdicts import Check
from cpfe_ray.stats.compared_rates import ComparedRate, ComparedRates
from cpfe_ray.stats.differences import ClassChange
from cpfe_ray.stats.intervals import IntervalAt

_SAME_MIX = "at the same mix of classes"
TOLERATED_GAP = 0.05  # a rate this close to the other side's is within its limit at any ratio


def accuracy_check(sides: Sides, accuracy: ComparedRate) -> Check:
    check = _not_much_lower(sides, "adjusted_accuracy", None, accuracy)
    return check.changed(remark=remark_on_mix(sides))


def remark_on_mix(sides: Sides) -> str:
    """Return the words that say whether two sides' accuracies are over the same classes."""
    sizes = sides.platform.class_sizes
    is_lacking = sizes[sides.reference.class_sizes == 0].sum() > sizes.sum() / 2
    return "though the two have mostly different classes" if is_lacking else _SAME_MIX


def class_checks(
    sides: Sides, rates: ComparedRates, classes: Sequence[int]
) -> Iterator[tuple[Check, IntervalAt]]:
    """Yield each check of these classes' rates, with the difference between its two sides."""
    for index in classes:
        if recall := rates.recall_for_alarms[index]:
            yield recall_check(sides, rates, index), recall.difference
    if fpr := rates.fpr[sides.positive or 0]:
        for check in false_flag_alarm(sides, rates.fpr, sides.alarm_z(1)):
            yield check, fpr.difference
    # A precision that weights a rare class up is too unsure to sound by itself.
    is_sound = (sides.platform.class_units[list(classes)] >= MIN_CLASS_EXAMPLES).all()
    # One class has no precision to judge. For a slice, `classes` may omit some that it has.
    has_several = len(classes) > 1 or sum(map(bool, rates.recall)) > 1
    for index in classes if has_several else ():
        precision = rates.precision[index] if is_sound or sides.has_many_classes else None
        if compared := precision or rates.recall[index]:
            yield from ((c, compared.difference) for c in precision_check(sides, rates, index))


def rate_alarm(sides: Sides, check: Check, loss: IntervalAt, z: float) -> Check:
    """Return the check of a rate as an alarm that sounds at `z`."""
    # With weights or groups, one or two rows can get an interval that is far too narrow.
    designed = (side for side in (sides.platform, sides.reference) if side.sampling)
    sizes = (side.class_sizes[check.class_index] for side in designed)
    is_unsure = check.class_index is not None and any(n < MIN_CLASS_EXAMPLES for n in sizes)
    return check.silenced() if is_unsure and check.status != "fail" else alarm(check, loss, z)


def recall_check(sides: Sides, rates: ComparedRates, index: int) -> Check:
    few = few_examples(sides, index)
    if (recall := rates.recall[index]) is None:
        return undefined("recall_ratio", "one side has no examples", index).doubting(few)
    return _not_much_lower(sides, "recall", index, recall).doubting_a_pass(few)


def precision_check(sides: Sides, rates: ComparedRates, index: int) -> list[Check]:
    """Return the check of one class's precision, unless it has none to be held to."""
    if rates.recall[index] is None:
        return []
    if precision := rates.precision[index]:
        check = _not_much_lower(sides, "precision", index, precision)
        check.remark = _SAME_MIX
    elif index in rates.never_predicted:
        check = never_predicted(sides, "precision_ratio", index)
    else:
        return []
    return [check.doubting_a_pass(few_examples(sides, index))]


def false_flag_alarm(
    sides: Sides,
    by_class: Sequence[ComparedRate | ClassChange | None],
    z: float,
    gap: float = TOLERATED_GAP,
) -> list[Check]:
    """Return the alarm, if any, on the positive class's FPR: `fpr_ratio_max` times, and `gap` more.

    `z` is the critical value at which it sounds.
    """
    index, limit = sides.positive, sides.settings.fpr_ratio_max
    if index is None or limit is None or (fpr := by_class[index]) is None:
        return []
    check = ratio_or_gap(sides, "fpr", index, fpr, (0, limit), (-math.inf, gap))
    return [alarm(check, fpr.difference, z)]


def _not_much_lower(sides: Sides, name: str, index: int | None, rate: ComparedRate) -> Check:
    ratios = sides.settings.disparate_impact_min, math.inf
    return ratio_or_gap(sides, name, index, rate, ratios, (-TOLERATED_GAP, math.inf))
