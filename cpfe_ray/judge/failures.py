"""Decides whether tonight's results end a failure that an earlier night of the series found."""

from collections.abc import Sequence
from dataclasses import replace

from cpfe_ray.judge import axes
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.gates import Assessed, judge_axis
from cpfe_ray.judge.pair import Pair
from cpfe_ray.notice import blocking_doubts
from cpfe_ray.runs.document import OpenFailure, Topic
from cpfe_ray.runs.verdicts import EARLIER_FAILURE, Advice, Check


def with_open_failures(
    pair: Pair, assessed: Assessed, failures: Sequence[OpenFailure]
) -> tuple[Pair, Assessed, list[str]]:
    """Return the pair and its assessments under a platform's failures, and the axes that end one.

    The axis of a failure that stays in force is a gate, and fails.
    """
    found, gates, answered = dict(assessed), list(pair.gates), []
    by_axis = {each.axis: each for each in failures}
    for axis in (each for each in axes.AXES if each.name in by_axis):
        tonight = found.get(axis, Assessment())
        if _is_answered(by_axis[axis.name], pair, axis, tonight):
            answered.append(axis.name)
            continue
        gates.append(axis.name)
        if judge_axis(pair, tonight).status != "fail":
            earlier = Check(measure=EARLIER_FAILURE, inside=False, stands_alone=True)
            found[axis] = replace(tonight, checks=[earlier, *tonight.checks], is_waived=False)
    return replace(pair, gates=gates), found, answered


def advice_on(held: Sequence[OpenFailure], has_passed: bool) -> Advice:
    """Return what to do about a platform that fails only because earlier nights did."""
    of_labels = [each for each in held if not each.origins]
    step = "answer_failure" if of_labels else "accept_drift" if has_passed else "answer_drift"
    rows = max(each.rows + 1 for each in of_labels or held) // 2
    return Advice(step=step, action="check", rows=(rows, 0))


def _is_answered(failure: OpenFailure, pair: Pair, axis: Axis, tonight: Assessment) -> bool:
    """Return whether enough sound rows put the estimate of every failed check inside its limit."""
    evidence, survey = pair.evidence, pair.evidence.survey
    assert survey, "every platform's traffic is surveyed"
    rows = pair.platform.n if axis.needs_labels else survey.now.traffic.n
    doubts = blocking_doubts(evidence.notices, evidence.as_given)
    if 2 * rows < failure.rows or any(not d.axes or axis.name in d.axes for d in doubts):
        return False
    if any(not survey.past or each != survey.past.origin_run for each in failure.origins):
        return False
    inside: dict[Topic, bool] = {}
    for check in (each for each in tonight.checks if each.has_value):
        topic = Topic.of(check, pair.classes)
        inside[topic] = check.inside and inside.get(topic, True)
    # A run of an earlier format did not store which of its checks failed.
    return bool(inside) and all(inside.get(topic) for topic in failure.checks or inside)
