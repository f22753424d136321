"""A sixth axis, from this file alone."""

import csv
from functools import partial
from pathlib import Path

import pytest
from scipy import stats

from cpfe_ray import CPFEReport, axes
from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.checks import held
from cpfe_ray.axes.verdict import judge
from cpfe_ray.result.estimates import estimate
from cpfe_ray.stats import intervals
from tests.support import ROOT, audit, axes_of, from_confusion, score_frame, stored

GOOD, POOR = from_confusion([[475, 25], [25, 475]]), from_confusion([[450, 50], [50, 450]], 0.9)


class Accuracy(Axis):
    name = "correctness"

    def __init__(self, limit):
        self.limit = limit

    def checks(self, classes, settings):
        return ["accuracy"]

    def assess(self, pair):
        right, rows = int(pair.platform.rates.confusion.trace()), pair.platform.n
        measure, self.joint_z = partial(intervals.proportion, right, rows), pair.joint_z
        check = held(pair, "accuracy", measure, self.limit).meaning("Too many texts are wrong.")
        shown = measure(pair.z)
        verdict = judge(
            pair,
            [check],
            passed=check.inside,
            value=shown.value,
            threshold=self.limit,
            source="our own rule",
            finding=f"{right} of {rows} texts are right.",
        )
        return Assessment(verdict, [check], {"share_right": estimate(shown, rows)})

    def rules(self, threshold, settings):
        return [f"accuracy is at least {threshold:g}"]

    def figure(self, value, comparison):
        return f"{value:.0%} right"


@pytest.fixture
def added(monkeypatch):
    axis = Accuracy(0.95)
    monkeypatch.setattr(axes, "AXES", (*axes.AXES, axis))
    return axis


def test_it_decides_the_status_and_counts_in_the_joint_correction(added, monkeypatch):
    verdict = audit(GOOD, POOR).deployment_readiness()["b"]
    assert (verdict["status"], verdict["axes"]["correctness"]["status"]) == ("fail", "fail")
    # Three of discrimination, the ECE, two DIs for each of two classes, and this one.
    assert added.joint_z == pytest.approx(stats.norm.isf(0.05 / 9 / 2))
    monkeypatch.undo()
    assert audit(GOOD, POOR).deployment_readiness()["b"]["status"] == "pass"


def test_every_rendering_shows_it(added, cli):
    for name, side in (("a", GOOD), ("b", POOR)):
        score_frame(side, ["no", "yes"]).to_csv(f"{name}.csv")
    outcome = cli("reference=a.csv", "platform=b.csv", "fail_on=fail")
    assert outcome.code == 3
    assert "Too many texts are wrong." in outcome.text
    (run,) = outcome.output.glob("runs/*")
    page = (run / "report.html").read_text()
    for part in ("90% right", "900 of 1000 texts", "accuracy is at least 0.95", "share_right"):
        assert part in page
    row = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))[1]
    assert (row["correctness_status"], row["share_right"]) == ("fail", "0.9")
    assert "correctness_status" in (outcome.output / "index.csv").read_text()
    assert "<small>correctness</small>" in (outcome.output / "index.html").read_text()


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
    assert "900 of 1000 texts" in report._repr_html_()
