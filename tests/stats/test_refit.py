"""The refit and the threshold, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score

from cpfe_ray import InputError
from cpfe_ray.stats import temperature
from testkit.support import audit, from_confusion, simulate


def distorted(side, sharpness, shift):
    return {"y_true": side["y_true"], "logits": sharpness * np.log(side["probs"]) + shift}


def test_two_classes_are_a_logistic_regression():
    side = distorted(simulate(4000, 2, 1.5, seed=1), 3, [0, -4])
    fix = audit(simulate(4000, 2, 1.5), side).fixes["b"]
    x, y = np.diff(side["logits"]), side["y_true"]
    model = LogisticRegression(C=1e9, tol=1e-8).fit(x, y)
    assert fix["temperature"] == pytest.approx(1 / model.coef_[0, 0], rel=1e-3)
    assert fix["bias"] == pytest.approx([0, model.intercept_[0]], rel=1e-3)
    assert fix["accuracy"] == pytest.approx(cross_val_score(model, x, y).mean(), abs=0.005)
    assert (fix["ece"] < 0.03, fix["status"]) == (True, "pass")


@pytest.mark.parametrize("sharpness", [0.05, 1, 40])
def test_many_classes_minimise_the_log_loss(sharpness):
    side = distorted(simulate(2000, 4, 1.5), sharpness, sharpness * np.array([0, 1, -1, 2]))

    def loss(fit):
        scaled = side["logits"] / sharpness * fit[0] + np.append(0, fit[1:])
        return -log_softmax(scaled, axis=1)[np.arange(2000), side["y_true"]].mean()

    best, fix = minimize(loss, [1, 0, 0, 0]).x, audit(side, side).fixes["b"]
    assert [sharpness / fix["temperature"], *fix["bias"][1:]] == pytest.approx(best, abs=0.01)


def test_the_gain_is_judged_on_rows_that_the_fit_did_not_see():
    side = simulate(400, 40, 1.0)
    fix = audit(side, side).fixes["b"]
    refitted = softmax(np.log(side["probs"]) / fix["temperature"] + fix["bias"], axis=1)
    assert fix["accuracy"] < (refitted.argmax(1) == side["y_true"]).mean() - 0.01


def test_a_large_platform_is_fitted_on_a_sample_and_judged_whole(monkeypatch):
    monkeypatch.setattr(temperature, "_MAX_CELLS", 0)
    side = simulate(200_000, 2, 1.5)
    fix = audit(side, distorted(side, 2, [0, 2]), n_boot=2).fixes["b"]
    assert (fix["temperature"], fix["bias"][1]) == pytest.approx((2, -1), abs=0.1)
    assert fix["accuracy"] == pytest.approx(
        (side["probs"].argmax(1) == side["y_true"]).mean(), abs=1e-3
    )


@pytest.mark.parametrize("counts", [[[5, 1], [1, 5]], [[90, 10], [0, 0]], [[10, 90], [90, 10]]])
def test_without_a_fit_there_is_a_reason(counts):
    fix = audit(simulate(100, 2, 1), from_confusion(counts), as_given="swapped_labels").fixes["b"]
    assert fix.pop("reason")
    assert set(fix.values()) == {None}


@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_a_threshold_moves_decisions_and_not_auc_or_ece(kind):
    drawn = simulate(1000, 2, 1.5)
    side = drawn if kind == "probs" else distorted(drawn, 1, 0)
    report, plain = audit(side, side, threshold=0.8), audit(side, side).performance["b"]
    y, predicted, found = drawn["y_true"], drawn["probs"][:, 1] >= 0.8, report.performance["b"]
    assert found["accuracy"] == (y == predicted).mean()
    assert found["macro_f1"] == pytest.approx(f1_score(y, predicted, average="macro"))
    for key in ("macro_auc", "ece", "ece_high", "ece_after_scaling"):
        assert found[key] == plain[key]
    assert (report.rows().query("platform == 'b'").predicted == "1").tolist() == predicted.tolist()


def test_a_probability_on_the_threshold_is_the_second_class():
    side = {"y_true": [0, 1], "probs": [0.29, 0.3]}
    assert audit(side, side, threshold=0.3).performance["b"]["accuracy"] == 1
    with pytest.raises(InputError, match="threshold needs two classes"):
        audit(simulate(50, 3, 1), simulate(50, 3, 1), threshold=0.3)
