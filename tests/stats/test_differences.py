"""A model minus its baseline, against scikit-learn, a survey library and a jackknife."""

import numpy as np
import polars as pl
import pytest
import svy
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from cpfe_ray.runs.baseline import matching
from cpfe_ray.runs.measures import HEADLINE
from simulations.regression import two_models
from testkit.support import audit, from_confusion, rival, simulate

REFERENCE = simulate(60, 3, 2, seed=9)


def versus(then, now, reference=REFERENCE, **options):
    baseline = audit(reference, then, n_boot=2)
    return audit(reference, now, n_boot=2, baseline=baseline, **options).versus["b"]


def measured(side, weights=None, rows=slice(None)):
    y, probs = side["y_true"][rows], side["probs"][rows]
    weights = np.ones(len(y)) if weights is None else weights[rows]
    said, top = probs.argmax(1), probs.max(1)
    gaps = np.bincount((top * 10).astype(int), weights * ((said == y) - top))
    return np.array(
        [
            np.mean([roc_auc_score(y == c, probs[:, c], sample_weight=weights) for c in range(3)]),
            f1_score(y, said, average="macro", sample_weight=weights),
            accuracy_score(y, said, sample_weight=weights),
            abs(gaps).sum() / weights.sum(),
        ]
    )


def column(found, key):
    return [found[name][key] for name in HEADLINE]


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 99), st.booleans())
def test_differences_are_scikit_learns_in_any_order_of_rows(seed, has_weights):
    rng, then = np.random.default_rng(seed), simulate(200, 3, 1.5, seed) | {"ids": np.arange(200)}
    weights = rng.uniform(1, 5, 200) if has_weights else None
    now = rival(then, 0.7, seed) | ({"sample_weight": weights} if has_weights else {})
    found, order = versus(then, now), rng.permutation(200)
    expected = measured(now, weights) - measured(then, weights)
    assert column(found, "delta") == pytest.approx(expected, abs=1e-12)
    was, is_ = (side["probs"].argmax(1) == side["y_true"] for side in (then, now))
    assert (found["broken"], found["fixed"]) == ((was & ~is_).sum(), (~was & is_).sum())
    assert versus(then, {key: values[order] for key, values in now.items()}) == found


@pytest.mark.slow
def test_errors_with_groups_and_weights_are_a_jackknifes_and_a_survey_librarys():
    then, groups = simulate(1500, 3, 1.2), np.arange(1500) // 25
    weights = np.random.default_rng(0).uniform(1, 3, 1500)
    now = rival(then, np.where(groups % 3, 0.1, 2.5)[:, None])
    found = versus(then, now | {"groups": groups, "sample_weight": weights})
    left_out = [
        np.subtract(*(measured(s, weights, groups != g) for s in (now, then))) for g in range(60)
    ]
    assert column(found, "se")[:3] == pytest.approx(
        np.std(left_out, axis=0)[:3] * 59**0.5, rel=0.03
    )
    gain = np.subtract(*(1.0 * (s["probs"].argmax(1) == s["y_true"]) for s in (now, then)))
    table = pl.DataFrame({"gain": gain, "weight": weights, "group": groups})
    mean = svy.Sample(table, svy.Design(wgt="weight", psu="group")).estimation.mean("gain")
    assert found["accuracy"]["se"] == pytest.approx(mean.estimates[0].se, rel=0.001)


def test_unlabelled_and_unmatched_rows_scale_each_predicted_class():
    then = simulate(3000, 3, 1.5) | {"ids": np.arange(3000)}
    now = rival(then, 1.0)
    said = now["probs"].argmax(1)
    labelled = np.flatnonzero(np.arange(3000) % np.where(said == 0, 2, 10) == 0)
    matched = labelled[(said[labelled] != 0) | (labelled % 4 == 0)]
    found = versus(
        {key: values[matched] for key, values in then.items()},
        {key: values[labelled] for key, values in now.items()}
        | {"unlabelled": np.delete(now["probs"], labelled, axis=0)},
    )
    weights = (np.bincount(said) / np.bincount(said[matched]))[said]
    expected = measured(now, weights, matched) - measured(then, weights, matched)
    assert (found["n"], column(found, "delta")) == (len(matched), pytest.approx(expected))


@pytest.mark.parametrize("more", [{}, {"groups": np.arange(12) % 3}])
def test_a_model_against_itself_passes_however_few_the_rows(more):
    side = simulate(12, 3, 1) | more
    found = versus(side, side)
    assert (found["status"], found["broken"], found["fixed"]) == ("pass", 0, 0)
    assert all(set(found[name].values()) == {0} for name in HEADLINE)


@pytest.mark.parametrize(("half", "status"), [(50, "inconclusive"), (500, "pass")])
def test_no_disagreement_on_few_rows_is_no_proof(half, status):
    counts = [[half, 0], [0, half]]
    then, now = from_confusion(counts, 0.9), from_confusion(counts, 0.91)
    found, floor = versus(then, now, then), 1.959964**2 / (2 * half + 1.959964**2)
    assert found["status"] == status
    for name in HEADLINE[:3]:
        assert list(found[name].values()) == pytest.approx([0, 0, -floor, floor], abs=1e-7)


def test_the_baseline_keeps_its_threshold_and_its_order_of_classes():
    side = simulate(500, 2, 1.5)
    names, positive = np.array(["no", "yes"])[side["y_true"]], side["probs"][:, 1]
    turned = {"y_true": names, "probs": side["probs"][:, ::-1]}
    baseline = audit(turned, turned, classes=["YES", "NO"], threshold=0.9, positive="NO")
    found = audit(side, side, classes=["no", "yes"], baseline=baseline).versus["b"]
    now, then = (accuracy_score(side["y_true"], positive > cut) for cut in (0.5, 0.1))
    assert found["accuracy"]["delta"] == pytest.approx(now - then)
    assert found["macro_auc"]["delta"] == pytest.approx(0)


def test_one_column_of_tiny_probabilities_keeps_its_ranks():
    y = np.arange(40) % 2
    then, now = ({"y_true": y, "probs": (1 + y) * tiny} for tiny in (1e-30, 1e-3))
    assert versus(then, now, then)["macro_auc"]["delta"] == 0


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5)))
def test_repeated_texts_are_matched_in_order(now, then):
    waiting = {value: [at for at, each in enumerate(then) if each == value] for value in now}
    expected = [waiting[value].pop(0) if waiting[value] else -1 for value in now]
    assert (
        matching.by_hash(*(np.array(each, np.uint64) for each in (now, then))).tolist() == expected
    )


def test_each_class_has_the_changes_and_errors_of_a_bootstrap_of_groups():
    then, now = two_models((0.6, 0.3, 0.1), 0.8, 1.5, 3000, 0, group=5)
    weights, rng = np.random.default_rng(0).uniform(1, 3, 3000), np.random.default_rng(1)
    then, now = (side | {"sample_weight": weights} for side in (then, now))

    def changes(weights):
        found = []
        for side in (now, then):
            cells = np.bincount(3 * side["y_true"] + side["probs"].argmax(1), weights).reshape(3, 3)
            hits, true, said = cells.diagonal(), cells.sum(1), cells.sum(0)
            found.append([hits / true, hits / said, (said - hits) / (cells.sum() - true)])
        return np.subtract(*found).T

    resampled = [changes(weights * rng.poisson(1, 600)[now["groups"]]) for _ in range(1500)]
    classes = audit(then, now, baseline=audit(then, then)).versus["b"]["classes"].values()
    delta, se = (
        np.array([[rate[key] for rate in each.values()] for each in classes])
        for key in ("delta", "se")
    )
    assert delta == pytest.approx(changes(weights))
    assert se == pytest.approx(np.std(resampled, axis=0), rel=0.07)
