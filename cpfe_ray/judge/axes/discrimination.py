"""Axis 1: does the model still tell the classes apart?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import LARGE_GAP, Assessment, Axis, Gap
from cpfe_ray.judge.check import Check, check_limits, undefined
from cpfe_ray.judge.doubts import ClusteredErrors, Doubt, few_examples
from cpfe_ray.judge.figures import estimate
from cpfe_ray.judge.pair import Pair
from cpfe_ray.stats import intervals
from cpfe_ray.stats.cuts import Uncertified
from cpfe_ray.stats.intervals import Interval, IntervalAt, Statistic
from cpfe_ray.stats.rates import CLASS_RATES, PRECISION, mix_of
from cpfe_ray.stats.summary import has_sound_auc_error
from cpfe_ray.stats.thresholds import Certified

_MACRO_LIMITS = "delta_auc_pct_max", "auc_min", "adjusted_f1_drop_max", "f1_drop_max"
CLASS_LIMITS = {"recall": "recall_min", "precision": "precision_min", "fpr": "fpr_max"}
# A limit passes only with so many groups that this many could be all wrong and still meet it.
_GROUPS_IN_ERROR = 5


class Discrimination(Axis):
    name = "discrimination"
    limits = (*_MACRO_LIMITS, *CLASS_LIMITS.values())

    def n_checks(self, classes: Sequence[str], settings: Settings) -> int:
        macro = sum(getattr(settings, key) is not None for key in _MACRO_LIMITS)
        return macro + len(list(_class_limits(classes, settings)))

    def assess(self, pair: Pair) -> Assessment:
        settings, few = pair.settings, few_examples(pair)
        change, drop, adjusted = _auc_change(pair), _f1_drop(pair), _adjusted_f1_drop(pair)
        is_sound = has_sound_auc_error(pair.platform.class_units, pair.reference.class_units)
        doubting_auc = Check.doubting_a_pass if is_sound else Check.doubting
        of_study = [doubting_auc(check, few) for check in _auc_change_check(pair, change)]
        if not pair.why_no_auc:
            of_study += _drop_check(pair, "f1_drop", drop, settings.f1_drop_max)
        checks = [
            *of_study,
            *(doubting_auc(check, few) for check in _chance_check(pair)),
            *_drop_check(pair, "adjusted_f1_drop", adjusted, settings.adjusted_f1_drop_max),
            *(_failures_of_common_classes(pair) if few else ()),
            *(_class_check(pair, *each) for each in _class_limits(pair.classes, settings)),
        ]
        shown = {"delta_auc_pct": change, "f1_drop": drop, "adjusted_f1_drop": adjusted}
        stored = {
            name: estimate(each if isinstance(each, str) else each(pair.z), pair.platform.n)
            for name, each in shown.items()
        }
        assessment = Assessment(
            checks or [Check("sample_size", True, few)],
            settings.delta_auc_pct_max,
            measurements=stored,
            gaps=[*_f1_gap(pair, drop), *_precision_gaps(pair)],
        )
        if isinstance(change, str):
            return replace(assessment, why_not_evaluated=change)
        stored["delta_auc_pct"].reason = pair.auc_caveat
        passed = all(check.inside for check in of_study)
        return replace(assessment, value=0.0 - change(pair.z).value, passed=passed)


def _auc_change(pair: Pair) -> IntervalAt | str:
    """Return the change in percent of the reference's AUC, or the reason why it is undefined."""
    if reason := pair.why_no_auc:
        return reason
    shared = pair.platform.aucs.shared_with(pair.reference.aucs)
    here, there = (side.macro_auc(shared) for side in pair.sides)
    if there.value == 0:
        return "the reference's AUC is 0, so a change in percent is undefined"

    def interval_at(z: float) -> Interval:
        log = intervals.log_ratio(here.interval(z), there.interval(z))
        return log._replace(
            value=100 * (here.value - there.value) / there.value,
            low=100 * math.expm1(log.low),
            high=100 * math.expm1(min(log.high, 50)),
        )

    return interval_at


def _f1_drop(pair: Pair) -> IntervalAt | str:
    """Return the drop in macro F1 from the reference's, or the reason why it is undefined."""
    if not len(shared := pair.shared_classes):
        return "no class has examples on both sides"
    here, there = (side.rates.macro_f1(shared) for side in pair.sides)
    return partial(_drop, here, there)


def _adjusted_f1_drop(pair: Pair) -> IntervalAt | str:
    """Return the drop in macro F1 at the reference's label mix, or why it is undefined."""
    if reason := pair.why_not_adjustable:
        return reason
    here, there = pair.platform.rates, pair.reference.rates
    return partial(_drop, here.macro_f1_at(there.mix), there.macro_f1_as_reference(here))


def _drop(platform: Statistic, reference: Statistic, z: float) -> Interval:
    return intervals.negated(intervals.difference(platform.interval(z), reference.interval(z)))


def _auc_change_check(pair: Pair, change: IntervalAt | str) -> Iterator[Check]:
    if not isinstance(change, str):
        check = check_limits(pair, "auc_change", change, lower=-pair.settings.delta_auc_pct_max)
        yield replace(check, figures=_macro_aucs(pair))


def _chance_check(pair: Pair) -> Iterator[Check]:
    """Yield the check that the AUC is above `auc_min`, if that is set and both sides have one."""
    limit = pair.settings.auc_min
    if limit is not None and all(len(side.aucs.classes) for side in pair.sides):
        check = check_limits(pair, "auc", pair.platform.macro_auc().interval, limit)
        aucs = _macro_aucs(pair)
        yield replace(check, figures=aucs, reference_misses_limit=aucs[1] < limit)


def _macro_aucs(pair: Pair) -> tuple[float, float]:
    here, there = (side.aucs.mean(side.aucs.classes) for side in pair.sides)
    return here, there


def _drop_check(
    pair: Pair, measure: str, drop: IntervalAt | str, limit: float | None
) -> Iterator[Check]:
    if limit is None:
        return
    if isinstance(drop, str):
        yield undefined(measure, drop).doubting(few_examples(pair))
    else:
        yield check_limits(pair, measure, drop, upper=limit).doubting_a_pass(few_examples(pair))


def _failures_of_common_classes(pair: Pair) -> list[Check]:
    """Return the checks that fail once rare classes are left out, as those can hide a failure."""
    common, limit = pair.common_classes, pair.settings.adjusted_f1_drop_max
    narrowed = pair.without_rare_aucs()
    checks = [*_auc_change_check(narrowed, _auc_change(narrowed)), *_chance_check(narrowed)]
    if limit is not None and len(common):
        mix = mix_of(pair.reference.rates.confusion, common)
        here, there = (side.rates.macro_f1_at(mix) for side in pair.sides)
        drop = partial(_drop, here, there)
        checks.append(check_limits(pair, "adjusted_f1_drop", drop, upper=limit))
    return [replace(each, is_on_common_classes=True) for each in checks if each.status == "fail"]


def _class_limits(classes: Sequence[str], settings: Settings) -> Iterator[tuple[str, int, float]]:
    """Yield (measure, class index, limit) for each limit that the settings in CLASS_LIMITS set."""
    for measure, key in CLASS_LIMITS.items():
        limits = getattr(settings, key)
        for index, name in enumerate(classes):
            if (limit := limits.get(name) if isinstance(limits, dict) else limits) is not None:
                yield measure, index, limit


def _class_check(pair: Pair, measure: str, index: int, limit: float) -> Check:
    is_error, few = measure == "fpr", few_examples(pair, index)
    here, there = (side.rates.by_class(CLASS_RATES[measure])[index] for side in pair.sides)
    if here is None and measure == "precision":
        return undefined(measure, "it is never predicted", index, "retrain").doubting(few)
    if here is None:
        why = "there is no row of another class" if is_error else "it has no examples"
        return undefined(measure, why, index).doubting(few_examples(pair) if is_error else few)
    lower, upper = (-math.inf, limit) if is_error else (limit, math.inf)
    check = check_limits(pair, measure, here.interval, lower, upper, index)
    reference_misses = there is not None and not lower <= there.value <= upper
    if check.status == "pass" and not few:
        few = _clustered_errors(pair, measure, index, limit if is_error else 1 - limit)
    return replace(check, reference_misses_limit=reference_misses).doubting_a_pass(few)


def _clustered_errors(pair: Pair, measure: str, index: int, error_rate: float) -> list[Doubt]:
    """Return a doubt if there are too few groups to show that errors are as rare as `error_rate`.

    A sample that lacks the few groups with most errors looks both better and surer than it is.
    A certified threshold already allows for that.
    """
    platform, policy = pair.platform, pair.platform.policy
    if not platform.groups:
        return []
    groups = platform.groups if measure == "fpr" else int(platform.class_units[index])
    if measure == "fpr" and index == pair.positive:
        if isinstance(policy, Certified) and (platform.threshold or 0.5) > policy.cut:
            return []
        rows_needed = policy.rows_needed if isinstance(policy, Uncertified) else None
        growth = max((rows_needed or 0) / platform.n, 2)
    else:
        growth = round(_GROUPS_IN_ERROR / error_rate) / groups
    return [ClusteredErrors(groups, measure, index, growth=growth)] if growth > 1 else []


def _f1_gap(pair: Pair, drop: IntervalAt | str) -> Iterator[Gap]:
    if not isinstance(drop, str) and (joint := drop(pair.joint_z)).low > LARGE_GAP:
        yield Gap("macro_f1", None, -joint.value)


def _precision_gaps(pair: Pair) -> list[Gap]:
    """Return the large losses of precision, worst first, of classes rarer than on the reference."""
    ours, theirs = (side.rates for side in pair.sides)
    gaps = []
    for index in ((ours.mix > 0) & (ours.mix < (1 - LARGE_GAP) * theirs.mix)).nonzero()[0].tolist():
        here, there = (rates.by_class(PRECISION)[index] for rates in (ours, theirs))
        if here and there and (drop := _drop(here, there, pair.joint_z)).low > LARGE_GAP:
            gaps.append(Gap("precision", index, -drop.value))
    return sorted(gaps, key=lambda gap: gap.change)
