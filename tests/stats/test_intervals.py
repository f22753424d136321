import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import log_softmax
from sklearn.metrics import f1_score

from cpfe_ray.stats import intervals
from cpfe_ray.stats.rates import RECALL
from testkit.support import (
    audit,
    from_confusion,
    sample_of,
    simulate,
    status_of,
    stored,
    summary_of,
)


def test_a_proportions_interval_is_the_beta_posteriors():
    _, low, high, *_ = intervals.proportion(7, 50, intervals.critical_value(0.05))
    assert (low, high) == pytest.approx(stats.beta(7.5, 43.5).interval(0.95))


def test_a_plain_samples_accuracy_gets_jeffreys_interval_with_students_t():
    found = summary_of(sample_of(from_confusion([[18, 2], [2, 18]]))).rates.accuracy.interval(
        1.959964
    )
    # The unbiased variance is that of 39 trials, and t has 39 degrees of freedom.
    level = 1 - 2 * stats.norm.sf(stats.t.isf(0.025, 39))
    _, high = stats.beta(0.9 * 39 + 0.5, 0.1 * 39 + 0.5).interval(level)
    assert found[:3] == pytest.approx((0.9, stats.beta(35.6, 4.4).interval(level)[0], high))


def test_a_sample_without_errors_gets_wilsons_interval():
    found = summary_of(sample_of(from_confusion([[99, 0], [0, 99]]))).rates.accuracy.interval(
        1.959964
    )
    assert found[1:3] == pytest.approx(
        tuple(stats.binomtest(198, 198).proportion_ci(0.95, "wilson"))
    )


@pytest.mark.parametrize("examples", [1, 2, 5])
def test_a_class_that_was_always_missed_gets_the_exact_bound(examples):
    rates = summary_of(sample_of(from_confusion([[90, 10], [examples, 0]]))).rates
    exact = stats.binomtest(0, examples).proportion_ci(0.95, "exact").high
    assert rates.by_class(RECALL)[1].interval(1.959964).high == pytest.approx(exact)


def test_one_missed_example_fails_no_floor_on_recall():
    reference = from_confusion(np.diag([190, 190, 190]) + 5)
    platform = from_confusion([[190, 10, 0], [10, 190, 0], [1, 0, 0]])
    assert status_of(audit(reference, platform, recall_min={2: 0.9})) == "inconclusive"


def test_a_reweighted_rate_is_as_lopsided_as_the_recall_that_it_rests_on():
    rates = summary_of(sample_of(from_confusion([[160, 0], [5, 35]]))).rates
    found = rates.prediction_rates_at(np.array([0.5, 0.5]))[1].interval(1.959964)
    # No other text is flagged, so the rate is half the recall. A symmetric interval ends at 0.385.
    assert found.low == pytest.approx(stats.beta(35.5, 5.5).ppf(0.025) / 2, abs=0.003)


def test_folding_keeps_equality_inside():
    assert intervals.folded(intervals.Interval(0.02, -0.05, 0.04))[:3] == (0.02, 0, 0.05)
    assert intervals.folded(intervals.Interval(-0.2, -0.3, -0.1))[:3] == (0.2, 0.1, 0.3)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [[0, 1, 2], [1]])
def test_f1s_closed_form_agrees_with_resampling_rows(classes):
    confusion = np.array([[700, 60, 40], [50, 200, 30], [40, 20, 60]])
    true, predicted = np.divmod(np.arange(9), 3)
    draws = np.random.default_rng(0).multinomial(1200, confusion.ravel() / 1200, 600)
    f1s = [
        f1_score(true, predicted, labels=classes, average="macro", sample_weight=d) for d in draws
    ]
    rates = summary_of(sample_of(from_confusion(confusion))).rates
    _, low, high, *_ = rates.macro_f1(np.array(classes)).interval(1.0)
    assert (high - low) / 2 == pytest.approx(np.std(f1s), rel=0.08)


def test_temperature_minimises_the_log_loss_and_changes_no_verdict():
    side = simulate(20_000, 3, 1.2)
    hot = {"y_true": side["y_true"], "logits": 4 * np.log(side["probs"])}

    def loss(temperature):
        scaled = log_softmax(hot["logits"] / temperature, axis=1)
        return -scaled[np.arange(20_000), side["y_true"]].mean()

    report = audit(side, hot)
    result = stored(report, "b")["recalibration"]
    best = optimize.minimize_scalar(loss, bounds=(0.1, 20)).x
    assert result["temperature"] == pytest.approx(best, rel=0.04)
    assert result["ece_after"] < 0.02 < 0.15 < result["ece_before"]
    assert result["n_fitted"] + result["n_judged"] == 20_000
    assert report.deployment_readiness()["b"]["axes"]["calibration"]["status"] == "fail"
