"""Temperature scaling, fitted on some rows and judged on others to see whether it would help."""

from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.stats.calibration import Calibration, bins_of
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.sample import Sample, with_design_weights

MIN_ROWS = 40
_MAX_CELLS = 400_000  # scores in each half; one parameter needs no more
COLDEST, HOTTEST = 0.01, 100.0


@dataclass(frozen=True)
class Recalibration:
    """A fitted temperature with the ECE before and after it, or the reason why none was fitted."""

    temperature: float | None = None
    ece_before: float | None = None
    after: Calibration | None = None
    n_fitted: int = 0
    n_judged: int = 0
    reason: str | None = None

    @property
    def ece_after(self) -> float | None:
        return self.after.ece if self.after else None


def most_fitted(n_classes: int) -> int:
    """Return the most rows that a temperature or a refit is fitted on."""
    return max(_MAX_CELLS // n_classes, 10_000)


def try_temperature(sample: Sample, n_bins: int, seed: int) -> Recalibration:
    """Fit a temperature on a random half of a sample, and measure the ECE on the other half."""
    rows = sample.rows
    if len(rows) < MIN_ROWS:
        return Recalibration(reason=f"fitting and judging a temperature needs {MIN_ROWS} rows")
    size = min(len(rows), 2 * most_fitted(rows.n_classes))
    drawn = np.random.default_rng(seed).choice(len(rows), size, replace=False)
    order = np.argsort(drawn)
    drawn = drawn[order]
    is_fitted = rows.take(drawn).same_within_groups(order < (size + 1) // 2)
    if is_fitted.all() or not is_fitted.any():
        return Recalibration(reason="fitting and judging a temperature needs more groups")
    fitted = rows.take(drawn[is_fitted])
    temperature = _fit(centred(fitted), fitted.labels, fitted.weights)
    if temperature is None:
        return Recalibration(
            reason=f"no temperature between {COLDEST:g} and {HOTTEST:g} fits: the fitted rows "
            "are all right, or the scores say nothing about the labels"
        )
    judged = sample.subset(drawn[~is_fitted])
    before = with_design_weights(judged.rows.outcomes, judged.design)
    confidence = 1 / np.exp(centred(judged.rows) / temperature).sum(axis=0)
    after = Calibration.of(replace(before, confidence=confidence), judged.design, n_bins)
    return Recalibration(temperature, bins_of(before, n_bins).ece, after, len(fitted), len(before))


def centred(predictions: Predictions) -> np.ndarray:
    """Return the logits less each row's largest, transposed, as NumPy sums that fastest."""
    logits = np.ascontiguousarray(predictions.logits.T)
    return logits - logits.max(axis=0)


def _fit(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float | None:
    """Return the temperature with the least log loss, or None if it is outside the allowed range.

    The loss is convex in 1 / temperature, so Newton steps that are kept inside a bracket find it.
    """
    true_logit = np.average(logits[labels, np.arange(len(labels))], weights=weights)

    def slope_and_curvature(scale: float) -> tuple[float, float]:
        probs = np.exp(logits * scale)
        weighted = probs * logits / probs.sum(axis=0)
        expected = weighted.sum(axis=0)
        curvature = np.average((weighted * logits).sum(axis=0) - expected**2, weights=weights)
        return float(np.average(expected, weights=weights) - true_logit), float(curvature)

    low, high = 1 / HOTTEST, 1 / COLDEST
    if slope_and_curvature(low)[0] >= 0 or slope_and_curvature(high)[0] <= 0:
        return None
    scale = 0.5
    for _ in range(100):
        slope, curvature = slope_and_curvature(scale)
        low, high = (scale, high) if slope < 0 else (low, scale)
        step = slope / max(curvature, 1e-300)
        if abs(step) < 1e-7 * scale:
            break
        scale = scale - step if low < scale - step < high else (low * high) ** 0.5
    return 1 / scale
