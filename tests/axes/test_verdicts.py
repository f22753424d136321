import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import verdicts
from tests.support import audit, axes_of, from_confusion, simulate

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


def test_label_mix_that_causes_a_gap():
    report = audit(from_confusion(GOOD), from_confusion([[1520, 80], [20, 380]]))
    assert report.equity["b"]["disparate_impact"][1] == pytest.approx(0.23 / 0.5)
    assert report.equity["b"]["disparate_impact_adjusted"][1] == pytest.approx(1)
    equity = axes_of(report)["equity"]
    assert (equity["pass"], equity["status"], equity["rows_needed"]) == (
        False,
        "inconclusive",
        None,
    )
    assert equity["value"] == {"violations": [0, 1], "severe": [1]}
    assert "label mix causes the gap" in equity["reason"]
    assert "In prediction rates, label mix causes the gap on b," in report._repr_html_()


def test_label_mix_that_hides_a_gap():
    equity = axes_of(audit(from_confusion(GOOD), from_confusion([[500, 0], [500, 1000]])))["equity"]
    assert (equity["pass"], equity["status"]) == (True, "inconclusive")
    assert "label mix hides a gap" in equity["reason"]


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
    report = audit(reference, platform)
    assert report.deployment_readiness()["b"]["ready"]
    assert any("macro F1 falls by 0.21" in finding for finding in report.to_dict()["findings"])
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


def test_a_handful_of_rows_settles_no_calibration():
    side = from_confusion([[0, 3], [3, 0]], confidence=0.999)
    calibration = axes_of(audit(side, side))["calibration"]
    assert (calibration["pass"], calibration["status"]) == (False, "inconclusive")


def test_macro_f1_is_unsure_of_a_rare_class_that_was_never_missed():
    side = from_confusion([[9000, 100, 0], [100, 9000, 0], [0, 0, 2]])
    # Two examples allow a recall of a half, which would take over 0.1 from the mean.
    assert audit(side, side).performance["b"]["macro_f1_low"] < 0.9


def test_the_findings_say_when_more_rows_would_settle_a_failure():
    side = from_confusion([[39, 11], [11, 39]], confidence=0.9)  # ECE 0.12, just over the limit
    assert "likely as a fail" in audit(side, side).to_dict()["findings"][-1]


def test_the_findings_ask_for_the_rows_that_settle_every_open_axis():
    report = audit(simulate(20_000, 2, 1.5), simulate(150, 2, 1.5, seed=1))
    assert report.deployment_readiness()["b"]["ready"]
    needed = [axes_of(report)[axis]["rows_needed"] for axis in ("calibration", "equity")]
    assert min(needed) < max(needed)
    assert f"b (about {max(needed):,} in all, likely as a pass)" in report.to_dict()["findings"][-1]


@pytest.mark.parametrize("rows", [100, 250, 1000, 3000])
def test_a_platform_drawn_from_the_reference_rarely_fails(rows):
    assert verdicts.false_failures(verdicts.UNBALANCED.draw(6000, 0), rows, trials=30) <= 0.05


def test_many_balanced_rows_pass():
    assert verdicts.passes(verdicts.BALANCED.draw(20_000, 0), 20_000, trials=3) >= 0.9


@pytest.mark.parametrize("rows", [50, 100])
def test_a_calibrated_model_rarely_fails_calibration(rows):
    assert verdicts.false_miscalibration(rows, trials=30) <= 0.05


def test_intervals_cover_the_truth():
    # 93-97%, widened by the noise of so few trials; the benchmark runs many more.
    for name, share in verdicts.coverage(trials=500).items():
        assert 0.915 <= share <= 0.985, name
