"""What each release stored."""

import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from cpfe_ray import CPFEReport
from cpfe_ray.runs.document import SCHEMA_VERSION
from cpfe_ray.runs.migrations import parse
from testkit.support import ROOT
from testkit.word_models import Words
from tests.nights import shop, traffic, watch, with_texts

SAMPLES = sorted(ROOT.glob("tests/samples/format-*"))
SERIES = ROOT / "tests/samples/series-0.3"  # two nights: on the second, all went wrong
RUNS = sorted(ROOT.glob("tests/samples/*/runs/*"))
each_run = pytest.mark.parametrize("run", RUNS, ids=lambda run: run.parent.parent.name)


def leaves(node):
    if not isinstance(node, dict | list):
        yield node
        return
    for child in node.values() if isinstance(node, dict) else node:
        yield from leaves(child)


def test_every_format_has_a_sample():
    assert [sample.name for sample in SAMPLES] == [f"format-{n + 1}" for n in range(SCHEMA_VERSION)]
    assert len(CPFEReport.load(SAMPLES[1]).rows()) == 72 + 70 + 72
    assert all("Top tokens" in CPFEReport.load(sample)._repr_html_() for sample in SAMPLES)


@each_run
def test_no_stored_number_or_sentence_is_lost(run):
    stored, loaded = json.loads((run / "report.json").read_text()), CPFEReport.load(run).to_dict()
    assert loaded["rules_version"] == stored.pop("schema_version")
    parts = [(stored[key], loaded[key]) for key in stored.keys() - {"platforms", "monitored"}]
    for key in ("platforms", "monitored"):
        parts += zip(stored.get(key, ()), loaded[key], strict=True)
    for before, after in parts:
        if isinstance(before, dict) and "axes" in after and "gates" in before:
            assert set(before.pop("gates")) == {k for k, v in after["axes"].items() if v["is_gate"]}
        kept = set(leaves(after))
        words = "\n".join(each for each in kept if isinstance(each, str))
        lost = {each for each in set(leaves(before)) - kept - {None} if str(each) not in words}
        assert lost == set()


@each_run
def test_a_stored_run_is_shown_with_its_own_sentences_and_statuses(run):
    stored, report = json.loads((run / "report.json").read_text()), CPFEReport.load(run)
    assert all(finding in repr(report) for finding in stored["findings"])
    given = pd.read_csv(run / "metrics.csv").query("status != 'error'")
    assert report.to_dataframe().status.tolist() == given.status.tolist()
    assert report.checks().empty == (stored["schema_version"] < 4)
    assert list(report.checks()) == list(CPFEReport.load(SAMPLES[-1]).checks())


def test_a_notice_stored_without_severity_or_platform_gets_both():
    stored = json.loads(next(SAMPLES[0].rglob("report.json")).read_text())
    for platform in stored["platforms"]:
        kinds = ("swapped_labels", "below_majority") if platform["name"] == "chat" else ()
        platform["warnings"] = [{"kind": kind, "message": "..."} for kind in kinds]
    notices = parse(json.dumps(stored).encode(), "report.json").notices
    assert [(each.kind, each.severity, each.platform) for each in notices if each.platform] == [
        ("swapped_labels", "grave", "chat"),
        ("below_majority", "warning", "chat"),
    ]


def test_a_series_that_the_last_release_began_goes_on(tmp_path):
    output = shutil.copytree(SERIES, tmp_path / "reports")
    first, second = sorted(output.glob("runs/*"))
    old = CPFEReport.load(second)
    assert (old.drift["forum"]["words"], old.versus["shop"]["broken"]) == (["airdrop"], 235)
    assert old.weak_spots().value.tolist() == ["long", "long"]
    assert old.drift["forum"]["shares"]["1"] == {"now": 0.2, "before": 0.04}
    settings = {"slices": "lang", "fpr_max": 0.2}
    bad_again = {"shop": shop(250), "forum": with_texts(traffic(3000, 0.2, 250), 250, airdrop=0.16)}
    again = watch(output, bad_again, **settings)
    assert again.to_dict()["platforms"][1]["versus"]["run_id"] == first.name
    failing = {(f["platform"], f["axis"], f["since"]) for f in again.to_dict()["open_failures"]}
    assert failing >= {("shop", "regression", second.name), ("forum", "drift", second.name)}
    assert again.drift["forum"] | {"reason": ""} == old.drift["forum"] | {"reason": ""}
    assert again.versus["shop"] | {"reason": ""} == old.versus["shop"] | {"reason": ""}
    assert again.policy == old.policy
    pd.testing.assert_frame_equal(again.slices(), old.slices())
    index = (output / "index.html").read_text()
    assert "It is worse than its baseline on shop. Traffic has drifted on forum." in index
    mended = watch(output, {"shop": shop(), "forum": traffic(30_000, 0.04, 1)}, **settings)
    assert (mended.versus["shop"]["status"], mended.to_dict()["open_failures"]) == ("pass", [])
    assert mended.drift["forum"]["origin_run"] == first.name
    assert pd.read_csv(output / "index.csv").run_id.nunique() == 4


def test_a_history_goes_on_across_the_change_of_fingerprint(run_job, tmp_path):
    def references():
        with (tmp_path / "reports/index.csv").open() as index:
            return len({row["reference_fingerprint"] for row in csv.DictReader(index)})

    shutil.copytree(SAMPLES[0], tmp_path / "reports")
    texts = shutil.copytree(ROOT / "cpfe_ray/demo/texts", tmp_path / "texts")
    name = CPFEReport.load(SAMPLES[0]).to_dict()["provenance"]["model"]["name"]
    files = {"reference": "texts/films.csv", "platform": "texts/*.csv", "name": name}
    run_job(Words(), **files)
    assert references() == 2  # format 1's fingerprints were of another kind
    films = pd.read_csv(texts / "films.csv")
    films[::-1].to_csv(texts / "films.csv")
    run_job(Words(), **files)
    assert references() == 2
    assert "reference rows" not in (tmp_path / "reports/index.html").read_text()
    films[1:].to_csv(texts / "films.csv")
    run_job(Words(), **files)
    assert references() == 3
    assert "reference rows" in (tmp_path / "reports/index.html").read_text()


def test_an_old_run_that_is_saved_again_keeps_its_statuses_and_its_rules(tmp_path):
    output = shutil.copytree(SAMPLES[0], tmp_path / "reports")
    (old,) = SAMPLES[0].glob("runs/*")
    copy = Path(CPFEReport.load(old).save(output))
    assert CPFEReport.load(copy).to_dict()["rules_version"] == 1
    assert "format=" not in (output / "index.html").read_text()  # which would mark new rules
    table = pd.read_csv(output / "index.csv")
    given = pd.read_csv(old / "metrics.csv").status.tolist()
    assert [list(rows.status) for _, rows in table.groupby("run_id")] == [given, given]
    assert table.name.nunique() == 1


def test_a_stored_state_of_a_series_is_all_that_the_next_night_needs(cli):
    (run,) = SAMPLES[3].glob("runs/*")
    first = CPFEReport.load(run).drift["chat"]["origin_run"]
    assert first < run.name  # and that run is not in the sample
    shutil.copytree(SAMPLES[3], "reports")
    scores = ROOT / "tests/samples/scores"
    files = f"reference={scores}/films.csv", f"platform={scores}/*.csv", "positive=positive"
    report = cli(*files, "name=production", "baseline=production", "n_boot=64").report
    assert report.drift["chat"]["origin_run"] == first
    assert {each["since"] for each in report.to_dict()["open_failures"]} == {first}


def test_a_series_carries_no_word_of_an_earlier_runs_texts():
    stored = CPFEReport.load(SAMPLES[3])._stored
    assert all(each.attribution for each in stored.document.platforms)
    assert any(each.weak_spots for each in stored.document.platforms)
    for kept in stored.kept().values():
        assert (kept.figures.attribution, kept.figures.weak_spots, kept.figures.drift) == (
            None,
        ) * 3


def test_a_new_threshold_does_not_end_a_drift_that_the_last_release_found(tmp_path):
    output = shutil.copytree(SERIES, tmp_path / "reports")
    for _ in range(3):
        report = watch(output, {"shop": shop(), "forum": traffic(30_000, 0.2)}, threshold=0.501)
        assert report.drift["forum"]["status"] == "fail"
