"""The first screen's sentences on one platform: what goes wrong there, and what to do."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from cpfe_ray.axes.discrimination import CLASS_RATES
from cpfe_ray.checks.axis import Assessment
from cpfe_ray.checks.doubts import CalibrationNoise, few_groups
from cpfe_ray.checks.judgement import Judgement
from cpfe_ray.checks.pair import Pair
from cpfe_ray.report.wording import doubts
from cpfe_ray.report.wording.phrases import percent
from cpfe_ray.report.wording.symptoms import Symptom, class_rate, rarer_class, symptom_of
from cpfe_ray.result.schema import Advice, Fix
from cpfe_ray.verdicts.advice import MoreLabels, Recommendation, Step
from cpfe_ray.verdicts.gates import judge_axis

_MOST_SYMPTOMS = 3
_HOW_TO_ACCEPT = (
    "To accept the change, run once under the baseline's name, with this run's folder as baseline."
)
_WOULD = {"pass": "pass", "inconclusive": "need more labels for a verdict", "fail": "fail"}
_STEPS: dict[Step, str] = {
    "check_label_meaning": "Its labels may mean something else than the model's classes, so check "
    "how they were defined. If they mean the same, retrain with labelled texts from this platform.",
    "check_gates": "Check gates: none of them could be evaluated here.",
    "retrain": "Retrain, with labelled texts from this platform.",
    "move_limit": "Retrain, or move the limit: it is too close for labels to settle.",
    "await_next_run": "Nothing: a later run can be compared with this one.",
    "nothing": "Nothing.",
}


def advice_in_words(
    pair: Pair, assessed: Mapping[str, Assessment], judgement: Judgement, advised: Recommendation
) -> Advice:
    """Return a platform's symptoms and its recommendation, in the form that a report stores."""
    todo = _step(pair, judgement, advised)
    if advised.refit and advised.step != "refit":
        todo += f" Refitted with {_refit_numbers(advised.refit)}, {_refit_result(advised.refit)}."
    return Advice(
        observed=_observations(pair, assessed, judgement),
        action=advised.action,
        todo=todo,
        mentions_refit=advised.refit is not None,
    )


def _observations(
    pair: Pair, assessed: Mapping[str, Assessment], judgement: Judgement
) -> list[str]:
    """Return any large loss of recall, then the missed limits, then what else is worth knowing."""
    gaps = [gap for each in assessed.values() for gap in each.gaps]
    missed_texts = (
        class_rate(pair, "recall", gap.class_index)
        for gap in gaps
        if gap.measure == "recall" and gap.class_index is not None and gap.change < 0
    )
    outside = sorted(judgement.outside, key=lambda check: check.earlier is None)
    symptoms = [(check, symptom_of(pair, check)) for check in outside]
    past_limit = _one_per_topic(each for _, each in symptoms)[:_MOST_SYMPTOMS]
    shared = {each.topic for check, each in symptoms if check.reference_misses_limit}
    caveats = [Symptom(("caveat", None), each) for each in _caveat(pair, judgement, bool(shared))]
    asides = _asides(pair, assessed)
    said = _one_per_topic([*islice(missed_texts, 1), *past_limit, *caveats, *asides])
    return [each.sentence(pair, each in past_limit and each.topic in shared) for each in said]


def _one_per_topic(symptoms: Iterable[Symptom]) -> list[Symptom]:
    """Keep one symptom of each topic: the first that states a limit, or else the first."""
    kept: dict[tuple[str, int | None], Symptom] = {}
    for each in symptoms:
        if each.topic in kept and each.limit and not kept[each.topic].limit:
            del kept[each.topic]
        kept.setdefault(each.topic, each)
    return list(kept.values())


def _caveat(pair: Pair, judgement: Judgement, reference_misses: bool) -> Iterator[str]:
    """Yield a clause on why the platform's checks are unsettled, if any are.

    `reference_misses` says that the reference also misses a limit that the platform misses.
    """
    if judgement.obstacle:
        yield f"It cannot be judged: {doubts.cause(pair, judgement.obstacle)}"
    elif few := few_groups(pair):
        yield f"It cannot be judged yet: {doubts.cause(pair, few[0])}"
    elif judgement.doubts and not judgement.outside:
        yield "These rows are too few to show that it is within every limit"
    elif judgement.doubts and reference_misses:
        yield "That is not yet certain"
    elif judgement.doubts:
        yield "That is past the limit, but not yet for certain"


def _asides(pair: Pair, assessed: Mapping[str, Assessment]) -> Iterator[Symptom]:
    """Yield symptoms that do not affect the status, such as a failed axis that is no gate."""
    checks = (check for each in assessed.values() for check in each.checks)
    near_limit = [c for c in checks if c.measure in CLASS_RATES and c.inside and c.doubts]
    yield from islice((symptom_of(pair, check) for check in near_limit if check.interval), 1)
    gaps = (gap for each in assessed.values() for gap in each.gaps)
    if (index := next((g.class_index for g in gaps if g.measure == "precision"), None)) is not None:
        yield class_rate(pair, "precision", index)
        yield rarer_class(pair, index)
    for name, each in assessed.items():
        # With many rows any slight drop is significant, so that is no news.
        is_aside = name not in (*(pair.settings.gates or ()), "significance")
        if is_aside and (own := judge_axis(pair, each)).status == "fail":
            yield symptom_of(pair, own.outside[0])


def _step(pair: Pair, judgement: Judgement, advised: Recommendation) -> str:
    if advised.step == "refit" and (refit := advised.refit):
        return f"Refit its scores with {_refit_numbers(refit)}: {_refit_result(refit)}."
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
    if advised.step == "retrain" and pair.settings.threshold is not None:
        return f"{_STEPS['retrain']} Or try another threshold, or none."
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


def _refit_result(fix: Fix) -> str:
    return f"it would be right on {percent(fix.accuracy or 0)} and {_WOULD[fix.status or 'fail']}"


def _refit_numbers(fix: Fix) -> str:
    if fix.bias is None:
        return f"temperature {fix.temperature:.3g} and no bias"
    if len(fix.bias) > 6:
        return "the temperature and bias in report.fixes"
    bias = ", ".join(f"{round(each, 2) + 0.0:g}" for each in fix.bias)
    return f"temperature {fix.temperature:.3g} and bias [{bias}]"
