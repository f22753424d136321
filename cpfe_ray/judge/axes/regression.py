"""Axis 6, where there is a baseline: is the model worse than that one, on the same platform?"""

from collections.abc import Mapping
from dataclasses import replace

from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.checks import alarm, check_limits
from cpfe_ray.judge.doubts import HERE, THERE, few_examples, few_groups, with_doubts_of
from cpfe_ray.judge.pair import Pair
from cpfe_ray.judge.sides import Sides
from cpfe_ray.judge.status import judge
from cpfe_ray.runs.baseline import unpaired
from cpfe_ray.runs.baseline.comparison import Absent, Paired, Unpaired
from cpfe_ray.runs.measures import HEADLINE, RATES
from cpfe_ray.runs.platform import Versus
from cpfe_ray.runs.verdicts import Check, Doubt, Estimate
from cpfe_ray.stats.differences import ClassChanges
from cpfe_ray.stats.intervals import IntervalAt
from cpfe_ray.stats.summary import Sizes, common_classes, has_sound_auc_error

_JUDGED, _ALARMS = ("macro_auc", "macro_f1"), ("recall", "precision")
_RENAMED = Doubt(
    cause="the baseline has no platform of this name",
    action="check",
    fix="Give it the name that it has in the baseline, or audit that model on it too.",
)
_UNDEFINED = Estimate(reason="one of the two runs has no such figure")

_Earlier = Paired | Unpaired


class Regression(Axis):
    name = "regression"
    limits = ("regression_margin", "regression_class_margin")
    counts_for_ready = False
    judges_reference = True

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.baseline else "it needs a baseline"

    def n_checks(self, pair: Pair) -> int:
        has_alarms = pair.settings.regression_class_margin is not None
        runs = (
            1 if pair.evidence.anchor is None or pair.evidence.anchor is pair.evidence.versus else 2
        )
        return runs * (len(_JUDGED) + has_alarms * len(_ALARMS) * len(pair.classes))

    def assess(self, pair: Pair) -> Assessment:
        baseline, anchor = pair.evidence.versus, pair.evidence.anchor
        if baseline is None:
            return Assessment(why_not_evaluated="this run is the baseline's first", is_waived=True)
        if isinstance(baseline, Absent) and baseline.was_monitored:
            why = "the earlier runs have no labels for it"
            return Assessment(why_not_evaluated=why, is_waived=True)
        if isinstance(baseline, Absent):
            check = Check(measure="comparison", inside=True, doubts=(_RENAMED,))
            return Assessment([check], why_not_evaluated=_RENAMED.cause)
        found = _against(pair, baseline)
        if anchor is None:
            return found
        by_anchor = found if anchor is baseline else _against(pair, anchor)
        if _fails(pair, by_anchor) and not _fails(pair, found):
            both = found.fields["versus"].changed(anchor=by_anchor.fields["versus"])
            return replace(by_anchor, fields={"versus": both})
        f1 = _changes(pair, anchor).get("macro_f1")
        is_better = f1 and f1(pair.joint_z).low > 0 and not _few_groups(anchor)
        return replace(found, fields={**found.fields, "is_new_anchor": bool(is_better)})


def _fails(pair: Pair, found: Assessment) -> bool:
    return judge(pair, with_doubts_of(pair, found.checks)).status == "fail"


def _against(pair: Pair, earlier: _Earlier) -> Assessment:
    """Assess a platform against one earlier run."""
    pair = replace(pair, against="anchor" if earlier.anchor_run else "baseline")
    changes, slices = _changes(pair, earlier), pair.evidence.slices
    if isinstance(earlier, Paired):
        by_class, by_slice = earlier.by_class, earlier.by_slice
    else:
        by_class = unpaired.class_changes(pair.platform, earlier)
        by_slice = unpaired.slice_changes(slices, earlier)
    family = replace(pair, n_checks=pair.n_slice_checks)
    in_slices = [
        check.changed(slice=tuple(name), stands_alone=True)
        for name, of_slice in by_slice.items()
        for check in _alarms(family, of_slice)
    ]
    versus = _versus(pair, earlier, changes, by_class)
    if slices and pair.settings.regression_class_margin is not None:
        versus.slices = len(by_slice)
    worst = min((changes[name](pair.z).value for name in _JUDGED if name in changes), default=None)
    return Assessment(
        [*_checks(pair, earlier, changes, by_class), *sorted(in_slices, key=_change_in)],
        None if worst is None else 0.0 - worst,
        None if worst is None else bool(worst >= -pair.settings.regression_margin),
        fields={"versus": versus},
        notes=[_how_compared(earlier)],
    )


def _changes(pair: Pair, earlier: _Earlier) -> dict[str, IntervalAt]:
    """Return the change since the earlier run in each headline measure that both runs have."""
    if isinstance(earlier, Unpaired):
        return unpaired.changes(pair.platform, earlier)
    return {name: each.interval for name, each in earlier.differences.items()}


def _checks(
    pair: Pair, earlier: _Earlier, changes: Mapping[str, IntervalAt], by_class: ClassChanges
) -> list[Check]:
    if isinstance(earlier, Paired):
        if earlier.is_identical:
            return [Check(measure="comparison", inside=True, stands_alone=True)]
        here = there = Sizes(earlier.class_sizes, earlier.sampling)
        is_auc_sound = True
    else:
        here, there = pair.platform, Sizes(earlier.class_sizes, None)
        is_auc_sound = has_sound_auc_error(here.class_units, earlier.class_sizes)
    few = few_examples(Sides(here, there, pair.classes, pair.settings, against=pair.against))
    checks = [
        check.doubting_a_pass(few)
        if is_auc_sound or check.measure != "macro_auc_change"
        else check.doubting(few)
        for check in _margin_checks(pair, changes)
    ] or [Check(measure="sample_size", inside=True).doubting(few)]
    if few and all(check.status != "fail" for check in checks):  # a rare class may hide a failure
        of_common = _margin_checks(pair, _changes_of_common_classes(pair, earlier))
        remark = "on the classes with enough examples"
        checks += [check.changed(remark=remark) for check in of_common if check.status == "fail"]
    checks = [check.doubting(_few_groups(earlier)) for check in (*_alarms(pair, by_class), *checks)]
    if isinstance(earlier, Unpaired):  # more labels would not narrow the interval that it stored
        for check in checks:
            causes = (each.cause or "its rows could not be matched" for each in check.doubts)
            check.doubts = tuple(Doubt(cause=c, action="check", fix=earlier.remedy) for c in causes)
    return checks


def _changes_of_common_classes(pair: Pair, earlier: _Earlier) -> dict[str, IntervalAt]:
    if isinstance(earlier, Paired):
        return {name: each.interval for name, each in earlier.common.items()}
    common = common_classes(pair.platform.class_units, earlier.class_sizes)
    return unpaired.changes_among(pair.platform, earlier, common)


def _margin_checks(pair: Pair, changes: Mapping[str, IntervalAt]) -> list[Check]:
    """Check that no judged measure fell by more than `regression_margin`, largest drop first."""
    lower, judged = -pair.settings.regression_margin, (name for name in _JUDGED if name in changes)
    checks = (check_limits(pair, f"{name}_change", changes[name], lower) for name in judged)
    return sorted(checks, key=_change_in)


def _alarms(sides: Sides, by_class: ClassChanges) -> list[Check]:
    """Return a check for each recall or precision that clearly fell too far, largest drop first."""
    if (margin := sides.settings.regression_class_margin) is None:
        return []
    sounding = []
    for (rate, index), (before, change, _) in by_class.items():
        if rate in _ALARMS and (delta := change(sides.z).value) < -margin:
            check = check_limits(sides, f"{rate}_change", change, -margin, class_index=index)
            sounding += alarm(check.changed(figures=(float(before + delta), float(before))))
    return sorted(sounding, key=_change_in)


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
        anchor_run=earlier.anchor_run,
    )
    for name, change in changes.items():
        se = earlier.differences[name].se if isinstance(earlier, Paired) else None
        versus.changes[name] = stored(change, se)
    for (rate, index), each in by_class.items():
        versus.classes[pair.classes[index]][rate] = stored(each.interval, each.se)
    if isinstance(earlier, Unpaired):
        return versus.changed(unpaired_because=earlier.why)
    counts = {key: getattr(earlier, key) for key in ("matched_by", "fixed", "broken", "relabelled")}
    return versus.changed(paired=True, n=int(earlier.class_sizes.sum()), **counts)


def _how_compared(earlier: _Earlier) -> str:
    if isinstance(earlier, Unpaired):
        return (
            f"The comparison is unpaired, as {earlier.why}; macro F1 is at the earlier label mix."
        )
    key = earlier.matched_by.removesuffix("_hash")
    rows = f"{counted(int(earlier.class_sizes.sum()), 'row')} matched by {key}"
    if earlier.is_identical:
        return f"It gives the same scores on all {rows}."
    return f"Of {rows}, {earlier.broken:,} broke and {earlier.fixed:,} were fixed."
