"""Two models on the same rows. A difference's error comes from that of its rows' influence values,
in which whatever the models share cancels.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cpfe_ray.stats import intervals
from cpfe_ray.stats.calibration import Bins, bin_of, noise_bias
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.predictions import DecisionRule, Predictions
from cpfe_ray.stats.ranking import weighted_aucs
from cpfe_ray.stats.rates import class_f1, f1_slope


class _Measured(NamedTuple):
    value: float
    influence: np.ndarray
    # By true and predicted class: what the value loses as a unit of weight moves there from right.
    cost: np.ndarray | float = 1.0
    bias: Callable[[float], float] | None = None  # the most that noise has added, at a z


@dataclass(frozen=True)
class Difference:
    """The default is that of two models that agree on every row."""

    delta: float = 0.0
    se: float = 0.0
    freedom: float = math.inf
    rows: float = math.inf  # in a plain sample of this size, one row moves a share as far
    strata: tuple[float, ...] = ()
    biases: tuple[Callable[[float], float] | None, ...] = (None, None)  # now and then

    def interval(self, z: float) -> intervals.Interval:
        """Few disagreements are no certainty: it also allows for rows that went unseen."""
        half = math.hypot(
            intervals.student(z, self.freedom) * self.se, intervals.unseen_share(self.rows, z)
        )
        down, up = (bias(z) if bias else 0.0 for bias in self.biases)
        low, high = max(self.delta - half - down, -1.0), min(self.delta + half + up, 1.0)
        return intervals.Interval(self.delta, low, high, strata=self.strata)


def agree(now: Predictions, then: Predictions) -> bool:
    return np.array_equal(now.scores, then.scores) and np.array_equal(now.predicted, then.predicted)


def differences(
    now: Predictions, then: Predictions, design: Design, n_bins: int
) -> dict[str, Difference]:
    """Now minus then. There is no AUC where the rows have one true class."""
    sides = design.weighted(now), design.weighted(then)
    heft, is_same = _heft(now, design), agree(now, then)
    measures: dict[str, Callable[[Predictions], _Measured]] = {
        "macro_auc": _auc,
        "macro_f1": _f1,
        "accuracy": _accuracy,
        "ece": lambda rows: _ece(rows, n_bins, design.clumping),
    }
    if np.count_nonzero(now.class_sizes) < 2:
        del measures["macro_auc"]
    return {
        name: Difference() if is_same else _difference(design, heft, *map(measure, sides))
        for name, measure in measures.items()
    }


def differences_among(
    now: Predictions, then: Predictions, design: Design, classes: np.ndarray
) -> dict[str, Difference]:
    """Return the change in macro F1 and AUC since the earlier model, over `classes` alone."""
    sides, heft = (design.weighted(now), design.weighted(then)), _heft(now, design)
    measures = (("macro_f1", _f1, 1), ("macro_auc", _auc, 2))
    return {
        name: _difference(design, heft, *(measure(rows, classes) for rows in sides))
        for name, measure, least_classes in measures
        if len(classes) >= least_classes
    }


def _difference(design: Design, heft: np.ndarray, now: _Measured, then: _Measured) -> Difference:
    influence = now.influence - then.influence
    return Difference(
        now.value - then.value,
        math.sqrt(design.variance(influence)),
        design.freedom,
        1 / max((heft * now.cost).max(), design.clumping / design.effective_rows),
        design.shares(influence),
        (now.bias, then.bias),
    )


def _heft(rows: Predictions, design: Design) -> np.ndarray:
    """By true and predicted class, the weight of a further row that one model alone gets right."""
    weights, k = design.weights[: len(rows)], rows.n_classes
    squares, sums = (np.bincount(rows.predicted, each, k) for each in (weights**2, weights))
    usual = np.divide(squares, sums, np.full(k, 1 / design.effective_rows), where=sums > 0)
    return np.maximum.outer(usual, usual) * design.clumping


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
    slope = f1_slope(shares, classes) / len(classes)
    cost = slope.diagonal()[:, None] - slope
    return _Measured(float(values[classes].mean()), slope[rows.labels, rows.predicted], cost)


def _accuracy(rows: Predictions) -> _Measured:
    correct = 1.0 * (rows.predicted == rows.labels)
    return _Measured(float(np.average(correct, weights=rows.weights)), correct)


def _ece(rows: Predictions, n_bins: int, clumping: float) -> _Measured:
    confidence, correct = rows.confidence, rows.likeliest == rows.labels
    bins, index = Bins.of(confidence, correct, n_bins, rows.weights), bin_of(confidence, n_bins)
    gaps, by_row = (bins.correct - bins.confidence) / len(rows), correct - confidence
    noise = np.sqrt(clumping * np.bincount(index, (rows.weights * by_row) ** 2, n_bins)) / len(rows)
    influence = by_row * np.where(gaps > 0, 1, -1)[index]
    return _Measured(bins.ece, influence, bias=partial(noise_bias, np.abs(gaps), noise + 1e-15))


def alike(rows: Predictions) -> Predictions:
    """Stored rows do not say that they came from one column, so both sides go by the scores."""
    for given in (1, 0) if rows.n_classes == 2 else ():
        if np.array_equal(rows.scores[:, 1 - given], 1 - rows.scores[:, given]):
            rule = DecisionRule(positive=given)
            return replace(rows, from_one_column=True, rule=rule, decisions=rows.predicted)
    return replace(rows, from_one_column=False)
