"""The threshold that keeps to a budget of false flags."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import precision_score, recall_score, roc_curve

import cpfe_ray
from cpfe_ray import InputError
from cpfe_ray.stats.thresholds import _count_until_failure
from simulations import policy
from testkit.support import advice_of, audit, axes_of, simulate, status_of, stored

BUDGET = {"fpr_max": 0.02, "n_boot": 64}


def drawn(kind="plain", seed=0, boundary=1.5):
    return policy.SAMPLES[kind](np.random.default_rng(seed), boundary)


def policy_of(side, **settings):
    return audit(drawn(seed=99), side, **BUDGET | settings).policy["b"]


@pytest.mark.slow
@given(
    st.integers(0, 10**6),
    st.sampled_from([0.02, 0.1, 0.5]),
    st.sampled_from(
        [lambda p: p, lambda p: p.round(2), lambda p: p**40, lambda p: 1 - (1 - p) / 1e9]
    ),
)
def test_a_plain_samples_threshold_is_just_above_the_order_statistic(seed, budget, distort):
    y, scores = drawn(seed=seed).values()
    scores = distort(0.98 * scores)
    found = policy_of({"y_true": y, "probs": scores}, fpr_max=budget, as_given="misnamed_scores")
    negatives = np.sort(scores[y == 0])[::-1]
    k = max(k for k in range(len(negatives)) if stats.binom.cdf(k, len(negatives), budget) <= 0.025)
    is_flagged = scores > negatives[k]
    assert ((scores >= float(str(found["threshold"]))) == is_flagged).all()
    assert found["threshold"] == pytest.approx(negatives[k], abs=1.1e-6)
    expected = [recall_score(y, is_flagged), is_flagged[y == 0].mean(), is_flagged.mean()]
    assert [found[key] for key in ("recall", "fpr", "flagged_share")] == pytest.approx(expected)
    assert found["precision"] == pytest.approx(precision_score(y, is_flagged))


def test_it_takes_183_negatives_to_certify_two_percent():
    def with_negatives(n):  # 0.98 ** 182 > 0.025 > 0.98 ** 183
        scores = np.append(np.linspace(0.1, 0.4, n), np.linspace(0.3, 0.9, n))
        return policy_of({"y_true": np.repeat([0, 1], n), "probs": scores})

    assert with_negatives(183)["threshold"] == 0.400001
    few = with_negatives(182)
    assert (few["threshold"], few["rows_needed"]) == (None, 370)
    assert "183" in few["reason"]


def test_no_threshold_is_given_where_none_could_be_trusted():
    side = drawn()
    saturated = side | {"probs": np.where(side["probs"] > 0.5, 1.0, side["probs"])}
    assert "highest possible score" in policy_of(saturated)["reason"]
    assert "15 groups" in policy_of(side | {"groups": np.arange(2000) % 10})["reason"]
    with pytest.warns(UserWarning, match="ignored"):
        assert "in doubt" in policy_of(side | {"weights": np.ones(2000)})["reason"]


def test_reviewers_read_no_more_than_their_share():
    y, scores = np.repeat([0, 1, 0, 1, 0], [5, 95, 50, 50, 800]), np.array([9, 8, 7, 6, 1]) / 10
    side = {"y_true": y, "probs": np.repeat(scores, [5, 95, 50, 50, 800])}
    # 95 of 145 are flagged. The 50 tied texts at 0.6 fit in a share of 10%, but not in 9%.
    for share, recall, lowest in ((0.09, 95 / 145, 0.7), (0.1, 1, 0.6), (1, 1, 0.1)):
        found = policy_of(side, review_share=share)
        assert found["recall_with_review"] == pytest.approx(recall)
        assert scores[scores >= found["review_from"]].min() == lowest


def test_review_never_lowers_the_recall_of_a_sample_with_unlabelled_rows():
    for seed in range(6):
        found = policy_of(drawn("unlabelled rows", seed), fpr_max=0.15, review_share=0.001)
        assert found["recall_with_review"] >= found["recall"] - 1e-12


def test_a_threshold_that_passes_is_advised_before_more_labels():
    report = audit(
        drawn(seed=1, boundary=2.2), drawn(boundary=2.06), **BUDGET, gates=["discrimination"]
    )
    assert (status_of(report), advice_of(report)["action"]) == ("inconclusive", "threshold")


@pytest.mark.slow
@pytest.mark.parametrize("kind", policy.SAMPLES)
def test_the_true_rate_is_seldom_over_the_budget(kind):
    found = [policy.trial(kind, policy.FLAGS_TOO_MANY, seed) for seed in range(100)]
    # 5%, widened by the noise of so few trials; the benchmark runs many more.
    assert np.mean([each["over budget"] for each in found]) <= 0.08
    assert max(each["fpr"] for each in found) > 0.01


def test_it_finds_as_much_as_mapie():
    for seed in range(5):
        recalls = policy.beside_mapie(2000, seed)
        assert recalls["ours"] >= max(recalls.values()) - 0.01
        assert recalls["fixed_sequence"] > 0.5


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_the_walk_stops_at_the_first_failure(n_tests, first_failure):
    assert _count_until_failure(n_tests, lambda at: at < first_failure) == min(
        n_tests, first_failure
    )


@pytest.mark.parametrize("kind", ["plain", "weighted by label", "200 groups of 10"])
def test_the_advised_threshold_gives_what_was_promised(kind):
    sides = drawn(seed=1, boundary=2.2), drawn(kind, boundary=1.2)
    settings = BUDGET | {"gates": ["discrimination"], "adjusted_f1_drop_max": None}
    report = audit(*sides, **settings)
    promised, advice = report.policy["b"], advice_of(report)
    assert (status_of(report), advice["action"]) == ("fail", "threshold")
    assert advice["todo"].endswith("It would then pass.")
    printed = float(re.search(r"threshold of (\S+)", advice["todo"])[1])
    applied = audit(*sides, threshold={"b": printed}, **settings)
    assert status_of(applied) == "pass"
    for key in ("recall", "fpr", "precision"):
        assert applied.metrics()[f"b/{key}/1"] == pytest.approx(promised[key])
    assert applied.metrics()["a/recall/1"] == report.metrics()["a/recall/1"]


def test_a_suite_gives_each_platform_its_threshold(cli, tmp_path):
    side = drawn()
    table = pd.DataFrame({"label": side["y_true"], "prob": side["probs"]})
    for name in "abc":
        table.to_csv(f"{name}.csv", index=False)
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/own.yaml").write_text(
        "reference: a\nplatforms:\n  a: a.csv\n  b: {path: b.csv, threshold: 0.9}\n  c: c.csv\n"
    )
    outcome = cli("--config-dir", ".", "suite=own", "threshold=0.3", "n_boot=2")
    assert "at least 0.9 on b; elsewhere 0.3." in outcome.text
    by_library = cpfe_ray.audit({"a": table, "b": table}, "a", threshold={"a": 0.3, "b": 0.9})
    for report in (outcome.report, by_library):
        for name, threshold in (("a", 0.3), ("b", 0.9)):
            expected = recall_score(table.label, table.prob >= threshold)
            assert report.metrics()[f"{name}/recall/1"] == pytest.approx(expected)


def test_a_number_limits_the_positive_class_or_else_every_class():
    side = simulate(4000, 3, 3)  # each class's FPR is about 1.5%
    for limit, status in ((0.05, "pass"), (0.005, "fail"), ({2: 0.005}, "fail")):
        report = audit(simulate(4000, 3, 3, 1), side, fpr_max=limit)
        assert (axes_of(report)["discrimination"]["status"], report.policy) == (status, {})
    side = drawn(boundary=2.6)  # it flags 0.5% and misses over half
    only = {"gates": ["discrimination"], "as_given": "shared_rows"}
    assert status_of(audit(side, side, fpr_max=0.02, **only)) == "pass"
    unnamed = audit(side, side, fpr_max=0.02, classes=["ham", "spam"])
    assert (status_of(unnamed), unnamed.policy) == ("fail", {})
    assert "set positive" in unnamed.to_dict()["warnings"][-1]["message"]


@pytest.mark.slow
@pytest.mark.parametrize("positive", ["1", None])
def test_few_groups_cannot_show_that_false_flags_are_rare(positive):
    found = [policy.passes_on_the_limit("40 groups of 50", seed, positive) for seed in range(100)]
    assert np.mean([each["false passes"] for each in found]) <= 0.06


@pytest.mark.parametrize("limit", [{"recall_min": 0.9}, {"precision_min": 0.9}, {"fpr_max": 0.1}])
@pytest.mark.parametrize(("n_groups", "status"), [(49, "inconclusive"), (50, "pass")])
def test_a_limit_of_a_tenth_in_error_takes_fifty_groups(limit, n_groups, status):
    y = np.tile(np.arange(3), 40 * n_groups)
    predicted = np.where(np.arange(len(y)) % 40, y, (y + 1) % 3)  # alike in every group
    groups = np.arange(len(y)) // 120
    side = {"y_true": y, "probs": 0.01 + 0.97 * np.eye(3)[predicted], "groups": groups}
    report = audit(side, side, gates=["discrimination"], **limit)
    assert status_of(report) == status
    assert ("49 groups cannot show that its errors" in str(advice_of(report))) == (status != "pass")


def test_no_false_flag_among_a_few_heavy_negatives_is_no_pass():
    y = np.repeat([0, 1], [60, 1000])
    side = {"y_true": y, "probs": 0.1 + 0.8 * y, "sample_weight": np.where(y, 1, 100)}
    report = audit(side, side, fpr_max=0.02)
    assert axes_of(report)["discrimination"]["status"] == "inconclusive"
    high = stored(report, "b")["by_class"]["fpr"][1]["high"]
    assert high == pytest.approx(1 - 0.025 ** (1 / 60), abs=0.002)


def test_the_curve_is_made_of_points_of_the_roc_curve():
    side = drawn("weighted by label")
    curve = stored(audit(side, side), "b")["roc_curve"]
    fprs, recalls, _ = roc_curve(
        side["y_true"], side["probs"], sample_weight=side["sample_weight"], drop_intermediate=False
    )
    assert (curve[0], curve[-1], len(curve) > 30) == ([0, 0], [1, 1], True)
    for fpr, recall in curve:
        assert np.hypot(fprs - fpr, recalls - recall).min() < 1e-4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"review_share": 0.1}, "takes fpr_max"),
        ({"fpr_max": 0}, "such as fpr_max=0.02"),
        ({"fpr_max": 2}, "such as 0.02 for 2%"),
        ({"fpr_max": {"other": 0.1}}, "not one of the classes"),
        ({"threshold": {"c": 0.5}}, "not one of the platforms"),
        ({"threshold": {"b": 5}}, "threshold is"),
        ({"threshold": {"b": 0.3}, "classes": ["hate", "not_hate"]}, "Set positive"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    side = simulate(100, 2, 1)
    with pytest.raises(InputError, match=message):
        audit(side, side, **settings)
