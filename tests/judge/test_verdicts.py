import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score

from cpfe_ray import CPFEProtocol
from simulations import checks, verdicts
from testkit.support import (
    STUDY_GATES,
    audit,
    axes_of,
    from_confusion,
    simulate,
    status_of,
    stored,
)

GOOD = np.array([[950, 50], [50, 950]])


def class_sizes(least):
    """For each of 2 to 4 classes, its examples on the reference and on the platform."""
    return st.lists(st.tuples(*[st.integers(least, 3000)] * 2), min_size=2, max_size=4)


@pytest.mark.slow
@given(class_sizes(least=0))
def test_a_perfect_classifier_never_fails_equity(sizes):
    a, b = np.array(sizes).T
    a[0] += 1
    b[-1] += 1
    report = audit(from_confusion(np.diag(a)), from_confusion(np.diag(b)), n_boot=2)
    may_be_absent = (b == 0) & (len(b) > 2) & (b.sum() >= 100)
    is_rare = (np.minimum(a, b) < 10) & ~may_be_absent
    possible = {"inconclusive"} if is_rare.any() and len(b) <= 5 else {"inconclusive", "pass"}
    assert axes_of(report)["equity"]["status"] in possible


@pytest.mark.slow
@given(class_sizes(least=1000))
def test_a_perfect_classifier_passes_equity_at_any_mix_once_rows_are_many(sizes):
    a, b = np.array(sizes).T
    report = audit(from_confusion(np.diag(a)), from_confusion(np.diag(b)), n_boot=2)
    shares = np.array([a / a.sum(), b / b.sum()])
    raw, equity = shares.min(axis=0) / shares.max(axis=0), report.equity["b"]
    assert list(equity["disparate_impact"].values()) == pytest.approx(raw)
    assert list(equity["disparate_impact_adjusted"].values()) == pytest.approx([1] * len(a))
    assert axes_of(report)["equity"]["status"] == "pass"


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
    report, released = audit(reference, platform), audit(reference, platform, **STUDY_GATES)
    assert status_of(report) == status != status_of(released)
    assert (
        report.deployment_readiness()["b"]["ready"] == released.deployment_readiness()["b"]["ready"]
    )


@pytest.mark.parametrize(
    ("counts", "passed", "statuses"),
    [
        ([[1520, 80], [20, 380]], False, ["pass", "fail"]),
        ([[500, 0], [500, 1000]], True, ["fail", "pass"]),
    ],
)
def test_label_mix_under_each_rule(counts, passed, statuses):
    for rule, status in zip(("adjusted", "raw"), statuses, strict=True):
        report = audit(from_confusion(GOOD), from_confusion(counts), equity_on=rule)
        equity = axes_of(report)["equity"]
        assert (equity["pass"], equity["status"], equity["rows_needed"]) == (passed, status, None)


def test_only_many_rows_tell_a_raw_impact_from_its_limit():
    # The raw DI is 0.39 / 0.5 and the adjusted one 1. Only many rows can tell 0.78 from 0.8.
    counts = np.array([[59, 3], [2, 36]])
    few = audit(from_confusion(GOOD), from_confusion(counts), equity_on="raw")
    many = audit(
        from_confusion(GOOD * 50), from_confusion(counts * 1000), n_boot=2, equity_on="raw"
    )
    for report in (few, many):
        assert report.equity["b"]["disparate_impact"][1] == pytest.approx(0.78)
        assert not axes_of(report)["equity"]["pass"]
    assert [axes_of(each)["equity"]["status"] for each in (few, many)] == ["inconclusive", "fail"]


def test_adjusted_values_against_weighted_rows():
    reference, platform = simulate(900, 3, 1.5, mix=[0.5, 0.3, 0.2]), simulate(800, 3, 1, seed=1)
    comparison = stored(audit(reference, platform), "b")
    y, predicted = platform["y_true"], platform["probs"].argmax(1)
    mix = np.bincount(reference["y_true"]) / 900
    weights = (mix / np.bincount(y))[y]
    before = f1_score(reference["y_true"], reference["probs"].argmax(1), average="macro")
    after = f1_score(y, predicted, average="macro", sample_weight=weights)
    assert comparison["estimates"]["adjusted_f1_drop"]["value"] == pytest.approx(before - after)
    theirs = reference["y_true"], reference["probs"].argmax(1)
    for name, score in (("precision", precision_score), ("recall", recall_score)):
        ratios = score(y, predicted, average=None, sample_weight=weights) / score(
            *theirs, average=None
        )
        found = [each["value"] for each in comparison["by_class"][f"{name}_ratio"]]
        assert found == pytest.approx(ratios)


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
    # Of 2,000 rows it answers 1,490 and 510, where on the reference it answers 1,000 of each.
    impacts = report.equity["b"]["disparate_impact_adjusted"]
    assert impacts == pytest.approx({0: 1000 / 1490, 1: 510 / 1000})
    assert axes_of(report)["equity"]["status"] == "fail"


def test_the_rows_asked_for_would_settle_it():
    reference, few = from_confusion(GOOD * 20), np.array([[49, 1], [8, 42]])
    equity = axes_of(audit(reference, from_confusion(few)))["equity"]
    assert equity["status"] == "inconclusive"
    # Its recall of 0.84 must be shown to exceed 0.8 × 0.95, and shrinks as its interval does now.
    low = stats.beta.ppf(0.025, 42.5, 8.5)
    by_hand = 100 * (np.log(0.84 / low) / np.log(0.84 / 0.76)) ** 2
    assert equity["rows_needed"] == pytest.approx(by_hand, rel=0.3)
    growth = equity["rows_needed"] / 100
    for factor, status in ((1.3, "pass"), (0.5, "inconclusive")):
        grown = from_confusion(few * int(growth * factor))
        assert axes_of(audit(reference, grown))["equity"]["status"] == status


def test_a_fall_in_f1_is_named_without_a_limit_and_fails_with_one():
    reference, platform = simulate(3000, 2, 2.5), from_confusion([[750, 250], [250, 750]], 0.75)
    report = audit(reference, platform, **STUDY_GATES)
    assert report.deployment_readiness()["b"]["ready"]
    assert stored(report, "b")["estimates"]["f1_drop"]["value"] == pytest.approx(0.21, abs=0.005)
    assert "It finds 75% of class 1 texts (a: 96%)." in repr(report)  # Φ(2.5 / √2) is 96%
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
    found, of_common_classes = audit(side, side).performance["b"], 2 * 9000 / 9100
    assert found["macro_f1"] == pytest.approx((of_common_classes + 1) / 3)
    assert of_common_classes / 3 < found["macro_f1_low"] < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("rows", [50, 1000])
def test_platforms_like_the_reference_rarely_fail(rows):
    assert verdicts.false_failures(rows, trials=10) == 0


def test_platforms_like_the_reference_pass_once_rows_are_many():
    # With 2,000 rows a side, every limit is over six standard errors from the truth.
    data = {str(seed): simulate(2000, 2, 1.7, seed) for seed in range(11)}
    found = CPFEProtocol(data, "0", n_boot=64).run().deployment_readiness()
    assert [verdict["status"] for verdict in found.values()] == ["pass"] * 10


@pytest.mark.slow
@pytest.mark.parametrize("name", checks.CASES)
def test_on_its_limit_a_check_is_rarely_settled(name):
    # 5%, widened by the noise of so few trials; the benchmark runs many more.
    assert max(checks.CASES[name].error_rates(300, reports=20)) <= 0.1


@pytest.mark.parametrize("name", checks.CASES)
def test_away_from_its_limit_a_check_is_settled_rightly(name):
    case = checks.CASES[name]  # its platforms' true values are known in closed form
    for platform, status in ((case.harmless, "pass"), (case.platform(case.harmful), "fail")):
        assert set(case.statuses(platform, 10_000, reports=1).ravel()) == {status}


def random_sides(rng):
    """Return a reference and a platform of any size, label mix, skill, sharpness and bias."""
    k, skill = rng.integers(2, 5), rng.uniform(0.5, 3)
    sides = []
    while len(sides) < 2:
        mix = rng.dirichlet(np.full(k, rng.choice([1, 10, 1000]))) + 1e-6
        rows, change = rng.choice([15, 100, 1000, 6000]), rng.choice([1, 1, 0.7, 0.1])
        side = simulate(rows, k, skill * change, rng.integers(10**9), mix / mix.sum())
        bias = rng.normal(0, rng.choice([0, 1]), k)
        probs = softmax(np.log(side["probs"]) * rng.choice([1, 1, 2]) + bias, axis=1)
        if len(set(side["y_true"])) == k:
            sides.append(side | {"probs": probs})
    return sides


def are_within_limits(reference, platform):
    """Return, by axis, whether the point estimates are within the study's limits."""
    sides, k = (reference, platform), reference["probs"].shape[1]
    before, after = (roc_auc_score(np.eye(k)[each["y_true"]], each["probs"]) for each in sides)
    rates = np.array([np.eye(k)[each["probs"].argmax(1)].mean(axis=0) for each in sides])
    confidence = platform["probs"].max(1)
    is_right = platform["probs"].argmax(1) == platform["y_true"]
    bin_gaps, _ = np.histogram(confidence, 10, (0, 1), weights=is_right - confidence)
    return {
        "discrimination": after >= 0.7 * before,
        "calibration": abs(bin_gaps).sum() / len(confidence) < 0.1,
        "equity": all(rates.min(axis=0) >= 0.79999 * rates.max(axis=0)),  # 0.8, less rounding
    }


@pytest.mark.slow
def test_no_status_contradicts_the_estimates_in_300_random_audits():
    study = {"equity_on": "raw", "auc_min": None, "adjusted_f1_drop_max": None}
    seen = set()
    for seed in range(300):
        sides = random_sides(np.random.default_rng(seed))
        report = audit(*sides, n_boot=64, as_given=["swapped_labels"], **study)
        within = are_within_limits(*sides)
        assert report.deployment_readiness()["b"]["ready"] == all(within.values()), seed
        has_rare_class = min(np.bincount(side["y_true"]).min() for side in sides) < 10
        for axis, is_within in within.items():
            verdict = axes_of(report)[axis]
            assert verdict["pass"] == is_within, (seed, axis)
            # With a rare class, the other classes alone may fail although the mean is within.
            if not (has_rare_class and axis == "discrimination"):
                seen.add((axis, is_within, verdict["status"]))
    outcomes = [(True, "pass"), (True, "inconclusive"), (False, "inconclusive"), (False, "fail")]
    assert seen == {(axis, *outcome) for axis in within for outcome in outcomes}


@pytest.mark.slow
def test_the_gates_change_no_point_verdict_in_100_random_audits():
    limits = {
        "delta_auc_pct_max": 10,
        "ece_max": 0.2,
        "disparate_impact_min": 0.6,
        "f1_drop_max": 0.1,
        "tpr_gap_max": 0.2,
        "alpha": 0.2,
    }
    for seed in range(100):
        rng = np.random.default_rng(seed)
        sides = random_sides(rng)
        chosen = {key: value for key, value in limits.items() if rng.random() < 0.3}
        chosen |= {"n_boot": 64, "as_given": ["swapped_labels"]}
        default, released = (
            audit(*sides, **chosen, **gates).deployment_readiness()["b"]
            for gates in ({}, STUDY_GATES)
        )
        assert default["ready"] == released["ready"], seed
        for axis, verdict in default["axes"].items():
            for key in ("pass", "value", "threshold", "source"):
                assert verdict[key] == released["axes"][axis][key], (seed, axis, key)
