"""The AUC and the ECE of a designed sample, from their rows' influence values."""

import math
from dataclasses import dataclass

import numpy as np

from cpfe_ray.stats import intervals
from cpfe_ray.stats.aucs import ClassAucs
from cpfe_ray.stats.calibration import Bins, bin_of
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import weighted_aucs
from cpfe_ray.stats.weighted_rates import WeightedRates


@dataclass(frozen=True, kw_only=True)
class WeightedAucs(ClassAucs):
    rates: WeightedRates
    strata: tuple[float, ...]

    @classmethod
    def of(cls, rows: Predictions, design: Design, rates: WeightedRates) -> "WeightedAucs":
        values, totals = np.full(rows.n_classes, np.nan), np.zeros((rows.n_classes, design.n_units))
        overall = np.zeros(len(rows))
        for index, value, influence in weighted_aucs(rows):
            values[index], totals[index] = value, design.totals(influence)
            overall += influence
        covariance = np.einsum("iu,ju->ij", totals, totals)  # in one order, unlike BLAS
        strata = design.shares(overall)
        return cls(rows.class_sizes, values, covariance, rates.freedom, rates=rates, strata=strata)

    def interval(self, classes: np.ndarray, z: float) -> intervals.Interval:
        # An unseen row that is predicted wrongly is taken to rank as if by chance.
        slope, mix = np.zeros((len(self.values),) * 2), self.rates.mix
        for index in classes.tolist():
            is_class, loss = np.arange(len(mix)) == index, 0.5 - self.values[index]
            slope[index, ~is_class] += loss / mix[index]
            slope[~is_class, index] += loss / mix[~is_class].sum()
        variance = self.error(classes) ** 2
        found = self.rates.interval(self.mean(classes), slope / len(classes), z, variance)
        return found._replace(strata=self.strata)


@dataclass(frozen=True)
class WeightedBins(Bins):
    """The sums are of weights whose mean is 1."""

    variance: float  # of the ECE
    noise: np.ndarray  # the standard error of each bin's summed gap
    effective_rows: float
    freedom: float
    strata: tuple[float, ...]

    @classmethod
    def under(
        cls, design: Design, rows: Predictions, confidence: np.ndarray, n_bins: int
    ) -> "WeightedBins":
        n, correct = len(rows), rows.likeliest == rows.labels
        weights, clumping = n * design.weights[:n], design.clumping
        sums = Bins.of(confidence, correct, n_bins, weights)
        index, gaps = bin_of(confidence, n_bins), correct - confidence
        noise = np.full(n_bins, 1e-15)
        for each in np.flatnonzero(sums.rows):
            noise[each] += n * math.sqrt(design.variance(gaps * (index == each)))
        influence = gaps * np.where(sums.correct > sums.confidence, 1, -1)[index]
        return cls(
            sums.rows,
            sums.correct,
            sums.confidence,
            sums.squared_error,
            np.bincount(index, weights**2 * confidence * (1 - confidence), n_bins) * clumping,
            design.variance(influence),
            noise,
            design.effective_rows / clumping,
            design.freedom,
            design.shares(influence),
        )

    def interval(self, z: float) -> intervals.Interval:
        spread = intervals.student(z, self.freedom) * math.sqrt(self.variance)
        found = self._interval(z, spread, self.noise, self.effective_rows)
        return found._replace(strata=self.strata)


def measured(
    rows: Predictions, design: Design, n_bins: int
) -> tuple[WeightedRates, WeightedAucs, WeightedBins]:
    rows = design.weighted(rows)
    rates = WeightedRates.of(rows, design)
    bins = WeightedBins.under(design, rows, rows.confidence, n_bins)
    return rates, WeightedAucs.of(rows, design, rates), bins
