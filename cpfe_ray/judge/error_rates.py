"""Holds a sample's recall, precision and false flags to those of the sample it is compared with."""

import math
from collections.abc import Sequence

from cpfe_ray.judge.checks import alarm, never_predicted, ratio_or_gap, undefined
from cpfe_ray.judge.doubts import few_examples
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.verdicts import Check
from cpfe_ray.stats.compared_rates import ComparedRate, ComparedRates
from cpfe_ray.stats.differences import ClassChange

TOLERATED_GAP = 0.05  # a rate this close to the other side's is within its limit at any ratio


def recall_check(sides: Sides, rates: ComparedRates, index: int) -> Check:
    """Return the check of one class's recall."""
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
        check.remark = "at the same mix of classes"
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


def _not_much_lower(sides: Sides, name: str, index: int, rate: ComparedRate) -> Check:
    ratios = sides.settings.disparate_impact_min, math.inf
    return ratio_or_gap(sides, name, index, rate, ratios, (-TOLERATED_GAP, math.inf))
