"""The protocol's measurements one at a time. An undefined value is None."""

import math
import secrets
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cpfe_ray.api.arrays import checked_predictions, checked_scores, column_names, in_order
from cpfe_ray.config import Settings
from cpfe_ray.data.validate.labels import numbered_classes
from cpfe_ray.errors import InputError, faults_in
from cpfe_ray.judge.axes.significance import z_test
from cpfe_ray.model import require_nlp
from cpfe_ray.stats import rates, tokens
from cpfe_ray.stats.aucs import ClassAucs, macro, rank
from cpfe_ray.stats.bootstrap import all_replicate_aucs
from cpfe_ray.stats.calibration import bins_of
from cpfe_ray.stats.predictions import Predictions

_DEFAULTS = Settings()


def macro_auc(y_true: ArrayLike, probs: ArrayLike) -> float | None:
    """Return the mean one-vs-rest AUC of the classes present, or None for a single class."""
    return macro(rank(checked_predictions("macro_auc", y_true, probs))[0])


def macro_f1(y_true: ArrayLike, probs: ArrayLike) -> float:
    """Return the mean F1 over the classes that are the label or the prediction of some row."""
    confusion = checked_predictions("macro_f1", y_true, probs).confusion
    return float(np.nanmean(rates.class_f1(confusion)))


def multiclass_ece(y_true: ArrayLike, probs: ArrayLike, n_bins: int = _DEFAULTS.n_bins) -> float:
    """Return the expected calibration error, over equal-width bins of the top probability."""
    n_bins = Settings.checked({"n_bins": n_bins}).n_bins
    rows = checked_predictions("multiclass_ece", y_true, probs).in_content_order()
    return bins_of(rows.outcomes, n_bins).ece


def per_class_disparate_impact(
    probs_a: ArrayLike, probs_b: ArrayLike, n_classes: int
) -> dict[int, float | None]:
    """Return, by class index, the smaller of the two sides' prediction rates over the larger."""

    def prediction_rates(name: str, probs: ArrayLike) -> list[float]:
        with faults_in(name):
            scores = checked_scores(probs, "probs", n_classes)
        predicted = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0.5
        return (np.bincount(predicted, minlength=n_classes) / len(scores)).tolist()

    numbered_classes(n_classes)
    probs_b = _like(probs_a, probs_b)
    a, b = prediction_rates("probs_a", probs_a), prediction_rates("probs_b", probs_b)
    return dict(enumerate(map(rates.disparate_impact, a, b)))


def per_class_equalized_odds(
    y_a: ArrayLike, probs_a: ArrayLike, y_b: ArrayLike, probs_b: ArrayLike, n_classes: int
) -> dict[int, float | None]:
    """Return, by class index, the absolute gap between the two sides' true positive rates."""
    sides = _sides(y_a, probs_a, y_b, probs_b, numbered_classes(n_classes))
    a, b = (rates.class_rates(side.confusion, rates.RECALL) for side in sides)
    return dict(enumerate(None if math.isnan(gap) else gap for gap in abs(a - b).tolist()))


def bootstrap_macro_auc_test(
    y_a: ArrayLike,
    probs_a: ArrayLike,
    y_b: ArrayLike,
    probs_b: ArrayLike,
    n_boot: int = _DEFAULTS.n_boot,
    random_state: int | np.random.Generator | None = None,
) -> dict[str, Any]:
    """Test whether two independent macro AUCs differ, with errors from a stratified bootstrap.

    The result has `auc_a`, `auc_b`, `delta` (a - b), `se`, `z`, `p_value` and `n_boot`.
    """
    if isinstance(random_state, np.random.Generator):
        random_state = int(random_state.integers(2**63))
    seed = secrets.randbits(63) if random_state is None else random_state
    settings = Settings.checked({"n_boot": n_boot, "seed": seed})

    def bootstrapped(side: Predictions) -> ClassAucs:
        aucs, ranking = rank(side.in_content_order())
        replicates = all_replicate_aucs(ranking, settings.seed, settings.n_boot)
        return ClassAucs(aucs).with_replicates(replicates)

    a, b = map(bootstrapped, _sides(y_a, probs_a, y_b, probs_b, None))
    return z_test(a, b, settings.n_boot).model_dump(exclude={"p_adjusted", "reject", "reason"})


def jaccard_topk(
    saliency_a: Mapping[str, float], saliency_b: Mapping[str, float], k: int
) -> float | None:
    """Return the Jaccard overlap of each side's `k` most salient tokens. Ties go by token."""
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k is {k}; it must be a whole number, at least 1.")
    if any(math.isnan(value) for side in (saliency_a, saliency_b) for value in side.values()):
        raise InputError("a saliency is NaN, so the tokens cannot be ranked. Remove it.")

    def top(saliency: Mapping[str, float]) -> list[str]:
        return sorted(saliency, key=lambda token: (-saliency[token], token))[:k]

    return tokens.jaccard(top(saliency_a), top(saliency_b))


def token_saliency(
    model: Any, tokenizer: Any, text: str, target: int | None = None
) -> dict[str, float]:
    """Return each token's largest gradient norm for class `target`, by default the predicted one.

    Special tokens are left out. This needs the `nlp` extra.
    """
    require_nlp()
    from cpfe_ray.model.transformers.saliency import saliency_of_text

    return saliency_of_text(model, tokenizer, text, target)


def _sides(
    y_a: ArrayLike,
    probs_a: ArrayLike,
    y_b: ArrayLike,
    probs_b: ArrayLike,
    classes: list[str] | None,
) -> tuple[Predictions, Predictions]:
    a = checked_predictions("side a", y_a, probs_a, classes=classes)
    probs_b = _like(probs_a, probs_b)
    return a, checked_predictions("side b", y_b, probs_b, classes=numbered_classes(a.n_classes))


def _like(probs_a: ArrayLike, probs_b: ArrayLike) -> ArrayLike:
    """Return the second side's scores with their columns in the first side's order."""
    with faults_in("side b"):
        return in_order(probs_b, column_names(probs_a))
