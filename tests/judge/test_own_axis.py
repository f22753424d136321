"""A sixth axis, from this file alone."""

import csv
from pathlib import Path

import pytest
from scipy import stats

from cpfe_ray import CPFEReport
from cpfe_ray.judge import axes
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.check import check_limits
from cpfe_ray.judge.figures import estimate
from testkit.support import ROOT, audit, axes_of, from_confusion, score_frame, stored

GOOD, POOR = from_confusion([[475, 25], [25, 475]]), from_confusion([[450, 50], [50, 450]], 0.9)


FINDING = "The accuracy is 0.900; the limit is 0.95."


class Accuracy(Axis):
    name = "correctness"

    def __init__(self, limit):
        self.limit = limit

    def n_checks(self, classes, settings):
        return 1

    def assess(self, pair):
        self.joint_z = pair.joint_z
        check = check_limits(pair, "accuracy", pair.platform.rates.accuracy.interval, self.limit)
        stored = {"share_right": estimate(check.interval, pair.platform.n)}
        return Assessment([check], self.limit, check.interval.value, check.inside, stored)


@pytest.fixture
def added(monkeypatch):
    axis = Accuracy(0.95)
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
    assert "It misses its limit on the accuracy." in outcome.text
    (run,) = outcome.output.glob("runs/*")
    page = (run / "report.html").read_text()
    for part in ("<small>0.9</small>", FINDING, "within the limit of 0.95", "Share right"):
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
    assert stored(report, "b")["comparison"]["share_right"]["value"] == 0.9
    assert FINDING in report._repr_html_()
