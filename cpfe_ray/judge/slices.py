"""Judges each slice against the rest of its platform, by the checks of equity."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from cpfe_ray.config import Settings
from cpfe_ray.judge.checks import estimate
from cpfe_ray.judge.doubts import with_doubts_of
from cpfe_ray.judge.error_rates import false_flag_alarm, precision_check, recall_check
from cpfe_ray.judge.sides import Sides
from cpfe_ray.judge.status import judge, round_up
from cpfe_ray.runs.platform import Slice, SliceClass
from cpfe_ray.runs.verdicts import Check, Estimate
from cpfe_ray.stats.ranking import macro
from cpfe_ray.stats.slice_aucs import SLICE_AUCS
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES

_FEW_ROWS = 100


class JudgedSlice(NamedTuple):
    """A slice's stored figures and status, with those of its checks that do not pass."""

    figures: Slice
    checks: list[Check]


def n_checks(summary: SliceSummary, settings: Settings) -> int:
    """Return how many checks a slice makes, which the joint intervals are corrected for."""
    shared = len(summary.shared_classes)
    has_alarm = settings.positive is not None and settings.fpr_ratio_max is not None
    return (2 * shared if shared > 1 else shared) + has_alarm


def judge_slice(summary: SliceSummary, family: Sides) -> JudgedSlice:
    """Judge one slice. `family` has the settings and error levels of its platform's slices."""
    sides = replace(family, platform=summary, reference=summary.rest, against="rest")
    figures, checks = _figures(summary, sides.z), []
    if (rates := summary.compared) and (shared := summary.shared_classes):
        worst_first = sorted(shared, key=lambda index: -figures.classes[index].shortfall)
        checks = [recall_check(sides, rates, index) for index in worst_first]
        checks += false_flag_alarm(sides, rates)
        if len(shared) > 1:
            checks += [check for index in shared for check in precision_check(sides, rates, index)]
    checks = with_doubts_of(sides, checks)
    judgement = judge(sides, checks)
    here, in_rest = judgement.rows_needed or (0, 0)
    figures.status = judgement.status
    figures.rows_needed = round_up(here) if here > summary.n and in_rest <= summary.rest.n else None
    own = {"slice": tuple(summary.name), "stands_alone": True}
    return JudgedSlice(figures, [each.changed(**own) for each in checks if each.status != "pass"])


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
        small=summary.n < _FEW_ROWS or bool(sizes.min() < MIN_CLASS_EXAMPLES),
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
