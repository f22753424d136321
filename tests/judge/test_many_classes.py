"""With more than five classes the whole must be shown to hold up, and each class has alarms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray import CPFEProtocol
from cpfe_ray.judge.axes import slices
from testkit.support import (
    advice_of,
    audit,
    axes_of,
    first_screen,
    from_confusion,
    simulate,
    status_of,
    stored,
    warnings_of,
)

ON_ANSWERS = {"gates": ["discrimination", "equity"], "n_boot": 64}


def confusion(right, wrong):
    """Each class's errors go to the next class."""
    right, wrong = np.broadcast_arrays(right, wrong)
    return np.diag(right) + np.roll(np.diag(wrong), 1, axis=1)


def side(right, wrong):
    counts = confusion(right, wrong)
    return from_confusion(counts, counts.trace() / counts.sum())


def checks_of(report, axis="discrimination"):
    return report.checks().query("platform == 'b' and axis == @axis").set_index("measure")


REFERENCE = side([45] * 40, 5)


@pytest.mark.parametrize(("right", "status"), [(45, "pass"), (40, "inconclusive"), (35, "fail")])
def test_the_status_follows_the_drop_in_accuracy(right, status):
    report = audit(REFERENCE, side([right] * 40, 50 - right), **ON_ANSWERS)
    assert checks_of(report).value["accuracy_drop"] == pytest.approx((45 - right) / 50)
    assert status_of(report) == status


@pytest.mark.slow
def test_the_limit_is_a_setting():
    report = audit(REFERENCE, side([42] * 40, 8), accuracy_drop_max=0.005, **ON_ANSWERS)
    assert axes_of(report)["discrimination"]["status"] == "fail"


def test_a_platform_of_hard_classes_is_held_to_the_references_recall_on_those():
    reference = side([600, 600, 950, 950, 950, 950, 0], [400, 400, 50, 50, 50, 50, 0])
    report = audit(reference, side([1800, 600, 0, 0, 0, 0, 0], [1200, 400, 0, 0, 0, 0, 5]))
    expected = (4000 * 0.6 + 5 * 5000 / 6000) / 4005  # the last class counts at the whole's
    assert stored(report, "b")["estimates"]["reference_accuracy"]["value"] == pytest.approx(
        expected
    )
    assert {axes_of(report)[axis]["status"] for axis in ON_ANSWERS["gates"]} == {"pass"}


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=6, max_size=12))
def test_a_perfect_classifier_loses_no_accuracy_at_any_mix(sizes):
    a, b = np.array(sizes).T + np.eye(len(sizes), dtype=int)[0]
    report = audit(from_confusion(np.diag(a)), from_confusion(np.diag(b)), n_boot=2)
    assert checks_of(report).value["accuracy_drop"] == pytest.approx(0, abs=1e-12)
    assert axes_of(report)["equity"]["status"] != "fail"


def test_a_model_that_guesses_passes_nowhere():
    guessing = from_confusion(np.full((10, 10), 60), 0.11)
    report = audit(guessing, guessing, **ON_ANSWERS)
    assert checks_of(report).status["accuracy_drop"] == "pass"
    assert status_of(report) != "pass"


@pytest.mark.slow
def test_one_lost_class_fails_although_the_whole_holds_up():
    report = audit(REFERENCE, side([5] + [45] * 39, [45] + [5] * 39), **ON_ANSWERS)
    assert checks_of(report).status["accuracy_drop"] == "pass"
    assert axes_of(report)["equity"]["status"] == "fail"
    assert "10% of " in advice_of(report)["observed"]


def test_every_lost_class_is_named():
    report = audit(
        REFERENCE, side([5, 45, 9, 7] + [45] * 36, [45, 5, 41, 43] + [5] * 36), n_boot=64
    )
    assert "It misses too many texts of 3 classes: 0, 3, 2." in advice_of(report)["observed"]


@pytest.mark.slow
def test_a_rare_class_blocks_a_pass_only_if_a_limit_names_it():
    rare = side([3] * 10 + [95] * 30, [0] * 10 + [5] * 30)
    reference = side([190] * 40, 10)
    report = audit(reference, rare, recall_min=0.8, **ON_ANSWERS)
    assert status_of(report) == "pass"
    assert "10 of the 40 classes have so few, and hold 1.0% of the rows" in first_screen(report)
    assert status_of(audit(reference, rare, recall_min={0: 0.8}, **ON_ANSWERS)) == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("design", ["plain", "sample_weight", "groups", "unlabelled"])
def test_alike_platforms_pass_and_a_worse_one_fails_under_every_design(design):
    def drawn(skill, seed):
        rows, rng = simulate(2000, 60, skill, seed), np.random.default_rng(seed)
        return (
            rows
            | {
                "plain": {},
                "sample_weight": {design: rng.uniform(1, 3, 2000)},
                "groups": {design: rng.integers(400, size=2000)},
                "unlabelled": {design: simulate(20_000, 60, skill, seed + 9)["probs"]},
            }[design]
        )

    reference = drawn(3.5, 0)
    assert status_of(audit(reference, drawn(3.5, 1), **ON_ANSWERS)) == "pass"
    assert status_of(audit(reference, drawn(2.5, 2), **ON_ANSWERS)) == "fail"


@pytest.mark.slow
def test_a_slice_with_three_rows_of_each_class_fails_on_its_accuracy():
    rest, poor = side([9] * 151, 1), side([1, 2] * 75 + [1], [2, 1] * 75 + [2])
    platform = {key: np.concatenate([rest[key], poor[key]]) for key in rest}
    platform["slices"] = {"dialect": ["usual"] * 1510 + ["other"] * 453}
    report = audit(rest, platform, n_boot=64, gates=["slices"], as_given="missing_slices")
    assert report.slices().groupby("value").status.first()["other"] == "fail"
    assert status_of(report) == "fail"
    assert 'dialect is "other", it is right on 50% of texts (the rest: 90%' in first_screen(report)


@pytest.mark.slow
@pytest.mark.parametrize("has_rows", [True, False], ids=["paired", "unpaired"])
def test_a_new_model_is_judged_on_its_accuracy(has_rows):
    def compared(right):
        new = audit(REFERENCE, side([right] * 40, 100 - right), baseline=old, n_boot=64)
        return new.versus["b"]["status"], "better on b" in first_screen(new)

    old = audit(REFERENCE, side([80] * 40, 20), n_boot=64, rows=has_rows)
    assert compared(74) == ("fail", False)
    assert compared(90) == ("pass", True)


def test_a_class_that_clearly_improved_sounds_no_alarm():
    # The old model gave the first class for most texts, so it found nearly all of that class.
    old = from_confusion([[490, 5, 5], [350, 140, 10], [350, 10, 140]])
    new = from_confusion([[400, 50, 50], [50, 400, 50], [50, 50, 400]])
    reference = simulate(1500, 3, 2)
    baseline = audit(reference, old, as_given="swapped_labels")
    report = audit(reference, new, baseline=baseline, gates=["regression"])
    assert report.versus["b"]["classes"]["0"]["recall"]["high"] < -0.1
    assert status_of(report) == "pass"
    assert "better on b" in first_screen(report)


@pytest.mark.parametrize(
    ("in_reference", "rows", "status"),
    [(500, 600, "pass"), (0, 600, "pass"), (8, 600, "inconclusive"), (500, 45, "inconclusive")],
)
def test_one_of_few_classes_is_left_out_only_if_it_clearly_does_not_occur(
    in_reference, rows, status
):
    reference = from_confusion([[475, 25, 0], [25, 475, 0], [0, 0, in_reference]])
    wrong = rows // 20
    report = audit(
        reference, from_confusion([[rows - wrong, wrong, 0], [wrong, rows - wrong, 0], [0, 0, 0]])
    )
    assert status_of(report) == status
    assert ("were left out: 2 on b" in first_screen(report)) == (status == "pass")


def test_platforms_that_share_the_references_wrong_confidence_are_told_only_that():
    counts = confusion([2400] * 3, 600)  # right on 80%, and 93% sure
    data = {f"site {i}": from_confusion(counts + i * np.eye(3, dtype=int), 0.93) for i in range(10)}
    text = first_screen(CPFEProtocol(data, "site 0", n_boot=64).run())
    assert "the answers hold up, but the model's confidence is off, as on site 0" in text
    assert "Do not rely" not in text


def test_a_class_with_one_example_on_the_reference_hides_no_loss():
    reference = side([1] + [18] * 79, [0] + [2] * 79)
    report = audit(reference, side([28] + [14] * 79, [12] + [6] * 79), **ON_ANSWERS)
    assert checks_of(report).status["accuracy_drop"] == "fail"


@pytest.mark.parametrize("is_one_missed", [False, True])
def test_a_few_labels_of_each_predicted_class_are_not_taken_for_a_random_draw(is_one_missed):
    sizes, wrong = np.repeat([1000, 40], [10, 90]), np.repeat([4, 0], [10, 90])  # of 8 labels
    labels = np.repeat([8, 0], [100 - is_one_missed, is_one_missed])
    platform = from_confusion(confusion(labels - wrong, wrong).T)
    platform["unlabelled"] = from_confusion(np.diag(sizes - labels))["probs"]
    report = audit(side([18] * 100, 2), platform, **ON_ANSWERS)
    if is_one_missed:
        assert "unlike" in " ".join(warnings_of(report, "b"))
    else:
        assert report.performance["b"]["accuracy"] == pytest.approx(8600 / 13_600)
    assert status_of(report) != "pass"


def test_a_limit_on_accuracy_is_not_ignored_in_silence_among_few_classes():
    few = side([90] * 3, 10)
    (warning,) = audit(few, few, accuracy_drop_max=0.01).to_dict()["warnings"]
    assert "needs more than five classes" in warning["message"]


@pytest.mark.slow
def test_weighted_recalls_of_small_classes_add_up_to_an_unbiased_accuracy():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(400), 8)
    platform, found = from_confusion(np.eye(400, dtype=int)), []
    for _ in range(10):  # half of all rows are wrong, and those are drawn three times as often
        is_wrong = rng.random(len(labels)) < 0.75
        reference = {"y_true": labels, "y_pred": (labels + is_wrong) % 400}
        data = {"a": reference | {"sample_weight": 3 - 2 * is_wrong}, "b": platform}
        report = CPFEProtocol(data, "a", 400, n_boot=2, gates=["discrimination"]).run()
        found.append(stored(report, "b")["estimates"]["reference_accuracy"]["value"])
    assert np.mean(found) == pytest.approx(0.5, abs=0.02)  # the plain ratios give 0.46


def test_groups_that_share_their_errors_do_not_silence_a_class_that_they_only_touch():
    def grouped(lost):
        labels, groups = np.tile(np.arange(100), 30), np.arange(3000) // 10
        is_wrong = (groups % 11 == 0) | ((labels == 0) & (groups < 10 * lost))
        return {
            "y_true": labels,
            "y_pred": (labels + is_wrong * (1 + groups % 7)) % 100,
            "groups": groups,
        }

    for lost, passes in ((1, True), (22, False)):
        report = CPFEProtocol({"a": grouped(0), "b": grouped(lost)}, "a", n_boot=2).run()
        assert (axes_of(report)["equity"]["status"] == "pass") == passes


@pytest.mark.parametrize("n_groups", [None, 12, 300])
def test_skipping_the_alarms_of_slices_that_cannot_sound_changes_no_result(monkeypatch, n_groups):
    rng, platform = np.random.default_rng(0), simulate(6000, 12, 3, 1)
    parts = rng.choice(6, 6000, p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02])
    is_harmed = (platform["y_true"] == parts) & (rng.random(6000) < 0.15 * parts + 0.2)
    platform["probs"][is_harmed] = np.roll(platform["probs"][is_harmed], 1, axis=1)
    platform |= {"slices": {"part": parts}}
    platform |= {"groups": rng.integers(n_groups, size=6000)} if n_groups else {}

    def judged():
        report = audit(simulate(3000, 12, 3, 0), platform, n_boot=64)
        return report.checks().query("axis == 'slices'").reset_index(drop=True), report.slices()

    checks, figures = judged()
    monkeypatch.setattr(slices, "_may_sound", lambda _summary, classes, _z: classes)
    assert checks["class"].notna().any()
    assert all(a.equals(b) for a, b in zip((checks, figures), judged(), strict=True))
