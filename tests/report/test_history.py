"""What the index marks, and what it calls out."""

import numpy as np
import pytest

from cpfe_ray.report.history.changes import series_of
from cpfe_ray.runs.history import history_in
from cpfe_ray.storage.location import Location
from testkit.support import audit, from_confusion

GOOD = from_confusion([[950, 50], [50, 950]])
LUCKLESS = from_confusion([[945, 55], [55, 945]])
POOR = from_confusion([[950, 50], [450, 550]])


@pytest.fixture
def history(tmp_path):
    def after(platform, reference=GOOD, name="prod", **settings):
        audit(reference, platform, n_boot=64, name=name, **settings).save(tmp_path)
        every = series_of(history_in(Location.parse(tmp_path)).runs)
        return next(each for each in every if (each.name, each.platform) == (name, "b"))

    return after


def test_a_series_goes_on_across_every_change_and_marks_it(history):
    corrected = GOOD | {"y_true": np.append(1, GOOD["y_true"][1:])}
    history(GOOD)
    history(GOOD, seed=1)
    history(GOOD, corrected)
    assert len(history(POOR, name="another").points) == 1
    history(GOOD, corrected, n_bins=5)
    history(GOOD, corrected, n_bins=5, ece_max=0.2)
    series = history(GOOD | {"groups": np.arange(2000)}, corrected, n_bins=5, ece_max=0.2)
    assert series.marks == [
        (2, "reference", "the rows of the reference, a, changed"),
        (3, "settings", "n_bins=5"),
        (4, "rules", "ece_max=0.2"),
        (5, "settings", "the sample now has groups"),
    ]
    assert series.changes == []


def test_a_harm_is_called_out_until_it_is_undone_and_noise_never(history):
    history(GOOD)
    assert history(LUCKLESS).changes == []
    history(POOR)
    harms = history(POOR).harms
    assert {change.at for change in harms} == {2}
    assert {"Status went from pass to fail", "Accuracy fell from 94.8% to 75.0%"} <= {
        change.text for change in harms
    }
    assert {change.key for change in harms} >= {"ece", "lowest_di"}
    corrected = GOOD | {"y_true": np.append(1, GOOD["y_true"][1:])}
    assert "lowest_di" in {change.key for change in history(POOR, corrected).harms}
    partly = from_confusion([[950, 50], [200, 800]])
    assert "accuracy" in {change.key for change in history(partly).harms}
    series = history(GOOD)
    assert series.harms == []
    assert "Accuracy rose from 87.5% to 95.0%" in [change.text for change in series.changes]


def test_new_rules_or_a_new_reference_are_no_change_in_a_platform(history):
    history(GOOD)
    strict = history(GOOD, recall_min=0.99)
    assert [row["status"] for _, row in strict.points] == ["pass", "fail"]
    assert strict.changes == []
    history(GOOD)
    series = history(GOOD, POOR)
    assert series.points[-1].row["lowest_di"] == pytest.approx(0.6)
    assert series.harms == []


def test_it_follows_what_the_model_finds_and_wrongly_flags(history, tmp_path):
    history(from_confusion([[9810, 190], [300, 700]]))
    series = history(from_confusion([[9530, 470], [300, 700]]), threshold={"b": 0.4})
    assert "Wrongly flags rose from 1.9% to 4.7%" in [each.text for each in series.harms]
    assert series.marks == [(1, "settings", "b has threshold=0.4")]
    page = (tmp_path / "index.html").read_text()
    assert page.count('aria-label="Finds over dates"') == 2


def test_no_worse_is_not_shown_as_a_pass(history, tmp_path):
    series = history(POOR, baseline=audit(GOOD, POOR), gates=["regression"])
    assert series.points[-1].row["status"] == "pass"
    (run,) = tmp_path.glob("runs/*")
    for page in (tmp_path / "index.html", run / "report.html"):
        assert 'class="status information">no worse' in page.read_text()
        assert "but past the limit on discrimination, calibration and equity" in page.read_text()
    index = (tmp_path / "index.html").read_text()
    assert ('class="status pass"' in index, "is past a limit on b." in index) == (False, True)
    assert history(GOOD, name="other").grounds == "on discrimination, calibration, equity"
