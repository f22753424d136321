"""Axis 4: does the model miss, or wrongly flag, a class much more often than on the reference?"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.judge.checks import (
    check_limits,
    estimate,
    few_examples,
    never_predicted,
    ratio_estimate,
    undefined,
)
from cpfe_ray.judge.error_rates import (
    accuracy_check,
    class_checks,
    false_flag_alarm,
    precision_check,
    rate_alarm,
    recall_check,
)
from cpfe_ray.judge.figures import impact_estimate
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.runs.verdicts import Check, Estimate
from cpfe_ray.stats import intervals
from cpfe_ray.stats.compared_rates import ComparedRate, ComparedRates
from cpfe_ray.stats.rates import PREDICTED

_SEVERE_DI = 0.50
_NO_EXAMPLES = "one side has no examples of this class"
_NO_OTHERS = "one side has no rows that are not of this class"
_NOT_PREDICTED = "one side never predicts this class"

_ByClass = Sequence[ComparedRate | None]


class Equity(Axis):
    name = "equity"
    limits = ("disparate_impact_min", "tpr_gap_max", "fpr_ratio_max")
    source = "the four-fifths rule"

    def n_checks(self, pair: Pair) -> int:
        by_class = 2 if pair.settings.tpr_gap_max is None else 3
        of_whole = pair.has_many_classes or has_false_flag_alarm(pair.settings)
        return len(pair.classes) * by_class + of_whole

    def assess(self, pair: Pair) -> Assessment:
        here, there = pair.platform.rates, pair.reference.rates
        errors = ComparedRates.of(here, there)
        shares = ComparedRate.each(here.by_class(PREDICTED), there.by_class(PREDICTED))
        checks = _checks(pair, errors, shares)
        tpr_checks = list(_tpr_checks(pair, errors.recall))
        by_class = _figures(pair, errors, shares)
        impacts = [1 if e.value is None else e.value for e in by_class["disparate_impact"]]
        violations = [i for i, di in enumerate(impacts) if di < pair.settings.disparate_impact_min]
        severe = [index for index in violations if impacts[index] < _SEVERE_DI]
        value = {"violations": violations, "severe": severe}
        passed = not violations and all(check.inside for check in tpr_checks)
        return Assessment([*checks, *tpr_checks], value, passed, by_class=by_class)


def _checks(pair: Pair, errors: ComparedRates, shares: _ByClass) -> list[Check]:
    # Missed texts come first, as a reader can act on those.
    changes = np.array([each.values[0] - each.values[1] if each else 0 for each in errors.recall])
    order = np.argsort(changes * (pair.platform.rates.mix if errors.accuracy else 1), kind="stable")
    judged = order[np.isin(order, pair.judged_classes)].tolist()
    checks = [accuracy_check(pair, errors.accuracy)] if errors.accuracy else []
    if pair.settings.equity_on == "raw":
        return checks + [_impact_check(pair, index, shares[index]) for index in judged]
    if pair.has_many_classes:
        made = list(class_checks(pair, errors, order.tolist()))
        return checks + [rate_alarm(pair, *each, pair.alarm_z(len(made))) for each in made]
    for index in judged:
        checks += [recall_check(pair, errors, index), *precision_check(pair, errors, index)]
    return checks + false_flag_alarm(pair, errors.fpr, pair.alarm_z(1))


def has_false_flag_alarm(settings: Settings) -> bool:
    return settings.limits_false_flags and settings.equity_on == "adjusted"


def _impact_check(pair: Pair, index: int, share: ComparedRate | None) -> Check:
    check = never_predicted(pair, "share_ratio", index)
    if share and any(share.values):
        log = math.log(pair.settings.disparate_impact_min)
        limits = share.log_ratio, log, -log
        check = check_limits(pair, "share_ratio", *limits, index, share.values, in_logs=True)
    return check.doubting_a_pass(few_examples(pair, index))


def _tpr_checks(pair: Pair, recalls: _ByClass) -> Iterator[Check]:
    if (limit := pair.settings.tpr_gap_max) is None:
        return
    judged = pair.judged_classes
    for index, recall in enumerate(recalls):
        check = undefined("tpr_gap", _NO_EXAMPLES, index)
        if recall:
            gap = recall.difference
            check = check_limits(pair, "tpr_gap", gap, -limit, limit, index, recall.values)
        check = check.doubting_a_pass(few_examples(pair, index))
        yield check if index in judged else check.silenced()


def _figures(pair: Pair, errors: ComparedRates, shares: _ByClass) -> dict[str, list[Estimate]]:
    """Return each class's disparate impacts, and the gaps and ratios of its error rates."""
    z, n, sizes = pair.z, pair.platform.n, pair.platform.class_sizes
    here, there = pair.platform.rates, pair.reference.rates

    def gap(rate: ComparedRate | None, why_undefined: str, rows: int) -> Estimate:
        return estimate(intervals.folded(rate.difference(z)) if rate else why_undefined, int(rows))

    def ratio(rate: ComparedRate | None, why_undefined: str) -> Estimate:
        if rate is None:
            return estimate(why_undefined, n)
        if not rate.reference.value or math.isinf((log := rate.log_ratio(z)).high):
            return estimate("the reference's rate could be zero", n)
        return ratio_estimate(log, n)

    if reason := pair.why_not_adjustable:
        adjusted = [estimate(reason, n)] * len(sizes)
    else:
        at_mix = here.prediction_rates_at(there.mix), there.prediction_rates_as_reference(here)
        adjusted = [impact_estimate(each, z, n) for each in ComparedRate.each(*at_mix)]
    return {
        "recall_ratio": [ratio(each, _NO_EXAMPLES) for each in errors.recall],
        "precision_ratio": [ratio(each, _NOT_PREDICTED) for each in errors.precision],
        "fpr_ratio": [ratio(each, _NO_OTHERS) for each in errors.fpr],
        "disparate_impact": [impact_estimate(each, z, n) for each in shares],
        "disparate_impact_adjusted": adjusted,
        "equalized_odds": [gap(r, _NO_EXAMPLES, sizes[i]) for i, r in enumerate(errors.recall)],
        "fpr_gap": [gap(each, _NO_OTHERS, n - sizes[i]) for i, each in enumerate(errors.fpr)],
    }
