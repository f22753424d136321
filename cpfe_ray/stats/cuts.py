"""Finds the lowest score above which false flags are shown to be within a budget.

Such a score is a *cut*, and stands for the threshold just above it. The *negatives* are the rows
whose true class is not the positive one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from cpfe_ray.stats.design import Design
from cpfe_ray.stats.intervals import Statistic, critical_value, excess_skew
from cpfe_ray.stats.sample import Sample
from cpfe_ray.stats.sampling import MIN_GROUPS

_TESTS_PER_PASS = 32
_COMMON = 3  # times the budget: a rate of false flags at which their clustering can be measured


@dataclass(frozen=True)
class Uncertified:
    """The reason why no threshold can be certified, and the labelled rows in all that would do."""

    reason: str  # {negatives} stands for a phrase such as "not_toxic texts"
    rows_needed: float | None = None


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
        return Statistic(
            value, variance, design.freedom, step * value, step * (1 - value), (), skew
        )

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
