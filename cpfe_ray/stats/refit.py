"""A refit: a temperature and a bias for each class, and what they would do to a model's results.

Each row is scored by a fit to the folds that it is not in, so overfitting gains nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.stats.aucs import ClassAucs
from cpfe_ray.stats.predictions import BLOCK_CELLS, Outcomes, Predictions
from cpfe_ray.stats.sample import Measurements, Sample, design_of, rates_and_calibration
from cpfe_ray.stats.temperature import COLDEST, HOTTEST, MIN_ROWS, centred, most_fitted

_FOLDS = 5
_RIDGE = 0.01  # of a row's loss; keeps the fit finite where a class is absent or never missed
_LOWEST_LOGIT = -1e4  # a probability of 0 at any temperature
_DECIMALS = 6  # so that no result depends on the order in which BLAS sums


@dataclass(frozen=True)
class Refit:
    """A fitted temperature and bias, with the results of the scores that they give."""

    temperature: float
    bias: list[float]
    measurements: Measurements  # of the refitted scores
    gain_error: float  # the standard error of the change in accuracy


def refit(sample: Sample, n_bins: int, seed: int) -> Refit | str:
    """Return the fitted temperature and bias with their results, or why they cannot be fitted."""
    rows, others = sample.rows, sample.others
    n, k = len(rows), rows.n_classes
    if n < MIN_ROWS or not rows.class_sizes.all():
        return f"refitting needs {MIN_ROWS} rows, and examples of every class"
    rng = np.random.default_rng([seed, _FOLDS])
    folds = rows.same_within_groups(rng.integers(_FOLDS, size=n, dtype=np.int8))
    if not np.ptp(folds):
        return "refitting needs more groups"
    chosen = np.sort(rng.choice(n, min(n, most_fitted(k)), replace=False))
    fitted = rows.take(chosen)
    logits, labels = _logits(fitted), fitted.labels
    weights = np.ones(len(chosen)) if fitted.weights is None else fitted.weights
    weights = weights / weights.mean()
    whole = _fit(logits, labels, weights, np.append(0.5, np.zeros(k - 1)))
    if not 1 / HOTTEST < whole[0] < 1 / COLDEST:
        return f"no temperature from {COLDEST:g} to {HOTTEST:g} fits the scores to the labels"
    outside = (folds[chosen] != fold for fold in range(_FOLDS))
    fits = np.array([_fit(logits.compress(o, 1), labels[o], weights[o], whole) for o in outside])

    def refitted_others() -> Iterator[Predictions]:
        return (_applied(part, whole[None]) for part in (others() if others else ()))

    after = _outcomes(rows, fits, folds)
    design, _ = design_of(after, refitted_others if others else None)
    # Ranking every row again would cost as much as the audit, so the AUC rests on the fitted rows.
    aucs = ClassAucs.from_influence(_applied(fitted, fits[folds[chosen]]), design.subset(chosen))
    gain_error = design.variance(1.0 * design.correct - sample.design.correct) ** 0.5
    rates, calibration = rates_and_calibration(after, design, n_bins)
    measurements = Measurements(rates, aucs, calibration)
    return Refit(1 / float(whole[0]), [0.0, *whole[1:].tolist()], measurements, gain_error)


def _outcomes(rows: Predictions, fits: np.ndarray, folds: np.ndarray) -> Outcomes:
    """Return each row's outcome after applying `fits[fold]`, a block of rows at a time."""
    predicted, likeliest = np.empty((2, len(rows)), np.int16)
    confidence, step = np.empty(len(rows)), max(1, BLOCK_CELLS // rows.n_classes)
    for start in range(0, len(rows), step):
        block = np.arange(start, min(start + step, len(rows)))
        after = _applied(rows.take(block), fits[folds[block]])
        predicted[block], likeliest[block] = after.predicted, after.likeliest
        confidence[block] = after.confidence
    return replace(rows.outcomes, predicted=predicted, likeliest=likeliest, confidence=confidence)


def _logits(predictions: Predictions) -> np.ndarray:
    return np.maximum(centred(predictions), _LOWEST_LOGIT)


def _probabilities(logits: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """Return the refitted probabilities, with a row for each class as `logits` has.

    Each column of `fits` holds 1 / temperature, and then the bias of each class after the first.
    """
    probs = logits * fits[0]
    probs[1:] += fits[1:]
    probs -= probs.max(axis=0)  # in place, as each new array costs as much as the arithmetic
    np.exp(probs, out=probs)
    probs /= probs.sum(axis=0)
    return probs


def _applied(predictions: Predictions, fit_by_row: np.ndarray) -> Predictions:
    probs = _probabilities(_logits(predictions), fit_by_row.T).T
    return replace(predictions, scores=probs, kind="probs", from_one_column=False)


def _fit(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return the fit with the least log loss, by Newton steps that are halved until they help."""
    k, truth = len(logits), (labels, np.arange(len(labels)))
    observed = np.append(logits[truth] @ weights, np.bincount(labels, weights, k)[1:])
    unchanged, roots = np.append(1.0, np.zeros(k - 1)), np.sqrt(weights)

    def loss_and_probs(fit: np.ndarray) -> tuple[float, np.ndarray]:
        probs = _probabilities(logits, fit[:, None])
        loss = -np.log(np.maximum(probs[truth], 1e-300)) @ weights
        return loss + _RIDGE / 2 * ((fit - unchanged) ** 2).sum(), probs

    fit, (loss, probs) = start, loss_and_probs(start)
    for _ in range(100):
        terms = probs * logits
        expected = np.vstack([terms.sum(axis=0), probs[1:]])
        totals = expected @ weights
        second = np.diag(totals)
        second[0] = second[:, 0] = np.append((terms * logits @ weights).sum(), terms[1:] @ weights)
        expected *= roots
        second -= expected @ expected.T  # BLAS takes half the time for an array with itself
        slope = totals - observed + _RIDGE * (fit - unchanged)
        step = np.linalg.solve(second + _RIDGE * np.eye(k), slope)
        if np.abs(step).max() < 1e-5:  # the next would be far below the rounding
            return (fit - step).round(_DECIMALS)
        while (tried := loss_and_probs(fit - step))[0] > loss * (1 + 1e-12):
            step /= 2
        fit, (loss, probs) = fit - step, tried
    return fit.round(_DECIMALS)
