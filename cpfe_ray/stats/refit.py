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
from cpfe_ray.stats.predictions import BLOCK_CELLS, Predictions
from cpfe_ray.stats.ranking import rank
from cpfe_ray.stats.temperature import COLDEST, HOTTEST, MIN_ROWS, centred, most_fitted

_FOLDS = 5
_REPLICATES = 256  # the AUC's error to within 5%, for an eighth of the usual work
_RIDGE = 0.01  # of a row's loss; keeps the fit finite where a class is absent or never missed
_LOWEST_LOGIT = -1e4  # a probability of 0 at any temperature
_DECIMALS = 6  # so that no result depends on the order in which BLAS sums


@dataclass(frozen=True)
class Refit:
    temperature: float
    bias: list[float]
    confusion: np.ndarray
    bins: Bins
    aucs: ClassAucs
    mended: int  # rows that only the refitted model gets right
    broken: int


def refit(predictions: Predictions, settings: Settings) -> Refit | str:
    """Or why there is none."""
    n, k = len(predictions), predictions.n_classes
    if n < MIN_ROWS or not predictions.class_sizes.all():
        return f"refitting needs {MIN_ROWS} rows, and examples of every class"
    rng = np.random.default_rng([settings.seed, _FOLDS])
    folds = rng.integers(_FOLDS, size=n, dtype=np.int8)
    rows = np.sort(rng.choice(n, min(n, most_fitted(k)), replace=False))
    sample = predictions.take(rows)
    logits = _logits(sample)
    whole = _fit(logits, sample.labels, np.append(0.5, np.zeros(k - 1)))
    if not 1 / HOTTEST < whole[0] < 1 / COLDEST:
        return f"no temperature from {COLDEST:g} to {HOTTEST:g} fits the scores to the labels"
    others = (folds[rows] != fold for fold in range(_FOLDS))
    fits = np.array([_fit(logits.compress(o, axis=1), sample.labels[o], whole) for o in others])

    confusion, bins, mended, broken = np.zeros((k, k), int), [], 0, 0
    for block in np.array_split(np.arange(n), -(-n * k // BLOCK_CELLS)):
        before = predictions.take(block)
        after = _applied(before, fits[folds[block]])
        confusion += after.confusion
        bins.append(after.bins(settings.n_bins))
        was_right, is_right = before.predicted == before.labels, after.predicted == after.labels
        mended += int((is_right & ~was_right).sum())
        broken += int((was_right & ~is_right).sum())
    values, ranking = rank(_applied(sample, fits[folds[rows]]))
    replicates = replicate_aucs(ranking, settings.seed, range(min(settings.n_boot, _REPLICATES)))
    aucs = ClassAucs(predictions.class_sizes, values).with_replicates(replicates)
    bias = [0.0, *whole[1:].tolist()]
    return Refit(1 / float(whole[0]), bias, confusion, reduce(add, bins), aucs, mended, broken)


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


def _fit(logits: np.ndarray, labels: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Minimises the log loss, which is convex, by Newton steps that are halved until they help."""
    k, truth = len(logits), (labels, np.arange(len(labels)))
    observed = np.append(logits[truth].sum(), np.bincount(labels, minlength=k)[1:])
    unchanged = np.append(1.0, np.zeros(k - 1))

    def loss_and_probs(fit: np.ndarray) -> tuple[float, np.ndarray]:
        probs = _probabilities(logits, fit[:, None])
        loss = -np.log(np.maximum(probs[truth], 1e-300)).sum()
        return loss + _RIDGE / 2 * ((fit - unchanged) ** 2).sum(), probs

    fit, (loss, probs) = start, loss_and_probs(start)
    for _ in range(100):
        weighted = probs * logits
        expected = np.vstack([weighted.sum(axis=0), probs[1:]])
        totals = expected.sum(axis=1)
        second = np.diag(totals)
        second[0] = second[:, 0] = np.append((weighted * logits).sum(), weighted[1:].sum(axis=1))
        slope = totals - observed + _RIDGE * (fit - unchanged)
        step = np.linalg.solve(second - expected @ expected.T + _RIDGE * np.eye(k), slope)
        if np.abs(step).max() < 1e-5:  # the next would be far below the rounding
            return (fit - step).round(_DECIMALS)
        while (tried := loss_and_probs(fit - step))[0] > loss * (1 + 1e-12):
            step /= 2
        fit, (loss, probs) = fit - step, tried
    return fit.round(_DECIMALS)
