"""What a reader is told goes wrong, and what to do."""

import re

import numpy as np
import pytest

from cpfe_ray import CPFEProtocol
from testkit.support import advice_of, audit, axes_of, from_confusion, simulate, status_of

GOOD = np.array([[950, 50], [50, 950]])
NAMES = {"classes": ["no", "yes"]}


def asked_for(advice):
    """More rows here, and on the reference."""
    found = (re.search(rf"([\d,]+) more (rows )?{at}", advice["todo"]) for at in ("here", "on a"))
    return [int(each[1].replace(",", "")) if each else 0 for each in found]


def test_a_pass_needs_nothing_and_still_shows_lost_precision():
    report = audit(from_confusion(GOOD), from_confusion([[4750, 250], [10, 190]]), **NAMES)
    advice = advice_of(report)
    assert (status_of(report), advice["action"]) == ("pass", "nothing")
    assert advice["observed"] == (  # 190 / 440
        "43% of its flags are right (a: 95%), as only 3.8% of texts are yes."
    )


def test_a_model_that_lost_its_skill_needs_retraining():
    advice = advice_of(
        audit(from_confusion(GOOD), from_confusion([[700, 300], [400, 600]], 0.65), **NAMES)
    )
    assert advice["action"] == "retrain"
    assert "It finds 60% of yes texts (a: 95%)." in advice["observed"]


@pytest.mark.parametrize(
    ("confidence", "words"), [(0.99, "24 points too high"), (0.55, "20 points too low")]
)
def test_wrong_confidence_has_a_direction_and_a_refit(confidence, words):
    counts = [[750, 250], [250, 750]]
    report = audit(from_confusion(counts, 0.75), from_confusion(counts, confidence))
    advice = advice_of(report)
    assert f"Its confidence is {words}" in advice["observed"]
    assert (status_of(report), advice["action"]) == ("fail", "refit")
    assert f"softmax(log p / {report.fixes['b']['temperature']:.3g} " in report._repr_html_()
    assert advice["remedy"]["accuracy"] == 0.75
    assert advice["todo"].endswith("change none of its answers. It would then pass.")


@pytest.mark.parametrize(
    ("sizes", "sides"),
    [((1000, 1), [True, False]), ((1, 1000), [False, True]), ((1, 1), [True, True])],
)
def test_the_rows_asked_for_are_where_they_help_and_settle_it(sizes, sides):
    counts = np.array([[45, 5], [5, 45]])

    def audited(reference, platform):
        return audit(
            *(from_confusion(counts * n, 0.9) for n in (reference, platform)),
            gates=["equity"],
            equity_on="raw",
            disparate_impact_min=0.9,
        )

    advice = advice_of(audited(*sizes))
    here, there = asked_for(advice)
    assert [bool(here), bool(there)] == sides
    assert all(len(str(rows).rstrip("0")) <= 2 for rows in (here, there))
    grown = (
        size + -(-int(1.2 * more) // 100) for size, more in zip(sizes, (there, here), strict=True)
    )
    assert status_of(audited(*grown)) == "pass"


def test_rows_past_the_limit_are_not_promised_a_pass():
    platform = from_confusion([[80, 20], [20, 80]], 0.8)
    advice = advice_of(audit(from_confusion(GOOD), platform))
    assert advice["action"] == "label"
    assert advice["todo"].endswith("New labels can both settle the verdict and train the model.")


def test_an_absent_class_is_named():
    advice = advice_of(audit(from_confusion(GOOD), from_confusion([[950, 50], [0, 0]]), **NAMES))
    assert advice["todo"] == "Label at least 10 texts of class yes here: it has none."
    assert advice["observed"].startswith("It cannot be judged: class yes has 0 examples here")


def test_swapped_labels_are_to_be_checked_and_not_trained_on():
    side = simulate(2000, 2, 2)
    assert (
        advice_of(audit(side, side | {"y_true": 1 - side["y_true"]}, as_given="swapped_labels"))[
            "action"
        ]
        == "check"
    )


def test_the_references_own_trouble_is_explained_once():
    side = from_confusion([[750, 250], [250, 750]], 0.95)
    report = CPFEProtocol(dict.fromkeys("abc", side), "a", 2, n_boot=64).run()
    assert repr(report).count("falls short on a, the reference: its confidence is 20 points") == 1
    for name in "bc":
        assert status_of(report, name) == "fail"
        assert advice_of(report, name)["observed"].endswith("(a: 20 points too high; limit: 10).")
        assert "reference misses the same limit" in axes_of(report, name)["calibration"]["reason"]


def test_a_temperature_alone_is_advised_where_a_bias_would_drop_a_rare_class():
    reference = from_confusion([[4000, 1000], [1000, 4000]], 0.8)
    report = audit(reference, from_confusion([[7200, 1800], [200, 800]], 0.99))
    assert (status_of(report), report.fixes["b"]["status"]) == ("fail", "fail")
    advice = advice_of(report)
    assert advice["todo"].startswith("Refit only its confidence")
    assert [advice["remedy"][key] for key in ("bias", "accuracy", "status")] == [None, 0.8, "pass"]
    shown = re.search(r"log p / (\S+)\), with no bias", report._repr_html_())
    assert float(shown[1]) == pytest.approx(3.31, abs=0.15)  # logit(0.99) / logit(0.8)


def test_a_refit_that_would_fail_a_passing_platform_is_not_advised():
    reference = from_confusion([[4000, 1000], [1000, 4000]], 0.8)
    report = audit(reference, from_confusion([[7200, 1800], [200, 800]], 0.8))
    assert report.fixes["b"]["accuracy"] == 0.9  # by never answering the rare class
    assert (advice_of(report)["action"], advice_of(report)["remedy"]) == ("nothing", None)


@pytest.mark.slow
def test_few_rows_of_the_references_own_kind_never_need_retraining_or_a_fortune():
    reference = simulate(3000, 2, 1.5)
    for seed in range(1, 40):
        advice = advice_of(audit(reference, simulate(60, 2, 1.5, seed=seed)))
        assert advice["action"] != "retrain"
        assert asked_for(advice)[0] <= 5000


def test_many_rows_on_the_limit_are_too_close_to_settle():
    platform = from_confusion([[4750, 250], [500, 4500]])
    advice = advice_of(audit(from_confusion(GOOD * 5), platform, recall_min=0.9))
    assert advice["todo"].startswith("Retrain, or move the limit")


def test_no_sample_shows_a_recall_of_one():
    side = from_confusion([[1000, 0], [0, 1000]])
    assert status_of(audit(side, side, recall_min=1)) == "inconclusive"


def test_a_limit_by_class_is_said_once_with_its_value():
    platform = from_confusion([[950, 50], [400, 600]], 0.8)
    observed = advice_of(audit(from_confusion(GOOD), platform, recall_min=0.9, **NAMES))["observed"]
    assert observed.count("It finds") == 1
    assert "It finds 60% of yes texts (a: 95%; limit: 90%)." in observed


def test_a_limit_outside_the_gates_is_warned_of():
    side = from_confusion(GOOD)
    (warning,) = audit(side, side, recall_min=0.99, gates=["equity"]).to_dict()["warnings"]
    assert warning["message"] == "recall_min decides no status, as discrimination is not in gates."
