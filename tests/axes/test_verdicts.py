import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from benchmarks import checks, verdicts
from tests.support import (
    RELEASED_GATES,
    audit,
    axes_of,
    from_confusion,
    simulate,
    status_of,
    stored,
)

GOOD = np.array([[950, 50], [50, 950]])


@given(
    st.integers(2, 4).flatmap(
        lambda k: st.lists(st.tuples(*[st.integers(0, 3000)] * 2), min_size=k, max_size=k)
    )
)
def test_a_perfect_classifier_never_fails_equity(sizes):
    a, b = np.array(sizes).T
    a[0] += 1
    b[-1] += 1
    report = audit(from_confusion(np.diag(a)), from_confusion(np.diag(b)), n_boot=2)
    assert axes_of(report)["equity"]["status"] != "fail"


def with_recalls(no, yes, positives=0.5, rows=5000):
    """A calibrated model."""
    sizes = np.array([[1 - positives], [positives]]) * rows
    counts = (np.array([[no, 1 - no], [1 - yes, yes]]) * sizes).round().astype(int)
    return from_confusion(counts, counts.trace() / counts.sum())


@pytest.mark.parametrize(
    ("reference", "platform", "status"),
    [
        (with_recalls(0.99, 0.99), with_recalls(0.99, 0.99, positives=0.3), "pass"),
        (with_recalls(0.91, 0.91), with_recalls(0.91, 0.91, positives=0.05), "pass"),
        (with_recalls(0.65, 0.95), with_recalls(0.97, 0.97), "pass"),
        (with_recalls(0.95, 0.65), with_recalls(0.97, 0.97), "pass"),
        (simulate(5000, 2, 0.49), simulate(5000, 2, 0.001, seed=1), "fail"),  # AUC 0.69 to 0.50
        (simulate(5000, 2, 1.66), simulate(5000, 2, 0.58, seed=1), "fail"),  # 88% right to 66%
    ],
)
def test_verdicts_follow_harm_and_ready_stays(reference, platform, status):
    report, released = audit(reference, platform), audit(reference, platform, **RELEASED_GATES)
    assert status_of(report) == status != status_of(released)
    assert (
        report.deployment_readiness()["b"]["ready"] == released.deployment_readiness()["b"]["ready"]
    )


@pytest.mark.parametrize(
    ("counts", "passed", "statuses", "effect"),
    [
        ([[1520, 80], [20, 380]], False, ["pass", "fail", "inconclusive"], "causes the gap"),
        ([[500, 0], [500, 1000]], True, ["fail", "pass", "inconclusive"], "hides a gap"),
    ],
)
def test_label_mix_under_each_rule(counts, passed, statuses, effect):
    for rule, status in zip(("adjusted", "raw", "both"), statuses, strict=True):
        report = audit(from_confusion(GOOD), from_confusion(counts), equity_on=rule)
        equity = axes_of(report)["equity"]
        assert (equity["pass"], equity["status"], equity["rows_needed"]) == (passed, status, None)
        assert f"Label mix {effect}" in equity["reason"]


def test_label_mix_is_not_blamed_on_noise():
    # Raw 0.39 / 0.5 and adjusted 1, but on a hundred rows.
    report = audit(from_confusion(GOOD), from_confusion([[59, 3], [2, 36]]))
    assert not axes_of(report)["equity"]["pass"]
    assert "Label mix" not in report._repr_html_()


def test_adjusted_values_against_weighted_rows():
    reference, platform = simulate(900, 3, 1.5, mix=[0.5, 0.3, 0.2]), simulate(800, 3, 1, seed=1)
    comparison = stored(audit(reference, platform), "b")["comparison"]
    y, predicted = platform["y_true"], platform["probs"].argmax(1)
    mix = np.bincount(reference["y_true"]) / 900
    weights = (mix / np.bincount(y))[y]
    before = f1_score(reference["y_true"], reference["probs"].argmax(1), average="macro")
    after = f1_score(y, predicted, average="macro", sample_weight=weights)
    assert comparison["adjusted_f1_drop"]["value"] == pytest.approx(before - after)
    rates = [each["of_truth"]["value"] for each in comparison["adjusted_rates"]]
    assert rates == pytest.approx(np.bincount(predicted, weights) / mix)


@pytest.mark.parametrize(
    ("found", "status"),
    [(830, "pass"), (820, "inconclusive"), (770, "inconclusive"), (750, "fail")],
)
def test_the_shown_interval_passes_and_the_joint_one_fails(found, status):
    def jeffreys(level):
        return stats.beta.interval(level, found + 0.5, 1000 - found + 0.5)

    shown, joint = jeffreys(0.95), jeffreys(1 - 0.05 / 8)
    assert ((shown[0] > 0.8), (joint[1] < 0.8)) == (status == "pass", status == "fail")
    platform = from_confusion([[950, 50], [1000 - found, found]])
    report = audit(from_confusion(GOOD), platform, recall_min={1: 0.8}, adjusted_f1_drop_max=None)
    assert axes_of(report)["discrimination"]["status"] == status
    assert axes_of(report)["discrimination"]["pass"]


def test_lost_precision_is_gated_only_on_request():
    sides = with_recalls(0.91, 0.91), with_recalls(0.91, 0.91, positives=0.05)
    assert status_of(audit(*sides, precision_min=0.5)) == "fail"
    assert status_of(audit(*sides, precision_min={"NO": 0.5}, classes=["no", "yes"])) == "pass"


def test_gates_choose_the_axes_that_decide():
    sides = from_confusion(GOOD), from_confusion(GOOD, confidence=0.6)
    gated, free = audit(*sides), audit(*sides, gates=["discrimination", "equity"])
    assert (status_of(gated), status_of(free)) == ("fail", "pass")
    assert axes_of(gated) == axes_of(free)
    assert not free.deployment_readiness()["b"]["ready"]


def test_a_gate_that_cannot_be_evaluated_is_no_pass():
    one_class = from_confusion([[950, 50], [0, 0]])
    for gates in (["discrimination"], ["discrimination", "calibration"]):
        assert status_of(audit(from_confusion(GOOD), one_class, gates=gates)) == "inconclusive"
    assert status_of(audit(from_confusion(GOOD), one_class, recall_min={0: 0.99})) == "fail"


def test_a_real_gap_fails():
    report = audit(from_confusion(GOOD), from_confusion([[990, 10], [500, 500]]))
    assert axes_of(report)["equity"]["status"] == "fail"


def test_the_rows_asked_for_would_settle_it():
    reference, few = from_confusion(GOOD * 20), np.array([[45, 5], [10, 40]])
    equity = axes_of(audit(reference, from_confusion(few)))["equity"]
    assert equity["status"] == "inconclusive"
    growth = equity["rows_needed"] / 100
    for factor, status in ((1.3, "pass"), (0.5, "inconclusive")):
        grown = from_confusion(few * round(growth * factor))
        assert axes_of(audit(reference, grown))["equity"]["status"] == status


def test_a_fall_in_f1_is_named_without_a_limit_and_fails_with_one():
    reference, platform = simulate(3000, 2, 2.5), from_confusion([[750, 250], [250, 750]], 0.75)
    report = audit(reference, platform, **RELEASED_GATES)
    assert report.deployment_readiness()["b"]["ready"]
    assert "macro F1 falls by 0.21" in stored(report, "b")["comparison"]["large_gaps"]
    limited = audit(reference, platform, f1_drop_max=0.1, tpr_gap_max=0.1)
    assert not limited.deployment_readiness()["b"]["ready"]
    for axis in ("discrimination", "equity"):
        assert axes_of(limited)[axis]["status"] == "fail"
        assert "set by the user" in axes_of(limited)[axis]["source"]
        assert "user" not in axes_of(report)[axis]["source"]


def test_significance_gates_nothing_and_a_rise_is_no_fault():
    better, worse = simulate(20_000, 2, 1.6), simulate(20_000, 2, 1.4, seed=1)
    verdict = audit(better, worse).deployment_readiness()["b"]
    assert verdict["axes"]["significance"]["status"] == "fail"
    assert (verdict["ready"], verdict["status"]) == (True, "pass")
    assert axes_of(audit(worse, better))["significance"]["status"] == "pass"


def test_an_ece_within_a_calibrated_models_noise_is_inconclusive():
    side = from_confusion([[5, 5], [5, 5]], confidence=0.65)
    calibration = axes_of(audit(side, side))["calibration"]
    assert (calibration["pass"], calibration["status"]) == (False, "inconclusive")
    assert "perfectly calibrated" in calibration["reason"]


@pytest.mark.parametrize(
    ("counts", "status"),
    [([[2, 1], [1, 2]], "inconclusive"), ([[0, 3], [3, 0]], "fail")],  # six sure answers, all wrong
)
def test_a_handful_of_rows_settles_calibration_only_where_no_chance_explains_it(counts, status):
    side = from_confusion(counts, confidence=0.999)
    calibration = axes_of(audit(simulate(100, 2, 1), side))["calibration"]
    assert (calibration["pass"], calibration["status"]) == (False, status)


def test_macro_f1_is_unsure_of_a_rare_class_that_was_never_missed():
    side = from_confusion([[9000, 100, 0], [100, 9000, 0], [0, 0, 2]])
    # Two examples allow a recall of a half, which would take over 0.1 from the mean.
    assert audit(side, side).performance["b"]["macro_f1_low"] < 0.9


@pytest.mark.parametrize("rows", [50, 1000])
def test_platforms_like_the_reference_rarely_fail(rows):
    assert verdicts.false_failures(rows, trials=4) == 0


@pytest.mark.parametrize("name", checks.CASES)
def test_on_its_limit_a_check_is_rarely_settled(name):
    # 5%, widened by the noise of so few trials; the benchmark runs many more.
    assert max(checks.CASES[name].error_rates(300, reports=20)) <= 0.1
