"""Describes a refit or a threshold by what it would find and wrongly flag."""

import numpy as np

from cpfe_ray.checks.error_rates import TOLERATED_GAP
from cpfe_ray.checks.judgement import Judgement
from cpfe_ray.checks.pair import Pair
from cpfe_ray.report.wording.phrases import limit_percent, percent, texts_of
from cpfe_ray.stats.rates import FALSE_POSITIVES, RECALL, Rates, class_rates
from cpfe_ray.stats.thresholds import Certified
from cpfe_ray.verdicts.remedies import Remedy

_FLAG_RATES = RECALL, FALSE_POSITIVES
_WHERE = "with the numbers in its section of the report"
_STATUSES = {
    "pass": "It would then pass",
    "inconclusive": "It would then need more labels for a verdict",
    "fail": "It would still fail",
}


def remedy_as_step(pair: Pair, remedy: Remedy) -> str:
    """Return the sentences that advise a remedy, and say what it would give."""
    what = "only its confidence" if remedy.fix and remedy.fix.bias is None else "its scores"
    step = f"Refit {what}, {_WHERE}"
    if remedy.threshold is not None:
        step = f"Use a threshold of {remedy.threshold} here"
    outcome = _STATUSES[remedy.judgement.status]
    if remedy.threshold is not None and remedy.judgement.outside:
        outcome = "Its confidence would still be off"
    return f"{step}: {_effect(pair, remedy.rates)}. {outcome}."


def refit_as_aside(pair: Pair, refit: Remedy) -> str:
    """Return a sentence on a refit that would help, although it would not settle the status."""
    return f"Meanwhile, you can refit its scores, {_WHERE}: {_effect(pair, refit.rates)}."


def other_thresholds(pair: Pair, judgement: Judgement) -> str:
    """Return a sentence on what another threshold could do for a failed platform, or else ""."""
    index, curve = pair.positive, pair.platform.curve
    if index is None or not curve or all(check.measure == "ece" for check in judgement.outside):
        return ""
    wanted, others = (texts_of(pair.classes[each]) for each in (index, 1 - index))
    if isinstance(policy := pair.platform.policy, Certified) and not pair.input_doubts:
        budget = limit_percent(pair.settings.fpr_budget or 0)
        found = percent(class_rates(policy.rates.confusion, RECALL)[index])
        return f"Held to flagging at most {budget} of {others}, it would find {found} of {wanted}."
    recall, fpr = (class_rates(pair.reference.rates.confusion, r)[index] for r in _FLAG_RATES)
    if np.isnan(recall + fpr):
        return ""
    possible = float(np.interp(fpr, *np.transpose(curve)))
    held = f"held to {percent(fpr)} of false flags, as on {pair.reference_name}, it would find"
    if possible < min(pair.settings.disparate_impact_min * recall, recall - TOLERATED_GAP):
        return f"No threshold mends it: {held} only about {percent(possible)} of {wanted}."
    return (
        f"Or first try another threshold: {held} about {percent(possible)} of {wanted}. "
        "Set fpr_max to get one."
    )


def _effect(pair: Pair, after: Rates) -> str:
    """Return a clause on the rates that a remedy would give, beside today's."""
    both = after, pair.platform.rates
    if np.array_equal(after.confusion, both[1].confusion):
        return "that would change none of its answers"

    def moved(figures: list[float], what: str) -> str:
        return f"{percent(figures[0])} of {what} (now {percent(figures[1])})"

    recalls, fprs = ([class_rates(each.confusion, r) for each in both] for r in _FLAG_RATES)
    if (index := pair.positive) is not None:
        found = moved([each[index] for each in recalls], texts_of(pair.classes[index]))
        flagged = moved([each[index] for each in fprs], texts_of(pair.classes[1 - index]))
        return f"it would find {found}, and wrongly flag {flagged}"
    index = int(np.nanargmin(recalls[0] - recalls[1]))  # the class that gains least
    of_all = moved([each.accuracy.value for each in both], "texts")
    of_class = moved([each[index] for each in recalls], texts_of(pair.classes[index]))
    return f"it would be right on {of_all}, and on {of_class}"
