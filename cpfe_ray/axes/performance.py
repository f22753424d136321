"""What is measured of one platform by itself."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from cpfe_ray.errors import listed
from cpfe_ray.result import schema
from cpfe_ray.result.estimates import class_precisions, class_recalls, estimate
from cpfe_ray.result.schema import Estimate, ReliabilityBin
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.rates import class_f1
from cpfe_ray.stats.summary import Summary

ONE_CLASS = "all rows have one true class, so there is nothing to rank"


def performance(summary: Summary, classes: Sequence[str], z: float) -> schema.Performance:
    ranked = summary.aucs.classes
    return schema.Performance(
        n=summary.n,
        accuracy=summary.accuracy,
        macro_auc=_macro_auc(summary, classes, z),
        macro_auc_se=summary.aucs.error(ranked) if len(ranked) and summary.groups != 1 else None,
        macro_f1=_macro_f1(summary, z),
        ece=estimate(summary.bins.interval(z), summary.n),
        class_auc=_class_aucs(summary, z),
        class_f1=_class_f1s(summary, z),
        class_recall=class_recalls(summary.rates, summary.class_sizes, z),
        class_precision=class_precisions(summary.rates, summary.answers, z),
        confusion=summary.rates.confusion.tolist(),
        reliability=_reliability(summary.bins),
        recalibration=schema.Recalibration.model_validate(
            summary.recalibration, from_attributes=True
        ),
        slices=[schema.Slice(**asdict(each)) for each in summary.slices],
    )


def _macro_auc(summary: Summary, classes: Sequence[str], z: float) -> Estimate:
    covered = summary.aucs.classes
    if not len(covered):
        return Estimate(n=summary.n, reason=ONE_CLASS)
    note = None
    if len(covered) < len(classes):
        note = f"covers only the classes with examples: {listed(classes[c] for c in covered)}"
    return estimate(summary.aucs.interval(covered, z), summary.n, note)


def _class_aucs(summary: Summary, z: float) -> list[Estimate]:
    return [
        estimate(summary.aucs.interval(np.array([index]), z), size)
        if 0 < size < summary.n
        else Estimate(n=size, reason=ONE_CLASS if size else "the class has no examples")
        for index, size in enumerate(summary.class_sizes.tolist())
    ]


def _macro_f1(summary: Summary, z: float) -> Estimate:
    involved = np.flatnonzero(~np.isnan(class_f1(summary.rates.confusion)))
    return estimate(summary.rates.f1(involved, z), summary.n)


def _class_f1s(summary: Summary, z: float) -> list[Estimate]:
    undefined = np.isnan(class_f1(summary.rates.confusion))
    return [
        Estimate(n=0, reason="the class is neither present nor predicted")
        if undefined[index]
        else estimate(summary.rates.f1(np.array([index]), z), size)
        for index, size in enumerate(summary.class_sizes.tolist())
    ]


def _reliability(bins: Bins) -> list[ReliabilityBin]:
    sums = zip(bins.rows.tolist(), bins.confidence.tolist(), bins.correct.tolist(), strict=True)
    return [
        ReliabilityBin(n=round(rows), confidence=confidence / rows, accuracy=correct / rows)
        for rows, confidence, correct in sums
        if rows
    ]
