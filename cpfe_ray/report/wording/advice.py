"""The first screen's sentences on what to do about a platform."""

from collections.abc import Mapping

from cpfe_ray.judge.advice import MoreLabels, Recommendation, Step
from cpfe_ray.judge.axis import Assessment
from cpfe_ray.judge.doubts import CalibrationNoise
from cpfe_ray.judge.judgement import Judgement
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording import doubts, remedies
from cpfe_ray.report.wording.observations import failures_beside_gates, is_below_half, observations
from cpfe_ray.runs.schema import Advice

_HOW_TO_ACCEPT = (
    "To accept the change, run once under the baseline's name, with this run's folder as baseline."
)
_STEPS: dict[Step, str] = {
    "check_label_meaning": "Its labels may mean something else than the model's classes, so check "
    "how they were defined. If they mean the same, retrain with labelled texts from this platform.",
    "check_gates": "Check gates: none of them could be evaluated here.",
    "retrain": "Retrain, with labelled texts from this platform.",
    "retrain_for_slices": "Retrain, with more labelled texts from the slices that fail. Until "
    "then, have people review its answers there.",
    "move_limit": "Retrain, or move the limit: it is too close for labels to settle.",
    "await_next_run": "Nothing: a later run can be compared with this one.",
}


def advice_in_words(
    pair: Pair, assessed: Mapping[str, Assessment], judgement: Judgement, advised: Recommendation
) -> Advice:
    """Return a platform's symptoms and its recommendation, in the form that a report stores."""
    is_pass, remedy = advised.step == "nothing", advised.remedy
    todo = _after_a_pass(pair, assessed) if is_pass else _step(pair, judgement, advised)
    if remedy and advised.step != "apply_remedy":
        todo += f" {remedies.refit_as_aside(pair, remedy)}"
    elif advised.step == "retrain":
        todo += f" {remedies.other_thresholds(pair, judgement)}".rstrip()
    return Advice(
        observed=observations(pair, assessed, judgement),
        action=advised.action,
        todo=todo,
        refit=remedy.fix if remedy else None,
    )


def _after_a_pass(pair: Pair, assessed: Mapping[str, Assessment]) -> str:
    """Return what to do about a platform that passes, which is something if it has a weakness."""
    if failures_beside_gates(pair, assessed):
        return "No gate of this run judges that. For advice on it, run with the usual gates."
    if not pair.is_reference and is_below_half(pair, "precision"):
        return "If that is too many, review its flags, or give fpr_max a rate below today's."
    if not pair.is_reference and is_below_half(pair, "recall"):
        return "If it must find more, try a lower threshold."
    return "Nothing."


def _step(pair: Pair, judgement: Judgement, advised: Recommendation) -> str:
    if advised.step == "apply_remedy" and advised.remedy:
        return remedies.remedy_as_step(pair, advised.remedy)
    if advised.labels:
        return _labelling(pair, judgement, advised.labels)
    if advised.step == "remove_obstacle" and judgement.obstacle:
        return doubts.remedy(pair, judgement.obstacle)
    if advised.step == "keep_earlier_model":
        is_anchor = any(check.earlier and check.earlier.anchor_run for check in judgement.outside)
        keep = (
            "Go back to the model of the anchor's run" if is_anchor else "Keep the baseline's model"
        )
        return f"{keep}. {_HOW_TO_ACCEPT}"
    return _STEPS[advised.step]


def _labelling(pair: Pair, judgement: Judgement, labels: MoreLabels) -> str:
    here, there, is_capped = labels
    parts = [f"{here:,} more rows here"] if here else []
    parts += [f"{there:,} more {'' if here else 'rows '}on {pair.reference_name}"] if there else []
    could_be_noise = (
        any(isinstance(doubt, CalibrationNoise) and doubt.is_ordinary for doubt in check.doubts)
        for check in judgement.outside
    )
    if is_capped:
        then = "Then audit again, as it may need more"
    elif not judgement.outside:
        then = "They would probably give a pass"
    elif all(could_be_noise):
        then = "They would show whether that is chance"
    else:
        then = "They would probably confirm a failure"
    return f"Label about {' and '.join(parts)}. {then}.{_how_to_draw(pair, here, there)}"


def _how_to_draw(pair: Pair, here: int, there: int) -> str:
    """Return a sentence on where further rows should come from, or "" if none is needed.

    `here` and `there` are the numbers of rows asked for on the platform and on the reference.
    """
    sides = ("here", pair.platform, here), (f"on {pair.reference_name}", pair.reference, there)
    asked = [(where, side.sampling, more) for where, side, more in sides if more and side.sampling]
    for where, sampling, more in asked:
        if 0 < 1.1 * sampling.unlabelled < more:  # `more` was rounded up
            return f" Only {sampling.unlabelled:,} are left unlabelled {where}, so collect more."
    if any(sampling.groups for _, sampling, _ in asked):
        return " Take them from further groups."
    return " Draw them as before." if any(not each.unlabelled for _, each, _ in asked) else ""
