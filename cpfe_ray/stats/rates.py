"""Accuracy, recall, precision, F1 and the other statistics of a confusion matrix.

A confusion matrix has a row for each true class and a column for each predicted class. A *mix* is
the true classes' shares. Each statistic states its influence values, and `Cells` gives its error.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpfe_ray.stats.cells import Cells
from cpfe_ray.stats.intervals import Statistic

_UNSEEN_ROWS = 4  # an interval allows for z² of them, which is about this many or more


class Rate(NamedTuple):
    """The definition of a per-class rate, such as recall, as a ratio of two sums.

    Each tuple has the coefficients of true positives, misses, false positives and true negatives.
    """

    numerator: tuple[int, int, int, int]
    denominator: tuple[int, int, int, int]


RECALL = Rate((1, 0, 0, 0), (1, 1, 0, 0))
PRECISION = Rate((1, 0, 0, 0), (1, 0, 1, 0))
F1 = Rate((2, 0, 0, 0), (2, 1, 1, 0))
FALSE_POSITIVES = Rate((0, 0, 1, 0), (0, 0, 1, 1))
PREDICTED = Rate((1, 0, 1, 0), (1, 1, 1, 1))
CLASS_RATES = {"recall": RECALL, "precision": PRECISION, "fpr": FALSE_POSITIVES}


@dataclass(frozen=True)
class Rates:
    """A sample's confusion matrix, and its statistics with their errors."""

    confusion: np.ndarray  # counts or, under a design, weights whose mean is 1
    cells: Cells
    wanted: np.ndarray | bool = True  # the classes whose rates get errors; the others' are None
    _by_class: dict[Rate, list[Statistic | None]] = field(default_factory=dict, compare=False)

    @cached_property
    def mix(self) -> np.ndarray:
        return mix_of(self.confusion)

    @cached_property
    def accuracy(self) -> Statistic:
        value = self.confusion.trace() / self.confusion.sum(axis=1).sum()
        return self.cells.statistic(value, np.eye(len(self.confusion)))

    def by_class(self, rate: Rate) -> list[Statistic | None]:
        if rate not in self._by_class:
            values, denominators = _ratios(self.confusion, rate)
            hit, miss, false_positive, true_negative = list(class_influence(self.confusion, rate))
            is_class = np.eye(len(values), dtype=bool)
            self._by_class[rate] = self.cells.class_statistics(
                values,
                np.where(is_class, hit, false_positive),
                np.where(is_class, miss, true_negative),
                self.wanted & (denominators > 0),
            )
        return self._by_class[rate]

    @property
    def mean_recall(self) -> Statistic:
        return self.accuracy_at((self.mix > 0) / np.count_nonzero(self.mix))

    def accuracy_at(self, mix: np.ndarray) -> Statistic:
        """Return the accuracy after weighting the true classes to the shares in `mix`."""
        hits, recalls = np.eye(len(mix)), recalls_or_accuracy(self.confusion)
        weights, lacking = self._reweighting(mix), mix[self.mix == 0].sum()
        influence = weights * (hits - recalls[:, None]) * (self.mix > 0)[:, None] + lacking * hits
        # The small biases of many recalls do not average out, as their errors do.
        bias = self.cells.recall_steps_and_biases[1] if self.cells.has_many_classes else 0
        found = self.cells.statistic((mix * (recalls - bias)).sum(), influence)
        # A class can lose no more rows than it has, so one heavy row cannot excuse a large drop.
        rows = np.ceil(self.confusion.sum(axis=1)).clip(max=_UNSEEN_ROWS).astype(int)
        heaviest = np.sort(np.repeat(weights, rows))[-_UNSEEN_ROWS:].mean() + lacking
        step = float(heaviest * self.cells.unseen_weights.max())
        return found._replace(step_down=min(found.step_down, step))

    @cached_property
    def recalls_for_alarms(self) -> list[Statistic | None]:
        """Return the recalls with intervals that allow only for their own class's rows.

        The usual ones allow for the heaviest row or group of any class. That makes them too wide
        for a small class's alarm to sound.
        """
        steps, _ = self.cells.recall_steps_and_biases
        return [
            each
            and each._replace(
                step_down=min(each.step_down, each.value * step),
                step_up=min(each.step_up, (1 - each.value) * step),
                excess_skew=0.0,
            )
            for each, step in zip(self.by_class(RECALL), steps.tolist(), strict=True)
        ]

    def accuracy_beside(self, reference: "Rates") -> Statistic:
        """Return the accuracy, to compare with `reference.accuracy_at(self.mix)`.

        The sampled label mix moves both, so the variance leaves out what they have in common.
        """
        expected = recalls_or_accuracy(reference.confusion)[:, None]
        return self.cells.statistic(self.accuracy.value, np.eye(len(expected)) - expected)

    def macro_f1(self, classes: np.ndarray | None = None) -> Statistic:
        """Return the mean F1 of those classes, by default of all that are present or predicted."""
        values = class_f1(self.confusion)
        classes = np.flatnonzero(~np.isnan(values)) if classes is None else classes
        influence = macro_f1_influence(self.confusion / self.confusion.sum(), classes)
        return self.cells.statistic(values[classes].mean(), influence)

    def macro_f1_at(self, mix: np.ndarray) -> Statistic:
        """Return macro F1 after weighting the true classes to the shares in `mix`."""
        value, influence, slopes = _macro_f1_at(self.confusion, mix)
        return self.cells.statistic(value, self._reweighting(mix) * (influence - slopes[:, None]))

    def prediction_rates_at(self, mix: np.ndarray) -> list[Statistic]:
        """Return how often each class would be predicted if the true classes had these shares."""
        given_class, factor = _given_class(self.confusion), self._reweighting(mix)
        values = (mix[:, None] * given_class).sum(axis=0)
        influences = factor * (1 - given_class), -factor * given_class
        return self.cells.class_statistics(values, *influences)

    def precisions_at(
        self, mix: np.ndarray, platform: "Rates | None" = None
    ) -> list[Statistic | None]:
        """Return each class's precision after weighting the true classes to the shares in `mix`.

        It is None for a class that is never predicted. Give `platform` if `mix` holds this sample's
        own shares, and the result is to divide `platform.precisions_at(mix)`. The variance then
        includes the error that the sampled mix adds to that ratio.
        """
        given_class = _given_class(self.confusion)
        values, predicted = precisions_at(self.confusion, mix)
        slope = self._reweighting(mix) * (np.eye(len(mix)) - values) / _or_one(predicted)
        from_mix = 0.0
        if platform is not None:
            theirs = _given_class(platform.confusion)
            relative = theirs / _or_one((mix[:, None] * theirs).sum(axis=0))
            shift = relative - given_class / _or_one(predicted)
            from_mix = values * shift * (mix > 0)[:, None]
        influences = from_mix + slope * (1 - given_class), from_mix - slope * given_class
        return self.cells.class_statistics(values, *influences, self.wanted & (predicted > 0))

    def macro_f1_as_reference(self, platform: "Rates") -> Statistic:
        """Return the reference's macro F1, to subtract `platform.macro_f1_at(self.mix)` from.

        Its variance includes the error that the reference's sampled label mix adds to that
        difference.
        """
        value, influence, _ = _macro_f1_at(self.confusion, self.mix)
        *_, platform_slopes = _macro_f1_at(platform.confusion, self.mix)
        return self.cells.statistic(value, influence - platform_slopes[:, None])

    def prediction_rates_as_reference(self, platform: "Rates") -> list[Statistic]:
        """Return the reference's rate of predicting each class.

        They are to divide `platform.prediction_rates_at(self.mix)`, so their variances include the
        error that the reference's sampled label mix adds to that ratio.
        """
        mix, theirs = self.mix[:, None], _given_class(platform.confusion)
        relative = theirs / _or_one((mix * theirs).sum(axis=0))
        rates = (mix * _given_class(self.confusion)).sum(axis=0)
        return self.cells.class_statistics(rates, 1 - rates * relative, -rates * relative)

    def _reweighting(self, mix: np.ndarray) -> np.ndarray:
        """Return a column with the factor that brings each true class to its share in `mix`."""
        return (mix / _or_one(self.mix))[:, None]


def mix_of(confusion: np.ndarray, classes: np.ndarray | None = None) -> np.ndarray:
    """Return the true classes' shares of all rows or, with `classes`, of those classes' rows."""
    sizes = confusion.sum(axis=1)
    if classes is not None:
        sizes = sizes * np.isin(np.arange(len(sizes)), classes)
    return sizes / sizes.sum()


def class_rates(confusion: np.ndarray, rate: Rate) -> np.ndarray:
    """Return that rate for each class, or NaN for a class whose denominator is 0."""
    values, denominators = _ratios(confusion, rate)
    return np.where(denominators > 0, values, np.nan)


def recalls_or_accuracy(confusion: np.ndarray) -> np.ndarray:
    """Return each class's recall, or the overall accuracy for a class without examples."""
    return np.nan_to_num(class_rates(confusion, RECALL), nan=confusion.trace() / confusion.sum())


def class_influence(confusion: np.ndarray, rate: Rate) -> np.ndarray:
    """Return one row's influence on that rate, with a column for each class.

    The four rows are for a true positive, a miss, a false positive and a true negative.
    """
    values, denominators = _ratios(confusion, rate)
    above, below = (np.array(factors)[:, None] for factors in rate)
    return (above - values * below) * (confusion.sum() / _or_one(denominators))


def precisions_at(confusion: np.ndarray, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's precision, and its rate of prediction, at the shares in `mix`."""
    reweighted = mix[:, None] * _given_class(confusion)
    predicted = reweighted.sum(axis=0)
    return reweighted.diagonal() / _or_one(predicted), predicted


def class_f1(confusion: np.ndarray) -> np.ndarray:
    """Return each class's F1, or NaN for a class that is neither present nor predicted."""
    involved = confusion.sum(axis=0) + confusion.sum(axis=1)
    return 2 * confusion.diagonal() / np.where(involved > 0, involved, np.nan)


def macro_f1_at(confusion: np.ndarray, mix: np.ndarray) -> float:
    """Return macro F1 after weighting the true classes to the shares in `mix`."""
    return _macro_f1_at(confusion, mix)[0]


def macro_f1_influence(shares: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the derivative of those classes' mean F1 in each cell of a confusion matrix."""
    involved = (shares.sum(axis=0) + shares.sum(axis=1))[classes]
    cost = np.zeros(len(shares))
    cost[classes] = class_f1(shares)[classes] / involved
    influence = -np.add.outer(cost, cost)
    influence[classes, classes] += 2 / involved
    return influence / len(classes)


def disparate_impact(a: float, b: float) -> float | None:
    """Return the smaller of two rates over the larger, or None if both are 0."""
    return min(a, b) / max(a, b) if a or b else None


def _macro_f1_at(confusion: np.ndarray, mix: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return macro F1 at a mix, and its derivatives in each cell and in each class's share."""
    classes, given_class = np.flatnonzero(mix), _given_class(confusion)
    reweighted = mix[:, None] * given_class
    influence = macro_f1_influence(reweighted, classes)
    value = float(class_f1(reweighted)[classes].mean())
    return value, influence, (given_class * influence).sum(axis=1)


def _ratios(confusion: np.ndarray, rate: Rate) -> tuple[np.ndarray, np.ndarray]:
    """Return that rate for each class, with 0 where it is undefined, and its denominators."""
    hits, sizes = confusion.diagonal(), confusion.sum(axis=1)
    false_positives = confusion.sum(axis=0) - hits
    table = np.array([hits, sizes - hits, false_positives, sizes.sum() - sizes - false_positives])
    above, below = ((np.array(factors)[:, None] * table).sum(axis=0) for factors in rate)
    return above / _or_one(below), below


def _given_class(confusion: np.ndarray) -> np.ndarray:
    """Return how each true class's rows are shared among the predicted classes."""
    return confusion / _or_one(confusion.sum(axis=1, keepdims=True))


def _or_one(denominators: np.ndarray) -> np.ndarray:
    """Return the denominators with 1 in place of 0, for ratios whose numerator is then 0 too."""
    return np.where(denominators > 0, denominators, 1)
