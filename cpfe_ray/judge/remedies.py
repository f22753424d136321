"""What a refit or another threshold would do to a platform, and whether that is worth advising."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cpfe_ray.config import MIN_CLASS_EXAMPLES
from cpfe_ray.judge.error_rates import TOLERATED_GAP
from cpfe_ray.judge.gates import judge_gates
from cpfe_ray.judge.pair import Pair
from cpfe_ray.judge.status import Judgement
from cpfe_ray.runs.verdicts import WORST_FIRST, Remedy
from cpfe_ray.stats.rates import RECALL, Rates, class_rates
from cpfe_ray.stats.thresholds import Certified

_LEAST_GAIN = 0.01  # in accuracy, for a refit to be worth the work


class Trial(NamedTuple):
    """A remedy, with the rates and the judgement that it would give a platform."""

    remedy: Remedy
    rates: Rates
    judgement: Judgement
    gains_accuracy: bool = False  # clearly, and not at the cost of the classes' mean recall


def refit_of(pair: Pair) -> Trial | None:
    """Return what the fitted temperature and bias would give, or None if none were fitted."""
    if pair.role != "labelled" or isinstance(refit := pair.platform.refit, str):
        return None
    after = refit.measurements
    remedy = Remedy(temperature=refit.temperature, bias=refit.bias, ece=after.calibration.ece)
    trial = _tried(pair, remedy, **vars(after))
    if trial.judgement.status != "fail" and pair.has_failed_slice:
        remedy.status, remedy.reason = "not_evaluated", "its failing slices were not judged again"
    gain = after.rates.accuracy.value - pair.platform.accuracy
    recalls_now, recalls_after = _recalls(pair, after.rates)
    is_clear = gain > max(pair.z * refit.gain_error, _LEAST_GAIN)
    return trial._replace(gains_accuracy=is_clear and recalls_after.mean() >= recalls_now.mean())


def best_remedy(pair: Pair, now: Judgement, refit: Trial | None) -> Trial | None:
    """Return the remedy that gives the best status, or None if none is worth advising.

    Among equals, a threshold comes first, and then a refit that costs no class much of its recall.
    """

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
    useful = [
        each
        for each in candidates
        if each and _helps(pair, now, each) and not may_give_up_a_class(pair, each.rates)
    ]
    return max(useful, key=merit, default=None)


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
    """Return the refit that only scales by a temperature, and so changes no predicted class.

    There is none if no temperature was fitted, or if a threshold is set.
    """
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
