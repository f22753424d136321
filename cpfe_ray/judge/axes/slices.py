"""With `slices`: does the model miss, or wrongly flag, much more in some part of a platform?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import lt
from typing import Any

from cpfe_ray.config import Settings
from cpfe_ray.data.validate.slices import NO_VALUE
from cpfe_ray.judge.checks import estimate, judge, round_up, with_doubts_of
from cpfe_ray.judge.error_rates import accuracy_check, class_checks, rate_alarm
from cpfe_ray.judge.pair import Assessment, Axis, JudgedSlice, Pair
from cpfe_ray.judge.sides import Sides
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.runs.platform import Slice, SliceClass
from cpfe_ray.runs.verdicts import Check, Doubt, Estimate
from cpfe_ray.stats.aucs import macro
from cpfe_ray.stats.compared_rates import ComparedRates
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.intervals import IntervalAt
from cpfe_ray.stats.sample import MIN_GROUPS
from cpfe_ray.stats.slices import SLICE_AUCS, SliceSummary
from cpfe_ray.stats.summary import FEW_ROWS


class Slices(Axis):
    name = "slices"
    limits = ("disparate_impact_min", "fpr_ratio_max")
    source = "the four-fifths rule"
    counts_for_ready = False
    is_for_reference = True

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.slices else "it needs columns in slices"

    def assess(self, pair: Pair) -> Assessment:
        if not (compared := [each for each in pair.evidence.slices if each.is_comparable]):
            why = "no column in slices gives anything to compare"
            is_waived = "missing_slices" in pair.evidence.as_given
            return Assessment(why_not_evaluated=why, is_waived=is_waived)
        enough = Check(measure="slice_size", inside=True, doubts=tuple(_too_small(compared)))
        ranked = sorted(pair.slices, key=lambda each: each.figures.rank)
        failing = sum(each.figures.status == "fail" for each in ranked)
        return Assessment([*(c for each in ranked for c in each.checks), enough], float(failing))


def _too_small(slices: Sequence[SliceSummary]) -> Iterator[Doubt]:
    """Yield a doubt for each column that has most of its rows in slices too small to judge."""
    with_value = (each for each in slices if each.name.value != NO_VALUE)
    for column, parts in groupby(with_value, lambda each: each.name.column):
        sizes = [(s.n, s.n >= FEW_ROWS and s.has_enough_groups, s.groups) for s in parts]
        if 2 * sum(n for n, is_large, _ in sizes if is_large) < sum(n for n, *_ in sizes):
            groups = f" or {MIN_GROUPS} groups" if sizes[0][2] else ""
            yield Doubt(
                cause=f"most rows are in slices of {column} with under {FEW_ROWS} rows{groups}",
                action="check",
                fix=f"Merge or band the values of {column}, or label more rows.",
            )


def n_checks(summary: SliceSummary, settings: Settings) -> int:
    """Return how many checks a slice makes, which the joint intervals are corrected for."""
    shared = len(summary.shared_classes)
    of_whole = settings.limits_false_flags or bool(summary.compared and summary.compared.accuracy)
    return (2 * shared if shared > 1 else shared) + of_whole


def judge_slice(summary: SliceSummary, family: Sides, has_open_failures: bool) -> JudgedSlice:
    """Judge one slice. `family` has the settings and error levels of the report's slices."""
    sides = replace(family, platform=summary, reference=summary.rest, against="rest")
    figures, z = _figures(summary, sides.z), sides.alarm_z(sides.n_checks)
    classes = sorted(summary.shared_classes, key=lambda index: -figures.classes[index].shortfall)
    # Thousands of silent alarms are slow to make, and serve only to end an earlier failure.
    if sides.has_many_classes and not has_open_failures:
        classes = _may_sound(summary, classes, z)
    made = list(_checks(sides, summary.compared, classes))
    checks = with_doubts_of(sides, [check for check, _ in made])
    ungrouped = (check for check, _ in _checks(sides, summary.if_independent, classes))
    would_fail = {check.topic for check in ungrouped if check.status == "fail"}
    alarms = [
        check.changed(is_silent=False)
        if check.topic in would_fail
        else rate_alarm(sides, check, loss, z)
        for check, (_, loss) in zip(checks, made, strict=True)
    ]
    # With many classes, its own pass rests on its accuracy alone.
    judgement = judge(sides, [*checks[:1], *alarms[1:]] if sides.has_many_classes else checks)
    here, in_rest = judgement.rows_needed or (0, 0)
    figures.status = judgement.status
    figures.rows_needed = round_up(here) if here > summary.n and in_rest <= summary.rest.n else None
    return JudgedSlice(figures, [of_slice(check, summary.name) for check in alarms])


def of_slice(check: Check, name: SliceName) -> Check:
    """Return a check of a slice as one of its platform, whose rows must grow for either side's."""
    doubts = tuple(
        Doubt(cause=each.cause, growth=max(each.growth, each.reference_growth), strata=each.strata)
        for each in (() if check.is_silent else check.doubts)
    )
    return check.changed(slice=tuple(name), stands_alone=True, doubts=doubts)


def _may_sound(summary: SliceSummary, classes: list[int], z: float) -> list[int]:
    """Return those of the classes whose recall or precision is lower in the slice beyond chance."""

    def is_lower(rates: ComparedRates, index: int) -> bool:
        return any(
            rate and lt(*rate.values) and rate.difference(z).high < 0
            for rate in (rates.recall_for_alarms[index], rates.precision[index])
        )

    both = [rates for rates in (summary.compared, summary.if_independent) if rates]
    return [index for index in classes if any(is_lower(rates, index) for rates in both)]


def _checks(
    sides: Sides, rates: ComparedRates | None, classes: Sequence[int]
) -> Iterator[tuple[Check, IntervalAt]]:
    """Yield each of a slice's checks, with the difference between its two sides."""
    if rates and rates.accuracy:
        yield accuracy_check(sides, rates.accuracy), rates.accuracy.difference
    yield from class_checks(sides, rates, classes) if rates and classes else ()


def _figures(summary: SliceSummary, z: float) -> Slice:
    sizes, auc, reason = summary.class_sizes, macro(summary.aucs[0]), None
    if not sizes.all():
        reason = "one true class, so no AUC or F1"
        if auc is not None:
            reason = "AUC and F1 cover the classes present"
    return Slice(
        column=summary.name.column,
        value=summary.name.value,
        n=summary.n,
        macro_auc=auc,
        macro_f1=summary.macro_f1,
        ece=summary.ece,
        small=summary.n < FEW_ROWS or bool(sizes.min() < MIN_CLASS_EXAMPLES),
        reason=reason,
        groups=summary.groups,
        classes=[_of_class(summary, index, z) for index in range(len(sizes))],
    )


def _of_class(summary: SliceSummary, index: int, z: float) -> SliceClass:
    recall, fpr, precision = (summary.rates[key][index] for key in ("recall", "fpr", "precision"))
    figures: dict[str, Any] = dict(zip(SLICE_AUCS, summary.aucs[:, index].tolist(), strict=True))
    figures |= {f"rest_{key}": float(summary.rest_rates[key][index]) for key in ("recall", "fpr")}
    own, rest = int(summary.class_sizes[index]), int(summary.rest.class_sizes[index])
    lacks = {
        "the slice has no example of this class": not own,
        "the slice has no other class": own == summary.n,
        "the rest has no example of this class": not rest,
        "the rest has no other class": rest == summary.rest.n,
        "the class is never predicted in the slice": not precision,
    }
    return SliceClass(
        n=own,
        recall=estimate(recall.interval(z)) if recall else Estimate(),
        fpr=estimate(fpr.interval(z)) if fpr else Estimate(),
        precision=precision.value if precision else None,
        reason="; ".join(reason for reason, holds in lacks.items() if holds) or None,
        **{name: value for name, value in figures.items() if not math.isnan(value)},
    )
