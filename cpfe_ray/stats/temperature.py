"""Would temperature scaling help? It is fitted on some rows and judged on others."""

from dataclasses import dataclass

import numpy as np

from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.weighted_scores import WeightedBins

MIN_ROWS = 40
_MAX_CELLS = 400_000  # scores in each half; one parameter needs no more
COLDEST, HOTTEST = 0.01, 100.0


@dataclass(frozen=True)
class Recalibration:
    temperature: float | None = None
    ece_before: float | None = None
    bins_after: Bins | None = None
    n_fitted: int = 0
    n_judged: int = 0
    reason: str | None = None

    @property
    def ece_after(self) -> float | None:
        return self.bins_after.ece if self.bins_after else None


def most_fitted(n_classes: int) -> int:
    return max(_MAX_CELLS // n_classes, 10_000)


def try_temperature(predictions: Predictions, n_bins: int, seed: int) -> Recalibration:
    if len(predictions) < MIN_ROWS:
        return Recalibration(reason=f"fitting and judging a temperature needs {MIN_ROWS} rows")
    size = min(len(predictions), 2 * most_fitted(predictions.n_classes))
    rows = np.random.default_rng(seed).choice(len(predictions), size, replace=False)
    order = np.argsort(rows)
    sample = predictions.take(rows[order])
    is_fitted = sample.by_group(order < (size + 1) // 2)
    fitted, judged = (sample.take(np.flatnonzero(half)) for half in (is_fitted, ~is_fitted))
    if not len(fitted) or not len(judged):
        return Recalibration(reason="fitting and judging a temperature needs more groups")
    temperature = _fit(centred(fitted), fitted.labels, fitted.weights)
    if temperature is None:
        return Recalibration(
            reason=f"no temperature between {COLDEST:g} and {HOTTEST:g} fits: the fitted rows "
            "are all right, or the scores say nothing about the labels"
        )
    confidence = 1 / np.exp(centred(judged) / temperature).sum(axis=0)
    if judged.is_plain:
        after = Bins.of(confidence, judged.likeliest == judged.labels, n_bins)
    else:
        after = WeightedBins.under(Design.of(judged), judged, confidence, n_bins)
    return Recalibration(temperature, judged.bins(n_bins).ece, after, len(fitted), len(judged))


def centred(predictions: Predictions) -> np.ndarray:
    """Logits less each row's largest, class by row, which NumPy reduces fastest."""
    logits = np.ascontiguousarray(predictions.logits.T)
    return logits - logits.max(axis=0)


def _fit(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float | None:
    """Minimise the log loss, which is convex in 1/T, by Newton steps kept inside a bracket."""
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
