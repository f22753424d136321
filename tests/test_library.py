"""Inputs that break similar tools, through the library. Expected values are worked by hand."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import cpfe_ray
from cpfe_ray import CPFEProtocol, InputError
from testkit.support import audit, axes_of, from_confusion, numbers, simulate, stored, warnings_of

TWO, THREE = simulate(300, 2, 1.5), simulate(300, 3, 1.5)


@pytest.mark.slow
def test_the_library_imports_neither_ray_nor_torch():
    program = (
        "import sys; from cpfe_ray import *\n"
        "side = {'y_true': [0, 1, 1], 'probs': [.1, .7, .6]}\n"
        "CPFEProtocol({'a': side, 'b': side}, 'a', 2).run()._repr_html_()\n"
        "assert not {'ray', 'torch', 'transformers', 'hydra'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_two_classes_as_two_columns_or_one():
    assert cpfe_ray.macro_auc([0, 1, 1], [[0.9, 0.1], [0.3, 0.7], [0.4, 0.6]]) == 1
    assert cpfe_ray.macro_auc([0, 1, 1], [0.1, 0.7, 0.6]) == 1
    assert cpfe_ray.macro_auc([0, 1], [1e-30, 1e-20]) == 1


@pytest.mark.parametrize("coarsen", [lambda p: p.round(2), lambda p: p.astype(np.float16)])
def test_rounded_probabilities_are_accepted_and_noted(coarsen):
    probs = coarsen(np.vstack([THREE["probs"], [0.34, 0.33, 0.32]]))
    report = audit(THREE, {"y_true": [*THREE["y_true"], 0], "probs": probs})
    assert "rounded" in warnings_of(report, "b")


def test_four_decimals_are_not_called_rounded():
    assert not warnings_of(audit(THREE, THREE | {"probs": THREE["probs"].round(4)}), "b")


@pytest.mark.parametrize(
    "row", [(0.9, 0.9, 0.9), (-0.1, 0.6, 0.5), (np.nan, 0.5, 0.5), (2.0, -1.5, 0.5)]
)
def test_what_is_not_a_probability_is_refused_with_platform_and_row(row):
    probs = THREE["probs"].copy()
    probs[17] = row
    with pytest.raises(ValueError, match='platform "b", row 17'):
        audit(THREE, THREE | {"probs": probs})


def test_large_logit_margins_do_not_saturate():
    side = {"y_true": [0, 0, 1, 1], "logits": np.float32([[0, 20], [0, 22], [0, 24], [0, 26]])}
    assert audit(side, side).performance["b"]["macro_auc"] == 1


def test_an_absent_class_has_no_auc_and_the_comparison_says_so():
    probs = [(0.7, 0.2, 0.1), (0.4, 0.5, 0.1), (0.2, 0.6, 0.2), (0.5, 0.3, 0.2)]
    report = audit(THREE, {"y_true": [0, 0, 1, 1], "probs": probs}, classes=["x", "y", "z"])
    assert report.performance["b"]["class_auc"] == {0: 0.75, 1: 0.75, 2: None}
    shared = np.mean([roc_auc_score(THREE["y_true"] == c, THREE["probs"][:, c]) for c in (0, 1)])
    assert report.significance["b"]["auc_a"] == pytest.approx(shared)
    assert report.performance["b"]["delta_auc_pct"] == pytest.approx(100 * (0.75 / shared - 1))
    assert "both sides have: x, y" in axes_of(report)["discrimination"]["reason"]


def test_one_true_class_still_gives_calibration_and_rates():
    report = audit(from_confusion([[50, 0], [0, 50]]), {"y_true": [0] * 4, "probs": [0.25] * 4})
    assert report.performance["b"]["macro_auc"] is report.significance["b"]["p_value"] is None
    for axis in ("discrimination", "significance"):
        assert axes_of(report)[axis]["pass"] is None
        assert "one true class" in axes_of(report)[axis]["reason"]
    assert report.performance["b"]["ece"] == 0.25
    assert report.equity["b"]["disparate_impact"] == {0: 0.5, 1: 0}
    assert (report.equity["b"]["equalized_odds"][1], report.equity["b"]["fpr_gap"][1]) == (None, 0)


def test_a_class_with_one_example_is_inconclusive():
    sides = from_confusion(np.diag([99, 99, 99])), from_confusion(np.diag([99, 99, 1]))
    report = audit(*sides)
    assert report.performance["b"]["class_auc"][2] == 1
    assert report.deployment_readiness()["b"]["status"] == "inconclusive"
    assert axes_of(report)["discrimination"]["rows_needed"] >= 2000
    by_count = audit(*sides, adjusted_f1_drop_max=None)  # whose interval asks for more
    assert axes_of(by_count)["discrimination"]["rows_needed"] == 2000  # 199 rows, ten times over


def test_a_confidence_of_one_is_in_the_last_bin():
    ece = cpfe_ray.multiclass_ece([1, 1, 0], [[0.15, 0.85], [0.15, 0.85], [0, 1]], n_bins=5)
    assert ece == pytest.approx(0.9 - 2 / 3)


def test_a_perfect_reference_against_constant_scores():
    report = audit(
        from_confusion([[50, 0], [0, 50]]), {"y_true": [0, 1] * 50, "probs": [0.5] * 100}
    )
    test = report.significance["b"]
    assert (test["delta"], test["z"], test["p_value"], test["p_adjusted"]) == (
        0.5,
        None,
        None,
        None,
    )
    assert axes_of(report)["discrimination"]["status"] == "fail"


def test_a_class_predicted_nowhere_has_no_disparate_impact():
    side = from_confusion([[40, 0, 0], [0, 40, 0], [20, 20, 0]])
    assert cpfe_ray.per_class_disparate_impact(side["probs"], side["probs"], 3)[2] is None
    assert "never answers 2" in axes_of(audit(side, side, equity_on="raw"))["equity"]["reason"]


@pytest.mark.parametrize("spelled", [("NO GO", " Go"), (0.0, 1.0), (False, True), ("0", "1e0")])
def test_labels_as_people_write_them(spelled):
    labels = [spelled[index] for index in TWO["y_true"]]
    report = audit(TWO, TWO | {"y_true": labels}, classes=["no go", "go"])
    assert numbers(report) == numbers(audit(TWO, TWO, classes=["no go", "go"]))


@pytest.mark.parametrize("shift", [1, -1, 0.5])
def test_labels_are_never_shifted_or_wrapped(shift):
    with pytest.raises(InputError, match=r"not one of the classes.*from 0 to 2"):
        audit(THREE, THREE | {"y_true": THREE["y_true"] + shift})


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"a": THREE, "b": THREE}, {"n_classes": 4}, "n_classes is 4"),
        ({"a": THREE, "b": THREE}, {"n_classes": 2.5}, "whole number"),
        ({"a": THREE, "b": THREE | {"slices": [0] * 300}}, {}, "slices must be a dict"),
        ({"a": THREE, "b": THREE | {"slice": {}}}, {}, 'Call it "slices"'),
        ({"a": THREE}, {}, "only the reference"),
        ({"b": THREE, "c": THREE}, {}, 'reference "a"'),
        ({"a": THREE, "b": {"y_true": [0]}}, {}, '"probs" or "logits"'),
        ({"a": THREE, "b": THREE | {"y_true": [0, 1]}}, {}, "300 rows"),
        ({"a": THREE, "b": THREE}, {"n_boot": 10**9}, "n_boot"),
        ({"a": THREE, "b": THREE}, {"n_classes": 1001}, "1,000 classes"),
        (dict.fromkeys(["a", *map(str, range(5000))], THREE), {}, "5,000 platforms"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(InputError, match=message):
        CPFEProtocol(data, "a", **{"n_classes": 3} | options)


def test_data_frames_are_matched_by_column_name():
    frame = pd.DataFrame(THREE["probs"], columns=["x", "y", "z"])
    report = audit(THREE | {"probs": frame}, THREE | {"probs": frame[["z", "x", "y"]]})
    assert report.performance["b"]["delta_auc_pct"] == 0
    assert set(cpfe_ray.per_class_disparate_impact(frame, frame[["z", "x", "y"]], 3).values()) == {
        1
    }
    turned = frame[["z", "x", "y"]].add_prefix("prob_")
    named = audit(THREE, THREE | {"probs": turned}, classes=["x", "y", "z"])
    assert named.performance["b"]["delta_auc_pct"] == 0
    with pytest.raises(InputError, match="match only some"):
        audit(THREE | {"probs": frame}, THREE | {"probs": frame.set_axis(["z", "x", "w"], axis=1)})


def test_scores_that_look_like_another_kind_are_refused():
    reference = TWO | {"probs": TWO["probs"][:, 1]}
    for side, word in (
        ({"y_true": TWO["y_true"], "logits": TWO["probs"]}, "like probabilities"),
        ({"y_true": TWO["y_true"], "logits": np.log(TWO["probs"][:, 1])}, "logs of probabilities"),
        (TWO | {"probs": TWO["probs"].max(axis=1)}, "confidences"),
    ):
        with pytest.raises(InputError, match=f'^platform "b": .*{word}'):
            audit(reference, side)
        report = audit(reference, side, as_given="misnamed_scores")
        assert word in warnings_of(report, "b")["misnamed_scores"]
        assert not warnings_of(report, "a")
        assert "as_given=[misnamed_scores]" in report.to_dict()["findings"][1]


def test_two_classes_swapped_among_many():
    counts = np.diag([40] * 20) + 1
    swapped = counts[[1, 0, *range(2, 20)]]
    # 1 and 41 of a class's 60 rows
    with pytest.raises(
        InputError, match="0 as 1, 1 as 0 would take their mean recall from 2% to 68%"
    ):
        audit(from_confusion(counts), from_confusion(swapped))


def test_swapped_labels_are_evaluated_only_as_given():
    swapped = TWO | {"y_true": 1 - TWO["y_true"]}
    for name, sides in (("b", (TWO, swapped)), ("a", (swapped, TWO))):
        with pytest.raises(InputError, match=f'^platform "{name}": The labels look swapped'):
            audit(*sides)
    report = audit(TWO, swapped, as_given=["swapped_labels"])
    expected = 1 - roc_auc_score(TWO["y_true"], TWO["probs"][:, 1])
    assert report.performance["b"]["macro_auc"] == pytest.approx(expected)
    assert {"swapped_labels", "below_majority"} <= set(warnings_of(report, "b"))
    assert "swapped" in report.to_dict()["findings"][1]
    assert not warnings_of(report, "a")


def test_another_platform_changes_only_the_correction():
    b = simulate(300, 3, 1.2, seed=1)
    alone = audit(THREE, b)
    both = CPFEProtocol({"c": THREE, "a": THREE, "b": b}, "a", 3, n_boot=200).run()
    assert (alone.performance["b"], alone.equity["b"]) == (both.performance["b"], both.equity["b"])
    p = alone.significance["b"]["p_value"]
    assert (both.significance["b"]["p_value"], both.significance["b"]["p_adjusted"]) == (p, 2 * p)


def test_slices():
    language = np.where(np.arange(300) < 280, "en", "fr")
    report = audit(TWO, TWO | {"slices": {"language": language}})
    large, small = stored(report, "b")["slices"]
    y, probs = TWO["y_true"][280:], TWO["probs"][280:]
    assert (large["value"], large["n"], large["small"], small["small"]) == ("en", 280, False, True)
    assert small["macro_auc"] == pytest.approx(roc_auc_score(y, probs[:, 1]))
    assert small["macro_f1"] == pytest.approx(f1_score(y, probs.argmax(1), average="macro"))


def test_tensors_and_series_of_lists_are_arrays_and_n_classes_may_be_left_out():
    import torch

    side = simulate(200, 3, 1)
    logits = torch.tensor(np.log(side["probs"])).bfloat16()
    plain = {"y_true": side["y_true"], "logits": logits.float().numpy()}
    expected = numbers(audit(plain, plain))
    labels = torch.tensor(side["y_true"]), pd.Series(side["y_true"][:, None].tolist())
    traced = logits.float().requires_grad_()
    for scores in (logits, traced, list(traced), pd.Series(logits.float().tolist())):
        data = {name: {"y_true": y, "logits": scores} for name, y in zip("ab", labels, strict=True)}
        assert numbers(CPFEProtocol(data, "a", n_boot=200).run()) == expected


def test_a_misspelt_keyword_is_refused_even_if_it_is_none():
    side = from_confusion([[9, 1], [1, 9]])
    with pytest.raises(cpfe_ray.InputError, match="Did you mean ece_max"):
        audit(side, side, ece_mx=None)
