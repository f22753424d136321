"""The 95% intervals of a report cover true values that scikit-learn and NumPy work out."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score

from cpfe_ray import CPFEProtocol
from testkit.support import simulate

TRIALS = 400
FIRST_AND_LAST_CLASS = (0, 2)


def draw_sides(rows, seed):
    """Return a calibrated reference, and a weaker, overconfident platform with another mix."""
    reference = simulate(rows, 3, 1.5, [*seed, 0], mix=[0.5, 0.3, 0.2])
    platform = simulate(rows, 3, 1.0, [*seed, 1], mix=[0.3, 0.3, 0.4])
    return reference, platform | {"probs": softmax(3 * np.log(platform["probs"]), axis=1)}


def measure(side, mix=None):
    """Return a side's measures, after weighting its true classes to `mix` if there is one."""
    y, predicted = side["y_true"], side["probs"].argmax(1)
    weights = None if mix is None else (mix / np.bincount(y))[y]
    cells = confusion_matrix(y, predicted, sample_weight=weights, normalize="all")
    shares, rates, hits = cells.sum(1), cells.sum(0), cells.diagonal()
    return {
        "mix": shares,
        "rate": rates,
        "recall": hits / shares,
        "precision": hits / rates,
        "fpr": (rates - hits) / (1 - shares),
        "f1": f1_score(y, predicted, average="macro", sample_weight=weights),
    }


def true_values(reference, platform):
    there, here = measure(reference), measure(platform)
    adjusted = measure(platform, there["mix"])
    auc_there, auc_here = (
        roc_auc_score(side["y_true"], side["probs"], multi_class="ovr")
        for side in (reference, platform)
    )
    confidence = platform["probs"].max(1)
    is_right = platform["probs"].argmax(1) == platform["y_true"]
    bin_gaps, _ = np.histogram(confidence, 10, (0, 1), weights=is_right - confidence)
    by_class = {
        "recall": here["recall"],
        "disparate_impact": np.exp(-abs(np.log(here["rate"] / there["rate"]))),
        "disparate_impact_adjusted": np.exp(-abs(np.log(adjusted["rate"] / there["rate"]))),
        "equalized_odds": abs(here["recall"] - there["recall"]),
        "fpr_gap": abs(here["fpr"] - there["fpr"]),
        "recall_ratio": here["recall"] / there["recall"],
        "precision_ratio": adjusted["precision"] / there["precision"],
        "fpr_ratio": here["fpr"] / there["fpr"],
    }
    return {
        "macro_auc": auc_here,
        "macro_f1": here["f1"],
        "ece": abs(bin_gaps).sum() / len(confidence),
        "delta_auc_pct": 100 * (auc_here / auc_there - 1),
        "adjusted_f1_drop": there["f1"] - adjusted["f1"],
    } | {(name, c): values[c] for name, values in by_class.items() for c in FIRST_AND_LAST_CLASS}


def reported_intervals(reference, platform):
    report = CPFEProtocol({"a": reference, "b": platform}, "a", n_boot=256).run()
    _, stored = report.to_dict()["platforms"]
    by_class = stored["by_class"].items()
    of_classes = {(name, c): each[c] for name, each in by_class for c in FIRST_AND_LAST_CLASS}
    return stored["estimates"] | of_classes


@pytest.mark.slow
def test_intervals_cover_the_truth():
    truth = true_values(*draw_sides(1_000_000, [0]))  # so many rows stand for the population
    covered = Counter()
    for trial in range(TRIALS):
        intervals = reported_intervals(*draw_sides(1000, [1, trial]))
        for name, value in truth.items():
            covered[name] += intervals[name]["low"] <= value <= intervals[name]["high"]
    # The aim is 93% to 97%, widened here by the noise of 400 trials.
    shares = {name: count / TRIALS for name, count in covered.items()}
    assert {name: share for name, share in shares.items() if not 0.915 <= share <= 0.99} == {}
