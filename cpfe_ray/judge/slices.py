"""Judges each slice against the rest of its platform, by the checks of equity."""

from dataclasses import dataclass, replace
from functools import cached_property

from cpfe_ray.config import Settings
from cpfe_ray.judge.error_rates import (
    false_flag_alarm,
    other_class_costs_precision,
    precision_check,
    recall_check,
)
from cpfe_ray.judge.judgement import Judgement, judge
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.schema import WORST_FIRST
from cpfe_ray.stats.sampling import MIN_GROUPS
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES


@dataclass(frozen=True)
class JudgedSlice:
    """A slice's summary, and its status against the rest of its platform."""

    summary: SliceSummary
    judgement: Judgement
    # For each class on both sides: the least by which its recall is likely to trail the rest's.
    shortfalls: dict[int, float]

    @cached_property
    def rank(self) -> tuple[int, float]:
        """Return a key that sorts slices by status, and then with the surest shortfall first."""
        return WORST_FIRST.index(self.judgement.status), -max(self.shortfalls.values(), default=-1)

    @property
    def is_compared(self) -> bool:
        """Return whether some class has examples both in the slice and in the rest."""
        return bool(self.shortfalls)

    @property
    def growth_to_be_judged(self) -> float:
        """Return the factor by which the slice must grow to be judged; 1 or less is enough."""
        groups = self.summary.groups or MIN_GROUPS
        return max(MIN_CLASS_EXAMPLES / self.summary.class_units.max(), MIN_GROUPS / groups)


def n_checks(summary: SliceSummary, settings: Settings) -> int:
    """Return how many checks a slice makes, which the joint intervals are corrected for."""
    shared = len(summary.shared_classes)
    has_alarm = settings.positive is not None and settings.fpr_ratio_max is not None
    return (2 * shared if shared > 1 else shared) + has_alarm


def judge_slice(summary: SliceSummary, family: Sides) -> JudgedSlice:
    """Return a slice's status. `family` has the settings and levels of its platform's slices."""
    sides = replace(family, platform=summary, reference=summary.rest)
    shared = summary.shared_classes
    if (rates := summary.compared) is None or not shared:
        return JudgedSlice(summary, Judgement("inconclusive"), {})
    shortfalls = {
        index: recall.reference.value - recall.intervals(sides.z)[0].high
        for index in shared
        if (recall := rates.recall[index])
    }
    worst_first = sorted(shared, key=lambda index: -shortfalls[index])
    checks = [recall_check(sides, rates, index) for index in worst_first]
    checks += false_flag_alarm(sides, rates)
    if len(shared) > 1:
        checks += [check for index in shared for check in precision_check(sides, rates, index)]
    return JudgedSlice(summary, judge(sides, checks), shortfalls)


def worst_class(judged: JudgedSlice) -> int | None:
    """Return the true class whose errors count most against a slice, or None if it has no rest."""
    rates, outside = judged.summary.compared, judged.judgement.outside
    if not outside or rates is None or (index := outside[0].class_index) is None:
        return max(judged.shortfalls, key=judged.shortfalls.__getitem__, default=None)
    if outside[0].measure.startswith("recall"):
        return index
    # False flags, and above all a low precision, come from the errors on other classes.
    others = (each for each in judged.shortfalls if each != index)
    other = max(others, key=judged.shortfalls.__getitem__, default=index)
    own_recall, other_recall = rates.recall[index], rates.recall[other]
    if outside[0].measure.startswith("fpr") or not (own_recall and other_recall):
        return other
    return other if other_class_costs_precision(own_recall.values, other_recall.values) else index
