"""Expected calibration error from per-bin sums, with its bias and noise in closed form."""

import math
from dataclasses import astuple, dataclass

import numpy as np
from scipy import special

from cpfe_ray.stats.intervals import Interval, unseen_share

_MEAN_ABS_NORMAL = math.sqrt(2 / math.pi)


@dataclass(frozen=True)
class Bins:
    """Sums over the rows in each confidence bin."""

    rows: np.ndarray
    correct: np.ndarray
    confidence: np.ndarray
    squared_error: np.ndarray
    calibrated_variance: np.ndarray

    @classmethod
    def of(
        cls,
        confidence: np.ndarray,
        correct: np.ndarray,
        n_bins: int,
        weights: np.ndarray | None = None,
    ) -> "Bins":
        index = bin_of(confidence, n_bins)
        values = correct, confidence, (correct - confidence) ** 2, confidence * (1 - confidence)
        return cls(
            np.bincount(index, weights, n_bins),
            *(np.bincount(index, v if weights is None else v * weights, n_bins) for v in values),
        )

    def __add__(self, other: "Bins") -> "Bins":
        return Bins(*map(np.add, astuple(self), astuple(other)))

    @property
    def n(self) -> float:
        return self.rows.sum().item()

    @property
    def ece(self) -> float:
        return float(np.abs(self.correct - self.confidence).sum() / self.n)

    @property
    def overconfidence(self) -> float:
        return float((self.confidence - self.correct).sum() / self.n)

    def interval(self, z: float) -> Interval:
        n = self.n
        spread = z * math.sqrt(max(self.squared_error.sum() / n - self.ece**2, 0) / n)
        noise = np.sqrt(
            np.maximum(self.squared_error - (self.correct - self.confidence) ** 2 / n, 1e-30)
        )
        return self._interval(z, spread, noise, n)

    def _interval(self, z: float, spread: float, noise: np.ndarray, rows: float) -> Interval:
        """Noise in a bin only ever adds to the ECE, so the lower end also gives up that bias."""
        n, ece, gap = self.n, self.ece, np.abs(self.correct - self.confidence)
        bias = noise_bias(gap, noise, z) / n
        unseen = unseen_share(rows, z) / 2
        return Interval(
            ece,
            max(0.0, min(ece - bias - spread, ece * (1 - 2 * unseen))),
            min(1.0, ece + unseen + math.hypot(spread, unseen)),
        )

    def noise_ceiling(self, z: float) -> float:
        """The most that a perfectly calibrated model with these confidences would show."""
        mean = _MEAN_ABS_NORMAL * np.sqrt(self.calibrated_variance).sum()
        spread = math.sqrt((1 - 2 / math.pi) * self.calibrated_variance.sum())
        return float((mean + z * spread) / self.n)


def bin_of(confidence: np.ndarray, n_bins: int) -> np.ndarray:
    return np.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], confidence, side="right")


def noise_bias(gaps: np.ndarray, noise: np.ndarray, z: float) -> float:
    """The most that the bins' noise is likely to have added to the sum of their absolute gaps."""
    least_gap = np.maximum(gaps / noise - z, 0)  # in units of the bin's noise
    folded_excess = _MEAN_ABS_NORMAL * np.exp(-(least_gap**2) / 2) - (
        2 * least_gap * special.ndtr(-least_gap)
    )
    return float((noise * folded_excess).sum())
