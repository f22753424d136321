"""Axis 1: does the model still tell the classes apart?"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cpfe_ray.axes import class_limits, plain
from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.checks import Check, few_examples, held, undefined
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.verdict import LARGE_GAP, judge, not_evaluated
from cpfe_ray.config import Settings
from cpfe_ray.result.estimates import estimate
from cpfe_ray.result.schema import Comparison, Verdict
from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.summary import has_sound_auc_error

_LIMITS = {
    "delta_auc_pct_max": "macro AUC drops by at most {:g}% of the reference's",
    "auc_min": "macro AUC is at least {:g}",
    "adjusted_f1_drop_max": "macro F1 at the reference's label mix drops by at most {:g}",
    "f1_drop_max": "macro F1 drops by at most {:g}",
}
_Finding = tuple[Check, str]


class Discrimination(Axis):
    name = "discrimination"
    limits = (*_LIMITS, "recall_min", "precision_min")

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        in_force = [key for key in _LIMITS if getattr(settings, key) is not None]
        return in_force + class_limits.names(classes, settings)

    def assess(self, pair: Pair) -> Assessment:
        n, z = pair.platform.n, pair.z
        measurements = {
            "delta_auc_pct": estimate(_auc_change(pair, z), n, shared_note(pair)),
            "f1_drop": estimate(_f1_drop(pair, z), n),
            "adjusted_f1_drop": estimate(_adjusted_f1_drop(pair, z), n),
        }
        few = few_examples(pair)
        is_sound = has_sound_auc_error(pair.platform.class_units, pair.reference.class_units)
        doubt = Check.doubting_a_pass if is_sound else Check.doubting

        def of_auc(findings: Iterable[_Finding]) -> list[_Finding]:
            return [(doubt(check, few), text) for check, text in findings]

        def of_f1(findings: Iterable[_Finding]) -> list[_Finding]:
            return [(check.doubting_a_pass(few), text) for check, text in findings]

        study = of_auc(_auc_findings(pair)) + of_f1(_f1_findings(pair, "f1_drop_max", _f1_drop))
        findings = [
            *study,
            *of_auc(_chance_findings(pair)),
            *of_f1(_f1_findings(pair, "adjusted_f1_drop_max", _adjusted_f1_drop)),
            *(_failures_of_common_classes(pair) if few else ()),
        ]
        by_class = class_limits.findings(pair)
        findings += by_class
        near = [check.trouble for check, _ in by_class if check.inside and check.doubts]
        checks = [check for check, _ in findings]
        drop = _f1_drop(pair, pair.joint_z)
        is_large = not isinstance(drop, str) and drop.low > LARGE_GAP
        return Assessment(
            _verdict(pair, findings, all(check.inside for check, _ in study)),
            checks or [Check(True, few)],
            measurements,
            [f"macro F1 falls by {measurements['f1_drop'].value:.2f}"] if is_large else [],
            notes=[*near[:1], *class_limits.lost_precision(pair)],
        )

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        limits = (
            rule.format(settings[k]) for k, rule in _LIMITS.items() if settings[k] is not None
        )
        return [*limits, *class_limits.rules(settings)]

    def figure(self, value: float, comparison: Comparison) -> str:
        drop = comparison.further_estimates.get("adjusted_f1_drop")
        f1 = f", adjusted F1 {0.0 - drop.value:+.2f}" if drop and drop.value is not None else ""
        return f"AUC {0.0 - value:+.1f}%{f1}"


def why_no_auc(pair: Pair) -> str | None:
    for side, summary in (("platform", pair.platform), ("reference", pair.reference)):
        if not len(summary.aucs.classes):
            return f"the {side} has one true class only, so it has no AUC"
    if not len(pair.platform.aucs.shared_with(pair.reference.aucs)):
        return "no class has examples on both the platform and the reference"
    return None


def shared_note(pair: Pair) -> str | None:
    shared = pair.platform.aucs.shared_with(pair.reference.aucs)
    if len(shared) == len(pair.classes):
        return None
    return f"compared on the classes that both sides have: {pair.names(shared)}"


def _verdict(pair: Pair, findings: Sequence[_Finding], passed: bool) -> Verdict:
    limit, f1_limit = pair.settings.delta_auc_pct_max, pair.settings.f1_drop_max
    source = pair.source("delta_auc_pct_max", "illustrative: the study declines to set a limit")
    change = _auc_change(pair, pair.z)
    checks, finding = [check for check, _ in findings], " ".join(t for _, t in findings if t)
    if isinstance(change, str):
        verdict = judge(
            pair, checks, passed=None, value=None, threshold=limit, source=source, finding=finding
        )
        return verdict if verdict.status == "fail" else not_evaluated(change, limit, source)
    if f1_limit is not None:
        source += f"; F1 drop of at most {f1_limit:g} set by the user (f1_drop_max)"
    drop = 0.0 - change.value
    return judge(
        pair, checks, passed=passed, value=drop, threshold=limit, source=source, finding=finding
    )


def _failures_of_common_classes(pair: Pair) -> Iterator[_Finding]:
    """Judge the classes with enough examples by themselves, so that a rare one hides no failure."""
    common, limit = pair.common_classes, pair.settings.adjusted_f1_drop_max
    narrowed = pair.without_rare_aucs()
    findings = [*_auc_findings(narrowed), *_chance_findings(narrowed)]
    if limit is not None and len(common):

        def drop(z: float) -> Interval:
            sides, mix = (pair.platform, pair.reference), pair.reference.rates.mix
            each = (side.rates.f1_among(common, mix, z) for side in sides)
            return intervals.negated(intervals.difference(*each))

        check = held(pair, "the adjusted F1 drop", drop, upper=limit)
        text = f"The adjusted F1 drop is {drop(pair.z).value:.3f}; the limit is {limit:g}."
        findings.append((check.meaning(plain.worst_class(pair, by_precision_too=False)), text))
    lead = f"On the classes with enough examples ({pair.names(common)}):"
    return ((check, f"{lead} {text}") for check, text in findings if check.has_failed)


def _auc_findings(pair: Pair) -> Iterator[_Finding]:
    change, limit = _auc_change(pair, pair.z), pair.settings.delta_auc_pct_max
    if isinstance(change, str):
        return
    measure: Any = partial(_auc_change, pair)
    check = held(pair, "the AUC change", measure, lower=-limit, show="{:+.1f}%".format)
    side, note = "above" if change.value > 0 else "below", shared_note(pair)
    yield (
        check.meaning(_ranks(pair)),
        f"Macro AUC is {abs(change.value):.1f}% {side} the reference's; the limit is a drop of "
        f"{limit:g}%." + (f" It is {note}." if note else ""),
    )


def _chance_findings(pair: Pair) -> Iterator[_Finding]:
    limit, here, there = pair.settings.auc_min, pair.platform.aucs, pair.reference.aucs
    if limit is None or not len(here.classes) or not len(there.classes):
        return
    check = held(pair, "the AUC", partial(here.interval, here.classes), lower=limit)
    ours, theirs = here.mean(here.classes), there.mean(there.classes)
    on_reference = (
        f"it tells the classes apart only {theirs:.0%} of the time, where a coin gets 50% and "
        f"{limit:.0%} is asked"
    )
    yield (
        check.meaning(_ranks(pair), on_reference if theirs < limit else ""),
        f"Macro AUC is {ours:.3f}; it should be at least {limit:g}.",
    )


def _ranks(pair: Pair) -> str:
    here, there = (side.aucs.mean(side.aucs.classes) for side in (pair.platform, pair.reference))
    return (
        f"It tells the classes apart only {here:.0%} of the time "
        f"{plain.beside(pair, f'{there:.0%}; a coin: 50%')}."
    )


def _f1_findings(
    pair: Pair, setting: str, drop_at: Callable[[Pair, float], Any]
) -> Iterator[_Finding]:
    limit, is_raw = getattr(pair.settings, setting), drop_at is _f1_drop
    if limit is None or (is_raw and why_no_auc(pair)):
        return
    what, drop = "macro F1 drop" if is_raw else "adjusted F1 drop", drop_at(pair, pair.z)
    if isinstance(drop, str):
        yield undefined(f"the {what}", drop), ""
        return
    check = held(pair, f"the {what}", partial(drop_at, pair), upper=limit)
    yield (
        check.meaning(plain.worst_class(pair, by_precision_too=is_raw)),
        f"The {what} is {drop.value:.3f}; the limit is {limit:g}.",
    )


def _auc_change(pair: Pair, z: float) -> Interval | str:
    """The change in percent of the reference's AUC, or why there is none."""
    if reason := why_no_auc(pair):
        return reason
    shared = pair.platform.aucs.shared_with(pair.reference.aucs)
    here, there = (side.aucs.interval(shared, z) for side in (pair.platform, pair.reference))
    if there.value == 0:
        return "the reference's AUC is 0, so a change in percent is undefined"
    log = intervals.log_ratio(here, there)
    return log._replace(
        value=100 * (here.value - there.value) / there.value,
        low=100 * math.expm1(log.low),
        high=100 * math.expm1(min(log.high, 50)),
    )


def _f1_drop(pair: Pair, z: float) -> Interval | str:
    shared = np.flatnonzero((pair.platform.class_sizes > 0) & (pair.reference.class_sizes > 0))
    if not len(shared):
        return "no class has examples on both sides"
    sides = (side.rates.f1(shared, z) for side in (pair.platform, pair.reference))
    return intervals.negated(intervals.difference(*sides))


def _adjusted_f1_drop(pair: Pair, z: float) -> Interval | str:
    if reason := pair.unadjustable:
        return reason
    here, pull = pair.platform.rates.f1_at(pair.reference.rates.mix, z)
    there, mix_width = pair.reference.rates.f1_yardstick(pull, z)
    return intervals.negated(intervals.widened(intervals.difference(here, there), mix_width))
