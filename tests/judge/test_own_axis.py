"""The development page says how to add an axis and a measure. These do exactly that."""

import csv
import re
import shutil
from pathlib import Path

import pytest
from scipy import stats

from cpfe_ray import CPFEReport
from cpfe_ray.judge import axes
from cpfe_ray.judge.checks import check_limits
from cpfe_ray.judge.pair import Assessment, Axis
from testkit.support import ROOT, audit, axes_of, from_confusion, run_command, score_frame, stored

GOOD, POOR = from_confusion([[475, 25], [25, 475]]), from_confusion([[450, 50], [50, 450]], 0.9)

FINDING = "It is right on 90% of texts (limit: 95%)."


class Accuracy(Axis):
    name = "correctness"
    limits = ("alpha",)

    def n_checks(self, pair):
        return 1

    def assess(self, pair):
        self.joint_z = pair.joint_z
        check = check_limits(pair, "accuracy", pair.platform.rates.accuracy.interval, lower=0.95)
        return Assessment([check], check.estimate.value, estimates={"share_right": check.estimate})


@pytest.fixture
def added(monkeypatch):
    axis = Accuracy()
    monkeypatch.setattr(axes, "AXES", (*axes.AXES, axis))
    return axis


def test_it_decides_the_status_and_counts_in_the_joint_correction(added, monkeypatch):
    verdict = audit(GOOD, POOR).deployment_readiness()["b"]
    assert (verdict["status"], verdict["axes"]["correctness"]["status"]) == ("fail", "fail")
    # Three of discrimination, the ECE, two for each of two classes, the false flags, and this one.
    assert added.joint_z == pytest.approx(stats.norm.isf(0.05 / 10 / 2))
    monkeypatch.undo()
    assert audit(GOOD, POOR).deployment_readiness()["b"]["status"] == "pass"


def test_every_rendering_shows_it(added, cli):
    for name, side in (("a", GOOD), ("b", POOR)):
        score_frame(side, ["no", "yes"]).to_csv(f"{name}.csv")
    outcome = cli("reference=a.csv", "platform=b.csv", "fail_on=fail")
    assert outcome.code == 3
    assert FINDING in outcome.text
    (run,) = outcome.output.glob("runs/*")
    page = (run / "report.html").read_text()
    for part in ("<small>Accuracy: 90%</small>", FINDING, "Share right"):
        assert part in page
    row = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))[1]
    assert (row["correctness_status"], row["share_right"]) == ("fail", "0.9")
    assert "correctness_status" in (outcome.output / "index.csv").read_text()
    assert "<small>on correctness</small>" in (outcome.output / "index.html").read_text()


def test_a_stored_run_keeps_its_five_axes(added, tmp_path):
    report = CPFEReport.load(ROOT / "tests/samples/format-1")
    assert len(axes_of(report, "chat")) == 5
    page = Path(report.save(tmp_path), "report.html").read_text()
    assert "Top tokens" in page
    assert "Correctness" not in page


def test_its_reports_open_where_the_axis_is_unknown(added, monkeypatch, tmp_path):
    audit(GOOD, POOR).save(tmp_path)
    monkeypatch.undo()
    report = CPFEReport.load(tmp_path)
    assert stored(report, "b")["estimates"]["share_right"]["value"] == 0.9
    assert FINDING in report._repr_html_()


@pytest.mark.slow
def test_the_manuals_new_measure_gets_a_limit_a_sentence_and_a_column(tmp_path):
    for folder in ("cpfe_ray", "conf"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    diff = re.search(
        r"```diff\n(.*?)```", (ROOT / "docs/reference/development.md").read_text(), re.DOTALL
    )
    changes = re.findall(r"^@@ (\S+)\n([^@]*)", diff[1], re.MULTILINE)
    for name, lines in changes:
        before, after = (
            "".join(line[1:] for line in lines.splitlines(keepends=True) if line[0] != skipped)
            for skipped in "+-"
        )
        source = (tmp_path / name).read_text()
        assert source.count(before) == 1
        (tmp_path / name).write_text(source.replace(before, after))
    assert len({name for name, _ in changes}) <= 4
    for name, side in (("a", GOOD), ("b", POOR)):
        score_frame(side, ["no", "yes"]).to_csv(tmp_path / f"{name}.csv")
    files = "reference=a.csv", "platform=b.csv", "fail_on=fail", "n_boot=64"
    outcome = run_command(tmp_path, *files, "error_rate_max=0.06")
    assert outcome.code == 3
    assert "It is wrong on 10% of texts (limit: 6%)." in outcome.text
    (run,) = outcome.output.glob("runs/*")
    row = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))[1]
    assert float(row["error_rate"]) == pytest.approx(0.1)
    (check,) = outcome.report.checks().query("measure == 'error_rate'").itertuples()
    assert (check.limit, check.status) == (0.06, "fail")
