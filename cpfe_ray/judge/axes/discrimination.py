"""Axis 1: does the model still tell the classes apart?"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.judge.checks import check_limits, estimate, few_examples, never_predicted, undefined
from cpfe_ray.judge.error_rates import remark_on_mix
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.runs.verdicts import Check, Doubt
from cpfe_ray.stats import intervals
from cpfe_ray.stats.compared_rates import ComparedRate
from cpfe_ray.stats.intervals import Interval, IntervalAt, Statistic
from cpfe_ray.stats.rates import CLASS_RATES, mix_of
from cpfe_ray.stats.summary import Summary, has_sound_auc_error
from cpfe_ray.stats.thresholds import Certified, Uncertified

CLASS_LIMITS = {"recall": "recall_min", "precision": "precision_min", "fpr": "fpr_max"}
# A limit passes only with so many groups that this many could be all wrong and still meet it.
_GROUPS_IN_ERROR = 5


def _f1_drop(pair: Pair) -> IntervalAt | str:
    """Return the drop in macro F1 from the reference's, or the reason why it is undefined."""
    if not len(shared := pair.shared_classes):
        return "no class has examples on both sides"
    here, there = (side.rates.macro_f1(shared) for side in pair.sides)
    return partial(_drop, here, there)


def _adjusted_f1_drop(pair: Pair) -> IntervalAt | str:
    """Return the drop in macro F1 at the reference's label mix, or why it is undefined."""
    if reason := pair.why_not_adjustable:
        return _f1_drop_among(pair, pair.judged_classes) if _lacks_only_absent(pair) else reason
    here, there = pair.platform.rates, pair.reference.rates
    return partial(_drop, here.macro_f1_at(there.mix), there.macro_f1_as_reference(here))


def _lacks_only_absent(pair: Pair) -> bool:
    return not pair.has_many_classes and set(pair.judged_classes) == set(pair.shared_classes)


def _f1_drop_among(pair: Pair, classes: np.ndarray) -> IntervalAt:
    """Return the drop in those classes' macro F1, at the reference's mix of them."""
    mix = mix_of(pair.reference.rates.confusion, classes)
    here, there = (side.rates.macro_f1_at(mix) for side in pair.sides)
    return partial(_drop, here, there)


def _drop(platform: Statistic, reference: Statistic, z: float) -> Interval:
    return intervals.negated(intervals.difference(platform.interval(z), reference.interval(z)))


# Each of these measures may be at most the setting that is named after it, such as f1_drop_max.
_LOSSES = {
    "f1_drop": _f1_drop,
    "adjusted_f1_drop": _adjusted_f1_drop,
}
_MACRO_LIMITS = "delta_auc_pct_max", "auc_min", *(f"{measure}_max" for measure in _LOSSES)


class Discrimination(Axis):
    name = "discrimination"
    limits = (*_MACRO_LIMITS, "accuracy_drop_max", *CLASS_LIMITS.values())
    source = "illustrative: the study declines to set a limit"

    def judges_reference(self, settings: Settings) -> bool:
        return any(getattr(settings, key) is not None for key in CLASS_LIMITS.values())

    def n_checks(self, pair: Pair) -> int:
        macro = sum(getattr(pair.settings, key) is not None for key in _MACRO_LIMITS)
        of_classes = len(list(_class_limits(pair)))
        return of_classes + (pair.role != "reference") * (macro + 2 * pair.has_many_classes)

    def assess(self, pair: Pair) -> Assessment:
        of_classes = [_class_check(pair, *each) for each in _class_limits(pair)]
        if pair.role == "reference":  # it has only the user's own limits to meet
            return Assessment([check.changed(figures=None) for check in of_classes])
        change, losses = _auc_change(pair), {key: find(pair) for key, find in _LOSSES.items()}
        accuracy = ComparedRate.of_accuracy(pair.platform.rates, pair.reference.rates)
        found = {"delta_auc_pct": change, **losses}
        found["reference_accuracy"] = accuracy.reference.interval
        estimates = {
            name: estimate(each if isinstance(each, str) else each(pair.z), pair.platform.n)
            for name, each in found.items()
        }
        if pair.has_many_classes:
            checks = [_accuracy_check(pair, accuracy), *_recall_above_chance(pair, pair.reference)]
            checks += _of_common_classes(pair)
        else:
            checks = _of_few_classes(pair, change, losses)
        checks += of_classes
        if isinstance(change, str):
            why = None if pair.has_many_classes else change
            return Assessment(checks, estimates=estimates, why_not_evaluated=why)
        estimates["delta_auc_pct"].reason = pair.auc_caveat
        f1_check = _loss_check(pair, "f1_drop", losses["f1_drop"])
        passed = all(check.inside for check in (*_auc_change_check(pair, change), *f1_check))
        return Assessment(checks, 0.0 - change(pair.z).value, passed, estimates)


def _of_few_classes(
    pair: Pair, change: IntervalAt | str, losses: Mapping[str, IntervalAt | str]
) -> list[Check]:
    few = few_examples(pair)
    is_sound = has_sound_auc_error(pair.platform.class_units, pair.reference.class_units)
    doubting = Check.doubting_a_pass if is_sound or pair.why_no_scores else Check.doubting
    of_ranking = _recall_above_chance(pair, pair.platform)
    if not pair.why_no_scores:
        of_ranking = chain(_auc_change_check(pair, change), _chance_check(pair))
    return [
        *(doubting(check, few) for check in of_ranking),
        *(check for key, loss in losses.items() for check in _loss_check(pair, key, loss)),
        # A rare class can hide a failure.
        *(each for each in (_of_common_classes(pair) if few else ()) if not each.is_silent),
    ] or [Check(measure="sample_size", inside=True).doubting(few)]


def _accuracy_check(pair: Pair, accuracy: ComparedRate) -> Check:
    drop = partial(_drop, accuracy.platform, accuracy.reference)
    limit, figures = pair.settings.accuracy_drop_max, accuracy.values
    check = check_limits(pair, "accuracy_drop", drop, upper=limit, figures=figures)
    return check.changed(remark=remark_on_mix(pair))


def _recall_above_chance(pair: Pair, side: Summary) -> Iterator[Check]:
    """Yield the check that one side's mean recall beats guessing, unless `auc_min` is off."""
    if pair.settings.auc_min is None:
        return
    recall, is_own = side.rates.mean_recall, side is pair.platform

    def interval_at(z: float) -> Interval:
        found = recall.interval(z)
        return found if is_own else Interval(*found[:3], 1.0, (), found.strata)

    check = check_limits(pair, "mean_recall", interval_at, 1 / max(len(side.aucs.classes), 2))
    yield check if is_own else check.changed(remark="on the reference")


def _auc_change(pair: Pair) -> IntervalAt | str:
    """Return the change in percent of the reference's AUC, or the reason why it is undefined."""
    if reason := pair.why_no_auc:
        return reason
    here, there = (side.macro_auc(pair.auc_classes) for side in pair.sides)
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


def _auc_change_check(pair: Pair, change: IntervalAt | str) -> Iterator[Check]:
    if not isinstance(change, str):
        lower = -pair.settings.delta_auc_pct_max
        here, there = (side.aucs.mean(pair.auc_classes) for side in pair.sides)
        check = check_limits(pair, "delta_auc_pct", change, lower, figures=(here, there))
        yield check.changed(remark=pair.auc_caveat or "")


def _chance_check(pair: Pair) -> Iterator[Check]:
    """Yield the check that the AUC is above `auc_min`, if that is set and both sides have one."""
    limit = pair.settings.auc_min
    if limit is not None and all(len(side.aucs.classes) for side in pair.sides):
        here, there = (side.aucs.mean(side.aucs.classes) for side in pair.sides)
        interval = pair.platform.macro_auc().interval
        check = check_limits(pair, "macro_auc", interval, limit, figures=(here, there))
        yield check.changed(reference_misses_limit=bool(there < limit))


def _loss_check(pair: Pair, measure: str, loss: IntervalAt | str) -> Iterator[Check]:
    if (limit := getattr(pair.settings, f"{measure}_max")) is None:
        return
    if isinstance(loss, str):
        yield undefined(measure, loss).doubting(few_examples(pair))
    else:
        yield check_limits(pair, measure, loss, upper=limit).doubting_a_pass(few_examples(pair))


def _of_common_classes(pair: Pair) -> list[Check]:
    """Return the checks of AUC and F1 without rare classes, which are silent unless they fail."""
    common, narrowed, checks = pair.common_classes, pair.without_rare_aucs(), []
    if not pair.why_no_scores:
        checks += [*_auc_change_check(narrowed, _auc_change(narrowed)), *_chance_check(narrowed)]
    if len(common):
        here, there = (side.rates.macro_f1(common) for side in pair.sides)
        checks += _loss_check(pair, "f1_drop", partial(_drop, here, there))
        checks += _loss_check(pair, "adjusted_f1_drop", _f1_drop_among(pair, common))
    remark = f"on the classes with enough examples ({pair.names(common)})"
    return [each.changed(remark=remark, is_silent=each.status != "fail") for each in checks]


def _class_limits(pair: Pair) -> Iterator[tuple[str, int, float]]:
    """Yield (measure, class index, limit) for each limit that the settings in CLASS_LIMITS set."""
    for measure, key in CLASS_LIMITS.items():
        if isinstance(limits := getattr(pair.settings, key), dict):
            yield from ((measure, i, limits[c]) for i, c in enumerate(pair.classes) if c in limits)
        elif limits is not None:
            yield from ((measure, index, limits) for index in pair.alone.judged_classes.tolist())


def _class_check(pair: Pair, measure: str, index: int, limit: float) -> Check:
    is_error = measure == "fpr"
    few = few_examples(pair.alone if pair.has_many_classes else pair, index)
    here, there = (side.rates.by_class(CLASS_RATES[measure])[index] for side in pair.sides)
    if here is None and measure == "precision":
        return never_predicted(pair, measure, index).doubting(few)
    if here is None:
        why = "there is no row of another class" if is_error else "it has no examples"
        return undefined(measure, why, index).doubting(few_examples(pair) if is_error else few)
    lower, upper = (-math.inf, limit) if is_error else (limit, math.inf)
    figures = there and (here.value, there.value)
    check = check_limits(pair, measure, here.interval, lower, upper, index, figures)
    if there and pair.role != "reference":
        check.reference_misses_limit = not lower <= there.value <= upper
    if check.status == "pass" and not few:
        few = _clustered_errors(pair, measure, index, limit if is_error else 1 - limit)
    return check.doubting_a_pass(few)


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
    cause = (
        f"{counted(groups, 'group')} cannot show that its errors on {pair.classes[index]} are rare "
        "enough, as a few others could hold most of them"
    )
    return [Doubt(cause=cause, growth=growth)] if growth > 1 else []
