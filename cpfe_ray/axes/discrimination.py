"""Axis 1: does the model still tell the classes apart?"""

import math
from collections.abc import Sequence

import numpy as np

from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.verdict import (
    LARGE_GAP,
    Check,
    Pair,
    estimate,
    few_examples,
    judge,
    not_evaluated,
    straddle,
)
from cpfe_ray.config import Settings
from cpfe_ray.errors import listed
from cpfe_ray.result.schema import Comparison, Estimate, Verdict
from cpfe_ray.stats import intervals, rates
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.summary import Summary

ONE_CLASS = "all rows have one true class, so there is nothing to rank"


class Discrimination(Axis):
    name = "discrimination"
    rule = "macro AUC drops by at most {:g}% of the reference's"
    failure = "the model tells the classes apart much worse than on the reference"

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        return ["AUC change"] if settings.f1_drop_max is None else ["AUC change", "F1 drop"]

    def assess(self, pair: Pair) -> Assessment:
        measurements = {"delta_auc_pct": _shown_auc_change(pair), "f1_drop": _shown_f1_drop(pair)}
        return Assessment(_verdict(pair), measurements, _large_gaps(pair))

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"AUC {0.0 - value:+.1f}%"


def macro_auc(summary: Summary, classes: Sequence[str], z: float) -> Estimate:
    covered = summary.aucs.classes
    if not len(covered):
        return Estimate(n=summary.n, reason=ONE_CLASS)
    note = None
    if len(covered) < len(classes):
        note = f"covers only the classes with examples: {listed(classes[c] for c in covered)}"
    return estimate(summary.aucs.interval(covered, z), summary.n, note)


def class_aucs(summary: Summary, z: float) -> list[Estimate]:
    return [
        estimate(summary.aucs.interval(np.array([index]), z), size)
        if 0 < size < summary.n
        else Estimate(n=size, reason=ONE_CLASS if size else "the class has no examples")
        for index, size in enumerate(summary.class_sizes.tolist())
    ]


def macro_f1(summary: Summary, z: float) -> Estimate:
    involved = np.flatnonzero(~np.isnan(rates.class_f1(summary.confusion)))
    return estimate(rates.f1_interval(summary.confusion, involved, z), summary.n)


def class_f1s(summary: Summary, z: float) -> list[Estimate]:
    undefined = np.isnan(rates.class_f1(summary.confusion))
    return [
        Estimate(n=0, reason="the class is neither present nor predicted")
        if undefined[index]
        else estimate(rates.f1_interval(summary.confusion, np.array([index]), z), size)
        for index, size in enumerate(summary.class_sizes.tolist())
    ]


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


def _shown_auc_change(pair: Pair) -> Estimate:
    change = _auc_change(pair, pair.z)
    if isinstance(change, str):
        return Estimate(n=pair.platform.n, reason=change)
    return estimate(change, pair.platform.n, shared_note(pair))


def _shown_f1_drop(pair: Pair) -> Estimate:
    drop = _f1_drop(pair, pair.z)
    if drop is None:
        return Estimate(n=pair.platform.n, reason="no class has examples on both sides")
    return estimate(drop, pair.platform.n)


def _large_gaps(pair: Pair) -> list[str]:
    drop = _f1_drop(pair, pair.joint_z)
    return [f"macro F1 falls by {drop.value:.2f}"] if drop and drop.low > LARGE_GAP else []


def _verdict(pair: Pair) -> Verdict:
    limit = pair.settings.delta_auc_pct_max
    source = pair.source("delta_auc_pct_max", "illustrative: the study declines to set a limit")
    change = _auc_change(pair, pair.joint_z)
    if isinstance(change, str):
        return not_evaluated(change, limit, source)
    few = few_examples(pair)
    drop = 0.0 - change.value
    unsure = f"the AUC change could be anywhere from {change.low:+.1f}% to {change.high:+.1f}%"
    checks = [Check(drop <= limit, few + straddle(change, -limit, math.inf, unsure))]
    finding = (
        f"Macro AUC is {abs(drop):.1f}% {'below' if drop >= 0 else 'above'} the reference's; "
        f"the limit is a drop of {limit:g}%."
    )
    if note := shared_note(pair):
        finding += f" It is {note}."
    f1_limit = pair.settings.f1_drop_max
    if f1_limit is not None and (f1 := _f1_drop(pair, pair.joint_z)):
        unsure = f"the F1 drop could be anywhere from {f1.low:.2f} to {f1.high:.2f}"
        checks.append(Check(f1.value <= f1_limit, few + straddle(f1, -math.inf, f1_limit, unsure)))
        finding += f" The macro F1 drop is {f1.value:.3f}; the user's limit is {f1_limit:g}."
        source += f"; F1 drop of at most {f1_limit:g} set by the user (f1_drop_max)"
    return judge(pair, checks, value=drop, threshold=limit, source=source, finding=finding)


def _auc_change(pair: Pair, z: float) -> Interval | str:
    """The change in percent of the reference's AUC, or why there is none."""
    if reason := why_no_auc(pair):
        return reason
    shared = pair.platform.aucs.shared_with(pair.reference.aucs)
    here, there = (side.aucs.interval(shared, z) for side in (pair.platform, pair.reference))
    if there.value == 0:
        return "the reference's AUC is 0, so a change in percent is undefined"
    _, low, high, share = intervals.log_ratio(here, there)
    value = 100 * (here.value - there.value) / there.value
    return Interval(value, 100 * math.expm1(low), 100 * math.expm1(min(high, 50)), share)


def _f1_drop(pair: Pair, z: float) -> Interval | None:
    shared = np.flatnonzero((pair.platform.class_sizes > 0) & (pair.reference.class_sizes > 0))
    if not len(shared):
        return None
    value, low, high, share = intervals.difference(
        rates.f1_interval(pair.platform.confusion, shared, z),
        rates.f1_interval(pair.reference.confusion, shared, z),
    )
    return Interval(0.0 - value, -high, -low, share)
