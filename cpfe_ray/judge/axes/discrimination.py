"""Axis 1: does the model still tell the classes apart?"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.checks import check_limits, estimate, never_predicted, undefined
from cpfe_ray.judge.doubts import few_examples
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.verdicts import Check, Doubt
from cpfe_ray.stats import intervals
from cpfe_ray.stats.cuts import Uncertified
from cpfe_ray.stats.intervals import Interval, IntervalAt, Statistic
from cpfe_ray.stats.rates import CLASS_RATES, mix_of
from cpfe_ray.stats.summary import has_sound_auc_error
from cpfe_ray.stats.thresholds import Certified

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
        return reason
    here, there = pair.platform.rates, pair.reference.rates
    return partial(_drop, here.macro_f1_at(there.mix), there.macro_f1_as_reference(here))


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
    limits = (*_MACRO_LIMITS, *CLASS_LIMITS.values())
    source = "illustrative: the study declines to set a limit"

    def judges_reference(self, settings: Settings) -> bool:
        return any(getattr(settings, key) is not None for key in CLASS_LIMITS.values())

    def n_checks(self, pair: Pair) -> int:
        macro = sum(getattr(pair.settings, key) is not None for key in _MACRO_LIMITS)
        of_classes = len(list(_class_limits(pair.classes, pair.settings)))
        return of_classes if pair.role == "reference" else macro + of_classes

    def assess(self, pair: Pair) -> Assessment:
        few, limits = few_examples(pair), _class_limits(pair.classes, pair.settings)
        of_classes = [_class_check(pair, *each) for each in limits]
        if pair.role == "reference":  # it has only the user's own limits to meet
            return Assessment([check.changed(figures=None) for check in of_classes])
        change, losses = _auc_change(pair), {key: find(pair) for key, find in _LOSSES.items()}
        is_sound = has_sound_auc_error(pair.platform.class_units, pair.reference.class_units)
        doubting_auc = Check.doubting_a_pass if is_sound else Check.doubting
        of_study = [doubting_auc(check, few) for check in _auc_change_check(pair, change)]
        of_losses = {key: _loss_check(pair, key, loss) for key, loss in losses.items()}
        of_f1 = of_losses.pop("f1_drop")
        of_study += () if pair.why_no_auc else of_f1
        checks = [
            *of_study,
            *(doubting_auc(check, few) for check in _chance_check(pair)),
            *(check for found in of_losses.values() for check in found),
            *(_failures_of_common_classes(pair) if few else ()),
            *of_classes,
        ] or [Check(measure="sample_size", inside=True).doubting(few)]
        estimates = {
            name: estimate(each if isinstance(each, str) else each(pair.z), pair.platform.n)
            for name, each in {"delta_auc_pct": change, **losses}.items()
        }
        if isinstance(change, str):
            return Assessment(checks, estimates=estimates, why_not_evaluated=change)
        estimates["delta_auc_pct"].reason = pair.auc_caveat
        passed = all(check.inside for check in of_study)
        return Assessment(checks, 0.0 - change(pair.z).value, passed, estimates)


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
    remark = f"on the classes with enough examples ({pair.names(common)})"
    return [each.changed(remark=remark) for each in checks if each.status == "fail"]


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
