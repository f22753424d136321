"""Weights, groups and unlabelled rows, against scikit-learn, a survey library and plain samples."""

import numpy as np
import polars as pl
import pytest
import svy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import log_softmax
from sklearn import metrics

from cpfe_ray.stats.predictions import EMPTY, Predictions
from cpfe_ray.stats.rates import F1, PRECISION, RECALL
from cpfe_ray.stats.sample import Sample
from testkit.populations import Population, estimates, taken
from testkit.support import (
    advice_of,
    audit,
    axes_of,
    from_confusion,
    numbers,
    sample_of,
    simulate,
    status_of,
    stored,
    summary_of,
    warnings_of,
)

POPULATION = Population((0.5, 0.3, 0.2), 1.5)
REFERENCE = simulate(600, 3, 1.5, seed=9)
seeds = st.integers(0, 2**16)
few = settings(max_examples=8)


def designed(sizes=(6,) * 150, seed=0):
    side = POPULATION.draw_groups(sizes, seed)
    return side | {"sample_weight": np.random.default_rng(seed).uniform(1, 4, sum(sizes))}


def values(report):
    found = stored(report, "b")
    named = {name: each["value"] for name, each in estimates(found).items()}
    return named | {"accuracy": found["estimates"]["accuracy"]["value"]}


def error_of(estimate, freedom):
    return (estimate["high"] - estimate["low"]) / 2 / stats.t.ppf(0.975, freedom)


@pytest.mark.slow
@few
@given(seeds)
def test_weighted_estimates_are_scikit_learns(seed):
    side = designed(seed=seed)
    side["probs"] = side["probs"].round(2)  # ties
    side["slices"] = {"half": np.arange(900) % 2}
    y, p, w = side["y_true"], side["probs"], side["sample_weight"]
    found = stored(audit(REFERENCE, side), "b")
    aucs = [metrics.roc_auc_score(y == c, p[:, c], sample_weight=w) for c in range(3)]
    assert [each["value"] for each in found["by_class"]["auc"]] == pytest.approx(aucs)
    expected = metrics.precision_recall_fscore_support(y, p.argmax(1), sample_weight=w)
    for key, theirs in zip(("precision", "recall", "f1"), expected, strict=False):
        assert [each["value"] for each in found["by_class"][key]] == pytest.approx(theirs)
    assert found["estimates"]["accuracy"]["value"] == pytest.approx(
        metrics.accuracy_score(y, p.argmax(1), sample_weight=w)
    )
    confusion = metrics.confusion_matrix(y, p.argmax(1), sample_weight=w / w.mean())
    assert np.allclose(found["confusion"], confusion)
    bins = np.digitize(p.max(1), np.linspace(0, 1, 11)[1:-1])
    gaps = np.bincount(bins, w * ((p.argmax(1) == y) - p.max(1)))
    assert found["estimates"]["ece"]["value"] == pytest.approx(np.abs(gaps).sum() / w.sum())
    y, p, w = y[::2], p[::2], w[::2]
    assert found["slices"][0]["macro_f1"] == pytest.approx(
        metrics.f1_score(y, p.argmax(1), average="macro", sample_weight=w)
    )
    assert found["slices"][0]["macro_auc"] == pytest.approx(
        np.mean([metrics.roc_auc_score(y == c, p[:, c], sample_weight=w) for c in range(3)])
    )


@pytest.mark.parametrize("has_groups", [False, True])
def test_standard_errors_are_a_survey_librarys(has_groups):
    side = designed((10,) * 400)
    y, said = side["y_true"], side["probs"].argmax(1)
    table = {
        "found": 1.0 * ((y == 1) & (said == 1)),
        "is": 1.0 * (y == 1),
        "said": 1.0 * (said == 1),
        "either": (1.0 * (y == 1) + (said == 1)) / 2,
        "weight": side["sample_weight"],
        "group": side["groups"] if has_groups else np.arange(4000),
    }
    survey = svy.Sample(pl.DataFrame(table), svy.Design(wgt="weight", psu="group")).estimation
    side = side if has_groups else side | {"groups": None}
    report, rates = audit(REFERENCE, side), summary_of(sample_of(side)).rates
    for key, rate, below in (
        ("recall", RECALL, "is"),
        ("precision", PRECISION, "said"),
        ("f1", F1, "either"),
    ):
        (theirs,) = survey.ratio("found", below).estimates
        ours = stored(report, "b")["by_class"][key][1]
        assert ours["value"] == pytest.approx(theirs.est)
        assert rates.by_class(rate)[1].variance ** 0.5 == pytest.approx(theirs.se, rel=0.001)
        # An interval may reach a little further on the side of its skew.
        assert 0.995 < error_of(ours, theirs.df) / theirs.se < 1.02


def test_a_post_stratified_error_is_a_survey_librarys_plus_that_of_the_shares():
    side, pool = simulate(3000, 3, 1.5), simulate(30_000, 3, 1.5, seed=1, mix=(0.6, 0.3, 0.1))
    said, is_first = side["probs"].argmax(1), 1.0 * (side["y_true"] == 0)
    sizes = np.bincount(np.append(said, pool["probs"].argmax(1)))
    table = {"first": is_first, "said": said, "weight": (sizes / np.bincount(said))[said]}
    survey = svy.Sample(pl.DataFrame(table), svy.Design(wgt="weight", stratum="said"))
    (theirs,) = survey.estimation.mean("first").estimates
    means = np.bincount(said, is_first) / np.bincount(said)
    of_shares = (sizes * (means - theirs.est) ** 2).sum() / sizes.sum() ** 2  # a multinomial's
    rows = Predictions.from_scores(side["y_true"], side["probs"], "probs")
    others = Predictions.from_scores(np.full(30_000, EMPTY), pool["probs"], "probs")
    design = Sample.of(rows, lambda: [others]).design
    assert design.variance(is_first) == pytest.approx(theirs.se**2 + of_shares)


def test_the_aucs_error_is_a_jackknifes_over_groups():
    side = designed((8,) * 120)
    side = side | {"y_true": side["y_true"] == 0, "probs": side["probs"][:, 0]}
    without = [
        metrics.roc_auc_score(rest["y_true"], rest["probs"], sample_weight=rest["sample_weight"])
        for rest in (taken(side, side["groups"] != group) for group in range(120))
    ]
    found = audit(simulate(200, 2, 1), side).performance["b"]["macro_auc_se"]
    assert found == pytest.approx(np.std(without) * 119**0.5, rel=0.03)


@pytest.mark.slow
def test_the_adjusted_intervals_are_as_wide_as_a_bootstrap_of_both_sides_groups():
    sides = [POPULATION.draw_groups((5,) * 3000, seed) for seed in (1, 2)]
    labelled = np.arange(15_000) % 5 < 2  # so that labelled and unlabelled rows share groups
    rng, logs = np.random.default_rng(0), []

    def confusion(side):
        weights, said = rng.poisson(1, 3000)[side["groups"]], side["probs"].argmax(1)
        cells = np.bincount((3 * side["y_true"] + said)[labelled], weights[labelled]).reshape(3, 3)
        return cells / cells.sum(0) * np.bincount(said, weights) / weights.sum()

    def f1(cells):
        return np.mean(2 * cells.diagonal() / (cells.sum(0) + cells.sum(1)))

    for _ in range(1500):
        there, here = map(confusion, sides)
        here *= (there.sum(1) / here.sum(1))[:, None]
        recall = here[2, 2] / there[2, 2]
        ratios = recall, recall * there[:, 2].sum() / here[:, 2].sum()
        logs.append([*ratios, f1(there) - f1(here)])
    given = (
        taken(side, labelled)
        | {"unlabelled": {key: side[key][~labelled] for key in ("probs", "groups")}}
        for side in sides
    )
    found = estimates(stored(audit(*given), "b"))
    names = "recall_ratio[-1]", "precision_ratio[-1]", "adjusted_f1_drop"
    ours = [error_of(found[name], 3000) for name in names]
    assert ours == pytest.approx(np.std(logs, axis=0), rel=0.06)


@pytest.mark.slow
@few
@given(seeds, st.floats(0.01, 1000))
def test_equal_weights_and_groups_of_one_give_the_plain_estimates(seed, weight):
    side = simulate(500, 3, 1.2, seed)
    plain = audit(REFERENCE, side)
    same = audit(REFERENCE, side | {"sample_weight": [weight] * 500, "groups": range(500)})
    assert values(same) == pytest.approx(values(plain))
    for key in ("temperature", "ece_after_scaling"):
        assert same.performance["b"][key] == pytest.approx(plain.performance["b"][key])
    assert same.fixes["b"]["accuracy"] == pytest.approx(plain.fixes["b"]["accuracy"])
    ours, theirs = (estimates(stored(report, "b")) for report in (same, plain))
    for name in ours.keys() - {"macro_auc", "delta_auc_pct"}:  # those have the bootstrap's noise
        ends = [ours[name]["low"], ours[name]["high"]]
        assert ends == pytest.approx([theirs[name]["low"], theirs[name]["high"]], abs=0.005)


@pytest.mark.slow
@few
@given(seeds, st.sampled_from([1e-9, 0.3, 7, 1e12]))
def test_the_weights_scale_changes_nothing(seed, scale):
    side = designed(seed=seed)
    scaled = side | {"sample_weight": scale * side["sample_weight"]}
    ours, theirs = (estimates(stored(audit(REFERENCE, each), "b")) for each in (side, scaled))
    for name in ours:
        assert ours[name] == pytest.approx(theirs[name])


@pytest.mark.slow
@few
@given(seeds)
def test_a_weight_of_2_is_a_repeated_row_and_one_of_0_no_row(seed):
    side, weights = simulate(300, 3, 1.2, seed), np.random.default_rng(seed).integers(3, size=300)
    repeated = taken(side, np.repeat(np.arange(300), weights))
    weighted = audit(REFERENCE, side | {"sample_weight": weights})
    assert values(weighted) == pytest.approx(values(audit(REFERENCE, repeated)))


@pytest.mark.slow
@few
@given(seeds)
def test_the_order_of_rows_changes_no_bit(seed):
    side, pool = designed(seed=seed), POPULATION.draw_groups((5,) * 400, seed + 1)
    side["probs"] = side["probs"].round(2)
    del pool["y_true"]
    rng = np.random.default_rng(seed)
    shuffled = taken(side, rng.permutation(900)) | {
        "unlabelled": taken(pool, rng.permutation(2000))
    }
    ours = audit(REFERENCE, side | {"unlabelled": pool})
    assert numbers(ours) == numbers(audit(REFERENCE, shuffled))


def test_unlabelled_rows_scale_each_predicted_class():
    side = from_confusion([[90, 20], [10, 80]])
    pool = from_confusion([[800, 0], [0, 0]])["probs"]
    report = audit(side, side | {"unlabelled": pool})
    # 900 of 1,000 rows are predicted as the first class, rightly for 90%, and the rest for 80%.
    assert report.performance["b"]["accuracy"] == pytest.approx(0.9 * 0.9 + 0.1 * 0.8)
    assert report.equity["b"]["disparate_impact"][1] == pytest.approx(0.1 / 0.5)
    assert set(report.rows().query("platform == 'b'").weight) == {9, 1}
    assert "drawn at random within each predicted class" in repr(report)


def test_no_missed_text_among_a_few_heavy_rows_is_no_proof_of_recall():
    # Each of the 300 labelled rows that the model passed stands for 330. One miss among them would
    # take the recall to 75%.
    side = from_confusion([[300, 0], [0, 300]])
    side["sample_weight"] = np.where(side["y_true"], 1000 / 300, 330)
    found = stored(audit(side, side), "b")
    assert found["by_class"]["recall"][1]["value"] == 1
    assert found["by_class"]["recall"][1]["low"] < 0.5
    assert found["estimates"]["macro_auc"]["low"] < 0.75


def test_the_refit_minimises_the_weighted_loss():
    side = designed()

    def loss(fit):
        logs = log_softmax(np.log(side["probs"]) / fit[0] + [0, *fit[1:]], axis=1)
        return -side["sample_weight"] @ logs[np.arange(900), side["y_true"]]

    fix = audit(REFERENCE, side).fixes["b"]
    best = optimize.minimize(loss, [1, 0, 0]).x
    assert [fix["temperature"], *fix["bias"][1:]] == pytest.approx(best, abs=1e-3)


def test_folds_keep_groups_whole():
    side = designed()
    rows = Predictions.from_scores(side["y_true"], side["probs"], "probs", groups=side["groups"])
    folds = rows.same_within_groups(np.random.default_rng(0).integers(5, size=900)).reshape(150, 6)
    assert (folds == folds[:, :1]).all()
    assert set(folds[:, 0]) == set(range(5))


@pytest.mark.parametrize(
    ("groups", "status"), [(1, "inconclusive"), (14, "inconclusive"), (15, "fail")]
)
def test_under_15_groups_no_axis_passes_or_fails(groups, status):
    side = simulate(3000, 3, 0.1) | {"groups": np.arange(3000) % groups}
    report = audit(REFERENCE, side)
    assert status_of(report) == status
    if status != "fail":
        assert not {"pass", "fail"} & {axis["status"] for axis in axes_of(report).values()}
        assert f"{groups} of the 15 groups" in advice_of(report)["observed"]
        assert "further groups" in advice_of(report)["todo"]


def test_the_rows_needed_follow_the_groups():
    a, b = simulate(300, 2, 1, seed=1), simulate(300, 2, 1, seed=2)
    rows = np.repeat(np.arange(300), 10)
    copies = [taken(side, rows) | {"groups": rows} for side in (a, b)]
    plain, grouped = (
        axes_of(audit(*each, equity_on="raw", disparate_impact_min=0.85))["equity"]
        for each in ((a, b), copies)
    )
    assert plain["status"] == grouped["status"] == "inconclusive"
    assert grouped["rows_needed"] == pytest.approx(10 * plain["rows_needed"], rel=0.1)


def test_where_only_unlabelled_rows_would_settle_it_the_report_says_so():
    side = from_confusion([[40, 10], [10, 40]])
    side["unlabelled"] = side["probs"][::2]
    report = audit(side, side, equity_on="raw", gates=["equity"], disparate_impact_min=0.95)
    assert "Add unlabelled rows" in advice_of(report)["todo"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sample_weight": [1, -2, 1, 1]}, 'sample_weight, row 1: its weight "-2" is not'),
        ({"sample_weight": [1, 1, np.inf, 1]}, 'row 2: its weight "inf" is not'),
        ({"sample_weight": [1, 1, 1, np.nan]}, "row 3: its weight is missing"),
        ({"sample_weight": [None, 1, 1, 1]}, "row 0: its weight is missing"),
        ({"sample_weight": [1, "heavy", 1, 1]}, 'row 1: its weight "heavy"'),
        ({"sample_weight": [0, 0, 0, 0]}, "every sample_weight is 0"),
        ({"sample_weight": [1, 1]}, "sample_weight has shape"),
        ({"groups": ["x", None, "y", "y"]}, "groups, row 1: its group is empty"),
        ({"groups": [1, 2, np.nan, 2]}, "row 2: its group is empty"),
        ({"ids": ["x", "y", "z", "x"]}, 'row 3: its id "x" is also that of row 0'),
        ({"unlabelled": [[0.1, 0.1, 0.8]]}, "no labelled row is predicted as 2"),
        ({"unlabelled": [[5, 1, 1]]}, "unlabelled, row 0: 5 is not a probability"),
        ({"unlabelled": True}, "unlabelled: it must be probs"),
    ],
)
def test_bad_designs_are_refused(change, message):
    side = from_confusion([[2, 0, 0], [0, 1, 0], [1, 0, 0]])
    with pytest.raises(ValueError, match=f'platform "b".*{message}'):
        audit(REFERENCE, side | change)


def test_an_unknown_key_is_named_and_ids_are_kept():
    side = simulate(50, 3, 1) | {"weights": np.ones(50), "ids": [f"n{i}" for i in range(50)]}
    with pytest.warns(UserWarning, match='b: The key "weights" was ignored'):
        report = audit(REFERENCE, side)
    assert "sample_weight" in warnings_of(report, "b")["unknown_key"]
    assert 'its key "weights" seems to say how the rows were drawn' in repr(report)
    assert report.rows().id.tolist()[-51:] == ["599", *side["ids"]]


def test_a_few_huge_weights_give_the_effective_sample_size():
    side, weights = simulate(1000, 3, 1.5), np.append([500, 500], np.ones(998))
    found = warnings_of(audit(REFERENCE, side | {"sample_weight": weights}), "b")
    assert "effective sample size of 8." in found["heavy_weights"]  # 1,998² / 500,998
    by_class = np.where(side["probs"].argmax(1) == 0, 1, 5)
    assert not warnings_of(audit(REFERENCE, side | {"sample_weight": by_class}), "b")


def test_labelled_rows_that_are_no_random_sample_are_noticed():
    rows = simulate(20_000, 3, 1.5)
    sure, said = rows["probs"].max(1), rows["probs"].argmax(1)

    def kinds(chance, **more):
        drawn = np.random.default_rng(1).random(20_000) < chance
        side = taken(rows | more, drawn) | {"unlabelled": rows["probs"][~drawn]}
        return set(warnings_of(audit(REFERENCE, side), "b"))

    doubtful, flagged = np.where(sure < 0.6, 0.1, 0.02), np.where(said == 0, 0.1, 0.02)
    assert kinds(doubtful) == {"unlike_unlabelled"}
    assert kinds(doubtful, sample_weight=1 / doubtful) == kinds(flagged) == set()
    assert kinds(flagged, sample_weight=flagged) == {"misweighted"}
    assert kinds(0.05, groups=np.arange(20_000)) == {"ungrouped_unlabelled"}


@pytest.mark.slow
@settings(max_examples=25)
@given(seeds, st.sampled_from([(300,), (150, 150), (300, *[6] * 50)]))
def test_a_few_large_groups_give_wide_intervals_and_no_verdict(seed, sizes):
    report = audit(REFERENCE, designed(sizes, seed))
    assert status_of(report) == "inconclusive"
    if len(sizes) == 1:
        assert report.performance["b"]["macro_auc_se"] is report.significance["b"]["z"] is None
        assert report.performance["b"]["macro_f1_low"] < 0.5
