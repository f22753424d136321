"""Each slice's subgroup, BPSN and BNSP AUCs (Borkan et al. 2019).

Each is the chance that a class's row outranks a row of another class. In the *subgroup* AUC both
are in the slice. In *BPSN* only the other class's row is, and in *BNSP* only the class's own.
"""

from collections.abc import Sequence

import numpy as np

from cpfe_ray.stats.predictions import Predictions

SLICE_AUCS = "auc", "bpsn_auc", "bnsp_auc"


def slice_aucs(rows: Predictions, slices: Sequence[np.ndarray]) -> np.ndarray:
    """Return the AUCs by slice, kind and class, or NaN. `slices` has each one's rows' positions."""
    found = np.full((len(slices), len(SLICE_AUCS), rows.n_classes), np.nan)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    for index in np.flatnonzero(rows.class_sizes).tolist():
        is_own = rows.labels == index
        scores, positive, negative = rows.ranking_scores(index), weights * is_own, weights * ~is_own
        negatives_below = _weight_below(scores, negative)
        positives_above = positive.sum() - _weight_below(scores, positive)
        all_weights, all_rows = (positive.sum(), negative.sum()), (is_own.sum(), (~is_own).sum())
        for number, chosen in enumerate(slices):
            ours, others, n_own = positive[chosen], negative[chosen], is_own[chosen].sum()
            within = (ours * _weight_below(scores[chosen], others)).sum() if n_own else 0
            wins = (
                within,
                (others * positives_above[chosen]).sum() - within,
                (ours * negatives_below[chosen]).sum() - within,
            )
            pairs = _pairs(ours.sum(), others.sum(), *all_weights)
            # Counts tell exactly whether there is any pair, where sums of weights leave a trace.
            has_pairs = _pairs(n_own, len(chosen) - n_own, *all_rows) > 0
            np.divide(wins, pairs, found[number, :, index], where=has_pairs)
    return found.clip(0, 1)


def _pairs(
    positives: float, negatives: float, all_positives: float, all_negatives: float
) -> np.ndarray:
    """Return how many pairs each AUC compares, from a slice's totals and its platform's."""
    rest_positives, rest_negatives = all_positives - positives, all_negatives - negatives
    return np.array([positives * negatives, rest_positives * negatives, positives * rest_negatives])


def _weight_below(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each row, the weight of the rows with a lower score. A tie counts half."""
    _, place = np.unique(scores, return_inverse=True)
    at_score = np.bincount(place, weights)
    return (at_score.cumsum() - at_score / 2)[place]
