"""Holds a sample's recall, precision and false flags to those of the sample it is compared with."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cpfe_ray.judge.check import Check, alarm, check_limits, either, undefined
from cpfe_ray.judge.doubts import few_examples
from cpfe_ray.judge.sides import Sides
from cpfe_ray.stats.compared_rates import ComparedRate, ComparedRates

TOLERATED_GAP = 0.05  # a rate this close to the reference's is within its limit at any ratio


def recall_check(sides: Sides, rates: ComparedRates, index: int) -> Check:
    """Return the check of one class's recall against the reference's."""
    few = few_examples(sides, index)
    if (recall := rates.recall[index]) is None:
        return undefined("recall_ratio", "one side has no examples", index).doubting(few)
    limit = sides.settings.disparate_impact_min
    return either(*_ratio_and_gap(sides, "recall", index, recall, limit)).doubting_a_pass(few)


def precision_check(sides: Sides, rates: ComparedRates, index: int) -> list[Check]:
    """Return the check of one class's precision, unless it has no reference to be held to."""
    if rates.recall[index] is None:
        return []
    if precision := rates.precision[index]:
        limit = sides.settings.disparate_impact_min
        check = either(*_ratio_and_gap(sides, "precision", index, precision, limit))
    elif index in rates.never_predicted:
        check = undefined("precision_ratio", "it is never predicted", index, "retrain")
    else:
        return []
    return [check.doubting_a_pass(few_examples(sides, index))]


def false_flag_alarm(sides: Sides, rates: ComparedRates) -> list[Check]:
    """Return a check only if the positive class's FPR is clearly past `fpr_ratio_max`."""
    index, limit = sides.positive, sides.settings.fpr_ratio_max
    if index is None or limit is None or (fpr := rates.fpr[index]) is None:
        return []
    return alarm(*_ratio_and_gap(sides, "fpr", index, fpr, limit))


def other_class_costs_precision(own: Iterable[float], other: Iterable[float]) -> bool:
    """Return whether a class lost its precision to errors on the other class, not to misses.

    `own` and `other` are the two classes' recalls, each on the platform and then on the reference.
    """
    (hits, hits_there), (right, right_there) = own, other
    # At one label mix, precision goes by the ratio of the other class's errors to recall.
    return (1 - right) * hits >= (1 - right_there) * hits_there


def _ratio_and_gap(
    sides: Sides, name: str, index: int, rate: ComparedRate, ratio: float
) -> Iterator[Check]:
    """Yield the checks of a rate's ratio to the reference's, and of its difference from it."""
    is_error = name == "fpr"
    forms = [("ratio", rate.log_ratio, math.log(ratio))] if any(rate.values) else []
    forms.append(("change", rate.difference, TOLERATED_GAP if is_error else -TOLERATED_GAP))
    for form, interval_at, limit in forms:
        limits = (-math.inf, limit) if is_error else (limit, math.inf)
        check = check_limits(sides, f"{name}_{form}", interval_at, *limits, index)
        yield replace(check, figures=rate.values)
