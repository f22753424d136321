"""Expected calibration error (ECE) from sums over bins of confidence, with its bias and noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from cpfe_ray.stats.design import Design
from cpfe_ray.stats.intervals import Interval, student, unseen_share
from cpfe_ray.stats.predictions import Outcomes

_MEAN_ABS_NORMAL = math.sqrt(2 / math.pi)


@dataclass(frozen=True)
class Bins:
    """The weighted sums of rows, right answers and confidence in each bin of confidence."""

    rows: np.ndarray
    correct: np.ndarray
    confidence: np.ndarray

    @property
    def n(self) -> float:
        return self.rows.sum().item()

    @property
    def gaps(self) -> np.ndarray:
        """Return each bin's count of right answers minus the sum of its rows' confidences.

        Both follow any weights. A negative gap means that the model is overconfident there.
        """
        return self.correct - self.confidence

    @property
    def ece(self) -> float:
        return float(np.abs(self.gaps).sum() / self.n)


@dataclass(frozen=True)
class Calibration(Bins):
    """A sample's bins, with the error of their ECE under its design."""

    variance: float  # of the ECE
    noise: np.ndarray  # the standard error of each bin's gap
    calibrated_variance: np.ndarray  # of each bin's gap, if the model were perfectly calibrated
    effective_rows: float
    freedom: float
    strata: tuple[float, ...]

    @classmethod
    def of(cls, rows: Outcomes, design: Design, n_bins: int) -> "Calibration":
        """Return the calibration of rows whose weights, if they have any, have a mean of 1."""
        index, n = bin_of(rows.confidence, n_bins), len(rows)
        sums = _sums(rows, index, n_bins)
        row_gaps = (rows.likeliest == rows.labels) - rows.confidence
        noise = 1e-15 + n * np.sqrt(design.variances_by_bin(row_gaps, index, n_bins))
        row_variances = design.evaluated_weights**2 * rows.confidence * (1 - rows.confidence)
        calibrated = np.bincount(index, row_variances, n_bins) * n**2 * design.group_effect
        del row_variances
        influence = np.where((sums.gaps > 0)[index], row_gaps, -row_gaps)
        return cls(
            sums.rows,
            sums.correct,
            sums.confidence,
            design.variance(influence),
            noise,
            calibrated,
            design.effective_rows / design.group_effect,
            design.freedom,
            design.stratum_shares(influence),
        )

    def interval(self, z: float) -> Interval:
        """Return the ECE's interval, whose lower end also allows for the bias that noise adds."""
        ece, spread = self.ece, student(z, self.freedom) * math.sqrt(self.variance)
        bias = noise_bias(np.abs(self.gaps), self.noise, z) / self.n
        unseen = unseen_share(self.effective_rows, z) / 2
        low = max(0.0, min(ece - bias - spread, ece * (1 - 2 * unseen)))
        high = min(1.0, ece + unseen + math.hypot(spread, unseen))
        return Interval(ece, low, high, strata=self.strata)

    def noise_ceiling(self, z: float) -> float:
        """Return the highest ECE that a perfectly calibrated model is likely to show here."""
        mean = _MEAN_ABS_NORMAL * np.sqrt(self.calibrated_variance).sum()
        spread = math.sqrt((1 - 2 / math.pi) * self.calibrated_variance.sum())
        return float((mean + z * spread) / self.n)


def bins_of(rows: Outcomes, n_bins: int) -> Bins:
    return _sums(rows, bin_of(rows.confidence, n_bins), n_bins)


def bin_of(confidence: np.ndarray, n_bins: int) -> np.ndarray:
    # These edges are fairscope's too. A probability of 0.3, 0.6 or 0.7 falls just below its own.
    return np.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], confidence, side="right")


def noise_bias(gaps: np.ndarray, noise: np.ndarray, z: float) -> float:
    """Return the most that sampling noise is likely to have added to the sum of `gaps`.

    `gaps` holds each bin's absolute gap, and `noise` holds the standard error of that gap.
    """
    least_gap = np.maximum(gaps / noise - z, 0)  # in units of the bin's noise
    density = _MEAN_ABS_NORMAL * np.exp(-(least_gap**2) / 2)
    folded_excess = density - 2 * least_gap * special.ndtr(-least_gap)
    return float((noise * folded_excess).sum())


def _sums(rows: Outcomes, index: np.ndarray, n_bins: int) -> Bins:
    def summed(values: np.ndarray) -> np.ndarray:
        return np.bincount(index, values if rows.weights is None else values * rows.weights, n_bins)

    sizes = np.bincount(index, rows.weights, n_bins)
    return Bins(sizes, summed(rows.likeliest == rows.labels), summed(rows.confidence))
