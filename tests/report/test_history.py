"""What the index marks, and what it calls out."""

import numpy as np
import pytest

from cpfe_ray.report.history import lines_of
from cpfe_ray.runs.manifest import history_in
from cpfe_ray.storage.location import Location
from testkit.support import audit, from_confusion

GOOD = from_confusion([[950, 50], [50, 950]])
LUCKLESS = from_confusion([[945, 55], [55, 945]])
POOR = from_confusion([[950, 50], [450, 550]])


@pytest.fixture
def history(tmp_path):
    def after(platform, reference=GOOD, name="prod", **settings):
        audit(reference, platform, n_boot=64, name=name, **settings).save(tmp_path)
        every = lines_of(history_in(Location.parse(tmp_path)).runs)
        return next(each for each in every if (each.name, each.platform) == (name, "b"))

    return after


def test_a_line_goes_on_across_every_change_and_marks_it(history):
    corrected = GOOD | {"y_true": np.append(1, GOOD["y_true"][1:])}
    history(GOOD)
    history(GOOD, seed=1)
    history(GOOD, corrected)
    assert len(history(POOR, name="another").points) == 1
    history(GOOD, corrected, n_bins=5)
    history(GOOD, corrected, n_bins=5, ece_max=0.2)
    line = history(GOOD | {"groups": np.arange(2000)}, corrected, n_bins=5, ece_max=0.2)
    assert line.marks.pop(2).startswith("reference rows")
    assert line.marks == {3: "n_bins=5", 4: "ece_max=0.2", 5: "design=groups"}
    assert line.trouble is None


def test_a_failure_is_dated_and_called_out_until_it_is_undone_and_noise_never(history):
    history(GOOD)
    assert history(LUCKLESS).trouble is None
    history(POOR)
    line = history(POOR)
    assert (line.claim, line.since) == ("It fails on b.", 2)
    corrected = GOOD | {"y_true": np.append(1, GOOD["y_true"][1:])}
    assert history(POOR, corrected).since == 2
    assert history(GOOD).trouble is None


def test_a_failure_under_new_rules_names_them(history, tmp_path):
    history(GOOD)
    strict = history(GOOD, recall_min=0.99)
    assert [row["status"] for _, row in strict.points] == ["pass", "fail"]
    page = (tmp_path / "index.html").read_text()
    assert "It fails on b. That run changed to recall_min=0.99." in page


def test_a_worse_reference_is_no_trouble_for_a_platform(history):
    history(GOOD)
    line = history(GOOD, POOR)
    assert line.points[-1].row["lowest_di"] == pytest.approx(0.6)
    assert line.trouble is None


def test_it_follows_what_the_model_finds_and_wrongly_flags(history, tmp_path):
    history(from_confusion([[9810, 190], [300, 700]]))
    line = history(from_confusion([[9530, 470], [300, 700]]), threshold={"b": 0.4})
    assert [row["fpr"] for _, row in line.points] == [0.019, 0.047]
    assert line.marks == {1: "own threshold=0.4"}
    page = (tmp_path / "index.html").read_text()
    assert page.count('aria-label="Finds over dates"') == 2


def test_no_worse_is_not_shown_as_a_pass(history, tmp_path):
    line = history(POOR, baseline=audit(GOOD, POOR), gates=["regression"])
    assert line.points[-1].row["status"] == "pass"
    (run,) = tmp_path.glob("runs/*")
    for page in (tmp_path / "index.html", run / "report.html"):
        assert 'class="status information">no worse' in page.read_text()
        assert "but past the limit on discrimination, calibration and equity" in page.read_text()
    index = (tmp_path / "index.html").read_text()
    assert ('class="status pass"' in index, "is past a limit on b." in index) == (False, True)
    deciding = history(GOOD, name="other").points[-1].deciding
    assert deciding == ["discrimination", "calibration", "equity"]
