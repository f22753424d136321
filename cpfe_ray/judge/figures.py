"""Turns a platform's own figures, which need no reference, into the form that a report stores."""

import math
from collections.abc import Sequence

import numpy as np

from cpfe_ray.errors import listed
from cpfe_ray.runs import schema
from cpfe_ray.runs.schema import Estimate, ReliabilityBin
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.compared_rates import ComparedRate
from cpfe_ray.stats.intervals import Interval, IntervalAt, folded
from cpfe_ray.stats.rates import (
    F1,
    FALSE_POSITIVES,
    PRECISION,
    PREDICTED,
    RECALL,
    Rate,
    disparate_impact,
)
from cpfe_ray.stats.summary import Summary
from cpfe_ray.stats.thresholds import Certified
from cpfe_ray.stats.tokens import ClassTokens, permutation_p
from cpfe_ray.stats.weak_spots import WeakSpots

PREDICTED_NOWHERE = "the class is predicted on neither side"
NO_EXAMPLES, NEVER_PREDICTED = "the class has no examples", "the class is never predicted"
_NO_OTHER_CLASS = "there is no row of another class"
_ONE_CLASS = "all rows have one true class, so there is nothing to rank"


def estimate(interval: Interval | str, n: int) -> Estimate:
    """Return an interval in its stored form. A string is the reason why there is no value."""
    if isinstance(interval, str):
        return Estimate(n=n, reason=interval)
    return Estimate(value=interval.value, low=interval.low, high=interval.high, n=n)


def impact_estimate(rate: ComparedRate | str, z: float, n: int) -> Estimate:
    """Return the disparate impact of two rates of prediction. A string is why it is undefined."""
    if isinstance(rate, str) or (value := disparate_impact(*rate.values)) is None:
        return estimate(rate if isinstance(rate, str) else PREDICTED_NOWHERE, n)
    log = folded(rate.log_ratio(z))
    return estimate(Interval(value, math.exp(-log.high), math.exp(-log.low)), n)


def stored_delta(change: IntervalAt, z: float, se: float | None) -> schema.Delta:
    """Return a change in its stored form. Without `se`, the interval's width gives the error."""
    delta, low, high, *_ = change(z)
    se = (high - low) / 2 / z if se is None else se
    return schema.Delta(delta=delta, se=se, low=low, high=high)


def performance(
    summary: Summary, classes: Sequence[str], z: float, slices: list[schema.Slice]
) -> schema.Performance:
    """Return a platform's own measurements, with intervals at the critical value `z`."""
    rates, ranked, n = summary.rates, summary.aucs.classes, summary.n

    def by_class(rate: Rate, rows: np.ndarray, why_undefined: str) -> list[Estimate]:
        found = zip(rates.by_class(rate), rows.tolist(), strict=True)
        return [estimate(each.interval(z) if each else why_undefined, n) for each, n in found]

    macro_auc = estimate(summary.macro_auc().interval(z) if len(ranked) else _ONE_CLASS, n)
    if 0 < len(ranked) < len(classes):
        covered = listed(classes[index] for index in ranked)
        macro_auc.reason = f"covers only the classes with examples: {covered}"
    accuracy = rates.accuracy.interval(z)
    return schema.Performance(
        n=n,
        accuracy=accuracy.value,
        accuracy_low=accuracy.low,
        accuracy_high=accuracy.high,
        macro_auc=macro_auc,
        macro_auc_se=summary.aucs.error(ranked) if len(ranked) and summary.groups != 1 else None,
        macro_f1=estimate(rates.macro_f1().interval(z), n),
        ece=estimate(summary.calibration.interval(z), n),
        class_auc=_class_aucs(summary, z),
        class_f1=by_class(F1, summary.class_sizes, "the class is neither present nor predicted"),
        class_recall=by_class(RECALL, summary.class_sizes, NO_EXAMPLES),
        class_precision=by_class(PRECISION, summary.predicted_sizes, NEVER_PREDICTED),
        class_fpr=by_class(FALSE_POSITIVES, n - summary.class_sizes, _NO_OTHER_CLASS),
        confusion=rates.confusion.tolist(),
        reliability=_reliability(summary.calibration),
        recalibration=schema.Recalibration.model_validate(
            summary.recalibration, from_attributes=True
        ),
        slices=slices,
        roc_curve=summary.curve,
    )


def policy(certified: Certified, positive: int, z: float) -> schema.Policy:
    """Return a certified threshold and its results, with recall's interval at `z`."""
    recall, precision, fpr, flagged = (
        certified.rates.by_class(rate)[positive]
        for rate in (RECALL, PRECISION, FALSE_POSITIVES, PREDICTED)
    )
    found = estimate(recall.interval(z) if recall else NO_EXAMPLES, 0)
    return schema.Policy(
        threshold=certified.threshold,
        recall=found.value,
        recall_low=found.low,
        recall_high=found.high,
        fpr=fpr.value if fpr else None,
        precision=precision.value if precision else None,
        flagged_share=flagged.value if flagged else None,
        review_from=certified.review_from,
        recall_with_review=certified.recall_with_review,
        reason=found.reason or (None if precision else "it flags none of the labelled texts"),
    )


def class_attribution(tokens: ClassTokens, is_reference: bool) -> schema.ClassAttribution:
    """Return a class's top tokens, and their overlap with the reference's, in the stored form."""
    result = schema.ClassAttribution(n_texts=tokens.n_texts, top_tokens=tokens.top_tokens)
    if tokens.jaccard is not None and tokens.resplit_jaccards is not None:
        result.jaccard = tokens.jaccard
        result.baseline = float(tokens.resplit_jaccards.mean())
        result.p_value = permutation_p(tokens.jaccard, tokens.resplit_jaccards)
    elif not is_reference:
        result.reason = "one side has no scored tokens for this class"
    return result


def stored_weak_spots(search: WeakSpots, classes: Sequence[str]) -> schema.WeakSpots:
    """Return the result of a search for weak spots in the stored form."""
    figures = "n", "errors", "error_rate", "rest_error_rate", "p_adjusted"
    found = [
        schema.WeakSpot(
            label=classes[spot.class_index],
            **spot.feature._asdict(),
            **{name: getattr(spot, name) for name in figures},
        )
        for spot in search.found
    ]
    return schema.WeakSpots(rows=search.rows, found=found)


def _class_aucs(summary: Summary, z: float) -> list[Estimate]:
    n = summary.n
    return [
        estimate(summary.macro_auc(np.array([index])).interval(z), size)
        if 0 < size < n
        else estimate(_ONE_CLASS if size else NO_EXAMPLES, size)
        for index, size in enumerate(summary.class_sizes.tolist())
    ]


def _reliability(bins: Bins) -> list[ReliabilityBin]:
    sums = zip(bins.rows.tolist(), bins.confidence.tolist(), bins.correct.tolist(), strict=True)
    return [
        ReliabilityBin(n=round(rows), confidence=confidence / rows, accuracy=correct / rows)
        for rows, confidence, correct in sums
        if rows
    ]
