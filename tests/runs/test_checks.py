"""The checks that a run stores, and `report.checks()`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cpfe_ray import CPFEReport
from testkit.support import audit, axes_of, from_confusion
from tests.judge.test_verdicts import random_sides
from tests.nights import shop, traffic, watch

GOOD, POOR = from_confusion([[950, 50], [50, 950]]), from_confusion([[950, 50], [400, 600]], 0.78)
COLUMNS = "platform axis measure class slice value low high limit status is_gate"


def test_each_row_has_a_value_an_interval_and_a_limit_as_worked_by_hand():
    report = audit(GOOD, POOR, classes=["no", "yes"], recall_min={"yes": 0.9})
    assert list(report.checks()) == COLUMNS.split()
    checks = report.checks().query("platform == 'b'").set_index(["measure", "class"]).sort_index()
    recall, ratio = checks.loc["recall", "yes"], checks.loc["recall_ratio", "yes"]
    jeffreys = stats.beta.interval(0.95, 600.5, 400.5)
    assert [recall.value, recall.low, recall.high] == pytest.approx([0.6, *jeffreys], abs=1e-4)
    assert (recall.axis, recall.limit, recall.status) == ("discrimination", 0.9, "fail")
    assert (ratio.value, ratio.limit, ratio.status) == (pytest.approx(0.6 / 0.95), 0.8, "fail")
    (ece,) = report.checks().query("measure == 'ece'").itertuples()
    assert (ece.value, ece.limit, ece.status) == (pytest.approx(0.78 - 0.775), 0.1, "pass")
    assert pd.isna([ece[4], ece.slice]).all()  # of no class and no slice
    gates = report.checks().groupby("axis").is_gate.all()
    assert gates[gates].index.tolist() == ["calibration", "discrimination", "equity"]


@pytest.mark.slow
def test_an_axis_has_the_worst_status_of_its_checks_in_100_random_audits():
    worst_first = ["fail", "inconclusive", "pass"]
    for seed in range(100):
        sides = random_sides(np.random.default_rng(seed))
        report = audit(*sides, n_boot=64, as_given=["swapped_labels"])
        checks = report.checks().query("platform == 'b'")
        for axis, own in checks.groupby("axis"):
            assert axes_of(report)[axis]["status"] == min(own.status, key=worst_first.index), seed
        of_gates = min(checks[checks.is_gate].status, key=worst_first.index)
        assert report.deployment_readiness()["b"]["status"] == of_gates, seed


def test_the_checks_of_slices_regression_and_drift_are_stored_too(tmp_path):
    for broken, rate in ((0, 0.04), (250, 0.2)):
        report = watch(
            tmp_path, {"shop": shop(broken), "forum": traffic(3000, rate)}, slices="lang"
        )
    checks = CPFEReport.load(tmp_path).checks()
    pd.testing.assert_frame_equal(checks, report.checks())
    failed = checks.query("status == 'fail' and is_gate")
    assert set(failed.query("platform == 'forum'").axis) == {"drift"}
    share = failed.query("measure == 'share_ratio' and `class` == '1'")
    assert (share.value.item(), share.limit.item()) == (pytest.approx(0.2 / 0.04), 1.25)
    in_slices = failed.dropna(subset="slice")
    assert (set(in_slices.slice), set(in_slices.axis)) == ({"lang=fr"}, {"slices", "regression"})
