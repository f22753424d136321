"""Chooses the one thing to do about a platform. `report/wording/advice.py` puts it in words."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from cpfe_ray.judge.axes.regression import Regression
from cpfe_ray.judge.judgement import Judgement, round_up
from cpfe_ray.judge.pair import Pair
from cpfe_ray.judge.remedies import Remedy, best_remedy, may_give_up_a_class, status_gain
from cpfe_ray.runs.schema import Action

_MANY_ROWS, _MOST_GROWTH = 5000, 10  # the most that one round of labelling asks for

Step = Literal[
    "check_label_meaning",
    "check_gates",
    "remove_obstacle",
    "keep_earlier_model",
    "apply_remedy",
    "retrain",
    "retrain_for_slices",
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
    """The one step to take about a platform, with the remedy or the labels that it involves."""

    step: Step
    action: Action  # the kind of step, as a report stores it
    remedy: Remedy | None = None  # the one that is advised, or a refit worth mentioning as well
    labels: MoreLabels | None = None


def recommend(pair: Pair, judgement: Judgement, refit: Remedy | None) -> Recommendation:
    """Return what to do about a platform, given its status and what a refit would give."""
    if pair.platform.swap and judgement.status in ("fail", "inconclusive"):
        return Recommendation("check_label_meaning", "check")
    if judgement.status == "not_evaluated":
        if Regression.name in (pair.settings.gates or ()):
            return Recommendation("await_next_run", "nothing")
        return Recommendation("check_gates", "check")
    if judgement.status == "pass":
        return Recommendation("nothing", "nothing")
    if judgement.status == "fail" and any(check.earlier for check in judgement.outside):
        return Recommendation("keep_earlier_model", "keep")
    if not pair.is_reference and (best := best_remedy(pair, judgement, refit)):
        return Recommendation("apply_remedy", "refit" if best.fix else "threshold", best)
    found = _without_remedy(pair, judgement)
    is_gain = refit and refit.gains_accuracy and status_gain(judgement, refit) >= 0
    if refit and is_gain and not may_give_up_a_class(pair, refit.rates):
        return replace(found, remedy=refit)
    return found


def _without_remedy(pair: Pair, judgement: Judgement) -> Recommendation:
    if judgement.status == "fail":
        step: Step = "retrain_for_slices" if judgement.is_only_in_slices else "retrain"
        return Recommendation(step, "retrain")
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
