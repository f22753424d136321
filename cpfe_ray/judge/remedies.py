"""What a refit or another threshold would do to a platform, and whether that is worth advising."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cpfe_ray.judge.error_rates import TOLERATED_GAP
from cpfe_ray.judge.gates import judge_gates
from cpfe_ray.judge.judgement import Judgement
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.schema import WORST_FIRST, Fix
from cpfe_ray.stats.rates import RECALL, Rates, class_rates
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES
from cpfe_ray.stats.thresholds import Certified

_LEAST_GAIN = 0.01  # in accuracy, for a refit to be worth the work


@dataclass(frozen=True)
class Remedy:
    """A refit or a threshold, with the rates and the status that it would give a platform."""

    rates: Rates
    judgement: Judgement
    fix: Fix | None = None  # a refit's numbers
    threshold: float | None = None
    gains_accuracy: bool = False  # clearly, and not at the cost of the classes' mean recall


def refit_of(pair: Pair) -> Remedy | None:
    """Return what the fitted temperature and bias would give, or None if none were fitted."""
    if isinstance(refit := pair.platform.refit, str):
        return None
    now, after = pair.platform.rates, refit.measurements
    judgement, accuracy = _judged_with(pair, **vars(after)), after.rates.accuracy.value
    fix = Fix(
        temperature=refit.temperature,
        bias=refit.bias,
        accuracy=accuracy,
        ece=after.calibration.ece,
        status=judgement.status,
    )
    if judgement.status != "fail" and pair.has_failed_slice:
        fix.status, fix.reason = "not_evaluated", "its failing slices were not judged again"
    is_clear = accuracy - now.accuracy.value > max(pair.z * refit.gain_error, _LEAST_GAIN)
    recalls_now, recalls_after = _recalls(pair, after.rates)
    is_gain = is_clear and recalls_after.mean() >= recalls_now.mean()
    return Remedy(after.rates, judgement, fix, gains_accuracy=is_gain)


def best_remedy(pair: Pair, now: Judgement, refit: Remedy | None) -> Remedy | None:
    """Return the remedy that gives the best status, or None if none is worth advising.

    Among equals, a threshold comes first, and then a refit that costs no class much of its recall.
    """

    def merit(remedy: Remedy) -> tuple[int, bool, bool]:
        before, after = _recalls(pair, remedy.rates)
        keeps_recall = not (after < before - TOLERATED_GAP).any()
        return status_gain(now, remedy), remedy.threshold is not None, keeps_recall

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


def status_gain(now: Judgement, remedy: Remedy) -> int:
    """Return by how many steps, of fail, inconclusive and pass, a remedy improves the status."""
    return WORST_FIRST.index(remedy.judgement.status) - WORST_FIRST.index(now.status)


def may_give_up_a_class(pair: Pair, rates: Rates) -> bool:
    """Return whether these rates halve some class's recall, or rest on too few examples to tell."""
    if rates is not pair.platform.rates and pair.platform.class_units.min() < MIN_CLASS_EXAMPLES:
        return True
    before, after = _recalls(pair, rates)
    return bool(((after < before / 2) & (after < before - TOLERATED_GAP)).any())


def _recalls(pair: Pair, after: Rates) -> list[np.ndarray]:
    """Return each class's recall today, and under the rates `after`."""
    return [class_rates(each.confusion, RECALL) for each in (pair.platform.rates, after)]


def _helps(pair: Pair, now: Judgement, remedy: Remedy) -> bool:
    after, gain = remedy.judgement, status_gain(now, remedy)
    if remedy.threshold is not None:  # which cannot be asked to mend calibration
        is_better = gain > 0 or (gain == 0 and bool(now.outside))
        return is_better and all(check.measure == "ece" for check in after.outside)
    keeps_accuracy = remedy.rates.accuracy.value > pair.platform.accuracy - _LEAST_GAIN
    is_within_limits = after.status == "pass" or (not after.outside and keeps_accuracy)
    return gain > 0 and (is_within_limits or remedy.gains_accuracy)


def _certified_threshold(pair: Pair) -> Remedy | None:
    if not isinstance(policy := pair.platform.policy, Certified) or pair.input_doubts:
        return None
    judgement = _judged_with(pair, rates=policy.rates, threshold=policy.threshold)
    return Remedy(policy.rates, judgement, threshold=policy.threshold)


def _temperature_alone(pair: Pair) -> Remedy | None:
    """Return the refit that only scales by a temperature, and so changes no predicted class.

    There is none if no temperature was fitted, or if a threshold is set.
    """
    scaling = pair.platform.recalibration
    if scaling.after is None or pair.platform.threshold is not None:
        return None
    judgement = _judged_with(pair, calibration=scaling.after)
    fix = Fix(
        temperature=scaling.temperature,
        accuracy=pair.platform.accuracy,
        ece=scaling.after.ece,
        status=judgement.status,
    )
    return Remedy(pair.platform.rates, judgement, fix)


def _judged_with(pair: Pair, **measurements: Any) -> Judgement:
    """Return the platform's judgement if its summary had these fields.

    Slices are not measured again, so under other answers none of them is known to fail.
    """
    changed = replace(pair, platform=replace(pair.platform, **measurements))
    if changes_answers(pair, changed.platform.rates):
        unknown = Judgement("inconclusive")
        changed = replace(changed, slices=[replace(s, judgement=unknown) for s in pair.slices])
    return judge_gates(changed)


def changes_answers(pair: Pair, after: Rates) -> bool:
    """Return whether a remedy that gives these rates changes how many texts are right or wrong."""
    return not np.array_equal(after.confusion, pair.platform.rates.confusion)
