"""Axis 4: is each class predicted as often, and as well, as on the reference?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpfe_ray.axes.axis import NAMED, Assessment, Axis, Ranked
from cpfe_ray.axes.verdict import (
    LARGE_GAP,
    Check,
    Doubt,
    Pair,
    estimate,
    few_examples,
    judge,
    straddle,
)
from cpfe_ray.config import Settings
from cpfe_ray.errors import listed
from cpfe_ray.result.schema import ClassEquity, Comparison, Estimate, Verdict
from cpfe_ray.stats import intervals, rates
from cpfe_ray.stats.intervals import Interval

SEVERE_DI = 0.50


class Equity(Axis):
    name = "equity"
    rule = "no class's disparate impact (DI) is below {:g}"
    failure = "some class is predicted differently, and label mix does not explain it"

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        values = ["DI", "adjusted DI"] + ([] if settings.tpr_gap_max is None else ["TPR gap"])
        return [f"{value} of {name}" for value in values for name in classes]

    def assess(self, pair: Pair) -> Assessment:
        joint = _gaps(pair, pair.joint_z)
        return Assessment(
            _verdict(pair, joint), {"equity": _measure(pair)}, _large_gaps(pair, joint)
        )

    def figure(self, value: object, comparison: Comparison) -> str:
        return f"DI {_lowest(comparison, 'disparate_impact'):.2f}"

    def causes(self, ranked: Ranked, settings: Mapping[str, Any]) -> Iterator[str]:
        limit = settings["disparate_impact_min"]
        effects: dict[str, list[str]] = {"causes the gap": [], "hides a gap": []}
        for platform, comparison in ranked:
            raw = _lowest(comparison, "disparate_impact")
            adjusted = _lowest(comparison, "disparate_impact_adjusted")
            is_open = comparison.axes[self.name].status == "inconclusive"
            if raw is None or adjusted is None or not is_open:
                continue
            if (raw < limit) != (adjusted < limit):
                effects["causes the gap" if raw < limit else "hides a gap"].append(platform.name)
        parts = [f"{what} on {listed(names, NAMED)}" for what, names in effects.items() if names]
        if parts:
            yield (
                f"In prediction rates, label mix {' and '.join(parts)}, so equity is inconclusive "
                "there: read the adjusted disparate impact and the recall gaps."
            )


def _lowest(comparison: Comparison, impact: str) -> float | None:
    values = (getattr(each, impact).value for each in comparison.equity)
    return min((value for value in values if value is not None), default=None)


@dataclass(frozen=True)
class Impact:
    """A disparate impact, and the signed log of the ratio of rates that it folds."""

    value: float
    signed: Interval

    @property
    def interval(self) -> Interval:
        size = intervals.folded(self.signed)
        return Interval(self.value, math.exp(-size.high), math.exp(-size.low))


@dataclass(frozen=True)
class ClassGaps:
    """Platform against reference for one class. A string says why a value is undefined."""

    raw: Impact | str
    adjusted: Impact | str
    tpr: Interval | str
    fpr: Interval | str


def _gaps(pair: Pair, z: float) -> list[ClassGaps]:
    here, there = pair.platform.confusion, pair.reference.confusion
    raw = map(_impact, rates.prediction_rates(here, z), rates.prediction_rates(there, z))
    tpr, fpr = (
        [
            intervals.difference(a, b) if a and b else f"one side has no {rows} of this class"
            for a, b in zip(rate(here, z), rate(there, z), strict=True)
        ]
        for rate, rows in (
            (rates.true_positive_rates, "examples"),
            (rates.false_positive_rates, "rows that are not"),
        )
    )
    return list(map(ClassGaps, raw, _adjusted(pair, z), tpr, fpr))


def _measure(pair: Pair) -> list[ClassEquity]:
    def shown(gap: Impact | Interval | str, n: int) -> Estimate:
        if isinstance(gap, str):
            return Estimate(n=n, reason=gap)
        return estimate(gap.interval if isinstance(gap, Impact) else intervals.folded(gap), n)

    n = pair.platform.n
    return [
        ClassEquity(
            disparate_impact=shown(gap.raw, n),
            equalized_odds=shown(gap.tpr, size),
            fpr_gap=shown(gap.fpr, n - size),
            disparate_impact_adjusted=shown(gap.adjusted, n),
        )
        for gap, size in zip(_gaps(pair, pair.z), pair.platform.class_sizes.tolist(), strict=True)
    ]


def _large_gaps(pair: Pair, joint: list[ClassGaps]) -> list[str]:
    clear = [
        (gap.tpr.value, name)
        for name, gap in zip(pair.classes, joint, strict=True)
        if not isinstance(gap.tpr, str) and intervals.folded(gap.tpr).low > LARGE_GAP
    ]
    return [
        f"recall of {name} {'rises' if change > 0 else 'falls'} by {abs(change):.2f}"
        for change, name in sorted(clear)
    ]


def _verdict(pair: Pair, joint: list[ClassGaps]) -> Verdict:
    limit = pair.settings.disparate_impact_min
    source = pair.source("disparate_impact_min", "the four-fifths rule")
    impacts = {c: gap.raw.value for c, gap in enumerate(joint) if isinstance(gap.raw, Impact)}
    violations = [c for c, value in impacts.items() if value < limit]
    severe = [c for c in violations if impacts[c] < SEVERE_DI]
    lowest = min(impacts, key=lambda c: impacts[c])
    finding = f"The lowest disparate impact is {impacts[lowest]:.2f}, for {pair.classes[lowest]}"
    if violations:
        finding += f". Below {limit:g}: {pair.names(violations)}"
        finding += f"; below {SEVERE_DI:g} (severe): {pair.names(severe)}." if severe else "."
    else:
        finding += f"; no class is below {limit:g}."
    checks = [_impact_check(pair, c, gap) for c, gap in enumerate(joint)]
    tpr_limit = pair.settings.tpr_gap_max
    if tpr_limit is not None:
        tpr_checks = [_tpr_check(pair, c, gap.tpr, tpr_limit) for c, gap in enumerate(joint)]
        over = pair.names(c for c, check in enumerate(tpr_checks) if not check.passed)
        finding += f" Over the user's TPR gap limit of {tpr_limit:g}: {over or 'no class'}."
        source += f"; TPR gap of at most {tpr_limit:g} set by the user (tpr_gap_max)"
        checks += tpr_checks
    value = {"violations": violations, "severe": severe}
    return judge(pair, checks, value=value, threshold=limit, source=source, finding=finding)


def _impact(platform: Interval, reference: Interval, shared_width: float = 0.0) -> Impact | str:
    value = rates.disparate_impact(platform.value, reference.value)
    if value is None:
        return "the class is predicted on neither side"
    return Impact(value, intervals.log_ratio(platform, reference, shared_width))


def _adjusted(pair: Pair, z: float) -> list[Impact | str]:
    here, there = pair.platform.confusion, pair.reference.confusion
    mix = pair.reference.class_sizes / pair.reference.n
    missing = np.flatnonzero((mix > 0) & (pair.platform.class_sizes == 0))
    if len(missing):
        reason = f"adjusting to the reference's classes needs examples of {pair.names(missing)}"
        return [reason] * len(mix)
    widths = (z * rates.mix_error(here, there)).tolist()
    return list(
        map(_impact, rates.rates_at_mix(here, mix, z), rates.rates_at_mix(there, mix, z), widths)
    )


def _impact_check(pair: Pair, index: int, gap: ClassGaps) -> Check:
    limit, name = pair.settings.disparate_impact_min, pair.classes[index]
    raw, adjusted = gap.raw, gap.adjusted
    if isinstance(raw, str):
        return Check(True, [Doubt(f"{name} has no disparate impact, as {raw}")])
    passed = raw.value >= limit
    doubts = few_examples(pair, [index])
    if isinstance(adjusted, str):
        doubts.append(Doubt(f"the adjusted disparate impact is undefined, as {adjusted}"))
    elif passed != (adjusted.value >= limit):
        effect = "hides a gap" if passed else "causes the gap"
        values = f"raw {raw.value:.2f}, adjusted {adjusted.value:.2f}"
        doubts.append(Doubt(f"label mix {effect} for {name} ({values})"))
    else:
        for kind, impact in (("", raw), ("adjusted ", adjusted)):
            _, low, high, _ = impact.interval
            text = f"{name}'s {kind}disparate impact could be anywhere from {low:.2f} to {high:.2f}"
            if impact.value > 0:
                doubts += straddle(impact.signed, math.log(limit), -math.log(limit), text)
            elif high > limit:  # a rate of zero: its upper end shrinks with the rows themselves
                doubts.append(Doubt(text, 2 * high / limit))
    return Check(passed, doubts)


def _tpr_check(pair: Pair, index: int, gap: Interval | str, limit: float) -> Check:
    name = pair.classes[index]
    if isinstance(gap, str):
        return Check(True, [Doubt(f"{name} has no TPR gap, as {gap}")])
    size = intervals.folded(gap)
    text = f"{name}'s TPR gap could be anywhere from {size.low:.2f} to {size.high:.2f}"
    doubts = few_examples(pair, [index]) + straddle(gap, -limit, limit, text)
    return Check(size.value <= limit, doubts)
