"""Published tables, other tools' exports, and values computed independently of this project."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from testkit.support import DISTILBERT, advice_of, axes_of, status_of, stored
from testkit.word_models import Words, log_odds


def assert_matches(report, name, expected, tolerance, error_tolerance):
    found = report.performance[name]
    for key in {"n", "accuracy", "macro_auc", "macro_f1", "ece"} & set(expected):
        assert found[key] == pytest.approx(expected[key], abs=tolerance), key
    assert found["macro_auc_se"] == pytest.approx(expected["macro_auc_se"], rel=error_tolerance)


def assert_equity(report, name, expected, tolerance):
    for key, values in expected.items():
        assert list(report.equity[name][key].values()) == pytest.approx(values, abs=tolerance)


@pytest.mark.parametrize("model", ["bert", "roberta"])
def test_the_study(cli, public_data, model):
    folder = public_data / "study"
    expected = json.loads((folder / "expected.json").read_text())["models"][model]
    files = f"reference={folder}/{model}/reddit.csv", f"platform={folder}/{model}/twitter.csv"
    report = cli(*files).report
    for name in ("reddit", "twitter"):
        assert_matches(report, name, expected["computed"][name], 1e-5, 0.06)
        assert_matches(report, name, expected["published"][name], 5.1e-5, 0.08)
        interval = [report.performance[name][end] for end in ("ece_low", "ece_high")]
        assert interval == pytest.approx(expected["published"][name]["ece_interval"], abs=0.004)
    assert_equity(report, "twitter", expected["computed"]["equity"], 1e-5)
    assert report.significance["twitter"]["z"] == pytest.approx(
        expected["published"]["z"], rel=0.08
    )
    statuses = [
        axes_of(report, "twitter")[a]["status"] for a in ("discrimination", "calibration", "equity")
    ]
    assert statuses == ["pass", "fail", "fail"]
    assert report.performance["twitter"]["ece_after_scaling"] < 0.06
    table = pd.read_csv(folder / model / "twitter.csv")
    logits = table.filter(like="logit_").to_numpy()

    def log_loss(temperature):
        return -log_softmax(logits / temperature, axis=1)[table.index, table.label].mean()

    best = minimize_scalar(log_loss, bounds=(0.1, 20)).x  # the report fits on half of the rows
    assert report.performance["twitter"]["temperature"] == pytest.approx(best, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_roberta_against_bert(cli, public_data, tmp_path, is_shuffled):
    for seed, file in enumerate(sorted(public_data.glob("study/*/*.csv"))):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        table = pd.read_csv(file, dtype=str)
        table = table.sample(frac=1, random_state=seed) if is_shuffled else table
        table.to_csv(f"{file.parent.name}/{file.name}", index_label="key")
    files = "reference='${name}/reddit.csv'", "platform='${name}/twitter.csv'"
    ids = ["columns.id=key"] * is_shuffled
    versus = cli("-m", "name=bert,roberta", "baseline=bert", "n_boot=2", *files, *ids).report.versus
    for name, delta, se in (("reddit", -0.007343, 0.008455), ("twitter", 0.007305, 0.006460)):
        assert versus[name]["matched_by"] == ("id" if is_shuffled else "position")
        assert versus[name]["macro_auc"]["delta"] == pytest.approx(delta, abs=1e-5)
        assert versus[name]["macro_auc"]["se"] == pytest.approx(se, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "classes", "expected", "phrase"),
    [
        ("classlabel.parquet", 3, [(600, 0.6656)], ""),
        ("classlabel_two_of_three.parquet", 3, [(194, 0.9640)], ""),
        ("partitioned", 3, [(300, 0.6044), (1500, 0.9652)], "shop"),
        ("partitioned/*", 3, [(300, 0.6044), (1500, 0.9652)], "chat  "),
        ("partitioned_by_label", 3, [(1800, 0.9365)], ""),
        ("delta_table", 3, None, "Delta format"),
        ("hub_splits", 3, None, "hub_splits/data/test-00000-of-00001.parquet"),
        ("hub_splits/data/test-*", 3, [(300, 0.6685)], ""),
        ("sorted_scores.jsonl", 3, [(300, 0.9630)], ""),
        ("pipeline_scores.jsonl", 2, [(150, 0.9406)], ""),
        ("pipeline_scores_table.parquet", 2, [(150, 0.9406)], ""),
        ("over_one.csv", 2, [(100, 1.0)], ""),
        ("packed.csv.bz2", 3, [(150, 0.9356)], ""),
        ("packed_lines.jsonl.zst", 3, [(150, 0.9356)], ""),
        ("rejected_answers.jsonl", 2, None, 'The "answer" column'),
        ("judge_logprobs.csv", 2, [(300, 0.9625)], ""),
        ("judge_probs.csv", 2, None, "logprob_<class>"),
        ("log_probability.csv", 2, None, "as_given=[misnamed_scores]"),
        ("own_predictions.csv", 2, None, "threshold=0.1 "),
        ("own_score_name.csv", 2, None, "columns.prob"),
        ("nested_annotations.json", 2, None, "The export is nested (in data, annotations)"),
        ("zipped.csv.zip", 3, None, "Unpack it"),
        ("row_names.tsv", 3, None, "row names"),
        ("fraction_labels.csv", 2, None, "shares of raters"),
    ],
)
def test_other_tools_exports(cli, public_data, platform, classes, expected, phrase):
    folder = public_data / "exports"
    files = f"reference={folder}/reference{classes}.csv", f"platform={folder}/{platform}"
    outcome = cli(*files, "n_boot=20")
    if expected is None:
        outcome.assert_refused(phrase)
    else:
        assert (outcome.code, phrase in outcome.text) == (0, True)
        _, *rows = outcome.report.performance.values()
        assert [(row["n"], round(row["macro_auc"], 4)) for row in rows] == expected


def test_an_export_with_repeated_rows_is_grouped_by_its_texts(cli, public_data):
    folder = public_data / "exports"
    files = f"reference={folder}/reference3.csv", f"platform={folder}/repeated_rows.csv"
    outcome = cli(*files, "n_boot=20")
    assert "240 of 300 texts repeat" in outcome.text
    assert stored(outcome.report, "repeated_rows")["sampling"]["groups"] == 300 - 240


@pytest.mark.parametrize(
    ("platform", "setting", "key", "expected"),
    [
        ("hub_splits", "as_given=[training_rows]", "macro_auc", 0.9773),
        ("own_predictions.csv", "threshold=0.1", "recall/positive", 0.9876),
        ("own_score_name.csv", "columns.prob=y_pred_proba", "macro_auc", 0.9625),
    ],
)
def test_exports_that_need_a_setting(cli, public_data, platform, setting, key, expected):
    folder, classes = public_data / "exports", 3 if platform == "hub_splits" else 2
    files = f"reference={folder}/reference{classes}.csv", f"platform={folder}/{platform}"
    assert cli(*files, "n_boot=20").code == 2
    metrics = cli(*files, "n_boot=20", setting).report.metrics()
    assert round(metrics[f"{platform.removesuffix('.csv')}/{key}"], 4) == expected


def test_no_platform_of_the_abuse_data_is_in_doubt(cli, public_data):
    folder = public_data / "abuse"
    outcome = cli(f"reference={folder}/social.csv", f"platform={folder}/*.csv", "head=toxic")
    assert (outcome.code, "as_given" in outcome.text) == (0, False)
    assert [status_of(outcome.report, name) for name in ("chatbot", "hatecheck")] == [
        "pass",
        "fail",
    ]
    assert stored(outcome.report, "chatbot")["sampling"]["groups"] == 2780
    metrics = outcome.report.metrics()
    keys = {"n": "n", "auc": "macro_auc", "recall": "recall/toxic", "precision": "precision/toxic"}
    for name, expected in json.loads((folder / "expected.json").read_text())["platforms"].items():
        for theirs, ours in keys.items():
            assert metrics[f"{name}/{ours}"] == pytest.approx(expected[theirs], abs=1e-4), ours
        assert metrics[f"{name}/fpr/toxic"] == pytest.approx(expected["fpr"], abs=1e-4)
    equity = [
        axes_of(outcome.report, name)["equity"]["status"] for name in ("chatbot", "hatecheck")
    ]
    assert equity == ["pass", "fail"]
    said = "It wrongly flags 56% of not_toxic texts (social: 3.6%). Its confidence is 19 points too"
    assert said in outcome.text


def test_who_is_harmed_on_hatecheck(cli, public_data):
    folder = public_data / "abuse"
    files = f"reference={folder}/social.csv", f"platform={folder}/hatecheck.csv"
    outcome = cli(*files, "head=toxic", "slices=[target]")
    found = outcome.report.slices().query("`class` == 'toxic'").set_index("value")
    by_target = json.loads((folder / "expected.json").read_text())["hatecheck_by_target"]
    for target, expected in by_target.items():
        del expected["flagged_share"]
        assert found.loc[target, list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)
    table = pd.read_csv(folder / "hatecheck.csv").dropna(subset="target")
    theirs = MetricFrame(
        metrics={"recall": true_positive_rate, "fpr": false_positive_rate},
        y_true=table.label == "toxic",
        y_pred=table.logit_toxic > 0,
        sensitive_features=table.target,
    ).by_group
    np.testing.assert_allclose(found.loc[theirs.index, ["recall", "fpr"]], theirs)
    assert found.query("status == 'fail'").index.tolist() == ["immigrants"]
    assert set(found.status[["black people", "gay people"]]) == {"inconclusive"}
    assert (
        'Where target is "immigrants", it finds 51% of toxic texts (the rest: 80%).' in outcome.text
    )
    assert outcome.report.weak_spots().query("label == 'toxic'").value.iloc[0] == "immigrants"


def test_the_thresholds_for_the_abuse_data(cli, public_data):
    folder = public_data / "abuse"
    files = f"reference={folder}/social.csv", f"platform={folder}/*.csv", "columns.group=false"
    outcome = cli(*files, "head=toxic", "fpr_max=0.02", "review_share=0.1")
    for name, expected in json.loads((folder / "expected.json").read_text())["platforms"].items():
        wanted = expected["policy"] | {"threshold": expected["policy"]["threshold_just_above"]}
        for key in ("threshold", "fpr", "recall", "recall_with_review"):
            assert outcome.report.policy[name][key] == pytest.approx(wanted[key], abs=1e-4), key
    actions = [advice_of(outcome.report, name)["action"] for name in ("chatbot", "hatecheck")]
    assert actions == ["threshold", "retrain"]
    assert "at most 2.0% of not_toxic texts, it would find 3.5% of toxic texts." in outcome.text


@pytest.mark.parametrize("platform", ["label_lists.jsonl", "saved_to_disk"])
def test_other_tools_exports_of_texts(run_job, public_data, platform):
    folder = public_data / "exports"
    files = {"reference": f"{folder}/reference_texts.csv", "platform": f"{folder}/{platform}"}
    rows = run_job(Words(), **files).rows().query("platform != 'reference_texts'")
    # Both exports hold these texts and labels, in this order.
    table = pd.read_json(folder / "label_lists.jsonl", lines=True).explode("label")
    assert rows.label.tolist() == table.label.tolist()
    assert rows.prob_positive.tolist() == pytest.approx(expit(table.text.map(log_odds)).tolist())


def test_a_pretrained_model_on_five_platforms(cli, public_data, shared_ray):
    folder = public_data / "sentiment"
    files = f"reference={folder}/movies.csv", f"platform={folder}/*.csv"
    report = cli(f"model={DISTILBERT}", *files, "cluster=embedded").report
    for name, expected in json.loads((folder / "expected.json").read_text())["platforms"].items():
        assert_matches(report, name, expected, 1e-4, 0.06)
        for index, label in enumerate(report.classes):
            tokens = report.attribution[name]["top_tokens"][index]
            # The tweets' links and handles read url_removed and @anonymous.
            private = {"removed", "anonymous", "@", "_"}
            wanted = ["(hidden)" if t in private else t for t in expected["top_tokens"][label]]
            assert sorted(tokens) == sorted(wanted)
        if name != "movies":
            assert_equity(report, name, expected["equity"], 1e-4)
            jaccards = list(report.attribution[name]["jaccard"].values())
            assert jaccards == pytest.approx(expected["jaccard"], abs=1e-5)
    # The ECE's limit is 0.10, and its error about 0.01. It is 0.06, 0.06, 0.20 and 0.13 here; the
    # last is within the 3.2 errors of a joint interval over 32 values.
    statuses = [status_of(report, name) for name in ("amazon", "yelp", "tweets", "news")]
    assert statuses == ["pass", "pass", "fail", "inconclusive"]
    assert [each["doubts"] for each in report.to_dict()["platforms"]] == [[]] * 5
    assert report.weak_spots().query("platform == 'tweets'").value.iloc[0] == "link"
    tweets = advice_of(report, "tweets")
    assert tweets["observed"].startswith("It finds 69% of positive texts (movies: 93%).")
    assert tweets["action"] == "refit"
    # For two classes, a temperature and a bias are a logistic regression on the log-odds.
    rows = report.rows().query("platform == 'tweets'")
    margins = (rows.logit_positive - rows.logit_negative).to_frame()
    labels = rows.label.to_numpy(str)
    refitted = np.mean(cross_val_predict(LogisticRegression(C=1e6), margins, labels) == labels)
    assert report.fixes["tweets"]["accuracy"] == pytest.approx(refitted, abs=0.005)
    assert report.fixes["tweets"]["ece"] == pytest.approx(0.031, abs=0.01)
    assert axes_of(report, "amazon")["attribution"]["status"] == "fail"
    assert (
        status_of(cli(f"model={DISTILBERT}", *files, "jaccard_min=0.2").report, "amazon") == "fail"
    )
    assert report.attribution["amazon"]["baseline"] == pytest.approx({0: 0.36, 1: 0.42}, abs=0.06)


@pytest.mark.parametrize(
    ("reference", "platform", "count"),
    [
        ("{0}/study/bert/reddit.csv", "study/bert/twitter.csv", 2),
        ("{0}/study/roberta/reddit.csv", "study/roberta/twitter.csv", 2),
        ("indonesian", "languages/indonesian_only.csv", 12),
        ("indonesian", "languages/all_languages.csv", 12),
    ],
)
def test_no_honest_platform_needs_as_given(cli, public_data, reference, platform, count):
    files = f"reference={reference.format(public_data)}", f"platform={public_data}/{platform}"
    report = cli(*files, "n_boot=16").report.to_dict()
    assert [each["doubts"] for each in report["platforms"]] == [[]] * count
