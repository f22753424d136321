"""What earlier releases stored."""

import csv
import json
import shutil

import pandas as pd

from cpfe_ray import CPFEReport
from cpfe_ray.runs.migrations import parse
from cpfe_ray.runs.schema import SCHEMA_VERSION
from cpfe_ray.runs.stored import StoredRun
from testkit.support import ROOT, audit, simulate
from testkit.word_models import Words

SAMPLES = sorted((ROOT / "tests" / "samples").glob("format-*"))


def test_every_stored_format_opens_whole():
    def holds(loaded, stored):
        if isinstance(stored, dict):
            return all(holds(loaded[key], value) for key, value in stored.items())
        if isinstance(stored, list):
            return len(loaded) == len(stored) and all(map(holds, loaded, stored))
        return loaded == stored

    assert [sample.name for sample in SAMPLES] == [f"format-{n + 1}" for n in range(SCHEMA_VERSION)]
    assert len(CPFEReport.load(SAMPLES[1]).rows()) == 72 + 70 + 72
    for sample in SAMPLES:
        (file,) = sample.glob("runs/*/report.json")
        report = CPFEReport.load(sample)
        assert holds(report.to_dict(), json.loads(file.read_text()))
        assert "Top tokens" in report._repr_html_()


def test_a_notice_stored_without_severity_or_platform_gets_both():
    side = simulate(300, 2, 1.5)
    stored = audit(side, side | {"y_true": 1 - side["y_true"]}, as_given="swapped_labels").to_dict()
    stored["schema_version"] = 1
    for notice in stored["platforms"][1]["warnings"]:
        del notice["severity"], notice["platform"]
    notices = parse(json.dumps(stored).encode(), "report.json").notices
    assert [(each.kind, each.severity, each.platform) for each in notices] == [
        ("swapped_labels", "grave", "b"),
        ("below_majority", "warning", "b"),
    ]


def test_a_history_goes_on_across_the_change_of_fingerprint(run_job, tmp_path):
    def references():
        with (tmp_path / "reports/index.csv").open() as index:
            return len({row["reference_fingerprint"] for row in csv.DictReader(index)})

    shutil.copytree(SAMPLES[0], tmp_path / "reports")
    texts = shutil.copytree(ROOT / "cpfe_ray/demo/texts", tmp_path / "texts")
    files = {"reference": "texts/films.csv", "platform": "texts/*.csv"}
    run_job(Words(), **files)
    assert references() == 2  # format 1's fingerprints were of another kind
    films = pd.read_csv(texts / "films.csv")
    films[::-1].to_csv(texts / "films.csv")
    run_job(Words(), **files)
    assert references() == 2
    assert "films, changed" not in (tmp_path / "reports/index.html").read_text()
    films[1:].to_csv(texts / "films.csv")
    run_job(Words(), **files)
    assert references() == 3
    assert "films, changed" in (tmp_path / "reports/index.html").read_text()


def test_new_rules_are_no_change_in_a_platform(tmp_path):
    output = shutil.copytree(SAMPLES[0], tmp_path / "reports")
    (old,) = SAMPLES[0].glob("runs/*")
    # The same model and rows by today's rules, under which every status differs.
    document = CPFEReport.load(old)._document.model_copy(update={"schema_version": SCHEMA_VERSION})
    for status, expected in (("pass", "Nothing has got worse"), ("fail", "from pass to fail")):
        for _, comparison in document.compared:
            comparison.status = status
        CPFEReport(StoredRun(document, {})).save(output)
        assert expected in (page := (output / "index.html").read_text())
        assert "from fail to pass" not in page
    table = pd.read_csv(output / "index.csv")
    given = pd.read_csv(old / "metrics.csv").status.tolist()
    assert table[table.run_id == old.name].status.tolist() == given
    assert (table.run_id.nunique(), table.name.nunique()) == (3, 1)
