"""Axis 6, where there is a baseline: is the model worse than that one, on the same platform?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.judge.axes.slices import of_slice
from cpfe_ray.judge.checks import (
    HERE,
    THERE,
    alarm,
    check_limits,
    few_examples,
    few_groups,
    judge,
    with_doubts_of,
)
from cpfe_ray.judge.error_rates import false_flag_alarm
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.baseline import unpaired
from cpfe_ray.runs.baseline.comparison import NEARLY_ALL, Paired, Unpaired
from cpfe_ray.runs.baseline.matching import RERUN
from cpfe_ray.runs.measures import HEADLINE, RATES
from cpfe_ray.runs.platform import Versus
from cpfe_ray.runs.verdicts import Check, Doubt, Estimate
from cpfe_ray.stats.differences import ClassChanges
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.intervals import IntervalAt
from cpfe_ray.stats.summary import Sizes, common_classes, has_sound_auc_error

_MACRO, _ALARMS = ("macro_auc", "macro_f1"), ("recall", "precision")
_TOLERATED_FALSE_FLAGS = 0.005  # a rise this small is within the limit at any ratio
_NOT_IN_BASELINE = Doubt(
    cause="the baseline has no labels for a platform of this name",
    action="check",
    fix="Give it the name that it has in the baseline, or audit that model on it too.",
)
_SLICES_NOT_IN_BASELINE = Doubt(
    cause="the baseline has none of its slices, so a loss in one could not show",
    action="check",
    fix=RERUN,
)
_UNDEFINED = Estimate(reason="one of the two runs has no such figure")

_Earlier = Paired | Unpaired


class Regression(Axis):
    name = "regression"
    limits = ("regression_margin", "regression_class_margin", "fpr_ratio_max")
    counts_for_ready = False
    is_for_reference = True

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.baseline else "it needs a baseline"

    def why_exempt(self, pair: Pair) -> str | None:
        is_first = pair.evidence.awaits_anchor
        return "it has no earlier run with labels to be compared with" if is_first else None

    def n_checks(self, pair: Pair) -> int:
        of_whole = (len(_MACRO) + pair.has_many_classes) * (1 + bool(pair.evidence.anchor))
        return of_whole + _n_alarms(pair)

    def assess(self, pair: Pair) -> Assessment:
        baseline, anchor = pair.evidence.versus, pair.evidence.anchor
        if baseline is None:
            check = Check(measure="comparison", inside=True, doubts=(_NOT_IN_BASELINE,))
            return Assessment([check], why_not_evaluated=_NOT_IN_BASELINE.cause)
        found = _against(pair, baseline)
        other = _against(pair, anchor) if anchor else Assessment()
        is_new_anchor = _is_better(pair, anchor or baseline, pair.joint_z)
        fields = {**found.fields, "is_new_anchor": is_new_anchor}
        if _fails(pair, other) and not _fails(pair, found):
            fields = {"versus": fields["versus"].changed(anchor=other.fields["versus"])}
            found, other = other, found
        # Of the other comparison, only alarms and failures count: no pass is asked of it.
        others = (
            each if each.class_index is not None or each.status == "fail" else each.silenced()
            for each in other.checks
        )
        return replace(found, checks=[*found.checks, *others], fields=fields)


def _n_alarms(pair: Pair) -> int:
    """Return how many alarms a platform has, against its baseline and any other anchor."""
    has_alarms = pair.settings.regression_class_margin is not None
    of_classes = len(_ALARMS) * len(pair.classes) * has_alarms
    return (of_classes + pair.settings.limits_false_flags) * (1 + bool(pair.evidence.anchor))


def _is_better(pair: Pair, earlier: _Earlier, z: float) -> bool:
    """Return whether the whole interval at `z` of the gain in the main measure is above 0."""
    gain = _judged_changes(pair, earlier).get("accuracy" if pair.has_many_classes else "macro_f1")
    return bool(gain and gain(z).low > 0 and not _few_groups(earlier))


def _fails(pair: Pair, found: Assessment) -> bool:
    return judge(pair, with_doubts_of(pair, found.checks)).status == "fail"


def _against(pair: Pair, earlier: _Earlier) -> Assessment:
    """Assess a platform against one earlier run."""
    pair = replace(pair, against="anchor" if earlier.is_anchor else "baseline")
    changes, slices = _changes(pair, earlier), pair.evidence.slices
    if isinstance(earlier, Paired):
        by_class, by_slice = earlier.by_class, earlier.by_slice
    else:
        by_class = unpaired.class_changes(pair.platform, earlier)
        by_slice = unpaired.slice_changes(slices, earlier)
    versus, in_slices = _versus(pair, earlier, changes, by_class), []
    if slices and pair.settings.regression_class_margin is not None:
        versus.slices = len(by_slice)
        in_slices = sorted(_slice_alarms(pair, by_slice), key=_change_in)
        if not by_slice:
            in_slices = [Check(measure="slices", inside=True, doubts=(_SLICES_NOT_IN_BASELINE,))]
    versus.is_better = _is_better(pair, earlier, pair.z)
    worst = min((c(pair.z).value for c in _judged_changes(pair, earlier).values()), default=None)
    return Assessment(
        [*_checks(pair, earlier, by_class), *in_slices],
        None if worst is None else 0.0 - worst,
        None if worst is None else bool(worst >= -pair.settings.regression_margin),
        fields={"versus": versus},
        notes=[_how_compared(pair, earlier)],
    )


def _changes(pair: Pair, earlier: _Earlier) -> dict[str, IntervalAt]:
    """Return the change since the earlier run in each headline measure that both runs have."""
    if isinstance(earlier, Unpaired):
        return unpaired.changes(pair.platform, earlier)
    return {name: each.interval for name, each in earlier.differences.items()}


def _judged_changes(pair: Pair, earlier: _Earlier) -> dict[str, IntervalAt]:
    """Return the changes that must be shown to be within `regression_margin`."""
    if pair.has_many_classes:
        return {"accuracy": _changes(pair, earlier)["accuracy"]}
    # A class that is left out would count as an F1 of 0 for the model that once answers it.
    of_common = _changes_of_common_classes(pair, earlier) if pair.absent else {}
    return of_common or _macro(pair, _changes(pair, earlier))


def _macro(pair: Pair, changes: Mapping[str, IntervalAt]) -> dict[str, IntervalAt]:
    names = ["macro_f1"] if pair.platform.is_decided else _MACRO
    return {name: changes[name] for name in names if name in changes}


def _checks(pair: Pair, earlier: _Earlier, by_class: ClassChanges) -> list[Check]:
    if isinstance(earlier, Paired):
        here = there = Sizes(earlier.class_sizes, earlier.sampling)
        is_auc_sound = True
    else:
        here, there = pair.platform, Sizes(earlier.class_sizes, None)
        is_auc_sound = has_sound_auc_error(here.class_units, earlier.class_sizes)
    sides: Sides = pair
    few = few_examples(replace(sides, platform=here, reference=there))
    checks = [
        check.doubting_a_pass(few)
        if is_auc_sound or check.measure != "macro_auc_change"
        else check.doubting(few)
        for check in _margin_checks(pair, _judged_changes(pair, earlier))
    ] or [Check(measure="sample_size", inside=True).doubting(few)]
    may_hide_failure = few and all(check.status != "fail" for check in checks)
    if may_hide_failure or pair.has_many_classes:
        of_common = _margin_checks(pair, _changes_of_common_classes(pair, earlier))
        remark = "on the classes with enough examples"
        checks += [c.changed(remark=remark, is_silent=c.status != "fail") for c in of_common]
    z, fprs = pair.alarm_z(_n_alarms(pair)), [by_class.get(("fpr", at)) for at in (0, 1)]
    alarms = *false_flag_alarm(pair, fprs, z, _TOLERATED_FALSE_FLAGS), *_alarms(pair, by_class, z)
    checks = [check.doubting(_few_groups(earlier)) for check in (*alarms, *checks)]
    if isinstance(earlier, Paired) and earlier.is_identical:
        is_same = Check(measure="comparison", inside=True, stands_alone=True)
        return [is_same, *map(Check.silenced, checks)]
    if isinstance(earlier, Unpaired):  # more labels would not narrow the interval that it stored
        for check in checks:
            causes = (each.cause or "its rows could not be matched" for each in check.doubts)
            check.doubts = tuple(Doubt(cause=c, action="check", fix=earlier.remedy) for c in causes)
    return checks


def _changes_of_common_classes(pair: Pair, earlier: _Earlier) -> dict[str, IntervalAt]:
    if isinstance(earlier, Paired):
        return _macro(pair, {name: each.interval for name, each in earlier.common.items()})
    common = common_classes(pair.platform.class_units, earlier.class_sizes)
    return _macro(pair, unpaired.changes_among(pair.platform, earlier, common))


def _margin_checks(pair: Pair, changes: Mapping[str, IntervalAt]) -> list[Check]:
    """Check that no judged measure fell by more than `regression_margin`, largest drop first."""
    lower = -pair.settings.regression_margin
    checks = (check_limits(pair, f"{name}_change", each, lower) for name, each in changes.items())
    return sorted(checks, key=_change_in)


def _alarms(sides: Sides, by_class: ClassChanges, z: float) -> list[Check]:
    """Return an alarm that sounds at `z` for each recall and precision, largest drop first."""
    if (margin := sides.settings.regression_class_margin) is None:
        return []
    found = []
    for (rate, index), (values, change, *_) in by_class.items():
        if rate in _ALARMS:
            check = check_limits(sides, f"{rate}_change", change, -margin, math.inf, index, values)
            f1 = by_class.get(("f1", index)) if sides.positive is None else None
            has_improved = f1 and f1.difference(sides.z).low > margin
            # As a check that is inside its limit, it also ends an open failure.
            found.append(alarm(check.changed(inside=True) if has_improved else check, change, z))
    return sorted(found, key=_change_in)


def _slice_alarms(pair: Pair, by_slice: Mapping[SliceName, ClassChanges]) -> Iterator[Check]:
    """Yield the alarms on each slice's recalls. With too few groups, one can sound but not fail."""
    family = replace(pair, n_checks=pair.n_slice_checks)
    for part in (each for each in pair.evidence.slices if each.name in by_slice):
        few = few_groups(HERE, part.groups)
        for check in _alarms(family, by_slice[part.name], family.alarm_z(family.n_checks)):
            if part.is_from_few_groups:  # its rows were taken as independent
                check = check.changed(is_silent=check.is_silent or check.status != "fail")
            yield of_slice(check.doubting(few), part.name)


def _change_in(check: Check) -> float:
    return (check.estimate and check.estimate.value) or 0


def _few_groups(earlier: _Earlier) -> list[Doubt]:
    return few_groups(HERE if isinstance(earlier, Paired) else THERE["baseline"], earlier.groups)


def _versus(
    pair: Pair, earlier: _Earlier, changes: Mapping[str, IntervalAt], by_class: ClassChanges
) -> Versus:
    def stored(change: IntervalAt, se: float | None) -> Estimate:
        value, low, high, *_ = change(pair.z)
        se = (high - low) / 2 / pair.z if se is None else se
        return Estimate(value=value, low=low, high=high, se=se)

    versus = Versus(
        paired=False,
        n=0,
        changes=dict.fromkeys(HEADLINE, _UNDEFINED),
        classes={name: dict.fromkeys(RATES, _UNDEFINED) for name in pair.classes},
        run_id=earlier.run_id,
        anchor_run=earlier.run_id if earlier.is_anchor else None,
        has_new_rows=earlier.known < NEARLY_ALL * pair.platform.n,
    )
    for name, change in changes.items():
        se = earlier.differences[name].se if isinstance(earlier, Paired) else None
        versus.changes[name] = stored(change, se)
    for (rate, index), each in by_class.items():
        if rate in RATES:
            versus.classes[pair.classes[index]][rate] = stored(each.difference, each.se)
    if isinstance(earlier, Unpaired):
        return versus.changed(unpaired_because=earlier.why)
    counts = {key: getattr(earlier, key) for key in ("matched_by", "fixed", "broken", "relabelled")}
    return versus.changed(paired=True, n=earlier.known, **counts)


def _how_compared(pair: Pair, earlier: _Earlier) -> str:
    if isinstance(earlier, Unpaired):
        mix = "accuracy is at today's" if pair.has_many_classes else "macro F1 is at the earlier"
        return f"The comparison is unpaired, as {earlier.why}; {mix} label mix."
    key = earlier.matched_by.removesuffix("_hash")
    rows = f"{counted(earlier.known, 'row')} matched by {key}"
    if earlier.is_identical:
        return f"It gives the same scores on all {rows}."
    return f"Of {rows}, {earlier.broken:,} broke and {earlier.fixed:,} were fixed."
