"""Input that is probably not what it seems: refused, or kept from a pass, until as_given."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import cpfe_ray
from cpfe_ray import InputError
from simulations import honest
from testkit.support import (
    advice_of,
    audit,
    score_frame,
    simulate,
    status_of,
    stored,
    text_frame,
    warnings_of,
)

TWO = ["negative", "positive"]
RUN = "reference=a.csv", "platform=[b.csv,c.csv]", "n_boot=64"


def table(seed, rows=3000, skill=2.0):
    return score_frame(simulate(rows, 2, skill, seed), TWO)


def of(platform, **settings):
    return cpfe_ray.audit({"a": table(0), "b": platform}, "a", n_boot=64, **settings)


@pytest.fixture
def files(cli):
    for seed, name in enumerate("abc"):
        table(seed).to_csv(f"{name}.csv", index=False)


SPOILT = {
    "training_rows": lambda t: t.assign(split=["train"] * 2900 + ["test"] * 100),
    "rejected_rows": lambda t: t.assign(answer=["accept", "reject"] * 1500),
    "misnamed_scores": lambda t: t[["label"]].assign(logit=np.log(t.prob_positive)),
    "swapped_labels": lambda t: t.assign(label=t.label.map(dict(zip(TWO, TWO[::-1], strict=True)))),
    "other_predictions": lambda t: t.assign(Prediction=np.array(TWO)[1 * (t.prob_positive > 0.2)]),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SPOILT)
def test_a_platform_in_doubt_is_refused_until_as_given(cli, files, kind):
    SPOILT[kind](table(1)).to_csv("b.csv", index=False)
    override = f"as_given=[{kind}]"
    cli(
        "reference=b.csv", "platform=a.csv", "n_boot=64", "classes=[negative,positive]"
    ).assert_refused('platform "b"', override)
    refused = cli(*RUN)
    assert (refused.code, list(refused.report.performance)) == (4, ["a", "c"])
    (failure,) = refused.report.to_dict()["failed"]
    assert (failure["doubts"], override in failure["cause"]) == ([kind], True)
    assert set(refused.report.rows().platform) == {"a", "c"}
    assert cli(*RUN, "as_given=[unread_pair]").code == 4
    allowed = cli(*RUN, override)
    assert (allowed.code, stored(allowed.report, "b")["as_given"]) == (0, [kind])
    assert f"Doubtful input on b was let through by {override}" in allowed.text
    assert {each["severity"] for each in stored(allowed.report, "b")["warnings"]} == {"warning"}


@pytest.mark.slow
def test_a_suite_lets_one_platform_through_and_a_dry_run_agrees(cli, files):
    for name in "bc":
        SPOILT["training_rows"](pd.read_csv(f"{name}.csv")).to_csv(f"{name}.csv")
    Path("mine/suite").mkdir(parents=True)
    Path("mine/suite/s.yaml").write_text(
        "reference: a\nplatforms: {a: a.csv, b: {path: b.csv, as_given: training_rows}, c: c.csv}"
    )
    suite = "--config-dir", "mine", "suite=s", "n_boot=64"
    cli(*suite, "dry_run=true").assert_refused('platform "c"', "2,900 of 3,000 rows")
    cli(*suite, "as_given=[train]").assert_refused("as_given", "training_rows")
    outcome = cli(*suite)
    assert (outcome.code, status_of(outcome.report)) == (4, "pass")


def test_a_column_of_predictions_names_the_threshold_that_explains_it():
    own = SPOILT["other_predictions"](table(1))
    with pytest.raises(InputError, match=r"set threshold=0\.2 positive=positive"):
        of(own)
    expected = recall_score(own.label, own.Prediction, pos_label="positive")
    assert of(own, threshold=0.2).metrics()["b/recall/positive"] == pytest.approx(expected)
    with pytest.raises(InputError, match="Give the scores from which those predictions follow"):
        of(own.assign(Prediction=own.label))


@pytest.mark.parametrize(
    "column",
    [
        lambda t: np.array(TWO)[1 * (t.prob_positive > 0.5)],
        lambda t: 1 * (t.prob_positive >= 0.5),  # which settles ties the other way
        lambda t: t.prob_positive,
        lambda t: "see the ticket",
    ],
)
def test_a_column_of_predictions_that_agrees_or_holds_no_classes_is_no_cause(column):
    rounded = table(1).round(1).assign(prob_negative=lambda t: (1 - t.prob_positive).round(1))
    assert "b" in of(rounded.assign(predicted=column)).performance


@pytest.mark.slow
def test_a_map_that_mends_the_labels_leaves_the_predictions_alone(cli, files):
    rows = SPOILT["swapped_labels"](table(1))
    rows.assign(predicted=np.array(TWO)[1 * (rows.prob_positive > 0.5)]).to_csv("b.csv")
    Path("mine/suite").mkdir(parents=True)
    advice = "label_map {negative: positive, positive: negative}"
    entry = f"{{path: b.csv, {advice.replace(' ', ': ', 1)}}}"
    Path("mine/suite/s.yaml").write_text(f"reference: a\nplatforms: {{a: a.csv, b: {entry}}}")
    assert f"{advice} in a suite" in cli(*RUN).text
    assert status_of(cli("--config-dir", "mine", "suite=s", "n_boot=64").report) == "pass"


@pytest.mark.filterwarnings("ignore:.*probability")
def test_a_support_vector_machines_own_predict_is_noticed():
    frames = {name: text_frame(400, seed) for seed, name in enumerate("ab")}
    train = text_frame(300, 2)
    rare = np.array(TWO)[1 * (train.text.str.contains("good") & (train.index % 3 == 0))]
    svc = SVC(probability=True, class_weight="balanced", random_state=0)
    model = make_pipeline(CountVectorizer(), svc).fit(train.text, rare)
    with pytest.raises(InputError, match=r"own predict differs.*as_given=\[other_predictions\]"):
        cpfe_ray.audit(frames, "a", model, n_boot=64)


def test_labels_of_another_definition_fail_and_are_not_called_swapped():
    reference, weak = simulate(4000, 2, 0.92), simulate(4000, 2, 0.4, seed=1)
    other = weak | {"y_true": 1 - weak["y_true"]}
    aucs = [roc_auc_score(side["y_true"], side["probs"][:, 1]) for side in (reference, other)]
    assert aucs == pytest.approx([0.82, 0.35], abs=0.015)
    report = audit(reference, other)
    assert status_of(report) == "fail"
    assert "may mean something else" in advice_of(report)["todo"]
    assert "swapped_labels" not in warnings_of(report, "b")


@pytest.mark.slow
def test_ordinary_platforms_are_not_refused():
    assert [seed for seed in range(60) if honest.doubts(seed)] == []


def test_old_labels_beside_changed_traffic_give_no_pass():
    labelled = table(1)
    assert (
        status_of(of(pd.concat([labelled, table(2).assign(label=None)]), unlabelled=True)) == "pass"
    )
    changed = pd.concat([labelled, table(2, 9000, 0.3).assign(label=None)])
    for frames, whose in (
        ({"a": table(0), "b": changed}, ""),
        ({"a": changed, "b": table(0)}, "on a, "),
    ):
        report = cpfe_ray.audit(frames, "a", n_boot=64, unlabelled=True)
        advice = advice_of(report)
        assert (status_of(report), advice["action"]) == ("inconclusive", "label")
        assert f"judged: {whose}the labelled rows are unlike the rest" in advice["observed"]
        assert advice["todo"].startswith("Label a fresh random sample")


def test_rows_labelled_by_what_the_model_flagged_give_no_pass_until_that_is_corrected():
    rows = table(1, 12_000)
    partly = rows.assign(label=rows.label.mask((rows.prob_positive < 0.5) & (rows.index % 4 == 0)))
    report = of(partly)
    assert status_of(report) == "inconclusive"
    assert "unlabelled=true" in advice_of(report)["todo"]
    assert status_of(of(partly, unlabelled=True)) == "pass"
    assert status_of(of(rows.assign(label=rows.label[:6000]))) == "pass"


@pytest.mark.slow
def test_an_unnamed_column_of_weights_and_a_file_in_two_forms_give_no_pass(cli, files):
    table(1).assign(weight=[1, 5] * 1500).to_csv("b.csv")
    Path("c").mkdir()
    table(2).to_csv("c/rows.csv")
    table(2).to_parquet("c/rows.parquet")
    run = "reference=a.csv", "platform=[b.csv,c]", "n_boot=64"
    for more, status in (
        ((), "inconclusive"),
        (["as_given=[unnamed_weights,copied_files]"], "pass"),
    ):
        report = cli(*run, *more).report
        assert [status_of(report, name) for name in "bc"] == [status] * 2
