"""Axis 6, where there is a baseline: is the model worse than that one, on the same platform?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.check import Check, alarm, check_limits, undefined
from cpfe_ray.judge.doubts import Doubt, WithoutPairing, few_examples_on, few_groups_on
from cpfe_ray.judge.figures import stored_delta
from cpfe_ray.judge.judgement import judge
from cpfe_ray.judge.pair import Pair
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.baseline import unpaired
from cpfe_ray.runs.baseline.comparison import Absent, Paired, Unpaired
from cpfe_ray.runs.schema import MEASURES, Delta
from cpfe_ray.stats.differences import ClassChanges
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.intervals import IntervalAt
from cpfe_ray.stats.summary import common_classes, has_sound_auc_error

# The measures that decide this axis: each one's name in a stored report, and its name in a Check.
JUDGED = {"macro_auc": "auc_since", "macro_f1": "f1_since"}
ALARMS = {"recall": "recall_since", "precision": "precision_since"}  # the same, for each class


@dataclass(frozen=True, kw_only=True)
class RegressionAssessment(Assessment):
    """The assessment of a platform against one earlier run."""

    earlier: Paired | Unpaired
    deltas: Mapping[str, Delta]
    by_class: ClassChanges
    n_slices: int | None  # how many could be compared; None if no loss in a slice was looked for
    # Where only the anchor shows a failure, this assessment is the anchor's and holds the other.
    against_baseline: "RegressionAssessment | None" = None
    is_new_anchor: bool = False


class Regression(Axis):
    name = "regression"
    limits = ("regression_margin", "regression_class_margin")
    counts_for_ready = False
    judges_reference = True

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.baseline else "it needs a baseline"

    def n_checks(self, classes: Sequence[str], settings: Settings) -> int:
        has_alarms = settings.regression_class_margin is not None
        return len(JUDGED) + has_alarms * len(ALARMS) * len(classes)

    def assess(self, pair: Pair) -> Assessment:
        margin = pair.settings.regression_margin
        if pair.versus is None:
            why = "this run is the baseline's first"
            return Assessment([], margin, why_not_evaluated=why, is_waived=True)
        if isinstance(pair.versus, Absent) and pair.versus.was_monitored:
            why = "the earlier runs have no labels for it"
            return Assessment([], margin, why_not_evaluated=why, is_waived=True)
        if isinstance(pair.versus, Absent):
            why = "the baseline has no platform of this name"
            check = undefined("comparison", why, remedy="check")
            return Assessment([check], margin, why_not_evaluated=why)
        by_baseline = _assess(pair, pair.versus)
        if pair.anchor is None:
            return by_baseline
        by_anchor = by_baseline if pair.anchor is pair.versus else _assess(pair, pair.anchor)
        if judge(pair, by_anchor.checks).status == "fail" != judge(pair, by_baseline.checks).status:
            return replace(by_anchor, against_baseline=by_baseline)
        return replace(by_baseline, is_new_anchor=_is_clearly_better(pair, pair.anchor))


def _assess(pair: Pair, earlier: Paired | Unpaired) -> RegressionAssessment:
    margin, changes = pair.settings.regression_margin, _changes(pair, earlier)
    deltas = {name: _delta(pair, earlier, name, changes.get(name)) for name in MEASURES}
    worst = min((d for name in JUDGED if (d := deltas[name].delta) is not None), default=None)
    by_class = (
        earlier.by_class
        if isinstance(earlier, Paired)
        else unpaired.class_changes(pair.platform, earlier)
    )
    by_slice = (
        earlier.by_slice
        if isinstance(earlier, Paired)
        else unpaired.slice_changes((each.summary for each in pair.slices), earlier)
    )
    watches_slices = pair.slices and pair.settings.regression_class_margin is not None
    return RegressionAssessment(
        [*_checks(pair, earlier, changes, by_class), *_slice_failures(pair, earlier, by_slice)],
        margin,
        None if worst is None else 0.0 - worst,
        None if worst is None else worst >= -margin,
        earlier=earlier,
        deltas=deltas,
        by_class=by_class,
        n_slices=len(by_slice) if watches_slices else None,
    )


def _changes(pair: Pair, earlier: Paired | Unpaired) -> dict[str, IntervalAt]:
    """Return the change since the earlier run in each headline measure that both runs have."""
    if isinstance(earlier, Unpaired):
        return unpaired.changes(pair.platform, earlier)
    return {name: each.interval for name, each in earlier.differences.items()}


def _changes_of_common_classes(pair: Pair, earlier: Paired | Unpaired) -> dict[str, IntervalAt]:
    if isinstance(earlier, Paired):
        return {name: each.interval for name, each in earlier.common.items()}
    common = common_classes(pair.platform.class_units, earlier.class_sizes)
    return unpaired.changes_among(pair.platform, earlier, common)


def _is_clearly_better(pair: Pair, earlier: Paired | Unpaired) -> bool:
    """Return whether the gain in macro F1 is above 0 even at the low end of its joint interval."""
    f1 = _changes(pair, earlier).get("macro_f1")
    return bool(f1 and f1(pair.joint_z).low > 0 and not _few_groups(earlier))


def _delta(pair: Pair, earlier: Paired | Unpaired, name: str, change: IntervalAt | None) -> Delta:
    if change is None:
        return Delta()
    se = earlier.differences[name].se if isinstance(earlier, Paired) else None
    return stored_delta(change, pair.z, se)


def _checks(
    pair: Pair,
    earlier: Paired | Unpaired,
    changes: Mapping[str, IntervalAt],
    by_class: ClassChanges,
) -> list[Check]:
    if isinstance(earlier, Paired) and earlier.is_identical:
        return [Check("comparison", True, is_certain=True)]
    few = _few_examples(pair, earlier)
    is_auc_sound = isinstance(earlier, Paired) or has_sound_auc_error(
        pair.platform.class_units, earlier.class_sizes
    )
    checks = [
        check.doubting_a_pass(few)
        if is_auc_sound or check.measure != "auc_since"
        else check.doubting(few)
        for check in _margin_checks(pair, earlier, changes)
    ] or [Check("sample_size", True, few)]
    if few and all(check.status != "fail" for check in checks):  # a rare class may hide a failure
        of_common = _margin_checks(pair, earlier, _changes_of_common_classes(pair, earlier))
        checks += [replace(c, is_on_common_classes=True) for c in of_common if c.status == "fail"]
    checks = [*_alarms(pair, earlier, by_class), *checks]
    checks = [check.doubting(_few_groups(earlier)) for check in checks]
    if isinstance(earlier, Paired):
        return checks
    return [
        replace(c, doubts=[WithoutPairing(d, earlier.remedy, remedy="check") for d in c.doubts])
        for c in checks
    ]


def _margin_checks(
    pair: Pair, earlier: Paired | Unpaired, changes: Mapping[str, IntervalAt]
) -> list[Check]:
    """Check that no judged measure fell by more than `regression_margin`, largest drop first."""
    lower = -pair.settings.regression_margin
    judged = sorted(JUDGED.keys() & changes.keys(), key=lambda n: (changes[n](pair.z).value, n))
    return [
        replace(check_limits(pair, JUDGED[name], changes[name], lower), earlier=earlier)
        for name in judged
    ]


def _alarms(sides: Sides, earlier: Paired | Unpaired, by_class: ClassChanges) -> list[Check]:
    """Return a check for each recall or precision that clearly fell too far, largest drop first."""
    if (margin := sides.settings.regression_class_margin) is None:
        return []
    sounding = []
    for (measure, index), (before, change, _) in by_class.items():
        if measure in ALARMS and (delta := change(sides.z).value) < -margin:
            check = check_limits(sides, ALARMS[measure], change, -margin, class_index=index)
            sounding += alarm(replace(check, figures=(before + delta, before), earlier=earlier))
    return _largest_drop_first(sounding)


def _slice_failures(
    pair: Pair, earlier: Paired | Unpaired, by_slice: Mapping[SliceName, ClassChanges]
) -> list[Check]:
    """Return a check for each slice's recall that fell too far, even by its joint interval.

    An unsettled one does not count, or a good model would seldom pass on hundreds of slices.
    """
    family = pair.slice_family
    return _largest_drop_first(
        replace(check, slice=name)
        for name, by_class in by_slice.items()
        for check in _alarms(family, earlier, by_class)
        if check.status == "fail"
    )


def _largest_drop_first(checks: Iterable[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: check.interval.value if check.interval else 0)


def _few_examples(pair: Pair, earlier: Paired | Unpaired) -> list[Doubt]:
    if isinstance(earlier, Paired):
        return few_examples_on("platform", earlier.class_sizes, earlier.sampling)
    return [
        *few_examples_on("platform", pair.platform.class_sizes, pair.platform.sampling),
        *few_examples_on("baseline", earlier.class_sizes, None),
    ]


def _few_groups(earlier: Paired | Unpaired) -> list[Doubt]:
    return few_groups_on("platform" if isinstance(earlier, Paired) else "baseline", earlier.groups)
