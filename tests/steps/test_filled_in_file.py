"""A filled-in file of to_label, as spreadsheets save it and as people spoil it."""

import csv

import pandas as pd
import pytest

import cpfe_ray
from testkit.support import (
    numbers,
    score_frame,
    simulate,
    warnings_of,
)
from tests.steps.labelling import RUN, latest, read, run_with

pytestmark = pytest.mark.slow


def test_a_file_that_a_spreadsheet_saved_again_gives_the_same_report(cli, sheet):
    expected = numbers(run_with(cli, sheet[:100]).report)
    saved = sheet.assign(
        id=sheet.id.astype(int),
        platform=sheet.platform.str.upper(),
        label=[f" {label.title()}" if row < 100 else "" for row, label in enumerate(sheet.label)],
        text=sheet.text.str.lstrip("'0").str.replace("\n", "\r\n").str.normalize("NFD"),
        stratum_rows=sheet.stratum_rows.astype(int).map("{:,}".format),
        notes="",
    ).sort_values("id")
    saved = pd.concat([saved, saved[:3]]).rename(columns=str.title).iloc[:, ::-1]
    saved.to_csv("a_b.txt", sep=";", index=False, lineterminator="\r\n", quoting=csv.QUOTE_ALL)
    report = cli(*RUN, "labels=a_b.txt").report
    assert numbers(report) == expected
    assert "empty" in warnings_of(report, "b")["unfilled"]
    saved.drop(columns="Text").to_excel("done.xlsx", index=False)
    assert numbers(cli(*RUN, "labels=done.xlsx").report) == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.assign(text=s.text[::-1].values), "its text is not that of the platform's"),
        (lambda s: s.assign(id="1.23457E+17"), "A spreadsheet has rounded it"),
        (lambda s: s.assign(id="x"), 'row 2): the platform has no row with the id "x"'),
        (lambda s: s.assign(label="clam"), 'label "clam" is not one of the classes'),
        (lambda s: s.assign(label=""), "no row has a label"),
        (lambda s: s.assign(platform="c"), 'is for "c", but the platforms are a, b'),
        (lambda s: s.assign(stratum_rows=s.index + 50), "of the same stratum"),
        (lambda s: s.assign(stratum_rows=3), "has 20 labels, but its stratum_rows is 3"),
        (lambda s: s.assign(stratum_rows="many"), '"many", is no count'),
        (lambda s: s.assign(stratum=""), "row 2): its stratum is empty"),
        (lambda s: s.drop(columns="stratum"), "needs one column each for stratum"),
        (lambda s: s.drop(columns="label"), "needs one column each for label"),
        (lambda s: pd.concat([s, s.assign(label="sad")]), "and another label"),
        (lambda s: s.assign(label=s.label.mask(s.stratum == "sad")), "no label in stratum sad"),
        (lambda s: s[s.stratum != "sad"], "no labelled row is predicted as sad"),
    ],
)
def test_a_spoilt_file_is_refused_with_the_cause(cli, sheet, spoil, message):
    outcome = run_with(cli, spoil(sheet))
    assert (outcome.code, message in outcome.text) == (2, True), outcome.text
    assert not (outcome.output / "runs").exists()


def test_another_encoding_is_refused_with_how_to_save_it(cli, sheet):
    sheet.to_csv("done.csv", index=False, encoding="cp1252", errors="replace")
    text = cli(*RUN, "labels=done.csv").text
    assert 'it is not UTF-8 text. Save it as "CSV UTF-8"' in text


def test_ids_that_a_spreadsheet_would_change_are_kept_or_refused(tmp_path):
    frame = score_frame(simulate(6, 3, 0.1)).assign(
        label=None, prob_calm=1, prob_glad=0, prob_sad=0
    )
    frame["key"] = ["7", "007", "1234567890123456789", "3-4", "=1", "1e5"]
    options = {"columns": {"id": "key"}, "output": tmp_path / "reports", "n_boot": 64}
    frames = {"a": frame.assign(label="calm"), "b": frame}
    assert cpfe_ray.audit(frames, "a", to_label=10, **options) is None
    sheet = latest(tmp_path).assign(label="glad")
    assert set(sheet.id) == {"7", "007", "'1234567890123456789", "'3-4", "'=1", "'1e5"}
    sheet.to_csv(tmp_path / "done.csv", index=False)
    with pytest.raises(ValueError, match='could be "7" or "007"'):
        cpfe_ray.audit(frames, "a", labels=tmp_path / "done.csv", **options)
    sheet.replace({"id": {"7": "'7"}}).to_csv(tmp_path / "done.csv", index=False)
    report = cpfe_ray.audit(frames, "a", labels=tmp_path / "done.csv", **options)
    assert report.rows().query("platform == 'b'").id.tolist() == frame.key.tolist()


def test_labels_that_are_on_other_rows_are_refused_without_texts(cli, sheet):
    sheet = sheet.drop(columns="text")
    assert "wrong rows" not in run_with(cli, sheet).text
    moved = sheet.assign(id=sheet.groupby("platform").id.transform(sorted))
    outcome = run_with(cli, moved)
    assert (outcome.code, "the labels are on the wrong rows" in outcome.text) == (2, True)


def test_a_file_of_scores_that_was_sorted_is_not_joined_by_its_row_numbers(cli, truth, tmp_path):
    for name in "ab":
        truth.loc[name].filter(like="prob_").to_csv(f"{name}.csv", index=False)
    cli(*RUN[:2], "to_label=120")
    latest(tmp_path).assign(label=lambda rows: rows.stratum).to_csv("done.csv", index=False)
    assert cli(*RUN[:2], "labels=done.csv").code == 0
    pd.read_csv("b.csv").sort_values("prob_glad").to_csv("b.csv", index=False)
    outcome = cli(*RUN[:2], "labels=done.csv")
    assert (outcome.code, "as_given=[moved_rows]" in outcome.text) == (2, True)


def test_counts_ids_and_an_encoding_as_a_spreadsheet_leaves_them(cli, sheet):
    expected = numbers(run_with(cli, sheet).report)
    saved = sheet.assign(
        stratum_rows=sheet.stratum_rows.astype(int).map("{:.3E}".format),
        id=sheet.id.astype(float),
    )
    assert numbers(run_with(cli, saved).report) == expected
    for name in "ab":
        read(f"{name}.csv").to_csv(f"{name}.csv", index=False, encoding="utf-16")
    for encoding in ("utf-16", "utf-8-sig"):
        sheet.to_csv("done.csv", index=False, encoding=encoding)
        assert numbers(cli(*RUN, "labels=done.csv", "read.encoding=utf-16").report) == expected


def test_swapped_labels_get_their_label_map_and_two_files_are_refused(cli, sheet):
    swapped = sheet.assign(label=sheet.label.replace({"calm": "Glad", "glad": "calm"}))
    text = run_with(cli, swapped).text
    assert "label_map {calm: glad, glad: calm}" in text
    assert "the latest holds every label" in cli(*RUN, "labels=[a.csv,b.csv]").text
