"""What could not be judged has not passed, and an alarm needs no more than a loss beyond chance."""

import numpy as np
import pandas as pd
import pytest

import cpfe_ray
from testkit.support import (
    advice_of,
    audit,
    axes_of,
    from_confusion,
    score_frame,
    status_of,
    warnings_of,
)
from tests.nights import Reader, as_texts, labelled, traffic, with_texts

GOOD = from_confusion([[900, 100], [100, 900]], 0.9)
HOME, AWAY = (labelled(traffic(3000, 0.4, seed), seed) for seed in range(2))


def frames(home, away, **settings):
    return cpfe_ray.audit({"a": home, "b": away}, "a", n_boot=64, **settings)


def assert_passes_only_as_given(kind, run):
    report = run()
    assert (status_of(report), kind in warnings_of(report, "b")) == ("inconclusive", True)
    assert f"as_given=[{kind}]" in advice_of(report)["todo"]
    assert status_of(run(as_given=kind)) == "pass"


@pytest.mark.parametrize("has_rows", [True, False], ids=["paired", "unpaired"])
@pytest.mark.parametrize(("false_flags", "status"), [(350, "fail"), (95, "pass")])
def test_seven_times_the_false_flags_is_a_regression(has_rows, false_flags, status):
    old, new = (from_confusion([[10_000 - n, n], [1000, 9000]], 0.9) for n in (50, false_flags))
    report = audit(GOOD, new, baseline=audit(GOOD, old, rows=has_rows), gates="regression")
    assert report.versus["b"]["status"] == status


def test_false_flags_may_always_rise_by_half_a_point():
    old, new = (from_confusion([[10_000 - n, n], [1000, 9000]], 0.9) for n in (2, 50))
    assert status_of(audit(GOOD, new, baseline=audit(GOOD, old), gates="regression")) == "pass"


def test_the_users_own_limits_judge_the_reference(cli):
    score_frame(from_confusion([[830, 170], [50, 950]], 0.9), ["0", "1"]).to_csv("a.csv")
    score_frame(from_confusion([[4975, 25], [500, 4500]], 0.9), ["0", "1"]).to_csv("b.csv")
    outcome = cli("reference=a.csv", "platform=b.csv", "fpr_max=0.02", "fail_on=fail", "n_boot=64")
    assert (outcome.code, status_of(outcome.report)) == (3, "pass")
    assert "It wrongly flags 17% of class 0 texts (limit: 2%)." in outcome.text
    assert "The model passes" not in outcome.text


@pytest.mark.parametrize(
    "column",
    [
        {"language": ["en", "fr"] * 1500},
        {"lang": None},
        {"lang": "en"},
        {"lang": ["en"] * 2999 + [None]},
    ],
)
def test_a_slice_column_that_gives_nothing_to_compare_is_no_pass(column):
    home, away = HOME.assign(lang=["en", "fr"] * 1500, age=[1, 2, 3] * 1000), AWAY.assign(**column)
    away["age"] = home.age
    assert_passes_only_as_given(
        "missing_slices", lambda **more: frames(home, away, slices=["age", "lang"], **more)
    )
    assert axes_of(frames(home, away, slices=["age", "lang"]))["equity"]["status"] == "pass"


def test_raw_ages_are_inconclusive_and_their_bands_fail():
    rng = np.random.default_rng(0)
    age, y = rng.integers(18, 80, 2000), rng.integers(2, size=2000)
    is_right = rng.random(2000) < np.where((age >= 60) & (y == 1), 0.57, 0.94)
    side = {"y_true": y, "probs": np.where((y == 1) == is_right, 0.9, 0.1)}
    report = audit(GOOD, side | {"slices": {"age": age}}, gates="slices")
    assert status_of(report) == "inconclusive"
    assert advice_of(report)["todo"] == "Merge or band the values of age, or label more rows."
    assert status_of(audit(GOOD, side | {"slices": {"age": age // 20}}, gates="slices")) == "fail"


@pytest.mark.parametrize("authors", [14, 2])
@pytest.mark.parametrize("gate", ["slices", "regression"])
def test_a_slice_whose_few_authors_are_all_missed_is_no_pass(authors, gate):
    most = from_confusion([[9000, 1000], [1000, 9000]], 0.9)

    def side(score):
        return {
            "y_true": np.append(most["y_true"], [1] * 589),
            "probs": np.append(most["probs"][:, 1], [score] * 589),
            "groups": np.append(np.arange(20_000) + 100, np.arange(589) % authors),
            "slices": {"part": ["most"] * 20_000 + ["few"] * 589},
        }

    before = audit(GOOD, side(0.9))
    report = audit(
        GOOD,
        side(0.1),
        baseline=before,
        gates=gate,
        regression_margin=0.2,
        regression_class_margin=0.2,
    )
    assert (status_of(before), status_of(report)) == ("pass", "inconclusive")
    assert 'Where part is "few", it finds 0% of class 1 texts' in advice_of(report)["observed"]


@pytest.mark.parametrize("has_texts", [True, False])
def test_the_reference_less_one_row_cannot_pass(has_texts):
    home = with_texts(HOME) if has_texts else HOME
    assert_passes_only_as_given("shared_rows", lambda **more: frames(home, home[1:], **more))


def test_half_of_the_texts_or_a_few_valued_score_is_no_sign_of_shared_rows():
    home, away = with_texts(HOME), with_texts(AWAY, 1)
    for shared, status in ((1500, "pass"), (1501, "inconclusive")):
        assert status_of(frames(home, pd.concat([home[:shared], away[shared:]]))) == status
    assert status_of(frames(HOME.round(2), AWAY.round(2))) == "pass"


def test_labels_that_equal_the_answers_cannot_pass():
    copied = AWAY.assign(label=1 * (AWAY.prob > 0.5))
    assert_passes_only_as_given("too_good", lambda **more: frames(HOME, copied, **more))


@pytest.mark.parametrize(
    ("confusion", "is_too_good"),
    [
        ([[50, 0], [0, 50]], True),  # ten errors were expected
        ([[50, 0], [0, 49]], False),
        ([[4970, 30], [30, 4970]], True),  # 0.6%, and at most 0.77%
        ([[4955, 45], [45, 4955]], False),  # 0.9%, but up to 1.1%
    ],
)
def test_too_good_means_under_a_tenth_of_the_errors(confusion, is_too_good):
    assert ("too_good" in warnings_of(audit(GOOD, from_confusion(confusion)), "b")) == is_too_good


def test_an_easier_label_mix_is_not_too_good():
    report = audit(from_confusion([[998, 2], [400, 600]]), from_confusion([[9980, 20], [8, 12]]))
    assert "too_good" not in warnings_of(report, "b")


def test_the_training_rows_of_a_public_model_cannot_pass(public_data):
    scores, seen = (
        pd.read_csv(public_data / f"languages/{name}.csv")
        for name in ("indonesian_only", "seen_in_training")
    )
    home, away = scores.query("platform == 'indonesian'"), seen
    report = frames(
        *(each.drop(columns="platform", errors="ignore") for each in (home, away)), ece_max=0.5
    )
    assert (status_of(report), report.performance["b"]["accuracy"]) == ("inconclusive", 1)
    assert "too_good" in warnings_of(report, "b")


@pytest.mark.parametrize(
    "unread", [("part-1.csv.zip",), ("000001_0",), ("part-1.csv.zip", "000001_0")]
)
def test_a_folder_with_many_unread_rows_cannot_pass(tmp_path, unread):
    AWAY.to_csv(tmp_path / "part-0.csv")
    (tmp_path / "README").write_text("A small file of another kind is no cause for doubt.")
    assert status_of(frames(HOME, tmp_path)) == "pass"
    for name in unread:
        traffic(4500, 0.4).to_csv(tmp_path / name)
    assert_passes_only_as_given("unread_files", lambda **more: frames(HOME, tmp_path, **more))


@pytest.mark.slow
def test_a_limit_on_attribution_is_no_pass_for_a_model_without_gradients():
    sides = as_texts(HOME), as_texts(AWAY)
    assert status_of(frames(*sides, model=Reader("1"))) == "pass"
    report = frames(*sides, model=Reader("1"), jaccard_min=0.2)
    assert axes_of(report)["attribution"]["status"] == status_of(report) == "inconclusive"


def test_a_baseline_without_labels_for_a_platform_gives_it_no_pass():
    baseline = audit(GOOD, {"unlabelled": GOOD["probs"]})
    assert status_of(audit(GOOD, GOOD, baseline=baseline)) == "inconclusive"


def test_rows_from_a_handful_of_authors_are_no_pass():
    away = AWAY.assign(author=np.arange(3000) % 5)
    assert status_of(frames(HOME, away)) == "inconclusive"
    assert status_of(frames(HOME, away, columns={"group": False})) == "pass"


def test_a_refused_platform_is_among_the_verdicts():
    report = cpfe_ray.audit({"a": HOME, "b": AWAY, "c": AWAY.assign(prob=7)}, "a", n_boot=64)
    assert report.deployment_readiness()["c"] == {
        "ready": False,
        "status": "inconclusive",
        "axes": {},
    }


@pytest.mark.parametrize(
    ("kept", "left"),
    [
        ("lang != 'de'", '0 of the 150 rows with lang "de"'),
        ("label == 0 or key % 3 > 0", "class 1 texts"),
        ("key % 20 != 1", None),
    ],
)
def test_a_few_lost_rows_cannot_hide_a_class_or_a_slice(kept, left):
    home, away = (
        labelled(traffic(3000, 0.1, seed), seed).assign(
            key=range(3000), lang=["de", *["en"] * 9, *["fr"] * 10] * 150
        )
        for seed in range(2)
    )
    settings = {"slices": "lang", "columns": {"id": "key"}}
    baseline, rest = frames(home, away, **settings), away.query(kept)
    report = frames(home, rest, baseline=baseline, gates="regression", **settings)
    assert len(rest) > 2700
    assert status_of(report) == ("inconclusive" if left else "pass")
    assert (left or "") in warnings_of(report, "b").get("missing_rows", "")
