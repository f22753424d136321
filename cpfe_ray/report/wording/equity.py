"""The equity axis's rule and findings, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from cpfe_ray.judge.axes.equity import SEVERE_DI, EquityAssessment, has_false_flag_alarm
from cpfe_ray.judge.error_rates import TOLERATED_GAP
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording.phrases import apart_from, percent


def error_rule(limit: float, settings: Mapping[str, Any]) -> str:
    """Return the condition on which equity passes under `equity_on=adjusted`."""
    if "fpr_ratio_max" not in settings:  # the run was stored under the rule of format 2
        return (
            f"at the reference's label mix, no class is predicted less than {limit:g} times, or "
            f"over 1 / {limit:g} times, as often as both the reference's rate and its true share"
        )
    rule = (
        f"each class's recall, and its precision at the reference's label mix, is at least "
        f"{limit:g} times the reference's, or within {TOLERATED_GAP:g} of it"
    )
    if settings["positive"] is None or (ratio := settings["fpr_ratio_max"]) is None:
        return rule
    return (
        f"{rule}; the false positive rate of {settings['positive']} is not clearly both over "
        f"{ratio:g} times the reference's and {TOLERATED_GAP:g} above it"
    )


def equity_findings(pair: Pair, found: EquityAssessment) -> Iterator[str]:
    """Yield the sentences that state what equity measured on a platform, and its limits."""
    stored, limit = found.measurements["equity"], found.limit
    judges_errors = pair.settings.equity_on == "adjusted"
    if judges_errors:
        yield from _error_findings(pair, found)
    raw, adjusted = (
        {
            i: value
            for i, each in enumerate(stored)
            if (value := getattr(each, key).value) is not None
        }
        for key in ("disparate_impact", "disparate_impact_adjusted")
    )
    lowest = [
        f"{min(values.values()):.2f} {kind} ({pair.classes[min(values, key=values.__getitem__)]})"
        for kind, values in (("raw", raw), ("adjusted for label mix", adjusted))
        if values
    ]
    role = ", which decides no status" if judges_errors else f"; the limit is {limit:g}"
    yield f"The lowest disparate impact is {' and '.join(lowest)}{role}."
    assert isinstance(found.value, dict)
    if severe := found.value["severe"]:
        yield f"Raw, it is below {SEVERE_DI:g} (severe) for {pair.names(severe)}."
    for hides, effect in ((False, "causes the gap"), (True, "hides a gap")):
        if classes := [index for index, each in found.mix_hides_gap.items() if each == hides]:
            yield f"Label mix {effect} for {pair.names(classes)}."
    if (gap := pair.settings.tpr_gap_max) is not None:
        over = [c.class_index or 0 for c in found.checks if c.measure == "tpr_gap" and not c.inside]
        yield f"Over the user's TPR gap limit of {gap:g}: {pair.names(over) or 'none'}."


def _error_findings(pair: Pair, found: EquityAssessment) -> Iterator[str]:
    """Yield sentences on the recall and precision that fall furthest, and on false flags."""
    errors = found.errors
    for name, rates in (("recall", errors.recall), ("adjusted precision", errors.precision)):
        both = {i: each.values for i, each in enumerate(rates) if each and each.reference.value}
        if both:
            index = min(both, key=lambda i: both[i][0] / both[i][1])
            here, there = both[index]
            yield (
                f"At worst, {name} is {apart_from(here / there, found.limit)} of the reference's "
                f"({pair.classes[index]}: {percent(here)} against {percent(there)})."
            )
    yield f"The limit is {found.limit:g}, or a gap of {100 * TOLERATED_GAP:g} points."
    if has_false_flag_alarm(pair.settings) and (fpr := errors.fpr[pair.positive or 0]):
        yield (
            f"The false positive rate is {' against '.join(map(percent, fpr.values))}; "
            f"the alarm is at {pair.settings.fpr_ratio_max:g} times, and the same gap."
        )
