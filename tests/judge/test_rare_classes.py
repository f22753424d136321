"""A rare class blocks a pass, and neither it nor an absent one hides a failure."""

import numpy as np
import pytest

from testkit.support import audit, axes_of, from_confusion, simulate, status_of

REFERENCE = from_confusion([[475, 13, 12], [13, 475, 12], [12, 13, 475]])


def with_rare_class(right, examples):
    """Of 600 rows of each common class, `right` are predicted rightly."""
    wrong = [600 - right]
    return from_confusion([[right, *wrong, 0], [*wrong, right, 0], [0, 0, examples]])


@pytest.mark.parametrize("examples", [0, 1, 3, 9])
def test_a_collapse_fails_and_a_good_model_passes_only_without_the_class(examples):
    gates = {"gates": ["discrimination"], "as_given": "swapped_labels"}
    for right, status in (
        (200, "fail"),
        (420, "fail"),
        (570, "inconclusive" if examples else "pass"),
    ):
        assert status_of(audit(REFERENCE, with_rare_class(right, examples), **gates)) == status


@pytest.mark.parametrize("has_rows", [True, False], ids=["paired", "unpaired"])
@pytest.mark.parametrize("examples", [0, 1, 3])
def test_a_loss_against_a_baseline_fails(examples, has_rows):
    baseline = audit(REFERENCE, with_rare_class(570, examples), rows=has_rows)
    slight = "inconclusive" if examples else "pass"
    for right, status in ((480, "fail"), (569, slight)):
        found = audit(REFERENCE, with_rare_class(right, examples), baseline=baseline).versus["b"]
        assert (found["paired"], found["status"]) == (has_rows, status)


@pytest.mark.parametrize(("examples", "status"), [(1, "inconclusive"), (6, "fail")])
def test_an_auc_fails_on_a_few_examples_but_not_on_one(examples, status):
    scores = np.append(np.linspace(0.01, 0.1, examples), np.linspace(0, 0.4, 300))
    side = {"y_true": [1] * examples + [0] * 300, "probs": scores}
    report = audit(simulate(2000, 2, 2), side, adjusted_f1_drop_max=None)
    assert axes_of(report)["discrimination"]["status"] == status


def test_a_floor_on_recall_fails_on_few_examples_if_the_joint_interval_is_below_it():
    missed = from_confusion([[570, 30, 0], [30, 570, 0], [8, 0, 0]])
    verdict = axes_of(audit(REFERENCE, missed, recall_min={2: 0.9}, adjusted_f1_drop_max=None))
    assert verdict["discrimination"]["status"] == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("mix", [(0.995, 0.005), (0.6, 0.39, 0.01)])
def test_an_unlucky_example_of_a_rare_class_is_no_failure(mix):
    reference, statuses = simulate(4000, len(mix), 1.2, mix=mix), []
    for seed in range(1, 41):
        then, now = (simulate(300, len(mix), 1.2, [seed, i], mix) for i in range(2))
        baseline = audit(reference, then, n_boot=64, rows=False)
        statuses.append(status_of(audit(reference, now, n_boot=64, baseline=baseline)))
    assert np.mean(np.array(statuses) == "fail") <= 0.05
