"""A job that is its own baseline, night after night: nothing may slip past it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from cpfe_ray import CPFEReport
from testkit.support import ROOT, audit, from_confusion, run_command, score_frame, simulate

pytestmark = pytest.mark.slow

TWO = ["negative", "positive"]
SIDES = {name: simulate(3000, 2, 1.8, seed) for seed, name in enumerate("abc")}
NIGHTLY = "name=production", "baseline=production", "gates=[regression]"


def worse(side, broken):
    """The same model, but for its first `broken` right answers, which are now wrong."""
    probs = side["probs"].copy()
    rows = np.flatnonzero(probs.argmax(1) == side["y_true"])[:broken]
    probs[rows] = probs[rows, ::-1]
    return side | {"probs": probs}


@pytest.fixture
def night(cli):
    def run(*more, fail_on="fail", **changed):
        shutil.rmtree("data", ignore_errors=True)
        Path("data").mkdir()
        for name, side in (SIDES | changed).items():
            if side is not None:
                table = score_frame(side, TWO) if isinstance(side, dict) else side
                table.to_csv(f"data/{name}.csv", index_label="key")
        files = "reference=data/a.csv", "platform=data/*.csv", "n_boot=64"
        return cli(*files, *NIGHTLY, f"fail_on={fail_on}", *more)

    return run


def runs():
    return sorted(Path("reports/runs").iterdir())


def test_small_losses_add_up_against_the_anchor_until_they_are_accepted(night):
    steps = [worse(SIDES["b"], 33 * step) for step in range(8)]
    first, *losses = (f1_score(s["y_true"], s["probs"].argmax(1), average="macro") for s in steps)
    assert np.diff([first, *losses]) == pytest.approx([-0.011] * 7, abs=0.001)
    outcomes = [night(b=side) for side in steps[:5]]
    assert [outcome.code for outcome in outcomes] == [0, 0, 0, 3, 3]
    found, anchor = outcomes[-1].report.versus["b"], runs()[0].name
    assert found["anchor"]["anchor_run"] == anchor
    assert found["anchor"]["macro_f1"]["delta"] == pytest.approx(losses[3] - first)
    assert found["macro_f1"]["delta"] == pytest.approx(losses[3] - losses[1])
    date = f"{anchor[:4]}-{anchor[4:6]}-{anchor[6:8]}"
    assert "On b, the loss shows only over several runs" in outcomes[-1].text
    assert f"against the anchor: the run of {date}" in outcomes[-1].text
    assert f"name=production baseline={runs()[-1]}" in outcomes[-1].text
    assert night(f"baseline={runs()[-1]}", b=steps[4]).code == 0
    assert [night(b=side).code for side in steps[5:]] == [0, 0, 3]


def test_the_anchor_moves_up_with_a_clear_gain(night):
    for broken in (150, 0, 33, 66):
        assert night(b=worse(SIDES["b"], broken)).code == 0
    outcome = night(b=worse(SIDES["b"], 99))
    assert (outcome.code, outcome.report.versus["b"]["anchor"]["anchor_run"]) == (3, runs()[1].name)


def test_a_first_night_with_a_broken_file_is_still_the_others_anchor(night):
    assert night(c=pd.DataFrame({"junk": [1]})).code == 4
    assert [night(b=worse(SIDES["b"], broken)).code for broken in (55, 110)] == [0, 3]


def test_input_in_doubt_is_neither_baseline_nor_anchor(night):
    usual = worse(SIDES["b"], 300)
    assert [night(b=side).code for side in (usual, SIDES["a"], usual, usual)] == [0] * 4


def test_a_run_without_a_baseline_starts_a_new_series(night):
    night()
    assert night("baseline=null", "gates=null", fail_on="never", b=worse(SIDES["b"], 300)).code == 0
    assert night(b=worse(SIDES["b"], 310)).code == 0


def test_a_collapse_beside_a_rare_class_does_not_become_the_baseline(night):
    def sides(right):
        rows = [[right, 600 - right, 0], [0, right, 600 - right], [0, 0, 3]]
        return {
            "a": score_frame(from_confusion(np.eye(3, dtype=int) * 90 + 2)),
            "b": score_frame(from_confusion(rows)),
            "c": None,
        }

    assert [night(**sides(right)).code for right in (570, 200, 200)] == [0, 3, 3]


def test_a_missing_platform_stops_a_gate_until_as_given(night):
    night()
    for _ in range(2):
        outcome = night(c=None)
        assert (outcome.code, outcome.report.to_dict()["failed"][0]["name"]) == (4, "c")
    assert "as_given=[missing_platforms]" in outcome.text
    assert night("dry_run=true", c=None).code == 2
    allowed = night("as_given=[missing_platforms]", c=None)
    assert (allowed.code, "because as_given has missing_platforms" in allowed.text) == (0, True)
    assert night(c=None).code == 0


def test_a_sweep_over_platforms_misses_none_and_compares_each(night, cli):
    night()
    score_frame(worse(SIDES["c"], 300), TWO).to_csv("data/c.csv")
    files = "reference=data/a.csv", "platform=data/b.csv,data/c.csv", "n_boot=64"
    assert cli("-m", *files, *NIGHTLY, "fail_on=fail").code == 3


@pytest.mark.parametrize(
    ("columns", "kept"),
    [(["columns.id=key"], lambda t: t.sample(frac=0.2, random_state=0)), ([], lambda t: t[:600])],
    ids=["by id", "cut short"],
)
def test_a_file_with_a_fifth_of_the_rows_stops_a_gate(night, columns, kept):
    night(*columns)
    fifth = kept(score_frame(SIDES["b"], TWO))
    outcome = night(*columns, b=fifth)
    assert (outcome.code, "only 600 of the 3,000 rows" in outcome.text) == (4, True)
    assert night(*columns, "name=other", fail_on="never", b=fifth).code == 0
    assert night(*columns, "as_given=[missing_rows]", b=fifth).code == 0


def test_a_window_that_moves_on_misses_no_rows(night):
    rows = score_frame(simulate(4000, 2, 1.8, 9), TWO)
    assert [night("columns.id=key", b=rows[at : at + 3000]).code for at in (0, 1000)] == [0, 0]


@pytest.mark.parametrize("fail_on", ["never", "fail"])
def test_a_platform_that_is_back_is_compared_with_an_earlier_night(night, fail_on):
    night()
    night(fail_on=fail_on, c=None)
    outcome = night(c=worse(SIDES["c"], 300))
    assert (outcome.code, outcome.report.versus["c"]["broken"]) == (3, 300)


def test_a_name_that_equals_a_secret_in_the_environment_is_still_compared(night, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "production")
    assert [night().code, night(b=worse(SIDES["b"], 300)).code] == [0, 3]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:100],
        lambda text: "",
        lambda text: text.replace('"has_regressed"', '"has_regresed"'),
        lambda text: text.replace('"headline"', '"headlines"'),
        lambda text: text.replace('"name": "production"', '"name": "productiom"'),
        lambda text: text.replace('"schema_version": ', '"schema_version": 9'),
    ],
)
def test_a_damaged_newest_run_stops_its_name_and_nothing_else(night, spoil):
    night()
    night()
    manifest = runs()[-1] / "manifest.json"
    manifest.write_text(spoil(manifest.read_text()))
    outcome = night()
    assert (outcome.code, str(manifest.parent) in outcome.text) == (2, True)
    assert night("baseline=null", "gates=null", fail_on="never").code == 0
    assert night().code == 0


@pytest.mark.parametrize("lost", ["manifest.json", "rows/000001.parquet", "."])
def test_a_damaged_or_deleted_anchor_is_not_passed_over(night, lost):
    for broken in (0, 33, 66):
        night(b=worse(SIDES["b"], broken))
    anchor = runs()[0]
    if lost == "manifest.json":
        (anchor / lost).write_text("{")
    else:
        shutil.rmtree(anchor) if lost == "." else (anchor / lost).unlink()
    for broken in range(99, 300, 33):
        if (outcome := night(b=worse(SIDES["b"], broken))).code:
            break
    found = outcome.report.versus["b"]["anchor"]
    assert (outcome.code, found["anchor_run"], found["paired"]) == (3, anchor.name, False)
    assert found["unpaired_because"] == "the anchor's rows were deleted"


def test_a_run_dated_next_year_is_refused(night):
    night()
    (run,) = runs()
    later = str(int(run.name[:4]) + 1) + "1231" + run.name[8:]
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps(manifest | {"run_id": later}))
    run.rename(run.with_name(later))
    outcome = night()
    assert (outcome.code, f"{later} is dated in the future" in outcome.text) == (2, True)


def test_a_change_of_label_mix_is_no_regression():
    then = from_confusion([[4500, 500], [1000, 4000]])
    now = from_confusion([[8550, 950], [100, 400]])  # the same recalls
    found = audit(then, now, baseline=audit(then, then)).versus["b"]
    assert (found["paired"], found["macro_f1"]["delta"]) == (False, pytest.approx(0))
    assert found["status"] != "fail"


@pytest.mark.parametrize(
    "sample", sorted((ROOT / "tests/samples").glob("format-*")), ids=lambda p: p.name
)
def test_each_stored_format_starts_a_series_and_stays_in_the_index(cli, sample):
    shutil.copytree(sample, "reports")
    (stored,) = runs()
    report = CPFEReport.load(stored).to_dict()
    name = report["name"] or report["provenance"]["model"]["name"]
    scores = ROOT / "tests/samples/scores"  # of the rows that the stored runs audited
    files = f"reference={scores}/films.csv", f"platform={scores}/*.csv"
    for _ in range(2):
        outcome = cli(*files, f"name={name}", f"baseline={name}", "n_boot=64")
        assert outcome.report.versus["chat"]["macro_auc"]["delta"] == pytest.approx(0, abs=0.01)
    assert pd.read_csv("reports/index.csv").run_id.unique().tolist()[::-1] == [
        r.name for r in runs()
    ]


def test_a_launcher_that_would_lose_the_exit_code_is_refused(night, tmp_path):
    night()
    shutil.rmtree("reports")
    files = "reference=data/a.csv", "platform=data/b.csv", "seed=1,2", "ece_max=0", "fail_on=fail"
    run_command(tmp_path, "-m", "hydra/launcher=joblib", *files).assert_refused("basic launcher")
