"""The rounds of the labelling loop: which rows are drawn, and what their labels give."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cpfe_ray
from cpfe_ray.config import Settings
from cpfe_ray.judge.checks import check_limits
from cpfe_ray.judge.document import pairs_of
from cpfe_ray.judge.evidence import Evidence, Rules
from cpfe_ray.stats.intervals import Interval
from testkit.support import (
    CLASSES,
    audit,
    from_confusion,
    numbers,
    own_figures,
    sample_of,
    score_frame,
    simulate,
    stored,
    summary_of,
    text_frame,
    warnings_of,
    work,
)
from testkit.word_models import Words
from tests.steps.labelling import RUN, filled, latest, read, run_with


def predicted(rows):
    return np.array(CLASSES)[rows.filter(like="prob_").to_numpy(float).argmax(1)]


@pytest.mark.slow
def test_a_first_round_makes_no_run_and_splits_equally(cli, truth, tmp_path):
    outcome = cli(*RUN, "to_label=120")
    assert (outcome.code, "The file holds texts" in outcome.text) == (0, True)
    assert [path.name for path in outcome.output.iterdir()] == ["to_label"]
    sheet = latest(tmp_path)
    assert list(sheet) == ["platform", "id", "text", "label", "stratum", "stratum_rows", "round"]
    assert set(sheet["round"]) == {"1"}
    assert set(sheet.label) == {""}
    assert sheet.groupby(["platform", "stratum"]).size().tolist() == [20] * 6
    assert (sheet.platform != sheet.platform.shift()).sum() > 40  # in random order
    assert not sheet.text.str.match(r"\s*[=@+-]").any()
    for (name, stratum), rows in sheet.groupby(["platform", "stratum"]):
        assert set(predicted(truth.loc[name].loc[rows.id])) == {stratum}
        assert set(rows.stratum_rows) == {str((predicted(truth.loc[name]) == stratum).sum())}
    cli(*RUN, "to_label=120")
    assert latest(tmp_path).equals(sheet)
    cli(*RUN, "to_label=120", "seed=1")
    assert len(latest(tmp_path).merge(sheet)) < 20


@pytest.mark.slow
@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_second_round_stands_alone_and_gives_the_librarys_numbers(
    cli, sheet, truth, tmp_path, on_ray, request
):
    if on_ray:
        request.getfixturevalue("shared_ray")
    where = f"cluster={'embedded' if on_ray else 'in_process'}"
    outcome = run_with(cli, sheet, "to_label=300", where)
    assert re.search(r"can supply [\d,]+ of the labels", outcome.text)
    second = latest(tmp_path)
    assert (second.label == "").tolist() == [True] * 300 + [False] * 120
    assert len(second[300:].merge(sheet)) == 120
    assert not second.duplicated(["platform", "id"]).any()
    sizes = second[:300].groupby(["platform", "stratum"]).size()
    assert sizes.min() >= 10
    assert sizes["b", "calm"] > 2 * sizes["b", "sad"]  # where the missed texts hide

    assert second["round"].tolist() == ["2"] * 300 + ["1"] * 120

    second = filled(second, truth)
    report, sides = run_with(cli, second, where).report, []
    for name, rows in second.groupby("platform"):
        weights = rows.stratum_rows.astype(int) / rows.groupby("stratum").id.transform("size")
        probs = truth.loc[name].filter(like="prob_")
        given = {"y_true": rows.label, "probs": probs.loc[rows.id], "sample_weight": weights}
        sides.append(given | {"unlabelled": probs.drop(rows.id)})
        kept = report.rows().set_index(["platform", "id"]).weight[name]
        assert kept[rows.id].tolist() == pytest.approx(weights.tolist())
    # The second round's level is alpha / (2 × 1).
    expected = audit(*sides, classes=CLASSES, n_boot=64, alpha=0.025)
    for name in "ab":
        assert own_figures(report, name) == own_figures(expected, name)
    for key in ("estimates", "by_class"):
        assert numbers(report)["b"][key] == numbers(expected)["b"][key]


@pytest.mark.slow
def test_another_model_is_audited_on_the_same_labels_but_draws_no_round(cli, sheet, truth):
    for name in "ab":  # it never predicts sad, but for one row that has no label
        rows = truth.loc[name].drop(columns="label")
        rows = rows.assign(prob_glad=rows.prob_glad + rows.prob_sad, prob_sad=0.0)
        if name == "b":
            rows.loc[rows.index.difference(sheet.id)[0], list(rows)[:3]] = 0, 0, 1
        rows.to_csv(f"{name}.csv")
    report = run_with(cli, sheet).report
    rows = sheet[sheet.platform == "b"]
    right = rows.label == rows.stratum.replace("sad", "glad")
    expected = np.average(right, weights=rows.stratum_rows.astype(int))
    assert report.performance["b"]["accuracy"] == pytest.approx(expected)
    assert "sad" in warnings_of(report, "b")["unused_unlabelled"]
    assert stored(report, "a")["sampling"]["unlabelled"] == 2940
    outcome = run_with(cli, sheet, "to_label=100")
    assert (outcome.code, "Draw every round with the model" in outcome.text) == (2, True)
    assert len(list((outcome.output / "runs").iterdir())) == 1


@pytest.mark.slow
def test_no_label_is_lost_from_one_round_to_the_next(cli, sheet, truth, tmp_path):
    own = truth.loc["b"].assign(label=lambda rows: rows.label[:90].replace("sad", "blue"))
    own.to_csv("c.csv")
    sheet.loc[0, "label"] = "Spam"
    mapping = "label_map={blue:sad,spam:null}"
    sheet.to_csv("done.csv", index=False)
    run = "reference=a.csv", "platform=c.csv", "columns.id=key", mapping
    outcome = cli(*run, "labels=done.csv", "to_label=60")
    assert 'rows of "b", which this run does not have' in outcome.text
    second = latest(tmp_path)[60:]
    assert len(second.merge(sheet)) == 120
    kept = second[second.platform == "c"]
    assert kept.label.tolist() == truth.label["b"][:90].tolist()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("to_label=59", "Set it to 60 or more"),
        ("columns.weight=key", "Leave columns.weight out"),
        ("labels=absent.csv", "there is no such file"),
    ],
)
def test_a_round_that_cannot_be_drawn_is_refused(cli, truth, setting, message):
    cli(*RUN, "to_label=100", setting).assert_refused(message)


@pytest.mark.slow
def test_row_numbers_are_no_ids_once_the_rows_have_changed(cli, truth, tmp_path):
    for name in "ab":
        truth.loc[name].filter(like="prob_").to_csv(f"{name}.csv", index=False)
    assert "holds texts" not in cli(*RUN[:2], "to_label=60").text
    latest(tmp_path).assign(label="calm").to_csv("done.csv", index=False)
    assert cli(*RUN[:2], "labels=done.csv", "dry_run=true").code == 0
    pd.read_csv("b.csv")[1:].to_csv("b.csv", index=False)
    assert "Its ids are row numbers" in cli(*RUN[:2], "labels=done.csv").text


def test_later_rounds_score_no_text_again(run_job, tmp_path):
    text_frame(200, 0).to_csv(tmp_path / "a.csv", index=False)
    text_frame(3000, 1)[["text"]].to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(ValueError, match="holds no complete run"):
        run_job(Words(), to_label=40, attribution={"enabled": False})
    sheet = latest(tmp_path)
    assert set(sheet.platform) == {"b"}
    sheet.assign(label=sheet.stratum).to_csv(tmp_path / "done.csv", index=False)
    report = run_job(Words(), labels="done.csv", attribution={"enabled": False})
    assert work(report) == (0, 0)
    assert report.performance["b"]["n"] == 40


@pytest.mark.slow
def test_a_platform_that_grew_is_judged_as_it_was_drawn_and_gets_no_further_round(cli, sheet):
    before = run_with(cli, sheet).report.performance["b"]["accuracy"]
    rows = read("b.csv")
    pd.concat([rows, rows[predicted(rows) == "sad"].assign(key=lambda r: "n" + r.key)]).to_csv(
        "b.csv"
    )
    report = run_with(cli, sheet).report
    assert report.performance["b"]["accuracy"] == pytest.approx(before)
    assert "as they were drawn" in warnings_of(report, "b")["changed_rows"]
    assert "must be drawn from the same rows" in run_with(cli, sheet, "to_label=60").text
    pd.concat([rows, rows[:600].assign(key=lambda r: "n" + r.key)]).to_csv("b.csv")
    assert "its rows have changed since the labelled ones were drawn" in run_with(cli, sheet).text


@pytest.mark.slow
def test_a_file_without_rounds_is_a_first_round(cli, sheet, tmp_path):
    expected = numbers(run_with(cli, sheet).report)
    assert numbers(run_with(cli, sheet.drop(columns="round"), "to_label=60").report) == expected
    assert latest(tmp_path)["round"].tolist() == ["2"] * 60 + ["1"] * 120


@pytest.mark.slow
def test_each_further_round_is_paid_for(cli, sheet):
    def in_round(number, *more):
        return run_with(cli, sheet.assign(round=[1] * 119 + [number]), *more).report

    sheet = sheet.sort_values("platform")
    third, strict = in_round(3), in_round(1, f"alpha={0.05 / 6}")
    assert own_figures(third, "b") == own_figures(strict, "b")
    assert own_figures(third, "a") == own_figures(in_round(1), "a")
    assert "up to 99.17%" in repr(third)


def test_the_loop_takes_a_head_pairs_slices_and_one_table_for_all(tmp_path):
    side = simulate(600, 2, 2)
    table = text_frame(600).assign(
        platform=["a", "b"] * 300,
        reply="re",
        lang=["en", "de", "fr"] * 200,
        prob_toxic=side["probs"][:, 1],
    )
    table = table.drop(columns="label")
    options = {
        "head": "toxic",
        "columns": {"text_pair": "reply"},
        "slices": "lang",
        "threshold": 0.3,
    }
    frames, options["output"] = {"a": table, "b": table}, tmp_path / "reports"
    cpfe_ray.audit(frames, "a", to_label=600, **options)
    sheet = latest(tmp_path)
    assert sheet.text.str.endswith("\n\nre").all()
    sheet["label"] = np.array(["no", "yes"])[side["y_true"][sheet.id.astype(int)]]
    sheet.to_csv(tmp_path / "done.csv", index=False)
    ours = cpfe_ray.audit(frames, "a", labels=tmp_path / "done.csv", to_label=50, **options)
    assert len(list((tmp_path / "reports/to_label").iterdir())) == 1  # no row is left to draw
    table["label"] = side["y_true"]
    ours, plain = (stored(r, "b") for r in (ours, cpfe_ray.audit(frames, "a", **options)))
    assert ours["fingerprint"] == plain["fingerprint"]
    for found, expected in zip(*(p["slices"] for p in (ours, plain)), strict=True):
        for own, other in zip(found.pop("classes"), expected.pop("classes"), strict=True):
            for rate in ("recall", "fpr"):
                own[rate], other[rate] = own[rate]["value"], other[rate]["value"]
            assert own == pytest.approx(other)
        assert found == pytest.approx(expected)


def test_the_rows_needed_allow_for_the_next_rounds_level():
    side = Evidence(summary_of(sample_of(from_confusion([[100, 100], [100, 100]]))), "")

    def growth(labelling_round):
        sides = {"a": side, "b": replace(side, round=labelling_round)}
        pair = pairs_of(sides, Rules("a", "xy", Settings()))["b"]
        check = check_limits(
            pair, "value", lambda z: Interval(0.5, 0.5 - z / 10, 0.5 + z / 10), 0.4
        )
        return check.doubts[0].growth

    levels = [0.05, 0.05 / 2, 0.05 / 12]
    assert [growth(each) for each in (None, 1, 3)] == pytest.approx(
        stats.norm.isf(np.divide(levels, 2)) ** 2
    )


@pytest.fixture
def many_classes(tmp_path):
    """Writes a.csv and b.csv with 30 classes, of which the first is common, and without labels."""
    names, frames = [f"c{index}" for index in range(30)], {}
    for seed, name in enumerate("ab"):
        frame = score_frame(simulate(4000, 30, 3, seed, [0.42] + [0.02] * 29), names)
        frames[name] = frame.set_index(frame.index.astype(str).rename("key"))
        frames[name].drop(columns="label").to_csv(tmp_path / f"{name}.csv")
    return pd.concat(frames)


@pytest.mark.slow
@pytest.mark.parametrize("is_pooled", [True, False], ids=["pooled", "from 0.3"])
def test_rare_classes_are_one_stratum_unless_an_earlier_file_kept_them_apart(
    cli, many_classes, tmp_path, is_pooled
):
    rows = many_classes.assign(answer=many_classes.filter(like="prob_").idxmax(axis=1).str[5:])
    rows["stratum"] = rows.answer.where((rows.answer == "c0") | (not is_pooled), "(rare classes)")
    rows = rows.rename_axis(["platform", "id"]).reset_index()
    strata = ["platform", "stratum"]
    rows["stratum_rows"] = rows.groupby(strata).label.transform("size")
    if is_pooled:
        cli(*RUN, "to_label=200")
        sheet = filled(latest(tmp_path), many_classes)
        assert sheet.groupby(strata).size().tolist() == [50] * 4
    else:
        sheet = rows.groupby(strata).head(10)[[*strata, "id", "label", "stratum_rows"]]
    report = run_with(cli, sheet, "to_label=700").report
    drawn = rows.merge(sheet[["platform", "id"]]).query("platform == 'b'")
    weights = drawn.stratum_rows / drawn.groupby("stratum").label.transform("size")
    expected = np.average(drawn.label == drawn.answer, weights=weights)
    assert report.performance["b"]["accuracy"] == pytest.approx(expected)
    assert set(latest(tmp_path).stratum) == set(rows.stratum)
