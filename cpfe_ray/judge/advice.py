"""Chooses the one thing to do about a platform, after trying a refit and another threshold."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cpfe_ray.judge.checks import Judgement, few_examples, growth_to_settle, round_up
from cpfe_ray.judge.error_rates import TOLERATED_GAP
from cpfe_ray.judge.gates import Assessed, judge_gates
from cpfe_ray.judge.pair import Pair
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.runs.measures import RATES
from cpfe_ray.runs.verdicts import WORST_FIRST, Action, Advice, Check, Remedy, worst_first
from cpfe_ray.stats.rates import FALSE_POSITIVES, RECALL, Rates, class_rates
from cpfe_ray.stats.thresholds import Certified

_MANY_ROWS, _MOST_GROWTH = 5000, 10  # one round asks for at most so many rows, or times today's
_MOST_CAUSES, _MOST_SLICES = 4, 3
_RANKING = {"macro_auc", "delta_auc_pct"}  # the checks that no threshold changes
_LEAST_GAIN = 0.01  # in accuracy, for a refit to be worth the work


class Trial(NamedTuple):
    """A remedy, with the rates and the judgement that it would give a platform."""

    remedy: Remedy
    rates: Rates
    judgement: Judgement
    gains_accuracy: bool = False  # clearly, and not at the cost of the classes' mean recall


def advise(pair: Pair, assessed: Assessed, judgement: Judgement, refit: Trial | None) -> Advice:
    """Return what to do about a platform, given its status and what a refit would give."""
    advice = _step(pair, judgement, refit)
    advice.causes = _causes(pair, assessed, judgement)
    by_weight = sorted(
        judgement.doubts,
        key=lambda each: (not each.cause, -max(each.growth, each.reference_growth)),
    )
    advice.doubt = judgement.obstacle or next(iter(by_weight), None)
    advice.all_doubts = list(judgement.doubts)
    if advice.step == "nothing" and advice.causes:
        advice.step = "use_usual_gates"
    if advice.step == "label_to_pass" and any(c.doubts and not c.inside for c in advice.causes):
        advice.step = "label_to_decide"  # a slice sounds an alarm
    return advice


def _causes(pair: Pair, assessed: Assessed, judgement: Judgement) -> list[Check]:
    """Return the checks that a reader most needs: first the whole platform's, then slices'."""
    made = [(axis, c) for axis, found in assessed.items() for c in found.checks if not c.is_silent]
    of_gates = [check for axis, check in made if axis.name in pair.gates]
    failed = [c for a, c in made if c.status == "fail" and (a.is_a_fault or a.name in pair.gates)]
    causes = list(judgement.outside)
    if judgement.status == "fail":  # even an unsettled loss on a class says more than an average
        of_classes = [c for c in of_gates if c.class_index is not None]
        causes += [check for check in of_classes if not check.inside][:1]
    causes.sort(key=_interest)
    if not causes and judgement.doubts:
        unsettled = [c for c in of_gates if not c.stands_alone]
        causes = sorted(unsettled, key=lambda check: -max(growth_to_settle(check.doubts)))[:1]
    of_slice: dict[object, Check] = {}  # each one's first failure or alarm, those of gates first
    for check in (check for check in (*worst_first(of_gates), *failed) if check.slice):
        of_slice.setdefault(check.slice, check)
    whole = list({id(check): check for check in (*causes, *failed) if not check.slice}.values())
    of_all = [check for check in whole[_MOST_CAUSES:] if check.class_index is None]
    return whole[:_MOST_CAUSES] + of_all + list(of_slice.values())[:_MOST_SLICES]


def _interest(check: Check) -> tuple[bool, ...]:
    """Return a sort key for the checks that a report names.

    First come losses since an earlier run, then the user's own limits on a class's rates, the
    accuracy, other checks of single classes, the ECE, and the rest.
    """
    is_of_all = check.class_index is None
    return (
        check.against == "reference",
        check.measure not in RATES,
        "accuracy" not in check.measure,
        is_of_all,
        check.measure != "ece",
    )


def _step(pair: Pair, judgement: Judgement, refit: Trial | None) -> Advice:
    if pair.platform.swap and judgement.status in ("fail", "inconclusive"):
        return Advice(step="check_label_meaning", action="check")
    if judgement.status == "not_evaluated" and "regression" in pair.gates:
        return Advice(step="await_next_run", action="nothing")
    if judgement.status == "not_evaluated" and pair.role != "reference":
        return Advice(step="check_gates", action="check")
    if judgement.status in ("pass", "not_evaluated"):
        return Advice(step="nothing", action="nothing")
    for earlier in ("baseline", "anchor") if judgement.status == "fail" else ():
        if any(check.against == earlier for check in judgement.outside):
            return Advice(step=f"keep_{earlier}", action="keep")
    if pair.role != "monitored" and (best := best_remedy(pair, judgement, refit)):
        remedy = best.remedy.changed(status=best.judgement.status)
        action: Action = "refit" if remedy.threshold is None else "threshold"
        return Advice(step="apply_remedy", action=action, remedy=remedy)
    advice = _without_remedy(pair, judgement)
    is_gain = refit and refit.gains_accuracy and status_gain(judgement, refit) >= 0
    if refit and is_gain and not may_give_up_a_class(pair, refit.rates):
        advice.remedy = refit.remedy
    return advice


def _without_remedy(pair: Pair, judgement: Judgement) -> Advice:
    if judgement.is_only_in_slices:
        return Advice(step="retrain_for_slices", action="retrain")
    if judgement.status == "fail":
        is_of_confidence = {check.measure for check in judgement.outside} == {"ece"}
        if is_of_confidence and pair.settings.fallback and pair.platform.threshold is not None:
            return Advice(step="recalibrate", action="refit")
        step, figures = _retraining(pair, judgement)
        return Advice(step=step, action="retrain", flags_and_finds=figures)
    if judgement.obstacle and judgement.obstacle.action:
        return Advice(step="remove_obstacle", action=judgement.obstacle.action)
    if not judgement.doubts:
        return Advice(step="check_gates", action="check")
    if judgement.rows_needed is None and min(side.n for side in pair.sides) >= _MANY_ROWS:
        return Advice(step="move_limit", action="retrain")
    needs_reference = any(doubt.reference_growth > 1 for doubt in judgement.doubts)
    wanted = judgement.rows_needed or (1e12, 1e12 * needs_reference)
    sides = list(zip(wanted, (pair.platform.n, pair.reference.n), strict=True))
    # The estimate often asks for far more, as from a few rows near a limit.
    caps = [max(_MOST_GROWTH * n, _MANY_ROWS) for _, n in sides]
    scale, cap = min((cap / max(rows, 1), cap) for cap, (rows, _) in zip(caps, sides, strict=True))
    more = (max(min(scale, 1) * rows - n, 0) for rows, n in sides)
    here, there = (round_up(10 * math.ceil(each / 10)) for each in more)
    if scale < 1:
        return Advice(step="label_some", action="label", rows=(here, there), most_rows=cap)
    step = "label_to_decide" if judgement.outside else "label_to_pass"
    return Advice(step=step, action="label", rows=(here, there))


def _retraining(pair: Pair, judgement: Judgement) -> tuple[str, tuple[float, float] | None]:
    """Return the step that advises retraining, and any FPR and recall at another threshold."""
    index, curve, policy = pair.positive, pair.platform.curve, pair.platform.policy
    failed = {check.measure for check in judgement.outside if not check.slice}
    if index is None or not curve or few_examples(pair) or failed <= {"ece", *_RANKING}:
        return "retrain", None
    if (budget := pair.settings.fpr_budget) is not None:
        if not isinstance(policy, Certified) or pair.input_doubts:
            return "retrain", None
        return "retrain_within_budget", (budget, class_rates(policy.rates.confusion, RECALL)[index])
    theirs = pair.reference.rates.confusion
    recall, fpr = (class_rates(theirs, rate)[index] for rate in (RECALL, FALSE_POSITIVES))
    # The best chance of passing equity is at the most false flags that it tolerates.
    ratio, least = pair.settings.fpr_ratio_max, pair.settings.disparate_impact_min
    tolerated = min(ratio * fpr if ratio else 1, 1 - least * (1 - fpr))
    found, at_best = np.interp([fpr, max(tolerated, fpr + TOLERATED_GAP)], *np.transpose(curve))
    is_hopeless = at_best < min(least * recall, recall - TOLERATED_GAP) or failed & _RANKING
    return "retrain_only" if is_hopeless else "retrain_or_move_threshold", (fpr, found)


def refit_of(pair: Pair) -> Trial | None:
    """Return what the fitted temperature and bias would give, or None if none were fitted."""
    if pair.role != "labelled" or isinstance(refit := pair.platform.refit, str):
        return None
    after = refit.measurements
    remedy = Remedy(temperature=refit.temperature, bias=refit.bias, ece=after.calibration.ece)
    trial = _tried(pair, remedy, **vars(after))
    has_failed_slice = any(each.figures.status == "fail" for each in pair.slices)
    if trial.judgement.status != "fail" and has_failed_slice and "slices" in pair.gates:
        remedy.status, remedy.reason = "not_evaluated", "its failing slices were not judged again"
    gain = after.rates.accuracy.value - pair.platform.accuracy
    recalls_now, recalls_after = _recalls(pair, after.rates)
    is_clear = gain > max(pair.z * refit.gain_error, _LEAST_GAIN)
    return trial._replace(gains_accuracy=is_clear and recalls_after.mean() >= recalls_now.mean())


def best_remedy(pair: Pair, now: Judgement, refit: Trial | None) -> Trial | None:
    """Return the remedy with the best status, if any helps. Among equals, a threshold wins."""

    def merit(trial: Trial) -> tuple[int, bool, bool]:
        before, after = _recalls(pair, trial.rates)
        keeps_recall = not (after < before - TOLERATED_GAP).any()
        return status_gain(now, trial), trial.remedy.threshold is not None, keeps_recall

    if now.is_only_in_slices:  # no remedy is known to mend a slice, but a more accurate one may
        candidates = [refit if refit and refit.gains_accuracy else None]
    elif not now.outside:  # then a better status after a refit is luck
        candidates = [_certified_threshold(pair)]
    elif all(check.measure == "ece" for check in now.outside):
        candidates = [refit, _temperature_alone(pair)]
    else:
        candidates = [refit, _certified_threshold(pair)]
    useful = (each for each in candidates if each and _helps(pair, now, each))
    safe = (each for each in useful if not may_give_up_a_class(pair, each.rates))
    return max(safe, key=merit, default=None)


def status_gain(now: Judgement, trial: Trial) -> int:
    """Return by how many steps, of fail, inconclusive and pass, a remedy improves the status."""
    return WORST_FIRST.index(trial.judgement.status) - WORST_FIRST.index(now.status)


def may_give_up_a_class(pair: Pair, rates: Rates) -> bool:
    """Return whether these rates halve some class's recall, or rest on too few examples to tell."""
    if rates is not pair.platform.rates and pair.platform.class_units.min() < MIN_CLASS_EXAMPLES:
        return True
    before, after = _recalls(pair, rates)
    return bool(((after < before / 2) & (after < before - TOLERATED_GAP)).any())


def _recalls(pair: Pair, after: Rates) -> list[np.ndarray]:
    """Return each class's recall today, and under the rates `after`."""
    return [class_rates(each.confusion, RECALL) for each in (pair.platform.rates, after)]


def _helps(pair: Pair, now: Judgement, trial: Trial) -> bool:
    after, gain = trial.judgement, status_gain(now, trial)
    if trial.remedy.threshold is not None:  # which cannot be asked to mend calibration
        is_better = gain > 0 or (gain == 0 and bool(now.outside))
        return is_better and all(check.measure == "ece" for check in after.outside)
    keeps_accuracy = trial.rates.accuracy.value > pair.platform.accuracy - _LEAST_GAIN
    is_within_limits = after.status == "pass" or (not after.outside and keeps_accuracy)
    return gain > 0 and (is_within_limits or trial.gains_accuracy)


def _certified_threshold(pair: Pair) -> Trial | None:
    policy = pair.platform.policy
    if not isinstance(policy, Certified) or pair.input_doubts or pair.platform.is_decided:
        return None
    remedy = Remedy(threshold=policy.threshold)
    return _tried(pair, remedy, rates=policy.rates, threshold=policy.threshold)


def _temperature_alone(pair: Pair) -> Trial | None:
    """Return the refit that only scales by a temperature, and so changes no predicted class."""
    scaling = pair.platform.recalibration
    if scaling.after is None or pair.platform.threshold is not None:
        return None
    remedy = Remedy(temperature=scaling.temperature, ece=scaling.after.ece)
    return _tried(pair, remedy, calibration=scaling.after)


def _tried(pair: Pair, remedy: Remedy, **measurements: Any) -> Trial:
    """Judge the platform as if its summary had these fields, and fill in the remedy's results.

    Slices are not measured again, so under other answers none of them is known to fail.
    """
    after = replace(pair, platform=replace(pair.platform, **measurements))
    rates = after.platform.rates
    if not np.array_equal(rates.confusion, pair.platform.rates.confusion):
        after = replace(after, slices=())
        remedy.recalls = [each.value if each else None for each in rates.by_class(RECALL)]
    judgement = judge_gates(after)
    remedy.accuracy, remedy.status = float(rates.accuracy.value), judgement.status
    return Trial(remedy, rates, judgement)
