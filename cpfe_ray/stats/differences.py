"""The differences between two models on the same rows, with their errors.

A difference's influence values are those of one model less the other's, so whatever the models
share cancels.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cpfe_ray.stats import intervals
from cpfe_ray.stats.aucs import weighted_aucs
from cpfe_ray.stats.calibration import bin_of, bins_of, noise_bias
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.intervals import Statistic
from cpfe_ray.stats.predictions import DecisionRule, Predictions
from cpfe_ray.stats.rates import (
    CLASS_RATES,
    F1,
    class_f1,
    class_influence,
    class_rates,
    macro_f1_influence,
)


class _Measured(NamedTuple):
    """One model's value of a measure, with each row's influence on it."""

    value: float
    influence: np.ndarray
    # By true and predicted class: what the value loses when a right answer of weight 1 moves there.
    cost: np.ndarray | float = 1.0
    bias: Callable[[float], float] | None = None  # the most that noise has added, at a z


_Measure = Callable[[Predictions], _Measured]


@dataclass(frozen=True)
class Difference:
    """One model's value minus another's, with its error. With no arguments, both are 0."""

    delta: float = 0.0
    se: float = 0.0
    freedom: float = math.inf
    rows: float = math.inf  # in a plain sample of this size, one row moves a share as far
    strata: tuple[float, ...] = ()
    # The most that noise has added to today's model's value and to the earlier one's, at a z.
    biases: tuple[Callable[[float], float] | None, ...] = (None, None)

    def interval(self, z: float) -> intervals.Interval:
        """Return the interval, widened for disagreements too rare to have shown in the sample."""
        spread = intervals.student(z, self.freedom) * self.se
        half = math.hypot(spread, intervals.unseen_share(self.rows, z))
        down, up = (bias(z) if bias else 0.0 for bias in self.biases)
        # A few rows that all changed one way have no variance, yet the next could go the other way.
        unseen = intervals.exact_unseen_share(self.rows, z)
        down += max(half, unseen * (1 + self.delta))
        up += max(half, unseen * (1 - self.delta))
        low, high = max(self.delta - down, -1.0), min(self.delta + up, 1.0)
        return intervals.Interval(self.delta, low, high, strata=self.strata)


def are_identical(now: Predictions, then: Predictions) -> bool:
    return np.array_equal(now.scores, then.scores) and np.array_equal(now.predicted, then.predicted)


def differences(
    now: Predictions, then: Predictions, design: Design, n_bins: int
) -> dict[str, Difference]:
    """Return today's model minus the earlier one in each headline measure that is defined."""
    measures: dict[str, _Measure] = {
        "macro_auc": _auc,
        "macro_f1": _f1,
        "accuracy": _accuracy,
        "ece": partial(_ece, n_bins=n_bins, group_effect=design.group_effect),
    }
    if not (now.has_scores and then.has_scores):
        del measures["macro_auc"], measures["ece"]
    elif np.count_nonzero(now.class_sizes) < 2:
        del measures["macro_auc"]
    if are_identical(now, then):
        return dict.fromkeys(measures, Difference())
    return _differences(now, then, design, measures)


def differences_among(
    now: Predictions, then: Predictions, design: Design, classes: np.ndarray
) -> dict[str, Difference]:
    """Return the change in macro F1 and AUC since the earlier model, over `classes` alone."""
    measures = {"macro_f1": partial(_f1, classes=classes)} if len(classes) else {}
    if now.has_scores and then.has_scores and len(classes) > 1:
        measures["macro_auc"] = partial(_auc, classes=classes)
    return _differences(now, then, design, measures)


class ClassChange(NamedTuple):
    """One class's rate under today's model and an earlier one, and the difference between them."""

    values: tuple[float, float]
    difference: intervals.IntervalAt
    sides: Sequence[intervals.IntervalAt]  # of the two rates by themselves, for a ratio
    se: float | None = None  # of the difference; None where only its interval is known

    def log_ratio(self, z: float) -> intervals.Interval:
        """Return the interval of the ratio's log, without the gain in precision from pairing."""
        return intervals.log_ratio(self.sides[0](z), self.sides[1](z))


ClassChanges = dict[tuple[str, int], ClassChange]  # by a rate's name and a class's index


def class_changes(
    now: Predictions, then: Predictions, design: Design, measures: Iterable[str] = CLASS_RATES
) -> ClassChanges:
    """Return the change in each class's recall, precision and FPR, where both models have one.

    A class whose recall or precision fell also gets its change in F1, which may make up for that.
    """
    sides = design.weighted(now), design.weighted(then)
    confusions = [side.confusion for side in sides]
    next_row = design.next_row_weights(now.predicted, now.n_classes).max()
    is_same, found = are_identical(now, then), ClassChanges()
    fallen = set()
    for measure, rate in ({name: CLASS_RATES[name] for name in measures} | {"f1": F1}).items():
        values, before = (class_rates(each, rate) for each in confusions)
        by_outcome = [class_influence(each, rate) for each in confusions]
        for index in np.flatnonzero(~np.isnan(values - before)).tolist():
            if rate == F1 and index not in fallen:
                continue
            rates, change = (float(values[index]), float(before[index])), Difference()
            if rates[0] < rates[1] and measure != "fpr":
                fallen.add(index)
            ours, theirs = (each[:, index] for each in by_outcome)
            rows = 1 / (next_row * max(np.ptp(ours), np.ptp(theirs)))
            if not is_same:
                influence = ours[_outcome(now, index)] - theirs[_outcome(then, index)]
                se, strata = math.sqrt(design.variance(influence)), design.stratum_shares(influence)
                change = Difference(rates[0] - rates[1], se, design.freedom, rows, strata)
            alone = []
            if measure == "fpr" and now.n_classes == 2:  # only these are compared by their ratio
                for value, cells, side in zip(rates, (ours, theirs), (now, then), strict=True):
                    variance = design.variance(cells[_outcome(side, index)])
                    steps = value / rows, (1 - value) / rows
                    alone.append(Statistic(value, variance, design.freedom, *steps).interval)
            found[measure, index] = ClassChange(rates, change.interval, alone, change.se)
    return found


def _outcome(rows: Predictions, index: int) -> np.ndarray:
    """Return 0 to 3 for each row that is a class's hit, miss, false positive or true negative."""
    return 2 * (rows.labels != index).view(np.int8) + (rows.predicted != index)


def _differences(
    now: Predictions, then: Predictions, design: Design, measures: Mapping[str, _Measure]
) -> dict[str, Difference]:
    sides = design.weighted(now), design.weighted(then)
    # By true and predicted class, the weight of one more row that only one model gets right.
    weights = design.next_row_weights(now.predicted, now.n_classes)
    next_row = np.maximum.outer(weights, weights)

    def difference(ours: _Measured, theirs: _Measured) -> Difference:
        influence = ours.influence - theirs.influence
        return Difference(
            ours.value - theirs.value,
            math.sqrt(design.variance(influence)),
            design.freedom,
            1 / max((next_row * ours.cost).max(), design.group_effect / design.effective_rows),
            design.stratum_shares(influence),
            (ours.bias, theirs.bias),
        )

    return {name: difference(*map(measure, sides)) for name, measure in measures.items()}


def _auc(rows: Predictions, classes: np.ndarray | None = None) -> _Measured:
    values, influence = [], np.zeros(len(rows))
    every = np.arange(rows.n_classes)
    is_counted = np.isin(every, every if classes is None else classes)
    for index, value, own in weighted_aucs(rows):
        if is_counted[index]:
            values.append(value)
            influence += own
    mix = rows.confusion.sum(axis=1) / len(rows)
    # A row that turns wrong is taken to rank as if by chance, for both of its classes.
    as_true = np.divide(0.5, mix, np.zeros(len(mix)), where=(mix > 0) & is_counted)
    cost = np.add.outer(as_true, 0.5 / np.maximum(1 - mix, 1e-300)) / len(values)
    np.fill_diagonal(cost, 0)
    return _Measured(float(np.mean(values)), influence / len(values), cost)


def _f1(rows: Predictions, classes: np.ndarray | None = None) -> _Measured:
    shares = rows.confusion / len(rows)
    values = class_f1(shares)
    classes = np.flatnonzero(~np.isnan(values)) if classes is None else classes
    slope = macro_f1_influence(shares, classes)
    cost = slope.diagonal()[:, None] - slope
    return _Measured(float(values[classes].mean()), slope[rows.labels, rows.predicted], cost)


def _accuracy(rows: Predictions) -> _Measured:
    correct = 1.0 * (rows.predicted == rows.labels)
    return _Measured(float(np.average(correct, weights=rows.weights)), correct)


def _ece(rows: Predictions, n_bins: int, group_effect: float) -> _Measured:
    outcomes = rows.outcomes
    bins, index = bins_of(outcomes, n_bins), bin_of(outcomes.confidence, n_bins)
    gaps, by_row = bins.gaps / len(rows), (rows.likeliest == rows.labels) - outcomes.confidence
    variances = group_effect * np.bincount(index, (rows.weights * by_row) ** 2, n_bins)
    noise = np.sqrt(variances) / len(rows) + 1e-15
    influence = by_row * np.where(gaps > 0, 1, -1)[index]
    return _Measured(bins.ece, influence, bias=partial(noise_bias, np.abs(gaps), noise))


def with_inferred_column(rows: Predictions) -> Predictions:
    """Return the rows with `from_one_column` set to whether their two scores sum to exactly 1.

    Stored rows do not record whether the user gave one column of scores or two, so this is inferred
    in the same way for both runs of a comparison.
    """
    for given in (1, 0) if rows.n_classes == 2 else ():
        if np.array_equal(rows.scores[:, 1 - given], 1 - rows.scores[:, given]):
            rule = DecisionRule(positive=given)
            return replace(rows, from_one_column=True, rule=rule, decisions=rows.predicted)
    return replace(rows, from_one_column=False)
