"""What earlier releases stored."""

import csv
import json
import shutil

import pandas as pd

from cpfe_ray import CPFEReport
from cpfe_ray.result.migrations import parse
from tests.support import ROOT, audit, simulate
from tests.word_models import Words

SAMPLES = sorted((ROOT / "tests" / "samples").glob("format-*"))


def test_every_stored_format_opens_whole():
    def holds(loaded, stored):
        if isinstance(stored, dict):
            return all(holds(loaded[key], value) for key, value in stored.items())
        if isinstance(stored, list):
            return len(loaded) == len(stored) and all(map(holds, loaded, stored))
        return loaded == stored

    assert SAMPLES
    for sample in SAMPLES:
        (file,) = sample.glob("runs/*/report.json")
        report = CPFEReport.load(sample)
        assert holds(report.to_dict(), json.loads(file.read_text()))
        assert "Top tokens" in report._repr_html_()


def test_a_notice_stored_without_severity_or_platform_gets_both():
    side = simulate(300, 2, 1.5)
    stored = audit(side, side | {"y_true": 1 - side["y_true"]}).to_dict()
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
    assert references() == 1
    films = pd.read_csv(texts / "films.csv")
    films[::-1].to_csv(texts / "films.csv")
    run_job(Words(), **files)
    assert references() == 1
    assert (tmp_path / "reports/index.html").read_text().count("<h2>Against") == 1
    films[1:].to_csv(texts / "films.csv")
    run_job(Words(), **files)
    assert references() == 2
