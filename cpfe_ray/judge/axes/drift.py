"""In a series of runs: has what the model does on a platform changed by enough to matter?"""

import math
from functools import partial

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.judge.checks import (
    HERE,
    THERE,
    Judgement,
    about_input,
    check_limits,
    few_groups,
    judge,
    ratio_or_gap,
    round_up,
)
from cpfe_ray.judge.figures import distance_estimate
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs import platform
from cpfe_ray.runs.traffic import Past, Survey
from cpfe_ray.runs.verdicts import Advice, Check, Doubt
from cpfe_ray.stats.compared_rates import ComparedRate
from cpfe_ray.stats.summary import Sizes
from cpfe_ray.stats.traffic import GROUP, LIKELY_GROUP, TEXT, Traffic

_SHARE_RATIOS, _SHARE_GAPS = (0.8, 1.25), (-0.005, 0.005)  # a share is steady within either
# The other doubts about input are about labels.
_DOUBTS_ABOUT_ROWS = "copied_files", "shared_rows", "unread_files", "unknown_key"
_ROUNDING = 0.1  # in log-odds: scores this close count as equal
_ROWS_TO_LABEL = 400
_NEW_SERIES = (
    "this run starts a new series, and so accepts today's traffic as it is. A later run is "
    "compared with it if it has the same name and output, and that name as its baseline"
)
_NO_ORIGIN = (
    "this run becomes its origin, for this model, threshold and positive class. Later runs will be "
    "compared with it"
)
_GROUPED_BY = {
    GROUP: "they come in groups",
    LIKELY_GROUP: "they share an author or a thread, which columns.group=false would ignore",
    TEXT: "their texts repeat, which columns.group=false would ignore",
}


class Drift(Axis):
    name = "drift"
    limits = ("drift_max",)
    counts_for_ready = is_default_gate = needs_labels = is_a_fault = False

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.baseline else "it needs a baseline that is the run's own name"

    def applies_to(self, pair: Pair) -> bool:
        survey = pair.evidence.survey
        is_watched = self.name in pair.gates or bool(survey and survey.past)
        return pair.role == "monitored" or (super().applies_to(pair) and is_watched)

    def n_checks(self, pair: Pair) -> int:
        return len(pair.classes) + 2 if _past(pair).origin else 0

    def assess(self, pair: Pair) -> Assessment:
        survey, past = pair.evidence.surveyed, _past(pair)
        if past.origin is None:
            why = _NO_ORIGIN if survey.past else _NEW_SERIES
            if rows := past.outgrown:
                why = f"its origin had only {counted(rows, 'row')}, so this run replaces it"
            notes = [f"Traffic was not compared: {why}."]
            return Assessment(
                fields={"drift": platform.Drift()},
                why_not_evaluated=why,
                is_waived=bool(survey.past) or self.name not in pair.gates,
                advice=_advice(pair, Judgement("not_evaluated"), notes),
            )
        now, before = survey.now.traffic, past.origin.traffic
        here, there = (Sizes(np.array([each.n]), None) for each in (now, before))
        how = pair.classes, pair.settings, 1, pair.n_checks
        sides = Sides(here, there, *how, against="origin", n_heads=pair.n_heads)
        checks = _checks(sides, pair, now, before)
        notes = [f"New words: {', '.join(survey.new_words)}."] if survey.new_words else []
        drift = platform.Drift(
            origin_run=past.origin_run,
            shares_before=list(before.shares),
            distance=distance_estimate(now, before, sides.z),
            words=list(survey.new_words),
        )
        return Assessment(
            list(map(_beyond_labels, checks)),
            drift.distance.value,
            fields={"drift": drift},
            notes=notes,
            advice=_advice(pair, judge(sides, checks), notes),
        )


def _past(pair: Pair) -> Past:
    return pair.evidence.surveyed.past or Past()


def _checks(sides: Sides, pair: Pair, now: Traffic, before: Traffic) -> list[Check]:
    """Return the checks of the shares, the largest change first, and then the others."""
    checks, changes = [], np.abs(np.subtract(now.shares, before.shares))
    for index in np.argsort(-changes, kind="stable").tolist():
        share = ComparedRate(now.share(index), before.share(index))
        checks.append(ratio_or_gap(sides, "share", index, share, _SHARE_RATIOS, _SHARE_GAPS))
    if now.has_scores and before.has_scores:
        checks.append(_distance_check(sides, now, before))
    if (intake := pair.evidence.intake) and (rows_then := _past(pair).rows_offered):
        share = ComparedRate(now.left_out(intake.rows_offered), before.left_out(rows_then))
        ratios, gaps = (0, _SHARE_RATIOS[1]), (-math.inf, _SHARE_GAPS[1])
        checks += [ratio_or_gap(sides, "left_out", None, share, ratios, gaps)] * any(share.values)
    few = [*few_groups(HERE, now.groups), *few_groups(THERE["origin"], before.groups)]
    about_rows = (each for each in pair.evidence.notices if each.kind in _DOUBTS_ABOUT_ROWS)
    of_input, shortage = about_input(about_rows, pair.evidence.as_given), _shortage(now, before)
    for check in checks:
        check.doubts = tuple(doubt.changed(cause=shortage) for doubt in check.doubts)
    return [check.doubting(few).doubting_a_pass(of_input) for check in checks]


def _distance_check(sides: Sides, now: Traffic, before: Traffic) -> Check:
    """Check the distance between two nights' scores, unless rounding could explain a high one."""
    limit = sides.settings.drift_max
    beyond_rounding = partial(now.distance, before, tolerance=_ROUNDING)
    check = check_limits(sides, "distance", partial(now.distance, before), upper=limit)
    left = beyond_rounding(sides.joint_z)
    if check.status == "pass" or (left.value > limit and left.low > 0):
        return check
    check = check_limits(sides, "distance", beyond_rounding, upper=limit)
    return check.changed(remark="leaving aside moves as small as rounding")


def _shortage(now: Traffic, before: Traffic) -> str:
    cause = f"with {counted(now.n, 'row')} today and {before.n:,} then, there are too few to tell"
    for side in (now, before):
        if side.grouped_by and min(*side.rows_for_shares, side.rows_for_scores) < side.n / 2:
            return f"{cause}. They count for less, as {_GROUPED_BY[side.grouped_by]}"
    return cause


def _beyond_labels(check: Check) -> Check:
    """Return a check as the platform's other axes see it: as one that no label would settle."""
    doubts = tuple(Doubt(cause=doubt.cause, growth=1.0) for doubt in check.doubts)
    return check.changed(doubts=doubts, stands_alone=True)


def _advice(pair: Pair, judgement: Judgement, notes: list[str]) -> Advice:
    survey, status = pair.evidence.surveyed, judgement.status
    is_monitored = pair.role == "monitored"
    advice = Advice(action="check", causes=list(judgement.outside), notes=notes)
    advice.doubt = judgement.obstacle or next(iter(judgement.doubts), None)
    if status == "fail" and any(check.topic[0] == "left_out" for check in judgement.outside):
        return advice.changed(step="check_left_out")
    if status == "fail" and (is_monitored or pair.platform.n < _ROWS_TO_LABEL):
        rows = min(_ROWS_TO_LABEL, survey.now.traffic.n)
        return advice.changed(step="label_drift", action="label", rows=(rows, 0))
    if status == "fail":
        return advice.changed(step="see_other_axes")
    if status == "inconclusive":
        return advice.changed(**_more_traffic(survey, judgement))
    if survey.new_words:
        return advice.changed(step="read_new_words")
    if status == "not_evaluated" and is_monitored:
        return advice.changed(step="draw_rows", action="label")
    return Advice(action="nothing", step="nothing")


def _more_traffic(survey: Survey, judgement: Judgement) -> dict[str, object]:
    assert survey.past and survey.past.origin
    rows_then = survey.past.origin.traffic.n
    if judgement.obstacle:
        return {"step": "remove_obstacle"}
    if survey.now.traffic.n < rows_then / 2:
        return {"step": "check_files"}
    if judgement.rows_needed is None:
        return {"step": "watch"}
    is_origin_enough = judgement.rows_needed[1] <= rows_then
    step = "read_more" if is_origin_enough else "read_more_and_restart"
    return {"step": step, "rows": (round_up(max(judgement.rows_needed)), 0)}
