"""Which axes decide a platform's status, and the status that they give."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cpfe_ray.config import Settings
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.data.validate.labels import LabelMatcher
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.judge import axes
from cpfe_ray.judge.axes.attribution import NEEDS_SALIENCY, Attribution
from cpfe_ray.judge.axes.discrimination import CLASS_LIMITS
from cpfe_ray.judge.axes.equity import has_false_flag_alarm
from cpfe_ray.judge.checks import Judgement, about_input, judge, with_doubts_of
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.notice import Notice, blocking_doubts
from cpfe_ray.runs.document import OpenFailure, Topic
from cpfe_ray.runs.verdicts import EARLIER_FAILURE, Advice, Check, Doubt

_NO_LABELS = "the platform has no labels"
NEED_SCORES = [axis.name for axis in axes.AXES if axis.needs_scores]
Assessed = Mapping[Axis, Assessment]


def resolve_settings(
    settings: Settings, classes: Sequence[str], decision: Decision, has_saliency: bool | None = None
) -> Settings:
    """Return the settings with `gates` and `positive` filled in, and classes given by their names.

    `has_saliency` says whether the model gives any, and is None without a model.
    """
    indices = {"positive": decision.positive, "fallback": decision.fallback}
    changes: dict[str, Any] = {k: None if at is None else classes[at] for k, at in indices.items()}
    changes["gates"] = _gates(settings, has_saliency)
    for key in CLASS_LIMITS.values():
        if isinstance(limits := getattr(settings, key), dict):
            changes[key] = _limits_by_name(key, limits, classes) or None
    if changes["positive"] is not None and isinstance(settings.fpr_max, float):
        changes["fpr_max"] = {changes["positive"]: settings.fpr_max}
    resolved = settings.changed(**changes)
    _check_budget(resolved)
    return resolved


def axes_of(pair: Pair) -> list[Axis]:
    """Return the axes that give this platform a status, whether or not they are gates."""
    return [axis for axis in axes.AXES if axis.applies_to(pair)]


def assess(pair: Pair, axis: Axis) -> Assessment:
    """Return what an axis finds on a platform, allowing for the doubts about the two sides.

    A gate that cannot be judged gets an unsettled check, unless it is waived or on the reference.
    """
    if why := axis.why_exempt(pair):
        return Assessment(why_not_evaluated=why, is_waived=True)
    found = Assessment(why_not_evaluated=_NO_LABELS)
    if pair.role != "monitored" or not axis.needs_labels:
        found = axis.assess(pair)
    checks, why = with_doubts_of(pair, found.checks), found.why_not_evaluated
    if found.is_waived or (why and pair.role == "reference"):
        return replace(found, checks=[], is_waived=True)
    if why and axis.name not in pair.gates:
        return replace(found, checks=checks)
    doubts = about_input(pair.evidence.notices, pair.evidence.as_given, gate=axis.name)
    if why and not doubts:
        doubts = [Doubt(cause=why, action="check", fix=f"Leave {axis.name} out of gates.")]
    checks += [Check(measure="input", inside=True, doubts=tuple(doubts))] if doubts else []
    return replace(found, checks=checks, why_not_evaluated=None)


def judge_gates(pair: Pair, assessed: Assessed | None = None) -> Judgement:
    """Return the platform's status under all its gates. `assessed` spares assessing them again."""
    assessed = assessed or {a: assess(pair, a) for a in axes_of(pair) if a.name in pair.gates}
    gates = [found for axis, found in assessed.items() if axis.name in pair.gates]
    if all(each.is_waived for each in gates):
        return Judgement("not_evaluated")
    return judge(pair, (check for each in gates for check in each.checks))


def with_default_gates(pair: Pair, assessed: Assessed) -> Pair:
    """Return the pair with the axes that need no labels as gates too, unless labels give a pass."""
    if judge_gates(pair, assessed).status == "pass":
        return pair
    return replace(pair, gates=[*pair.gates, *(a.name for a in assessed if not a.needs_labels)])


def judge_axis(pair: Pair, assessment: Assessment) -> Judgement:
    """Return the status of one axis on one platform."""
    judgement = judge(pair, assessment.checks)
    if assessment.why_not_evaluated and judgement.status != "fail":
        return Judgement("not_evaluated")
    return judgement


def idle_limits(
    settings: Settings, gates: Collection[str], has_many_classes: bool
) -> Iterator[Notice]:
    """Yield a warning for each limit that the user set, but that no gate applies."""
    passed_over = {key for axis in axes.AXES if axis.name in gates for key in axis.limits}
    for axis in axes.AXES:
        for key in (key for key in axis.limits if key not in passed_over):
            passed_over.add(key)  # two axes may share a limit
            if key != "alpha" and settings.is_chosen(key):
                cause = axis.why_absent(settings) or f"{axis.name} is not in gates"
                message = f"{key} decides no status, as {cause}."
                yield Notice(kind="idle_limit", message=message)
    if settings.is_chosen("accuracy_drop_max") and not has_many_classes:
        message = "accuracy_drop_max needs more than five classes. Set adjusted_f1_drop_max."
        yield Notice(kind="idle_limit", message=message)
    is_used = settings.positive is not None and {"slices", "regression"} & set(gates)
    if settings.is_chosen("fpr_ratio_max") and not (has_false_flag_alarm(settings) or is_used):
        message = "fpr_ratio_max decides no status without a positive class and equity_on=adjusted."
        yield Notice(kind="idle_limit", message=message)


def _check_budget(settings: Settings) -> None:
    """Refuse a budget of false flags that no sample could meet, and a review without a budget."""
    if settings.fpr_budget in (0, 1):
        raise InputError(
            f"fpr_max is {settings.fpr_budget:g}, for which no threshold can be found. Give a "
            "share between 0 and 1, such as fpr_max=0.02 for 2%."
        )
    if settings.review_share is not None and settings.fpr_budget is None:
        raise InputError(
            "review_share needs a threshold to review below, which takes fpr_max, two classes and "
            "a positive class. Set fpr_max and positive, or leave review_share out."
        )


def _gates(settings: Settings, has_saliency: bool | None) -> list[str]:
    if settings.gates is None:
        present = (axis for axis in axes.AXES if not axis.why_absent(settings))
        names = (axis.name for axis in present if axis.gates_by_default(settings))
        return [name for name in names if name != Attribution.name or has_saliency is not None]
    known = {axis.name: axis for axis in axes.AXES}
    for name in settings.gates:
        if name not in known:
            raise InputError(f"gates names {quoted(name)}, which is not an axis ({listed(known)}).")
        lacks_saliency = name == Attribution.name and not has_saliency
        if why := NEEDS_SALIENCY if lacks_saliency else known[name].why_absent(settings):
            raise InputError(f"gates names {name}, but {why}. Leave it out of gates.")
    return [name for name in known if name in settings.gates]


def _limits_by_name(
    key: str, limits: Mapping[str, Any], classes: Sequence[str]
) -> dict[str, float]:
    matcher, found = LabelMatcher(classes, {}), {}
    for name, limit in limits.items():
        if (index := matcher.match(name)) < 0:
            raise InputError(
                f"{key} names {quoted(name)}, which is not one of the classes ({listed(classes)})."
            )
        if limit is not None:
            found[classes[index]] = limit
    return found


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
    evidence, survey = pair.evidence, pair.evidence.surveyed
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
