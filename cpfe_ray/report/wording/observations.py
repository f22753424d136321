"""Chooses the first screen's one or two sentences on what goes wrong on a platform."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from cpfe_ray.judge.axes.regression import Regression, RegressionAssessment
from cpfe_ray.judge.axes.slices import Slices
from cpfe_ray.judge.axis import Assessment
from cpfe_ray.judge.check import Check
from cpfe_ray.judge.doubts import few_groups
from cpfe_ray.judge.gates import gates_among, judge_axis
from cpfe_ray.judge.judgement import Judgement
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording import doubts
from cpfe_ray.report.wording.symptoms import (
    Symptom,
    class_rate,
    lost_precision,
    more_errors,
    symptom_of,
)
from cpfe_ray.stats.rates import CLASS_RATES

_MOST_SENTENCES, _MOST_SLICES = 2, 3


def observations(pair: Pair, assessed: Mapping[str, Assessment], judgement: Judgement) -> list[str]:
    """Return a sentence or two on the whole platform, and then one on each of its worst slices.

    The first ones give the missed limits, why they are unsettled, or what else matters.
    """
    of_slices = assessed.get(Slices.name)
    worst = judge_axis(pair, of_slices).outside[:_MOST_SLICES] if of_slices else ()
    in_slice = [symptom_of(pair, check).sentence for check in worst]
    said = _of_platform(pair, assessed, judgement)
    return said + [sentence for sentence in in_slice if sentence not in said]


def _of_platform(pair: Pair, assessed: Mapping[str, Assessment], judgement: Judgement) -> list[str]:
    # First a loss since the baseline, then the user's own limits, then errors of single classes.
    outside = sorted(
        [*judgement.outside, *islice(_errors_beside_confidence(pair, assessed, judgement), 1)],
        key=lambda c: (
            c.earlier is None,
            c.slice is not None,
            c.measure not in CLASS_RATES,
            c.class_index is None,
        ),
    )
    past_limit = _one_per_topic(symptom_of(pair, check) for check in outside)
    caveats = [Symptom(("caveat", None), each) for each in _caveat(pair, judgement, past_limit)]
    leading = past_limit[: _MOST_SENTENCES - len(caveats)]
    said = _one_per_topic([*leading, *caveats, *_asides(pair, assessed)])[:_MOST_SENTENCES]
    return [each.sentence for each in said]


def _errors_beside_confidence(
    pair: Pair, assessed: Mapping[str, Assessment], judgement: Judgement
) -> Iterator[Check]:
    """Where only calibration fails, yield the checks that suggest too many errors on a class.

    They are unsettled, but misses and false flags matter more to a reader than confidence does.
    """
    failed = {check.measure for check in judgement.outside if not check.slice}
    if judgement.status == "fail" and failed == {"ece"}:
        for check in (check for gate in gates_among(pair, assessed) for check in gate.checks):
            if (
                check.class_index is not None
                and check.interval
                and not (check.inside or check.slice)
            ):
                yield check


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
    yield from (symptom_of(pair, check) for check in failures_beside_gates(pair, assessed))
    if (index := pair.positive) is not None:
        if is_below_half(pair, "precision"):
            yield lost_precision(pair, index)
        if is_below_half(pair, "recall"):
            yield class_rate(pair, "recall", index)
    for gap in (gap for each in assessed.values() for gap in each.gaps):
        if gap.class_index is not None and gap.change < 0:
            is_recall = gap.measure == "recall"
            index = gap.class_index
            yield class_rate(pair, "recall", index) if is_recall else lost_precision(pair, index)
    checks = (check for each in assessed.values() for check in each.checks)
    near_limit = [c for c in checks if c.measure in CLASS_RATES and c.inside and c.doubts]
    yield from islice((symptom_of(pair, check) for check in near_limit if check.interval), 1)


def failures_beside_gates(pair: Pair, assessed: Mapping[str, Assessment]) -> list[Check]:
    """Return a failed check of each axis that fails, but is no gate of this run."""
    # With many rows any slight drop is significant, and other subjects always have other words.
    # Drift is no fault of the model's, and has a finding of its own.
    ignored = *(pair.settings.gates or ()), "significance", "attribution", "drift"
    judged = (judge_axis(pair, each) for name, each in assessed.items() if name not in ignored)
    return [each.outside[0] for each in judged if each.status == "fail"]


def is_below_half(pair: Pair, measure: str) -> bool:
    """Return whether there is a positive class, and its recall or precision is below a half."""
    if pair.positive is None:
        return False
    rate = pair.platform.rates.by_class(CLASS_RATES[measure])[pair.positive]
    return rate is not None and rate.value < 0.5
