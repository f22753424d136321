"""Cases in which a moderation team knows the right conclusion, and the audit must draw it too."""

import re

import numpy as np
import pytest
from scipy.special import expit, ndtri

from simulations import alarms
from testkit.support import advice_of, audit, axes_of, from_confusion, status_of, stored

TOXIC = {"classes": ["not_toxic", "toxic"]}
GATE = {"gates": ["regression"]}


def with_rates(recall, fpr, harmful=0.5, rows=10_000):
    """A calibrated model with two scores. Rows are in the same order whatever the rates."""
    sizes = np.array([[1 - harmful], [harmful]]) * rows
    counts = (np.array([[1 - fpr, fpr], [1 - recall, recall]]) * sizes).round().astype(int)
    side = from_confusion(counts)
    share_toxic = (counts[1] + 0.5) / (counts.sum(axis=0) + 1)
    flagged = side["probs"].argmax(axis=1)
    probs = np.where(flagged, max(share_toxic[1], 0.51), min(share_toxic[0], 0.49))
    return {"y_true": side["y_true"], "probs": probs, "ids": np.arange(len(probs))}


def gaussian(skill, harmful, boundary, rows=10_000):
    """Evenly spread Gaussian scores, flagged above `boundary` deviations of the harmless ones."""
    sizes = round(rows * (1 - harmful)), round(rows * harmful)
    y = np.repeat([0, 1], sizes)
    noise = np.concatenate([ndtri((np.arange(n) + 0.5) / n) for n in sizes])
    return {"y_true": y, "probs": expit(skill * (noise + skill * y - boundary))}


def versus(old, new, has_rows=True, **settings):
    baseline = audit(old, old, name="production", rows=has_rows, **settings)
    return audit(old, new, baseline=baseline, **GATE, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("has_rows", [True, False], ids=["paired", "unpaired"])
def test_the_gate_stops_a_model_whose_false_flags_more_than_double(has_rows):
    old, new = (with_rates(*rates, 0.1, 40_000) for rates in ((0.66, 0.019), (0.85, 0.047)))
    one_off = {"regression_class_margin": None}, {"fpr_ratio_max": None}
    statuses = [status_of(versus(old, new, has_rows, **off, **TOXIC)) for off in one_off]
    assert statuses == ["fail", "fail"]
    assert status_of(versus(old, new, has_rows, **one_off[0], **one_off[1], **TOXIC)) == "pass"
    report = versus(old, new, has_rows, **TOXIC)
    assert (status_of(report), advice_of(report)["action"]) == ("fail", "keep")
    changes = report.versus["b"]["classes"]["toxic"]
    precision = 0.85 / (0.85 + 9 * 0.047) - 0.66 / (0.66 + 9 * 0.019)
    expected = {"recall": 0.19, "precision": precision, "fpr": 0.028}
    assert {key: each["delta"] for key, each in changes.items()} == pytest.approx(expected)
    assert advice_of(report)["observed"] == (
        "It wrongly flags 4.7% of not_toxic texts (production: 1.9%). "
        "67% of its flags are right (production: 79%)."
    )


def twenty_classes(recalls):
    counts = np.diag(np.round(200 * np.array(recalls))).astype(int)
    counts += np.roll(np.diag(200 - counts.diagonal()), 1, axis=1)
    return from_confusion(counts) | {"ids": np.arange(4000)}


@pytest.mark.slow
def test_the_gate_stops_a_model_that_loses_two_of_twenty_classes():
    old = twenty_classes([0.97, 0.97, *[0.88] * 18])
    new = twenty_classes([0.5, 0.52, *[0.94] * 18])
    assert status_of(versus(old, new, regression_class_margin=None)) == "pass"
    report = versus(old, new)
    assert status_of(report) == "fail"
    assert "It is right on 50% of class 0 texts (production: 97%)." in advice_of(report)["observed"]


@pytest.mark.parametrize("has_rows", [True, False], ids=["paired", "unpaired"])
def test_a_better_model_passes_the_gate(has_rows):
    old, new = with_rates(0.7, 0.04, 0.1), with_rates(0.85, 0.02, 0.1)
    assert status_of(versus(old, new, has_rows, **TOXIC)) == "pass"


def test_another_label_mix_is_no_regression():
    old, new = (with_rates(0.9, 0.05, harmful, 40_000) for harmful in (0.4, 0.1))
    found = versus(old, new, has_rows=False, **TOXIC).versus["b"]
    assert found["status"] == "pass"
    assert found["classes"]["toxic"]["precision"]["delta"] == pytest.approx(0)


def test_an_alarm_that_could_be_chance_stops_a_pass_without_failing():
    old, margin = with_rates(0.95, 0.05, 0.02), {"regression_margin": 0.2}
    statuses = [
        status_of(versus(old, with_rates(recall, 0.05, 0.02), **margin))
        for recall in (0.92, 0.88, 0.83, 0.7)
    ]
    # Of 200 toxic texts, 6, 14, 24 and 50 are lost, with errors of 0.012, 0.018, 0.023 and 0.031.
    assert statuses == ["pass", "inconclusive", "inconclusive", "fail"]


@pytest.mark.parametrize("case", alarms.AS_GOOD[::3])
def test_alarms_let_an_equally_good_model_through(case):
    assert alarms.as_good(case, 0) == {"pass": True, "without": True, "fail": False}


@pytest.mark.parametrize(
    ("reference", "platform", "status"),
    [
        (with_rates(0.70, 0.24), with_rates(0.63, 0.07), "pass"),  # better
        (with_rates(0.70, 0.24), with_rates(0.70, 0.24, 0.05, 40_000), "pass"),  # another mix
        (with_rates(0.90, 0.30), with_rates(0.69, 0.55), "fail"),  # errors that cancel out
        (with_rates(0.90, 0.06), with_rates(0.90, 0.22), "fail"),  # the alarm alone
        (with_rates(0.90, 0.005), with_rates(0.90, 0.04), "pass"),  # eightfold, but within 0.05
        (with_rates(0.10, 0.001), with_rates(0.07, 0.001), "pass"),  # 0.7 times, but within 0.05
        (with_rates(0.90, 0.01, 0.05), with_rates(0.90, 0.04, 0.05), "fail"),  # precision alone
    ],
)
def test_equity_goes_by_errors(reference, platform, status):
    assert axes_of(audit(reference, platform, **TOXIC))["equity"]["status"] == status


def test_the_alarm_on_false_flags_needs_a_positive_class_and_can_be_moved():
    sides = with_rates(0.90, 0.06), with_rates(0.90, 0.20)
    for settings in ({"classes": ["ham", "spam"]}, {"fpr_ratio_max": None}, {"fpr_ratio_max": 4}):
        assert axes_of(audit(*sides, **settings))["equity"]["status"] == "pass"
    report = audit(*sides, classes=["spam", "ham"], positive="ham")
    assert advice_of(report)["observed"].startswith("It wrongly flags 20% of spam texts (a: 6.0%).")
    (warning, *_) = audit(*sides, fpr_ratio_max=3, equity_on="raw").to_dict()["warnings"]
    assert warning["message"].startswith("fpr_ratio_max decides no status")


def test_a_class_that_is_never_predicted_fails_by_its_recall():
    report = audit(with_rates(0.9, 0.05), with_rates(0, 0), **TOXIC)
    assert axes_of(report)["equity"]["status"] == "fail"
    assert advice_of(report)["observed"].startswith("It finds 0% of toxic texts (a: 90%).")


@pytest.mark.parametrize("reference_skill", [1.0, 2.5])
def test_no_refit_is_advised_that_gives_up_the_harmful_class(reference_skill):
    # It finds 32% of toxic texts. The most accurate rule, at 5% toxic, finds under 2%.
    platform = gaussian(1.0, 0.05, 1.47)
    report = audit(gaussian(reference_skill, 0.2, 1.47), platform, **TOXIC)
    assert report.fixes["b"]["accuracy"] > report.performance["b"]["accuracy"] + 0.04
    advice = advice_of(report)
    assert "refit its scores" not in advice["todo"].lower()
    assert advice["remedy"] is None or advice["remedy"]["bias"] is None  # which changes no answer


def test_a_refit_is_described_by_what_it_finds_and_flags():
    report = audit(gaussian(2.5, 0.5, 1.25), gaussian(2.5, 0.5, 2.5), **TOXIC)
    # At the midpoint, each class has an error of Φ(−1.25) = 11%. Now Φ(−2.5) = 0.6% are flagged.
    assert advice_of(report)["todo"].endswith(
        "it would find 89% of toxic texts (now 50%), and wrongly flag 11% of not_toxic texts "
        "(now 0.6%). It would then pass."
    )
    assert not re.search("temperature|softmax|ECE|bias\\b(?!\\.)", repr(report))


def test_a_pass_on_which_most_flags_are_wrong_says_so_in_the_answer():
    report = audit(with_rates(0.9, 0.05), with_rates(0.9, 0.052, 0.005, 100_000), **TOXIC)
    assert status_of(report) == "pass"
    screen = repr(report)
    assert "The model passes on b, but most of its flags are wrong there." in screen
    assert re.search(r"\nb +pass +90% +5.2% +8.0%\n", screen)
    assert "8.0% of its flags are right (a: 95%), as only 0.5% of texts are toxic" in screen


@pytest.mark.parametrize(("ratio", "may_help"), [(2, False), (5, True), (None, True)])
def test_another_threshold_may_flag_as_much_as_fpr_ratio_max_allows(ratio, may_help):
    # The reference flags 4% and finds 96%, so 77% must be found. Flagging 9% here finds
    # Φ(1.8 − 1.34) = 68%, and flagging 20% finds Φ(1.8 − 0.84) = 83%.
    sides = gaussian(3.5, 0.5, 1.75), gaussian(1.8, 0.03, 1.75)
    todo = advice_of(audit(*sides, **TOXIC, fpr_ratio_max=ratio))["todo"]
    assert ("first try another" in todo, "unlikely to help" in todo) == (may_help, not may_help)


def test_a_failure_says_whether_another_threshold_could_mend_it():
    reference = gaussian(2.5, 0.5, 1.25)
    hopeless = advice_of(audit(reference, gaussian(0.5, 0.5, 0.25), **TOXIC))["todo"]
    assert "is unlikely to help" in hopeless
    assert hopeless.endswith("it would find about 23% of toxic texts.")  # Φ(0.5 − 1.25)
    too_strict = advice_of(audit(reference, gaussian(2.5, 0.03, 2.7), **TOXIC))["todo"]
    assert "first try another threshold" in too_strict
    assert too_strict.endswith("it would find about 89% of toxic texts.")
    by_ranking = audit(reference, gaussian(2.2, 0.5, 1.1), auc_min=0.96, **TOXIC)
    assert advice_of(by_ranking)["todo"] == "Retrain, with labelled texts from this platform."


@pytest.mark.parametrize("examples", [0, 7])
def test_no_remedy_is_promised_from_a_handful_of_harmful_texts(examples):
    platform = gaussian(2.5, examples / 1000, 1.0, rows=1000)
    report = audit(gaussian(2.5, 0.5, 2.2), platform, fpr_max=0.02, **TOXIC)
    assert (status_of(report), advice_of(report)["action"]) == ("fail", "retrain")
    assert not re.search("nan%|would find", repr(report))


def test_more_false_flags_are_named_even_within_the_margin():
    old, new = with_rates(0.7, 0.036), with_rates(0.8, 0.07)
    report = audit(new, old, baseline=audit(old, old, name="production", **TOXIC), **GATE, **TOXIC)
    assert report.versus["a"]["status"] == "pass"
    assert "better on a; no worse on b. It wrongly flags more on a." in repr(report)
    assert "It wrongly flags 7.0% of not_toxic texts (production: 3.6%)." in repr(report)


def test_a_reference_over_the_budget_is_named_beside_a_pass():
    report = audit(with_rates(0.9, 0.035), with_rates(0.9, 0.01), fpr_max=0.02, **TOXIC)
    assert status_of(report) == "pass"
    assert "misses your limits on a, the reference" in repr(report)
    assert "It wrongly flags 3.5% of not_toxic texts (limit: 2%)." in repr(report)


def test_no_figure_reads_as_the_one_that_it_is_below():
    side = from_confusion([[8700, 181], [943, 176]])  # right on 88.76%, of which 88.81% harmless
    (warning,) = stored(audit(side, side), "b")["warnings"]
    assert "Accuracy is 88.76%, below the 88.81%" in warning["message"]
    report = audit(with_rates(0.95, 0.05), with_rates(0.8996, 0.05), recall_min=0.9, **TOXIC)
    assert "It finds 89.96% of toxic texts (a: 95%; limit: 90%)." in advice_of(report)["observed"]


def test_too_few_texts_are_named_by_their_class():
    report = audit(with_rates(0.9, 0.001), with_rates(0.9, 0.001, 0.002), **TOXIC)
    assert advice_of(report)["observed"] == (
        "It finds 90% of toxic texts (a: 90%). "
        "That is within the limit, but there are too few labels to be sure."
    )


@pytest.mark.parametrize(
    ("classes", "sentence"),
    [
        (["not_toxic", "toxic"], "It wrongly flags 50% of not_toxic texts (a: 5.0%)."),
        (["ham", "spam"], "It is right on 50% of ham texts (a: 95%)."),
    ],
)
def test_the_model_never_finds_harmless_texts(classes, sentence):
    report = audit(with_rates(0.9, 0.05), with_rates(0.9, 0.5), classes=classes)
    assert advice_of(report)["observed"].startswith(sentence)
    assert not re.search(rf"finds? \S+ of {classes[0]}", report._repr_html_())


def test_a_failure_of_calibration_does_not_hide_the_misses_beside_it():
    # A recall of 0.68 is 0.76 of the reference's: past the limit of 0.8, but not clearly so.
    overconfident = with_rates(0.68, 0.1, rows=800)
    overconfident["probs"] = np.where(overconfident["probs"] > 0.5, 0.999, 0.001)
    report = audit(with_rates(0.9, 0.1), overconfident, gates=["calibration", "equity"], **TOXIC)
    assert (status_of(report), axes_of(report)["equity"]["status"]) == ("fail", "inconclusive")
    assert advice_of(report)["observed"].startswith(
        "It finds 68% of toxic texts (a: 90%). Its confidence is 21 points too high"
    )


def test_an_unsettled_gate_is_told_apart_from_a_failure_that_is_no_gate():
    old, new = with_rates(0.9, 0.1, rows=300), with_rates(0.89, 0.11, rows=300)
    new["probs"] = np.where(new["probs"] > 0.5, 0.6, 0.4)
    report = versus(old, new, **TOXIC)
    assert status_of(report) == "inconclusive"
    assert re.search(r"within the limit, .* 29 points too low", advice_of(report)["observed"])


def test_each_sides_confidence_has_its_own_direction():
    counts = [[750, 250], [250, 750]]
    report = audit(from_confusion(counts, 0.7), from_confusion(counts, 0.95))
    assert "20 points too high (a: 5.0 points too low; limit: 10)" in advice_of(report)["observed"]
