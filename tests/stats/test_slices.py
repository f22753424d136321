"""A slice's figures and their errors, against other libraries and repeated sampling."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from cpfe_ray.api.array_platform import DictReader
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.stats import slices
from cpfe_ray.stats.sample import Sample
from simulations.slices import platform
from testkit.support import audit, simulate


def summaries(side):
    arrays = DictReader(["0", "1"], Decision()).labelled(side)
    sample = Sample.of(arrays.rows, arrays.others)
    found = slices.summarise_slices(sample, sample.rates(), arrays.slices, 10)
    return {each.name.value: each for each in found}


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(2, 4), st.booleans())
def test_every_figure_is_scikit_learns(seed, k, has_weights):
    rng, side = np.random.default_rng(seed), simulate(600, k, 1.5, seed)
    side["probs"] = rng.permutation(np.unique(side["probs"], axis=0)[::10])[
        rng.integers(60, size=600)
    ]
    y, probs, part = side["y_true"], side["probs"], rng.integers(3, size=600)
    weights = rng.uniform(1, 5, 600) if has_weights else np.ones(600)
    side |= {"slices": {"part": part}} | ({"sample_weight": weights} if has_weights else {})
    frame = audit(simulate(100, k, 1.5), side, n_boot=2, as_given="swapped_labels").slices()
    assert len(frame) == 3 * k
    for row in frame.to_dict("records"):
        c, own = int(row["class"]), part == int(row["value"])
        is_c, says_c = y == c, probs.argmax(1) == c
        measures = {
            "recall": (recall_score, is_c, says_c, own),
            "precision": (precision_score, is_c, says_c, own),
            "fpr": (recall_score, ~is_c, says_c, own),
            "rest_recall": (recall_score, is_c, says_c, ~own),
            "rest_fpr": (recall_score, ~is_c, says_c, ~own),
            "auc": (roc_auc_score, is_c, probs[:, c], own),
            "bpsn_auc": (roc_auc_score, is_c, probs[:, c], own != is_c),
            "bnsp_auc": (roc_auc_score, is_c, probs[:, c], own == is_c),
        }
        for name, (score, truth, answer, rows) in measures.items():
            expected = score(truth[rows], answer[rows], sample_weight=weights[rows])
            assert row[name] == pytest.approx(expected), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "sign"),
    [("groups across slices", 1), ("groups within slices", 0), ("unlabelled", -1)],
)
def test_the_gap_to_the_rest_has_the_error_of_repeated_sampling(design, sign):
    rngs = map(np.random.default_rng, range(400))
    rates = [summaries(platform(design, 2, 3000, rng))["0"].compared.recall[1] for rng in rngs]
    ours, theirs = np.transpose([each.values for each in rates])
    claimed = np.mean([each.correlation for each in rates])
    assert claimed == pytest.approx(np.corrcoef(ours, theirs)[0, 1], abs=0.1)
    assert np.sign(claimed.round(2)) == sign
    gaps = [each.difference(1.96) for each in rates]
    assert 0.93 < np.mean([each.low < 0 < each.high for each in gaps]) < 0.985


@pytest.mark.parametrize("design", ["plain", "weights", "groups across slices", "unlabelled"])
def test_the_shortcut_for_large_platforms_keeps_the_rates_and_bounds_their_errors(
    design, monkeypatch
):
    side = platform(design, 20, 20_000, np.random.default_rng(0), first_recall=0.6)
    exact = summaries(side)
    monkeypatch.setattr(slices, "_MANY_ROWS", 1000)
    for value, quick in summaries(side).items():
        for measure in ("recall", "precision"):
            ours, theirs = (getattr(each.compared, measure)[1] for each in (quick, exact[value]))
            assert ours.values == pytest.approx(theirs.values)
            assert ours.reference.variance >= 0.99 * theirs.reference.variance
            widths = [np.ptp(each.difference(1.96)[1:3]) for each in (ours, theirs)]
            assert 0.99 < widths[0] / widths[1] < 1.25
