"""Holds a sample's recall, precision and false flags to those of the sample it is compared with."""

import math

from cpfe_ray.judge.checks import alarm, either, never_predicted, ratio_and_gap, undefined
from cpfe_ray.judge.doubts import few_examples
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.verdicts import Check
from cpfe_ray.stats.compared_rates import ComparedRate, ComparedRates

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


def false_flag_alarm(sides: Sides, rates: ComparedRates) -> list[Check]:
    """Return a check only if the positive class's FPR is clearly past `fpr_ratio_max`."""
    index, limit = sides.positive, sides.settings.fpr_ratio_max
    if index is None or limit is None or (fpr := rates.fpr[index]) is None:
        return []
    return alarm(*ratio_and_gap(sides, "fpr", index, fpr, (0, limit), (-math.inf, TOLERATED_GAP)))


def _not_much_lower(sides: Sides, name: str, index: int, rate: ComparedRate) -> Check:
    ratios = sides.settings.disparate_impact_min, math.inf
    return either(*ratio_and_gap(sides, name, index, rate, ratios, (-TOLERATED_GAP, math.inf)))
