"""What is measured of one platform by itself."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from cpfe_ray.errors import listed
from cpfe_ray.result import schema
from cpfe_ray.result.estimates import class_precisions, class_recalls, estimate
from cpfe_ray.result.schema import Estimate, ReliabilityBin
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.rates import class_f1
from cpfe_ray.stats.summary import Summary

ONE_CLASS = "all rows have one true class, so there is nothing to rank"


def performance(summary: Summary, classes: Sequence[str], z: float) -> schema.Performance:
    ranked, overall = summary.aucs.classes, headline(summary, z)
    return schema.Performance(
        n=summary.n,
        accuracy=summary.accuracy,
        accuracy_low=overall["accuracy"].low,
        accuracy_high=overall["accuracy"].high,
        macro_auc=estimate(overall.get("macro_auc", ONE_CLASS), summary.n, _cover(ranked, classes)),
        macro_auc_se=summary.aucs.error(ranked) if len(ranked) and summary.groups != 1 else None,
        macro_f1=estimate(overall["macro_f1"], summary.n),
        ece=estimate(overall["ece"], summary.n),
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


def headline(summary: Summary, z: float) -> dict[str, Interval]:
    """Those of `schema.MEASURES` that are defined."""
    rates, ranked = summary.rates, summary.aucs.classes
    return ({"macro_auc": summary.aucs.interval(ranked, z)} if len(ranked) else {}) | {
        "macro_f1": rates.f1(np.flatnonzero(~np.isnan(class_f1(rates.confusion))), z),
        "accuracy": rates.accuracy_interval(z),
        "ece": summary.bins.interval(z),
    }


def _cover(ranked: np.ndarray, classes: Sequence[str]) -> str | None:
    if len(ranked) == len(classes):
        return None
    return f"covers only the classes with examples: {listed(classes[c] for c in ranked)}"


def _class_aucs(summary: Summary, z: float) -> list[Estimate]:
    return [
        estimate(summary.aucs.interval(np.array([index]), z), size)
        if 0 < size < summary.n
        else Estimate(n=size, reason=ONE_CLASS if size else "the class has no examples")
        for index, size in enumerate(summary.class_sizes.tolist())
    ]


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
