"""Everything that depends only on a confusion matrix (true class by predicted class).

The intervals treat the label mix as sampled too, which a class-stratified bootstrap would not.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from cpfe_ray.stats import at_mix, intervals
from cpfe_ray.stats.intervals import Interval


class Rate(NamedTuple):
    """Which of a class's rows count: those found, those missed, false alarms, and the rest."""

    hits: tuple[int, int, int, int]
    trials: tuple[int, int, int, int]


RECALL = Rate((1, 0, 0, 0), (1, 1, 0, 0))
PRECISION = Rate((1, 0, 0, 0), (1, 0, 1, 0))
FALSE_POSITIVES = Rate((0, 0, 1, 0), (0, 0, 1, 1))
PREDICTED = Rate((1, 0, 1, 0), (1, 1, 1, 1))


class Yardstick(NamedTuple):
    """A value of the reference's, for comparing with a platform's at the reference's label mix."""

    interval: Interval
    mix_width: float = 0.0  # what the error of that mix adds, if the interval does not hold it


@dataclass(frozen=True)
class Rates:
    """Of a plain sample: independent rows, all drawn with the same chance."""

    confusion: np.ndarray

    @cached_property
    def mix(self) -> np.ndarray:
        return self._sizes / self._total

    @property
    def accuracy(self) -> float:
        return self.confusion.trace() / self._total

    def accuracy_interval(self, z: float) -> Interval:
        return intervals.proportion(self.confusion.trace(), self._total, z)

    def counts(self, kind: Rate, index: int) -> tuple[float, float]:
        """Its hits and trials."""
        table = self._tables[index]
        return sum(compress(table, kind.hits)), sum(compress(table, kind.trials))

    def value(self, kind: Rate, index: int) -> float:
        """0 where it is undefined."""
        hits, trials = self.counts(kind, index)
        return hits / trials if trials else 0.0

    def rate(self, kind: Rate, index: int, z: float) -> Interval | None:
        hits, trials = self.counts(kind, index)
        return intervals.proportion(hits, trials, z) if trials else None

    def by_class(self, kind: Rate, z: float) -> list[Interval | None]:
        return [self.rate(kind, index, z) for index in range(len(self.confusion))]

    def f1(self, classes: np.ndarray, z: float) -> Interval:
        """The mean F1 of `classes`, with the delta method's error over the multinomial cells."""
        confusion = self.confusion
        f1, involved = class_f1(confusion)[classes], (self._predictions + self._sizes)[classes]
        if len(classes) == 1:  # spares a pass over the whole matrix for each of many classes
            hits = confusion[classes[0], classes[0]]
            variance = ((2 - 2 * f1[0]) ** 2 * hits + f1[0] ** 2 * (involved[0] - 2 * hits)) / (
                involved[0] ** 2
            )
        else:
            variance = (confusion * f1_slope(confusion, classes) ** 2).sum() / len(classes) ** 2
            # The delta method sees no error in an F1 of 0 or 1, however few rows it rests on.
            for rows in involved[(f1 == 0) | (f1 == 1)].tolist():
                variance += (intervals.unseen_share(rows / 2, z) / z / len(classes)) ** 2
        return intervals.bounded(
            float(f1.mean()), math.sqrt(variance), int(involved.sum()) // 2 or 1, z
        )

    def predicted_at(self, mix: np.ndarray, z: float) -> list[Interval]:
        """How often each class would be predicted, if the true classes came in these shares."""
        return at_mix.prediction_rates(self.confusion, mix, z)

    def yardsticks(self, platform: "Rates", z: float) -> list[tuple[Yardstick, Yardstick]]:
        """Of the reference, by class: its own rate of prediction, and the true share."""
        own, true = (
            (z * at_mix.mix_error(platform.confusion, confusion)).tolist()
            for confusion in (self.confusion, np.diag(self._sizes))
        )
        shares = (Interval(share, share, share) for share in self.mix.tolist())
        rates = map(Yardstick, self.predicted_at(self.mix, z), own)
        return list(zip(rates, map(Yardstick, shares, true), strict=True))

    def f1_at(self, mix: np.ndarray, z: float) -> tuple[Interval, np.ndarray]:
        """Macro F1 at that mix, and its slope in the share of each class that the mix has."""
        return at_mix.f1(self.confusion, mix, z)

    def f1_among(self, classes: np.ndarray, mix: np.ndarray, z: float) -> Interval:
        """Return macro F1 on the rows of those classes alone, in their proportions in `mix`."""
        shares = np.zeros(len(mix))
        shares[classes] = mix[classes] / mix[classes].sum()
        return self.f1_at(shares, z)[0]

    def f1_yardstick(self, pull: np.ndarray, z: float) -> Yardstick:
        """Of the reference, for a platform whose F1 has that slope."""
        interval, own = self.f1_at(self.mix, z)
        error = math.sqrt((self.mix[self.mix > 0] * (pull - own) ** 2).sum() / self._total)
        return Yardstick(interval, z * error)

    @cached_property
    def _tables(self) -> list[list[float]]:
        found = self.confusion.diagonal()
        alarms, negatives = self._predictions - found, self._total - self._sizes
        return np.column_stack([found, self._sizes - found, alarms, negatives - alarms]).tolist()

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.confusion.sum(axis=1)

    @cached_property
    def _predictions(self) -> np.ndarray:
        return self.confusion.sum(axis=0)

    @cached_property
    def _total(self) -> float:
        return self._sizes.sum()


def class_f1(confusion: np.ndarray) -> np.ndarray:
    """NaN for a class that is neither present nor predicted."""
    involved = confusion.sum(axis=0) + confusion.sum(axis=1)
    return 2 * confusion.diagonal() / np.where(involved > 0, involved, np.nan)


def f1_slope(confusion: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Of the sum of those classes' F1, in each cell."""
    involved = (confusion.sum(axis=0) + confusion.sum(axis=1))[classes]
    cost = np.zeros(len(confusion))
    cost[classes] = class_f1(confusion)[classes] / involved
    slope = -np.add.outer(cost, cost)
    slope[classes, classes] += 2 / involved
    return slope


def disparate_impact(a: float, b: float) -> float | None:
    return min(a, b) / max(a, b) if a or b else None
