"""Chooses the one thing to do about a platform. `report/wording/advice.py` puts it in words."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from cpfe_ray.checks.judgement import Judgement, round_up
from cpfe_ray.checks.pair import Pair
from cpfe_ray.result.schema import WORST_FIRST, Action, Fix, Status
from cpfe_ray.verdicts.gates import judge_gates

_LEAST_GAIN = 0.01  # in accuracy, for a refit to be worth the work
_MANY_ROWS, _MOST_GROWTH = 5000, 10  # the most that one round of labelling asks for

Step = Literal[
    "check_label_meaning",
    "check_gates",
    "remove_obstacle",
    "keep_earlier_model",
    "refit",
    "retrain",
    "move_limit",
    "label",
    "await_next_run",
    "nothing",
]


class MoreLabels(NamedTuple):
    """How many more rows to label on the platform and on the reference."""

    here: int
    on_reference: int
    is_capped: bool  # the estimate asks for more, as it often does from a few rows near a limit


@dataclass(frozen=True)
class Recommendation:
    """The one step to take about a platform, with the refit or the labels that it involves."""

    step: Step
    action: Action  # the kind of step, as a report stores it
    refit: Fix | None = None  # the refit that is advised, or that is worth mentioning as well
    labels: MoreLabels | None = None


def recommend(pair: Pair, judgement: Judgement, fix: Fix) -> Recommendation:
    """Return what to do about a platform, given its status and what a refit would give."""

    def improvement(refit: Fix) -> int:
        return WORST_FIRST.index(refit.status or "fail") - WORST_FIRST.index(judgement.status)

    if pair.platform.swap and judgement.status in ("fail", "inconclusive"):
        return Recommendation("check_label_meaning", "check")
    if judgement.status == "not_evaluated":
        return Recommendation("await_next_run", "nothing")
    if judgement.status == "fail" and any(check.earlier for check in judgement.outside):
        return Recommendation("keep_earlier_model", "keep")
    # Where nothing is past a limit, a better status after a refit is luck.
    if judgement.outside and not pair.is_reference:
        best = fix
        if fix.status != "pass" and all(check.measure == "ece" for check in judgement.outside):
            alone = _temperature_alone(pair)
            best = alone if alone.status == "pass" else fix
        if improvement(best) > 0:
            return Recommendation("refit", "refit", best)
    found = _without_refit(pair, judgement)
    if improvement(fix) > 0 or (improvement(fix) == 0 and _refit_gains_accuracy(pair)):
        return replace(found, refit=fix)
    return found


def fix_of(pair: Pair) -> Fix:
    """Return the platform's refit, with the accuracy, ECE and status that it would give."""
    refit = pair.platform.refit
    if isinstance(refit, str):
        return Fix(reason=refit)
    after = refit.measurements
    return Fix(
        temperature=refit.temperature,
        bias=refit.bias,
        accuracy=after.rates.accuracy.value,
        ece=after.calibration.ece,
        status=_status_with(pair, **vars(after)),
    )


def _temperature_alone(pair: Pair) -> Fix:
    """Return the fix that only scales by a temperature, and so changes no predicted class.

    The fix is empty if no temperature was fitted, or if a threshold is set.
    """
    scaling = pair.platform.recalibration
    if scaling.after is None or pair.settings.threshold is not None:
        return Fix()
    status = _status_with(pair, calibration=scaling.after)
    return Fix(temperature=scaling.temperature, accuracy=pair.platform.accuracy, status=status)


def _status_with(pair: Pair, **measurements: Any) -> Status:
    """Return the status that the platform would have with these fields in its summary."""
    return judge_gates(replace(pair, platform=replace(pair.platform, **measurements))).status


def _refit_gains_accuracy(pair: Pair) -> bool:
    refit = pair.platform.refit
    if isinstance(refit, str):
        return False
    gain = refit.measurements.rates.accuracy.value - pair.platform.accuracy
    return gain > max(pair.z * refit.gain_error, _LEAST_GAIN)


def _without_refit(pair: Pair, judgement: Judgement) -> Recommendation:
    if judgement.status == "pass":
        return Recommendation("nothing", "nothing")
    if judgement.status == "fail":
        return Recommendation("retrain", "retrain")
    if not judgement.doubts:
        return Recommendation("check_gates", "check")
    if judgement.obstacle and judgement.obstacle.remedy:
        return Recommendation("remove_obstacle", judgement.obstacle.remedy)
    if judgement.rows_needed is None and min(side.n for side in pair.sides) >= _MANY_ROWS:
        return Recommendation("move_limit", "retrain")
    return Recommendation("label", "label", labels=_more_labels(pair, judgement))


def _more_labels(pair: Pair, judgement: Judgement) -> MoreLabels:
    needs_reference = any(doubt.reference_growth > 1 for doubt in judgement.doubts)
    wanted = judgement.rows_needed or (1e12, 1e12 * needs_reference)
    sides = list(zip(wanted, (pair.platform.n, pair.reference.n), strict=True))
    scale = min(1, *(max(_MOST_GROWTH * n, _MANY_ROWS) / max(rows, 1) for rows, n in sides))
    here, there = (round_up(10 * math.ceil(max(scale * rows - n, 0) / 10)) for rows, n in sides)
    return MoreLabels(here, there, scale < 1)
