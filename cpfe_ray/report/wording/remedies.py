"""Describes a refit or a threshold by what it would find and wrongly flag."""

import numpy as np

from cpfe_ray.judge.doubts import few_examples
from cpfe_ray.judge.error_rates import TOLERATED_GAP
from cpfe_ray.judge.judgement import Judgement
from cpfe_ray.judge.pair import Pair
from cpfe_ray.judge.remedies import Remedy, changes_answers
from cpfe_ray.report.wording.phrases import limit_percent, percent, texts_of
from cpfe_ray.stats.rates import FALSE_POSITIVES, RECALL, Rates, class_rates
from cpfe_ray.stats.thresholds import Certified

_FLAG_RATES = RECALL, FALSE_POSITIVES
_RANKING = {"auc", "auc_change"}  # the checks that no threshold changes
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
        outcome += ", as its confidence is off too"
    unjudged = ["how its slices would fare"] if pair.slices else []
    unjudged += [f"how it would compare with {pair.settings.baseline}"] if pair.versus else []
    if unjudged and remedy.rates is not pair.platform.rates:
        outcome += f", leaving aside {' and '.join(unjudged)}"
    if pair.has_failed_slice:
        outcome += ". Audit it again, and retrain for any slice that still fails"
    return f"{step}: {_effect(pair, remedy.rates)}. {outcome}."


def refit_as_aside(pair: Pair, refit: Remedy) -> str:
    """Return a sentence on a refit that would help, although it would not settle the status."""
    return f"Meanwhile, you can refit its scores, {_WHERE}: {_effect(pair, refit.rates)}."


def other_thresholds(pair: Pair, judgement: Judgement) -> str:
    """Return a sentence on what another threshold could do for a failed platform, or else ""."""
    index, curve = pair.positive, pair.platform.curve
    failed = {check.measure for check in judgement.outside if not check.slice}
    if index is None or not curve or few_examples(pair) or failed <= {"ece", *_RANKING}:
        return ""
    wanted, others = (texts_of(pair.classes[each]) for each in (index, 1 - index))
    if (budget := pair.settings.fpr_budget) is not None:
        if not isinstance(policy := pair.platform.policy, Certified) or pair.input_doubts:
            return ""
        found = percent(class_rates(policy.rates.confusion, RECALL)[index])
        held = f"Held to flagging at most {limit_percent(budget)} of {others}"
        return f"{held}, it would find {found} of {wanted}."
    recall, fpr = (class_rates(pair.reference.rates.confusion, r)[index] for r in _FLAG_RATES)
    # The best chance of passing equity is at the most false flags that it tolerates.
    ratio = pair.settings.fpr_ratio_max
    tolerated = min(ratio * fpr if ratio else 1, 1 - pair.settings.disparate_impact_min * (1 - fpr))
    found, at_best = np.interp([fpr, max(tolerated, fpr + TOLERATED_GAP)], *np.transpose(curve))
    needed = min(pair.settings.disparate_impact_min * recall, recall - TOLERATED_GAP)
    verdict = "Or first try another threshold, which fpr_max can choose"
    if at_best < needed or failed & _RANKING:
        verdict = "Another threshold is unlikely to help"
    return (
        f"{verdict}: flagging {percent(fpr)} of {others}, as on {pair.reference_name}, it would "
        f"find about {percent(found)} of {wanted}."
    )


def _effect(pair: Pair, after: Rates) -> str:
    """Return a clause on the rates that a remedy would give, beside today's."""
    both = after, pair.platform.rates
    if not changes_answers(pair, after):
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
