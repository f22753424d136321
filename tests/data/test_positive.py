"""A threshold and a single column of scores are never given to a class by its sort order."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import cpfe_ray
from cpfe_ray import InputError
from testkit.support import audit, score_frame, simulate, text_frame

SIDES = {name: simulate(600, 2, 1.5, seed) for seed, name in enumerate("ab")}


def frames(classes):
    return {name: score_frame(side, classes) for name, side in SIDES.items()}


def of(tables, **settings):
    return cpfe_ray.audit(tables, "a", n_boot=64, **settings)


def test_a_scikit_learn_models_threshold_needs_positive_where_its_class_sorts_first():
    tables = {name: text_frame(400, seed) for seed, name in enumerate("abc")}
    for table in tables.values():
        is_hate = table.text.str.contains("awful") ^ (table.index % 7 == 0)
        table["label"] = np.where(is_hate, "hate", "not_hate")
    train, b = tables.pop("c"), tables["b"]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(train.text, train.label)
    with pytest.raises(InputError, match="as in positive=hate"):
        of(tables, model=model, threshold=0.2)
    report = of(tables, model=model, threshold=0.2, positive="hate")
    expected = recall_score(b.label == "hate", model.predict_proba(b.text)[:, 0] >= 0.2)
    assert report.metrics()["b/recall/hate"] == pytest.approx(expected)
    assert "counts as hate where that class's probability is at least 0.2" in repr(report)


@pytest.mark.parametrize(
    "classes",
    [
        ["0", "1"],
        ["-1", "1"],
        ["False", "True"],
        ["no", "yes"],
        ["other", "Positive"],
        ["Non-Spam", "spam"],
        ["nohate", "HATE"],
        ["not toxic", "toxic"],
    ],
)
def test_an_obvious_class_takes_the_threshold_only_where_it_is_second(classes):
    report = of(frames(classes), threshold=0.3)
    assert (report.to_dict()["settings"]["positive"], report.to_dict()["warnings"]) == (
        classes[1],
        [],
    )
    with pytest.raises(InputError, match=f"as in positive={classes[1]}"):
        of(frames(classes[::-1]), threshold=0.3, classes=classes[::-1])


def test_without_an_obvious_class_the_order_counts_only_if_the_user_typed_it():
    tables = frames(["ham", "spam"])
    with pytest.raises(InputError, match="threshold could be for either class"):
        of(tables, threshold=0.3)
    one_column = {n: t[["label"]].assign(prob=t.prob_spam) for n, t in tables.items()}
    for report in (
        of(tables, threshold=0.3, classes=["ham", "spam"]),
        of(one_column, classes=["ham", "spam"]),
    ):
        (warning,) = report.to_dict()["warnings"]
        assert "The second class, spam," in warning["message"]
        assert "Set positive" in warning["message"]


@pytest.mark.parametrize("kind", ["prob", "logit"])
def test_a_single_column_is_the_positive_classs_wherever_that_stands(kind):
    tables = {
        name: pd.DataFrame({"label": np.array(["not_hate", "hate"])[side["y_true"]], kind: scores})
        for name, side in SIDES.items()
        for scores in [side["probs"][:, 1] if kind == "prob" else logit(side["probs"][:, 1])]
    }
    with pytest.raises(InputError, match="its one column of scores could be for either class"):
        of(tables, classes=["hate", "not_hate"])
    report = of(tables, classes=["hate", "not_hate"], positive="hate")
    expected = roc_auc_score(SIDES["b"]["y_true"], SIDES["b"]["probs"][:, 1])
    assert report.performance["b"]["macro_auc"] == pytest.approx(expected)
    assert report.rows().query("platform == 'b'").prob_hate.to_numpy() == pytest.approx(
        SIDES["b"]["probs"][:, 1]
    )
    again = of(tables, classes=["not_hate", "hate"], baseline=report).versus["b"]
    assert "same scores" in again["reason"]


@pytest.mark.slow
@given(st.integers(1, 99), st.sampled_from([0, 1]))
def test_a_probability_on_the_threshold_is_flagged_on_either_side(percent, positive):
    side = {
        "y_true": [positive, 1 - positive],
        "probs": [percent / 100, np.nextafter(percent / 100, 0)],
    }
    report = audit(side, side, threshold=percent / 100, positive=positive, n_boot=2)
    assert report.performance["b"]["accuracy"] == 1


def test_a_data_frames_columns_name_the_classes_for_the_protocol():
    side = SIDES["a"] | {"probs": pd.DataFrame(SIDES["a"]["probs"], columns=["hate", "not_hate"])}
    with pytest.raises(InputError, match="as in positive=hate"):
        audit(side, side, threshold=0.2)
    expected = recall_score(side["y_true"] == 0, side["probs"].hate >= 0.2)
    assert audit(side, side, threshold=0.2, positive="hate").metrics()["b/recall/0"] == expected


def test_numbered_columns_in_another_order_keep_their_classes():
    side = SIDES["a"] | {"probs": pd.DataFrame(SIDES["a"]["probs"])[[1, 0]]}
    expected = recall_score(side["y_true"], SIDES["a"]["probs"][:, 1] >= 0.1)
    assert audit(side, side, threshold=0.1, positive=1).metrics()["b/recall/1"] == expected


def test_a_positive_class_that_cannot_be_is_refused():
    three = simulate(50, 3, 1)
    with pytest.raises(InputError, match="positive needs two classes"):
        audit(three, three, positive=1)
    with pytest.raises(InputError, match=r"not one of the classes \(ham, spam\)"):
        of(frames(["ham", "spam"]), positive="junk")
    with pytest.raises(InputError, match="Leave positive out"):
        of(frames(["not_toxic", "toxic"]), head="toxic", positive="not_toxic")
