import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import log_softmax
from sklearn.metrics import f1_score

from cpfe_ray.stats import intervals, rates
from tests.support import audit, simulate, stored


def test_a_proportions_interval_is_the_beta_posteriors():
    _, low, high, *_ = intervals.proportion(7, 50, intervals.critical_value(0.05))
    assert (low, high) == pytest.approx(stats.beta(7.5, 43.5).interval(0.95))


def test_a_binomial_error_gives_wilsons_interval():
    _, low, high, *_ = intervals.bounded(0.9, (0.9 * 0.1 / 40) ** 0.5, 40, 1.959964)
    assert (low, high) == pytest.approx(
        tuple(stats.binomtest(36, 40).proportion_ci(0.95, "wilson"))
    )


def test_folding_keeps_equality_inside():
    assert intervals.folded(intervals.Interval(0.02, -0.05, 0.04))[:3] == (0.02, 0, 0.05)
    assert intervals.folded(intervals.Interval(-0.2, -0.3, -0.1))[:3] == (0.2, 0.1, 0.3)


@pytest.mark.parametrize("classes", [[0, 1, 2], [1]])
def test_f1s_closed_form_agrees_with_resampling_rows(classes):
    confusion = np.array([[700, 60, 40], [50, 200, 30], [40, 20, 60]])
    true, predicted = np.divmod(np.arange(9), 3)
    draws = np.random.default_rng(0).multinomial(1200, confusion.ravel() / 1200, 600)
    f1s = [
        f1_score(true, predicted, labels=classes, average="macro", sample_weight=d) for d in draws
    ]
    _, low, high, *_ = rates.Rates(confusion).f1(np.array(classes), 1.0)
    assert (high - low) / 2 == pytest.approx(np.std(f1s), rel=0.08)


def test_temperature_minimises_the_log_loss_and_changes_no_verdict():
    side = simulate(20_000, 3, 1.2)
    hot = {"y_true": side["y_true"], "logits": 4 * np.log(side["probs"])}

    def loss(temperature):
        scaled = log_softmax(hot["logits"] / temperature, axis=1)
        return -scaled[np.arange(20_000), side["y_true"]].mean()

    report = audit(side, hot)
    result = stored(report, "b")["performance"]["recalibration"]
    best = optimize.minimize_scalar(loss, bounds=(0.1, 20)).x
    assert result["temperature"] == pytest.approx(best, rel=0.04)
    assert result["ece_after"] < 0.02 < 0.15 < result["ece_before"]
    assert result["n_fitted"] + result["n_judged"] == 20_000
    assert report.deployment_readiness()["b"]["axes"]["calibration"]["status"] == "fail"
