"""Would a temperature and a bias for each class mend the model? Each row is judged by a fit to
the folds that it is not in.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.stats.aucs import ClassAucs
from cpfe_ray.stats.bootstrap import replicate_aucs
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.census import Others
from cpfe_ray.stats.predictions import BLOCK_CELLS, Predictions
from cpfe_ray.stats.ranking import rank
from cpfe_ray.stats.rates import Rates
from cpfe_ray.stats.sampling import design_of
from cpfe_ray.stats.temperature import COLDEST, HOTTEST, MIN_ROWS, centred, most_fitted
from cpfe_ray.stats.weighted_scores import measured

_FOLDS = 5
_REPLICATES = 256  # the AUC's error to within 5%, for an eighth of the usual work
_RIDGE = 0.01  # of a row's loss; keeps the fit finite where a class is absent or never missed
_LOWEST_LOGIT = -1e4  # a probability of 0 at any temperature
_DECIMALS = 6  # so that no result depends on the order in which BLAS sums


@dataclass(frozen=True)
class Refit:
    temperature: float
    bias: list[float]
    rates: Rates
    aucs: ClassAucs
    bins: Bins
    gain_error: float  # of the change in accuracy


def refit(
    predictions: Predictions, settings: Settings, others: Others | None = None
) -> Refit | str:
    """Or why there is none. Any weights are those that the estimates use."""
    n, k = len(predictions), predictions.n_classes
    if n < MIN_ROWS or not predictions.class_sizes.all():
        return f"refitting needs {MIN_ROWS} rows, and examples of every class"
    rng = np.random.default_rng([settings.seed, _FOLDS])
    folds = predictions.by_group(rng.integers(_FOLDS, size=n, dtype=np.int8))
    if not np.ptp(folds):
        return "refitting needs more groups"
    rows = np.sort(rng.choice(n, min(n, most_fitted(k)), replace=False))
    sample = predictions.take(rows)
    logits, labels = _logits(sample), sample.labels
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights
    weights = weights / weights.mean()
    whole = _fit(logits, labels, weights, np.append(0.5, np.zeros(k - 1)))
    if not 1 / HOTTEST < whole[0] < 1 / COLDEST:
        return f"no temperature from {COLDEST:g} to {HOTTEST:g} fits the scores to the labels"
    kept = (folds[rows] != fold for fold in range(_FOLDS))
    fits = np.array([_fit(logits.compress(o, axis=1), labels[o], weights[o], whole) for o in kept])
    temperature, bias = 1 / float(whole[0]), [0.0, *whole[1:].tolist()]
    if predictions.is_plain:
        return Refit(temperature, bias, *_plainly_judged(predictions, fits, folds, rows, settings))
    after = _applied(predictions, fits[folds])
    design, _ = design_of(after, others and (lambda: (_applied(p, whole[None]) for p in others())))
    gains = (after.predicted == after.labels) - 1.0 * (predictions.predicted == predictions.labels)
    error = design.variance(gains) ** 0.5
    return Refit(temperature, bias, *measured(after, design, settings.n_bins), error)


def _plainly_judged(
    predictions: Predictions,
    fits: np.ndarray,
    folds: np.ndarray,
    sampled: np.ndarray,
    settings: Settings,
) -> tuple[Rates, ClassAucs, Bins, float]:
    n, k = len(predictions), predictions.n_classes
    confusion, bins, changed = np.zeros((k, k), int), [], 0
    for block in np.array_split(np.arange(n), -(-n * k // BLOCK_CELLS)):
        before = predictions.take(block)
        after = _applied(before, fits[folds[block]])
        confusion += after.confusion
        bins.append(after.bins(settings.n_bins))
        changed += ((before.predicted == before.labels) != (after.predicted == after.labels)).sum()
    values, ranking = rank(_applied(predictions.take(sampled), fits[folds[sampled]]))
    replicates = replicate_aucs(ranking, settings.seed, range(min(settings.n_boot, _REPLICATES)))
    aucs = ClassAucs(predictions.class_sizes, values).with_replicates(replicates)
    return Rates(confusion), aucs, reduce(add, bins), changed**0.5 / n  # as in McNemar's test


def _logits(predictions: Predictions) -> np.ndarray:
    return np.maximum(centred(predictions), _LOWEST_LOGIT)


def _probabilities(logits: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """Class by row. A fit is a column: 1 / temperature, then each bias after the first."""
    scaled = logits * fits[0]
    scaled[1:] += fits[1:]
    odds = np.exp(scaled - scaled.max(axis=0))
    return odds / odds.sum(axis=0)


def _applied(predictions: Predictions, fit_by_row: np.ndarray) -> Predictions:
    probs = _probabilities(_logits(predictions), fit_by_row.T).T
    return replace(predictions, scores=probs, kind="probs", from_one_column=False)


def _fit(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Minimises the log loss, which is convex, by Newton steps that are halved until they help."""
    k, truth = len(logits), (labels, np.arange(len(labels)))
    observed = np.append(logits[truth] @ weights, np.bincount(labels, weights, k)[1:])
    unchanged = np.append(1.0, np.zeros(k - 1))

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
        second -= expected * weights @ expected.T
        slope = totals - observed + _RIDGE * (fit - unchanged)
        step = np.linalg.solve(second + _RIDGE * np.eye(k), slope)
        if np.abs(step).max() < 1e-5:  # the next would be far below the rounding
            return (fit - step).round(_DECIMALS)
        while (tried := loss_and_probs(fit - step))[0] > loss * (1 + 1e-12):
            step /= 2
        fit, (loss, probs) = fit - step, tried
    return fit.round(_DECIMALS)
