"""The first screen's sentences on one platform: what goes wrong there, and what to do."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from cpfe_ray.axes.regression import Regression, RegressionAssessment
from cpfe_ray.checks.axis import Assessment
from cpfe_ray.checks.check import Check
from cpfe_ray.checks.doubts import CalibrationNoise, few_groups
from cpfe_ray.checks.judgement import Judgement
from cpfe_ray.checks.pair import Pair
from cpfe_ray.report.wording import doubts, remedies
from cpfe_ray.report.wording.symptoms import (
    Symptom,
    class_rate,
    lost_precision,
    more_errors,
    symptom_of,
)
from cpfe_ray.result.schema import Advice
from cpfe_ray.stats.rates import CLASS_RATES
from cpfe_ray.verdicts.advice import MoreLabels, Recommendation, Step
from cpfe_ray.verdicts.gates import judge_axis

_MOST_SENTENCES = 2
_HOW_TO_ACCEPT = (
    "To accept the change, run once under the baseline's name, with this run's folder as baseline."
)
_STEPS: dict[Step, str] = {
    "check_label_meaning": "Its labels may mean something else than the model's classes, so check "
    "how they were defined. If they mean the same, retrain with labelled texts from this platform.",
    "check_gates": "Check gates: none of them could be evaluated here.",
    "retrain": "Retrain, with labelled texts from this platform.",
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
        observed=_observations(pair, assessed, judgement),
        action=advised.action,
        todo=todo,
        refit=remedy.fix if remedy else None,
    )


def _observations(
    pair: Pair, assessed: Mapping[str, Assessment], judgement: Judgement
) -> list[str]:
    """Return a sentence or two: the missed limits, why they are unsettled, or what else matters."""
    # First a loss since the baseline, then the user's own limits, then errors of single classes.
    outside = sorted(
        judgement.outside,
        key=lambda c: (c.earlier is None, c.measure not in CLASS_RATES, c.class_index is None),
    )
    past_limit = _one_per_topic(symptom_of(pair, check) for check in outside)
    caveats = [Symptom(("caveat", None), each) for each in _caveat(pair, judgement, past_limit)]
    leading = past_limit[: _MOST_SENTENCES - len(caveats)]
    said = _one_per_topic([*leading, *caveats, *_asides(pair, assessed)])[:_MOST_SENTENCES]
    return [each.sentence for each in said]


def _one_per_topic(symptoms: Iterable[Symptom]) -> list[Symptom]:
    """Keep the first symptom of each topic."""
    kept: dict[tuple[str, int | None], Symptom] = {}
    for each in symptoms:
        kept.setdefault(each.topic, each)
    return list(kept.values())


def _caveat(pair: Pair, judgement: Judgement, past_limit: list[Symptom]) -> Iterator[str]:
    """Yield a clause on why the platform's checks are unsettled, if any are."""
    if judgement.obstacle:
        yield f"It cannot be judged: {doubts.cause(pair, judgement.obstacle)}"
    elif few := few_groups(pair):
        yield f"It cannot be judged yet: {doubts.cause(pair, few[0])}"
    elif judgement.doubts and past_limit:
        yield "That is past the limit, but could still be chance"
    elif judgement.doubts:
        yield doubts.shortage(pair, judgement.doubts)


def _asides(pair: Pair, assessed: Mapping[str, Assessment]) -> Iterator[Symptom]:
    """Yield symptoms that do not affect the status, the most important first."""
    if isinstance(regression := assessed.get(Regression.name), RegressionAssessment):
        yield from more_errors(pair, regression)
    if pair.is_reference:
        return
    yield from (symptom_of(pair, check) for check in _failures_beside_gates(pair, assessed))
    if (index := pair.positive) is not None:
        if _is_below_half(pair, "precision"):
            yield lost_precision(pair, index)
        if _is_below_half(pair, "recall"):
            yield class_rate(pair, "recall", index)
    for gap in (gap for each in assessed.values() for gap in each.gaps):
        if gap.class_index is not None and gap.change < 0:
            is_recall = gap.measure == "recall"
            index = gap.class_index
            yield class_rate(pair, "recall", index) if is_recall else lost_precision(pair, index)
    checks = (check for each in assessed.values() for check in each.checks)
    near_limit = [c for c in checks if c.measure in CLASS_RATES and c.inside and c.doubts]
    yield from islice((symptom_of(pair, check) for check in near_limit if check.interval), 1)


def _failures_beside_gates(pair: Pair, assessed: Mapping[str, Assessment]) -> list[Check]:
    """Return a failed check of each axis that fails, but is no gate of this run."""
    # With many rows any slight drop is significant, and other subjects always have other words.
    ignored = *(pair.settings.gates or ()), "significance", "attribution"
    judged = (judge_axis(pair, each) for name, each in assessed.items() if name not in ignored)
    return [each.outside[0] for each in judged if each.status == "fail"]


def _after_a_pass(pair: Pair, assessed: Mapping[str, Assessment]) -> str:
    """Return what to do about a platform that passes, which is something if it has a weakness."""
    if _failures_beside_gates(pair, assessed):
        return "No gate of this run judges that. For advice on it, run with the usual gates."
    if not pair.is_reference and _is_below_half(pair, "precision"):
        return "If that is too many, review its flags, or give fpr_max a rate below today's."
    if not pair.is_reference and _is_below_half(pair, "recall"):
        return "If it must find more, try a lower threshold."
    return "Nothing."


def _is_below_half(pair: Pair, measure: str) -> bool:
    """Return whether there is a positive class, and its recall or precision is below a half."""
    if pair.positive is None:
        return False
    rate = pair.platform.rates.by_class(CLASS_RATES[measure])[pair.positive]
    return rate is not None and rate.value < 0.5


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
