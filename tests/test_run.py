"""The command on precomputed scores."""

import numpy as np
import pandas as pd
import pytest

from cpfe_ray import CPFEProtocol, __version__
from cpfe_ray.data import shards
from testkit import support
from testkit.support import CLASSES, numbers, score_frame, warnings_of


@pytest.mark.parametrize(("chunks", "shard_bytes"), [(1, 1 << 24), (3, 3000), (500, 700)])
def test_the_job_gives_the_librarys_bits(cli, score_files, monkeypatch, chunks, shard_bytes):
    monkeypatch.setattr(shards, "_SCORE_SHARD_BYTES", shard_bytes)
    for name, platform in score_files.items():
        platform["slices"] = {"half": np.arange(400) % 2}
        frame = score_frame(platform).assign(**platform["slices"])
        frame.sample(frac=1, random_state=chunks).to_csv(f"{name}.csv", index=False)
    outcome = cli(
        "reference=a.csv", "platform=*.csv", "slices=[half]", f"cluster.replicate_chunks={chunks}"
    )
    expected = CPFEProtocol(score_files, "a", 3, classes=CLASSES).run()
    assert numbers(outcome.report) == numbers(expected)


@pytest.mark.slow
def test_every_format_gives_identical_numbers(cli, score_files, tmp_path):
    frame = score_frame(score_files["b"]).round(9)
    for folder in ("in", "in/shards"):
        (tmp_path / folder).mkdir()
    frame.to_csv("in/csv.csv", index=False)
    frame.to_csv("in/gzip.tsv.gz", sep="\t", index=False)
    frame[frame.columns[::-1]].to_csv("in/european.csv", sep=";", decimal=",", index=False)
    frame.to_json("in/lines.jsonl", orient="records", lines=True)
    frame.to_json("in/array.json", orient="records")
    frame.to_parquet("in/parquet.parquet")
    frame.to_excel("in/excel.xlsx", index=False)
    frame[:150].to_parquet("in/shards/1.parquet")
    frame[150:].to_csv("in/shards/0.csv")
    results = numbers(cli("reference=a.csv", "platform=in/*").report)
    del results["a"]
    assert len(results) == 8
    assert all(result == results["csv"] for result in results.values())


def test_one_table_of_many_platforms(cli, score_files):
    frames = [score_frame(platform).assign(platform=name) for name, platform in score_files.items()]
    pd.concat(frames).sample(frac=1, random_state=0).to_csv("all.csv", index=False)
    cli("reference=all.csv", "platform=all.csv").assert_refused("(a, b, c)", "platform column")
    expected = CPFEProtocol(score_files, "b", 3, classes=CLASSES).run()
    assert numbers(cli("reference=b", "platform=all.csv").report) == numbers(expected)


@pytest.mark.slow
def test_a_suite_of_ones_own(cli, score_files, tmp_path):
    frame = score_frame(score_files["b"]).rename(columns={"label": "mood"})
    frame["mood"] = frame["mood"].map({"calm": "yes", "glad": "joy", "sad": "grief"})
    frame.to_csv("b.csv", index=False, encoding="utf-16")
    (tmp_path / "mine/suite").mkdir(parents=True)
    (tmp_path / "mine/suite/weekly.yaml").write_text(
        "reference: home\nplatforms:\n  home: a.csv\n  2024: c.csv\n  '[red]':\n    path: b.csv\n"
        "    columns: {label: mood}\n    read: {encoding: utf-16}\n"
        "    label_map: {yes: calm, joy: glad, grief: null}\n"
    )
    outcome = cli("--config-dir", "mine", "suite=weekly")
    dropped = int((score_files["b"]["y_true"] == 2).sum())
    account = f"400 rows read = {400 - dropped} evaluated + {dropped} left out"
    assert f"[red]: {account}" in outcome.text
    assert account in warnings_of(outcome.report, "[red]")["left_out"]
    assert list(cli("--config-dir", "mine", "suite=weekly", "platform=2024").report.equity) == [
        "2024"
    ]
    (tmp_path / "mine/suite/weekly.yaml").rename(tmp_path / "mine/suite/demo.yaml")
    assert "Rename it" in cli("--config-dir", "mine", "suite=demo").text


@pytest.mark.parametrize(
    ("entries", "code", "phrase"),
    [
        ("{a: all.csv, b.org: all.csv}", 0, "no problem"),
        ("{a: all.csv, b.org: all.csv, c: all.csv}", 2, 'has no "c", only a, b.org'),
        ("{a: a.csv, c: one.csv}", 0, 'has no "c", only b.org, so all its rows'),
        ("{a: a.csv, b: b.csv, c: null}", 2, "suite.platforms.c.path"),
        ("{a: a.csv, b: {path: b.csv, lable_map: {}}}", 2, "Did you mean label_map?"),
        ("{a: a.csv, b: {pth: b.csv}}", 2, "Did you mean path?"),
    ],
)
def test_a_suites_entries_are_never_mistaken(cli, score_files, tmp_path, entries, code, phrase):
    a, b = (score_frame(score_files[name]) for name in "ab")
    b.assign(platform="b.org").to_csv("one.csv")
    pd.concat([a.assign(platform="a"), b.assign(platform="b.org")]).to_csv("all.csv")
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/own.yaml").write_text(f"reference: a\nplatforms: {entries}")
    outcome = cli("--config-dir", ".", "suite=own", "dry_run=true")
    assert (outcome.code, phrase in outcome.text) == (code, True), outcome.text
    assert cli("reference=b.org", "platform=all.csv", "dry_run=true").code == 0


def test_folders_named_like_the_demos_platforms_are_the_users(cli, score_files, tmp_path):
    for name, folder in (("a", "films"), ("b", "chat")):
        (tmp_path / folder).mkdir()
        (tmp_path / f"{name}.csv").rename(tmp_path / folder / "part.csv")
    assert cli("reference=films", "platform=chat").report.classes == CLASSES


@pytest.mark.parametrize("pattern", ["in/**/*.csv", "in/**"])
def test_a_recursive_glob_finds_every_depth(cli, score_files, tmp_path, pattern):
    (tmp_path / "in/x/y").mkdir(parents=True)
    (tmp_path / "b.csv").rename(tmp_path / "in/b.csv")
    (tmp_path / "c.csv").rename(tmp_path / "in/x/y/c.csv")
    assert list(cli("reference=a.csv", f"platform={pattern}").report.equity) == ["b", "c"]


@pytest.mark.slow
def test_the_map_that_the_refusal_of_a_swap_gives_mends_the_labels(cli, tmp_path):
    side, classes = support.simulate(300, 2, 2), ["pos", "neg"]
    score_frame(side, classes).to_csv("a.csv")
    score_frame(side, classes).assign(label=side["y_true"] == 0).to_csv("b.csv")
    advice = "label_map={false: neg, true: pos}"
    cli("reference=a.csv", "platform=b.csv").assert_refused(advice.replace("=", " "))
    mended = cli("reference=a.csv", "platform=b.csv", advice)
    assert mended.report.performance["b"]["delta_auc_pct"] == 0
    assert mended.text.count("warning") == 1
    assert "b: Its rows are the reference's own" in mended.text  # b is now a copy of a
    idle = cli(
        "reference=a.csv", "platform=b.csv", "label_map={0:neg,1:pos}", "as_given=swapped_labels"
    )
    assert "No row has these labels of label_map: 0, 1" in idle.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        ("reference=a.csv platform=gone.csv", ['"gone"', "gone.csv", "no such file"]),
        ("reference=gone.csv platform=b.csv", ["gone.csv", "no such file"]),
        ("reference=a.csv platform=b.csv columns.label=mood", ["prob_calm", "columns.label"]),
        ("reference=a.csv platform=b.csv label_map={sad:blue}", ['"blue"', "calm, glad, sad"]),
        ("reference=a.csv platform=b.csv classes=[x,y,z]", ["score columns are for calm"]),
        ("reference=a.csv platform=b.csv slices=[region]", ['"region"']),
        ("reference=a.csv platform=b.csv read.encoding=martian", ["read.encoding"]),
        ("reference=a.csv platform=b.csv output=a.csv/out", ["output", "cannot be written"]),
        ("reference=a.csv platform=b.csv output=ftp://host/x", ["s3://"]),
        ("reference=a.csv platform=b.csv n_boot=1e9", ["n_boot", "1000000"]),
        ("reference=a.csv platform=b.csv nboot=5", ['"nboot"', "Did you mean n_boot?"]),
        ("reference=a.csv platform=b.csv +attribution.topk=5", ["attribution.top_k"]),
        ("reference=a.csv platform=a.csv", ["only the reference"]),
        ("reference=a.csv", ["only the reference"]),
        ("reference=a.csv platform=x*.csv", ["matches no file"]),
        ("reference=a.csv platform=[b.csv,other/b.csv]", ['2 platforms are called "b"']),
        ("reference=a.csv platform=b.csv,c.csv", ["multirun"]),
        ("reference=a.csv platform=b.csv platform=c.csv", ["twice", "one list"]),
        ("reference=a.csv platform=[b.csv, c.csv]", ["space", "whole list"]),
        ("reference=a.csv platform=b.csv c.csv", ['"c.csv" is not a key=value', "one list"]),
        ("reference=a.csv platform=b.csv read.encoding=hex", ["read.encoding"]),
        ('reference=a.csv platform=b.csv label_map={"*":null}', ["*:null}"]),
        ("suite=mine/weekly.yaml", ["--config-dir DIR suite=weekly"]),
        ("platform=b.csv", ["there is no reference"]),
        ("platform=forum", ['"forum"', "films, products, chat, clinic"]),
        ("suite=nightly", ["demo, demo_scores", "--config-dir"]),
    ],
)
def test_bad_input_is_refused_clearly_with_no_report(cli, score_files, arguments, phrases):
    cli(*arguments.split()).assert_refused(*phrases)


def test_an_awkward_path_works_with_the_quotes_that_the_error_shows(cli, score_files, tmp_path):
    (tmp_path / "données/date=1").mkdir(parents=True)
    (tmp_path / "b.csv").rename(tmp_path / "données/date=1/b [2].csv")
    advice = "platform='données/date=1/b [2].csv'"
    cli("reference=a.csv", "platform=données/date=1/b [2].csv").assert_refused(f'"{advice}"')
    assert list(cli("reference=a.csv", advice).report.equity) == ["b [2]"]


def test_one_bad_platform_does_not_sink_the_rest(cli, score_files, tmp_path):
    (tmp_path / "c.csv").write_text("label,prob_calm,prob_glad,prob_sad\n\x1b[2Jodd,1,0,0\n")
    outcome = cli("reference=a.csv", "platform=[b.csv,c.csv]", "fail_on=inconclusive")
    assert outcome.code == 4
    assert "\x1b" not in outcome.text
    (failed,) = outcome.report.to_dict()["failed"]
    assert failed["name"] == "c"
    assert "c.csv, row 2" in failed["cause"]
    assert "<td>Could not be evaluated." in next(outcome.output.glob("runs/*/*.html")).read_text()
    test = outcome.report.significance["b"]
    assert test["p_adjusted"] == test["p_value"]


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        ("fail_on=never", "fail", 0),
        ("fail_on=fail", "fail", 3),
        ("fail_on=fail gates=[equity]", "inconclusive", 0),
        ("fail_on=inconclusive gates=[equity]", "inconclusive", 3),
    ],
)
def test_fail_on(cli, score_files, arguments, status, code):
    outcome = cli("reference=a.csv", "platform=c.csv", *arguments.split())
    assert (outcome.report.deployment_readiness()["c"]["status"], outcome.code) == (status, code)


@pytest.mark.parametrize(
    ("setting", "phrase"),
    [
        ("gates=[equality]", "not an axis (discrimination, "),
        ("gates=[]", "gates is"),
        ("gates=[attribution]", "it needs a model"),
        ("recall_min={angry:0.5}", "not one of the classes (calm, glad, sad)"),
        ("recall_min=80", 'recall_min is "80"'),
        ("precision_min.sad=0.5", "give precision_min whole"),
        ("threshold=0.4", "threshold needs two classes"),
        ("equity_on=null_", "'adjusted' or 'raw'"),
    ],
)
def test_limits_that_cannot_apply_are_refused(cli, score_files, setting, phrase):
    cli("reference=a.csv", "platform=b.csv", setting).assert_refused(phrase)


def test_the_studys_gates_as_typed(cli, score_files):
    typed = ["jaccard_min=0.2", "equity_on=raw", "auc_min=null", "adjusted_f1_drop_max=null"]
    settings = cli("reference=a.csv", "platform=b.csv", *typed).report.to_dict()["settings"]
    assert settings.items() >= support.STUDY_GATES.items()
    assert settings["gates"] == ["discrimination", "calibration", "equity"]  # there is no model


def test_the_version_is_ours_and_not_hydras(tmp_path):
    outcome = support.run_command(tmp_path, "--version")
    assert (outcome.code, outcome.text) == (0, f"cpfe-ray {__version__}\n")


@pytest.mark.slow
def test_a_dry_run_reports_every_problem_and_starts_no_ray(score_files, tmp_path):
    (tmp_path / "d.csv").write_text("label,score\n1,2\n")
    (tmp_path / "e.csv").write_text("")
    (tmp_path / "ray.py").write_text("raise SystemExit('Ray was imported')")
    outcome = support.run_command(tmp_path, "reference=a.csv", "platform=*.csv", "dry_run=true")
    sizes = np.bincount(score_files["b"]["y_true"])
    outcome.assert_refused('"d"', '"e"', "prob_glad", f"calm {sizes[0]}, glad {sizes[1]}")
    assert (
        support.run_command(tmp_path, "reference=a.csv", "platform=b.csv", "dry_run=true").code == 0
    )
