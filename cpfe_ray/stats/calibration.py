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
    def of(cls, confidence: np.ndarray, correct: np.ndarray, n_bins: int) -> "Bins":
        index = np.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], confidence, side="right")
        return cls(
            np.bincount(index, minlength=n_bins),
            np.bincount(index, correct, n_bins),
            np.bincount(index, confidence, n_bins),
            np.bincount(index, (correct - confidence) ** 2, n_bins),
            np.bincount(index, confidence * (1 - confidence), n_bins),
        )

    def __add__(self, other: "Bins") -> "Bins":
        return Bins(*map(np.add, astuple(self), astuple(other)))

    @property
    def n(self) -> int:
        return int(self.rows.sum())

    @property
    def ece(self) -> float:
        return float(np.abs(self.correct - self.confidence).sum() / self.n)

    @property
    def overconfidence(self) -> float:
        return float((self.confidence - self.correct).sum() / self.n)

    def interval(self, z: float) -> Interval:
        """Noise in a bin only ever adds to the ECE, so the lower end also gives up that bias."""
        n, ece = self.n, self.ece
        spread = z * math.sqrt(max(self.squared_error.sum() / n - ece**2, 0) / n)
        gap = np.abs(self.correct - self.confidence)
        noise = np.sqrt(np.maximum(self.squared_error - gap**2 / n, 1e-30))
        least_gap = np.maximum(gap / noise - z, 0)  # in units of the bin's noise
        folded_excess = _MEAN_ABS_NORMAL * np.exp(-(least_gap**2) / 2) - (
            2 * least_gap * special.ndtr(-least_gap)
        )
        bias = float((noise * folded_excess).sum() / n)
        unseen = unseen_share(n, z) / 2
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
