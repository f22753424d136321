import numpy as np
import pytest
from fairscope import nlp as fairscope
from scipy import stats
from sklearn.metrics import roc_auc_score

import cpfe_ray
from cpfe_ray.stats import kernel
from cpfe_ray.stats.aucs import rank
from cpfe_ray.stats.bootstrap import replicate_aucs, split_replicates
from cpfe_ray.stats.predictions import Predictions
from testkit.support import audit, simulate


def closed_form_error(y, probs):
    """The stratified error of the macro AUC, from each row's influence value."""
    influence = np.zeros(len(y))
    for c in range(probs.shape[1]):
        positive, negative = probs[y == c, c], probs[y != c, c]
        wins = (positive[:, None] > negative) + 0.5 * (positive[:, None] == negative)
        influence[y == c] += wins.mean(axis=1) / len(positive)
        influence[y != c] += wins.mean(axis=0) / len(negative)
    variance = sum(influence[y == c].var() * (y == c).sum() for c in np.unique(y))
    return np.sqrt(variance) / probs.shape[1]


@pytest.mark.parametrize(("mix", "decimals"), [((0.5, 0.5), 9), ((0.8, 0.15, 0.05), 2)])
def test_error_agrees_with_the_closed_form(mix, decimals):
    side = simulate(2500, len(mix), 1.0, mix=mix)
    side["probs"] = side["probs"].round(decimals)
    error = audit(side, side, n_boot=8000).performance["a"]["macro_auc_se"]
    assert error == pytest.approx(closed_form_error(side["y_true"], side["probs"]), rel=0.03)


def test_a_replicate_is_the_auc_of_rows_weighted_by_their_counts():
    side = simulate(700, 3, 1.0)
    predictions = Predictions.from_scores(
        side["y_true"], side["probs"].round(1), "probs"
    ).in_content_order()
    counts = np.random.default_rng(0).poisson(1, (700, kernel.LANES)).astype(np.uint8)
    for c, walk in rank(predictions)[1].walks.items():
        points = kernel.half_points(counts, walk)
        positive = predictions.labels == c
        for lane in (0, 31, 63):
            weights = counts[:, lane].astype(float)
            expected = roc_auc_score(positive, predictions.scores[:, c], sample_weight=weights)
            pairs = weights[positive].sum() * weights[~positive].sum()
            assert points[lane] / (2 * pairs) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("rows", [1, 3, 300, kernel.BLOCK_ROWS])
def test_draws_are_a_uniform_multinomial(rows):
    rounds = np.empty((60, rows, kernel.LANES), np.uint8)
    for seed, counts in enumerate(rounds):
        kernel.draw_counts(counts, np.full((kernel.LANES, 1), rows), np.uint64(seed))
    assert (rounds.sum(axis=1) == rows).all()
    assert rounds.var() == pytest.approx(1 - 1 / rows, abs=0.03)
    if rows > 1:
        assert stats.chisquare(rounds.sum(axis=(0, 2))).pvalue > 0.001


@pytest.mark.parametrize("chunks", [2, 3, 1000])
def test_any_split_gives_the_same_replicates(chunks):
    side = simulate(1500, 3, 1.0)
    _, ranking = rank(
        Predictions.from_scores(side["y_true"], side["probs"], "probs").in_content_order()
    )
    parts = [replicate_aucs(ranking, 7, part) for part in split_replicates(333, chunks)]
    whole = replicate_aucs(ranking, 7, range(333))
    assert whole.shape == (333, 3)
    assert np.array_equal(np.concatenate(parts), whole)
    assert len(np.unique(whole[:, 0])) > 320


@pytest.mark.slow
def test_the_z_test_is_fairscopes_and_the_protocols():
    a, b = simulate(300, 3, 1.5), simulate(200, 3, 1.0, seed=1)
    arguments = a["y_true"], a["probs"], b["y_true"], b["probs"]
    ours = cpfe_ray.bootstrap_macro_auc_test(*arguments, random_state=0)
    theirs = fairscope.bootstrap_macro_auc_test(*arguments, n_boot=300, random_state=0)
    assert list(ours) == list(theirs)
    assert ours["delta"] == pytest.approx(theirs["delta"])
    assert ours["se"] == pytest.approx(theirs["se"], rel=0.12)
    assert ours["p_value"] == pytest.approx(2 * stats.norm.sf(abs(ours["delta"] / ours["se"])))
    assert ours.items() <= audit(a, b, n_boot=2000).significance["b"].items()


def split_mix(state):
    """Yield the words of SplitMix64 (Steele, Lea and Flood 2014)."""
    while True:
        state = word = (state + 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            word = (word ^ word >> shift) * factor % 2**64
        yield word ^ word >> 31


def test_a_seed_gives_the_same_draws_in_every_release():
    """Each word gives seven draws of nine bits, or one draw if fewer than seven are left."""
    shares = np.random.default_rng(0).multinomial(812, [512 / 812, 300 / 812], kernel.LANES)
    words, expected = split_mix(5), np.zeros((812, kernel.LANES), np.uint8)
    for block, rows in enumerate(np.split(expected, [512])):
        for lane, left in enumerate(shares[:, block]):
            while left:
                word = next(words)
                for row in (word >> 9 * place & 511 for place in range(7 if left >= 7 else 1)):
                    if row < len(rows):
                        rows[row, lane] += 1
                        left -= 1
    counts = np.empty_like(expected)
    kernel.draw_counts(counts, shares, np.uint64(5))
    assert np.array_equal(counts, expected)
