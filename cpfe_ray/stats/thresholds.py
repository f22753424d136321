"""What other thresholds on the positive class would give, above all the certified one.

A *cut* is a score that stands for the threshold just above it. The *negatives* are the rows whose
true class is not the positive one.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Decimal
from functools import cached_property
from itertools import count

import numpy as np
from scipy import special

from cpfe_ray.stats.cells import Cells
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.intervals import Statistic, critical_value, excess_skew
from cpfe_ray.stats.predictions import Outcomes, Predictions
from cpfe_ray.stats.rates import Rates
from cpfe_ray.stats.sample import MIN_GROUPS, Sample, design_of, with_design_weights

_CURVE_FPRS = np.linspace(0, 1, 41) ** 2  # closest together where false flags are few
_LEAST_DECIMALS = 6
_TESTS_PER_PASS = 32
_COMMON = 3  # times the budget: a rate of false flags at which their clustering can be measured


@dataclass(frozen=True)
class Uncertified:
    """The reason why no threshold can be certified, and the labelled rows in all that would do."""

    reason: str  # {negatives} stands for a phrase such as "not_toxic texts"
    rows_needed: float | None = None


@dataclass(frozen=True)
class _FalseFlags:
    """A designed sample's scores, which give its false positive rate at any cut."""

    design: Design
    scores: np.ndarray
    is_negative: np.ndarray
    todays_cut: float
    budget: float

    def rate_above(self, cut: float) -> Statistic:
        """Return the weighted share of the negatives whose score is above `cut`."""
        design, (value, influence) = self.design, self._value_and_influence(cut)
        errors = design.unit_errors(influence)
        variance, third = (errors**2).sum(), (errors**2 * errors).sum()
        skew = float(excess_skew(np.array(value), variance, third))
        variance *= max(1, self._group_effect / design.group_effect_on(influence))
        # Rows are often drawn by predicted class, so those flagged today can be far lighter.
        alike = self.is_negative & (self.scores > self.todays_cut)
        alike = alike if cut >= self.todays_cut and alike.any() else self.is_negative
        weights = design.evaluated_weights
        next_row = self._group_effect * np.average(weights[alike], weights=weights[alike])
        step = next_row / weights[self.is_negative].sum()
        steps = step * value, step * (1 - value)
        return Statistic(value, variance, design.freedom, *steps, (), skew)

    @cached_property
    def _group_effect(self) -> float:
        """Return how many times larger the groups make the rate's variance.

        A few groups may hold most false flags, and a sample that lacks them looks both better and
        surer than it is. So this is measured at a lower cut, where false flags are common.
        """
        share = min(_COMMON * self.budget, 0.5)
        scores = self.scores[self.is_negative]
        weights = self.design.evaluated_weights[self.is_negative]
        cut = np.quantile(scores, 1 - share, weights=weights, method="inverted_cdf")
        return self.design.group_effect_on(self._value_and_influence(np.nextafter(cut, -1))[1])

    def _value_and_influence(self, cut: float) -> tuple[float, np.ndarray]:
        weights, is_flagged = self.design.evaluated_weights, self.is_negative & (self.scores > cut)
        total = weights[self.is_negative].sum()
        value = float(weights[is_flagged].sum() / total)
        return value, (is_flagged - value * self.is_negative) / total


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
    """Return a short decimal above `cut`, not above any higher score, and if possible below 1."""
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


def lowest_cut(sample: Sample, budget: float, alpha: float) -> float | Uncertified:
    """Return the lowest cut whose FPR is within `budget`, with confidence 1 - alpha / 2."""
    return (_tested_cut if sample.sampling else _binomial_cut)(sample, budget, alpha)


def _binomial_cut(sample: Sample, budget: float, alpha: float) -> float | Uncertified:
    """Return the cut of a plain sample, which is an order statistic (Tong, Feng and Li 2018)."""
    rows = sample.rows
    negatives = np.sort(rows.positive_probs[rows.labels != rows.rule.positive])
    n = len(negatives)
    chances = special.bdtr(np.arange(math.ceil(n * budget)), n, budget)
    if rank := int((chances <= alpha / 2).sum()):
        return float(negatives[-rank])
    needed = math.ceil(math.log(alpha / 2) / math.log1p(-budget))
    return Uncertified(
        f"it takes {needed:,} labelled {{negatives}}, and there are {n:,}",
        len(rows) * needed / n if n else None,
    )


def _tested_cut(sample: Sample, budget: float, alpha: float) -> float | Uncertified:
    """Return the cut of a designed sample, by fixed-sequence testing (Angelopoulos et al. 2021)."""
    rows, design, z = sample.rows, sample.design, critical_value(alpha)
    scores, is_negative = rows.positive_probs, rows.labels != rows.rule.positive
    groups = sample.sampling.class_groups if sample.sampling else None
    if not is_negative.any():
        return Uncertified("there are no labelled {negatives}")
    if groups is not None and (n := int(groups[1 - rows.rule.positive])) < MIN_GROUPS:
        reason = f"it takes {{negatives}} from {MIN_GROUPS} groups, and there are {n}"
        return Uncertified(reason, len(rows) * MIN_GROUPS / n)
    todays_cut = float(np.nextafter(rows.rule.threshold or 0.5, 0))
    false_flags = _FalseFlags(design, scores, is_negative, todays_cut, budget)

    def upper_end(cut: float) -> float:
        return false_flags.rate_above(cut).interval(z).high

    cuts = np.unique(np.append(scores[is_negative], todays_cut))[::-1].tolist()
    if passed := _count_until_failure(len(cuts), lambda at: upper_end(cuts[at]) <= budget):
        return cuts[passed - 1]
    within = "" if groups is None else f", in {n:,} groups,"
    reason = f"its {int(is_negative.sum()):,} labelled {{negatives}}{within} are too few"
    return Uncertified(reason, len(rows) * upper_end(cuts[0]) / budget)


def _count_until_failure(n_tests: int, passes: Callable[[int], bool]) -> int:
    """Return how many tests, taken in order, pass before the first that fails.

    Each test reads every row. So a long sequence is walked in strides, and then again in shorter
    ones between the last pass and the first failure.
    """
    start, end = 0, n_tests
    while start < end:
        for at in range(start, end, -((start - end) // _TESTS_PER_PASS)):
            if not passes(at):
                end = at
                break
            start = at + 1
    return start
