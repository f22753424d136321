"""What other thresholds on the positive class would give, above all the certified one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Decimal
from itertools import count

import numpy as np

from cpfe_ray.stats.cells import Cells
from cpfe_ray.stats.cuts import Uncertified, lowest_cut
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.predictions import Outcomes, Predictions
from cpfe_ray.stats.rates import Rates
from cpfe_ray.stats.sample import Sample, with_design_weights
from cpfe_ray.stats.sampling import design_of

_CURVE_FPRS = np.linspace(0, 1, 41) ** 2  # closest together where false flags are few
_LEAST_DECIMALS = 6


@dataclass(frozen=True)
class Certified:
    """A threshold whose false positive rate is shown to be within the budget, and its results."""

    threshold: float
    rates: Rates
    cut: float  # every threshold above this score is certified too
    review_from: float | None = None
    recall_with_review: float | None = None


def roc_curve(rows: Predictions) -> list[tuple[float, float]]:
    """Return a few dozen points of false positive rate and recall, or none without both classes."""
    if not rows.class_sizes.all():
        return []
    _, by_class = _weights_from_the_top(rows)
    recall, fpr = (np.append(0, each.cumsum() / each.sum()) for each in by_class)
    within = np.searchsorted(fpr, _CURVE_FPRS, "right") - 1
    chosen = np.unique([0, *within, len(fpr) - 1])
    return list(zip(fpr[chosen].round(4).tolist(), recall[chosen].round(4).tolist(), strict=True))


def certify(
    sample: Sample, budget: float, alpha: float, review_share: float | None = None
) -> Certified | Uncertified:
    """Return the lowest threshold whose FPR is within `budget`, with confidence 1 - alpha / 2.

    With `review_share`, also say what reviewing that share of all rows below it would find.
    """
    rows = sample.rows
    cut = lowest_cut(sample, budget, alpha)
    if isinstance(cut, Uncertified):
        return cut
    threshold = _just_above(cut, rows.positive_probs)
    if threshold >= 1:
        return Uncertified("too many {negatives} have the highest possible score")
    outcomes, design = _decided_at(sample, threshold)
    found = Certified(threshold, Rates(outcomes.confusion, Cells.of(outcomes, design)), cut)
    if review_share is None:
        return found
    scores, (positives, negatives) = _weights_from_the_top(replace(rows, weights=outcomes.weights))
    flagged, weights = int((scores > cut).sum()), positives + negatives
    capacity = review_share * weights.sum() * (1 + 1e-9)
    seen = flagged + int(np.searchsorted(weights[flagged:].cumsum(), capacity, "right"))
    review_from = min(_just_above(scores[seen], scores), threshold) if seen < len(scores) else 0.0
    recall = float(positives[:seen].sum() / positives.sum()) if positives.any() else None
    return replace(found, review_from=review_from, recall_with_review=recall)


def _decided_at(sample: Sample, threshold: float) -> tuple[Outcomes, Design]:
    """Return the weighted outcomes and the design that an audit with this threshold would have."""

    def decided(rows: Predictions) -> Predictions:
        return replace(rows, rule=rows.rule._replace(threshold=threshold))

    def others() -> Iterator[Predictions]:
        return map(decided, sample.others() if sample.others else ())

    outcomes = decided(sample.rows).outcomes
    design, _ = design_of(outcomes, others if sample.others else None)
    return with_design_weights(outcomes, design), design


def _just_above(cut: float, scores: np.ndarray) -> float:
    """Return a short decimal that is above `cut`, but not above any higher score.

    It is below 1 too, if any number is.
    """
    ceiling = scores[scores > cut].min(initial=np.nextafter(1, 0))
    if cut >= ceiling:
        return 1.0
    for decimals in count(_LEAST_DECIMALS):
        unit = Decimal(10) ** -decimals
        above = (Decimal(repr(float(cut))) / unit).to_integral_value(ROUND_FLOOR) + 1
        if (threshold := max(float(above * unit), np.nextafter(cut, 1))) <= ceiling:
            break
    return float(threshold)


def _weights_from_the_top(rows: Predictions) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the distinct scores, highest first, with their positives' and negatives' weights."""
    scores, place = np.unique(rows.positive_probs, return_inverse=True)
    is_positive = rows.labels == rows.rule.positive
    weights = 1.0 if rows.weights is None else rows.weights
    sides = is_positive, ~is_positive
    return scores[::-1], [np.bincount(place, weights * side)[::-1] for side in sides]
