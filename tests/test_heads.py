"""Every output of a multi-label model in one command, and the table that ends a sweep."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cpfe_ray import CPFEProtocol, CPFEReport, InputError, audit
from cpfe_ray.report.overview import Finished
from cpfe_ray.report.terminal import show_overview
from cpfe_ray.storage.location import Location
from testkit.support import numbers, score_frame, simulate, text_frame, work

pytestmark = pytest.mark.usefixtures("in_empty_folder")

HEADS = ["rain", "good", "slow"]


def labelled(frame):
    return frame.assign(label=[[h for h in HEADS if h in text.split()] for text in frame.text])


TEXTS = {name: labelled(text_frame(400, seed)) for seed, name in enumerate("ab")}


class Tagger:
    classes_ = HEADS

    def __init__(self):
        self.seen = []

    def predict_proba(self, texts):
        self.seen += texts
        return expit([[4 * (h in t.split()) - 3 + len(t) % 5 for h in HEADS] for t in texts])


def scored(skills, seed):
    """A table with a column of labels and of scores for each head."""
    sides = {
        h: simulate(1500, 2, s, [seed, i])
        for i, (h, s) in enumerate(zip(HEADS, skills, strict=True))
    }
    labels = {head: side["y_true"] for head, side in sides.items()}
    return pd.DataFrame(labels | {f"prob_{h}": side["probs"][:, 1] for h, side in sides.items()})


@pytest.mark.slow
def test_each_text_is_scored_once_and_each_head_gets_the_figures_of_its_own_run():
    model = Tagger()
    reports = audit(TEXTS, "a", model, head="*", n_boot=64, name="tagger", output="out")
    assert (list(reports), len(model.seen)) == (HEADS, 800)
    for head, report in reports.items():
        alone = audit(TEXTS, "a", Tagger(), head=head, n_boot=64)
        assert report.performance == alone.performance
        assert report.rows().equals(alone.rows())
    assert set(pd.read_csv("out/index.csv")["name"]) == {f"tagger/{head}" for head in HEADS}


@pytest.mark.slow
def test_heads_share_one_alpha_for_their_failures():
    def status(wrong, head):
        frame = pd.DataFrame({"label": [HEADS] * 200 + [[]] * 200})
        probs = np.repeat([0.1, 0.9, 0.1], [wrong, 200 - wrong, 200])
        frame = frame.assign(**{f"prob_{each}": probs for each in HEADS})
        found = audit({"a": frame, "b": frame}, "a", head=head, recall_min={1: 0.9}, n_boot=2)
        checks = (found if head == "rain" else found["rain"]).checks()
        return checks.query("platform == 'b' and measure == 'recall'").status.item()

    assert [status(wrong, "rain") for wrong in (30, 34, 40)] == ["inconclusive", "fail", "fail"]
    assert [status(wrong, "*") for wrong in (30, 34, 40)] == ["inconclusive"] * 2 + ["fail"]


@pytest.mark.slow
def test_the_command_ends_with_one_table_and_the_worst_exit_code(cli):
    for seed, (name, skills) in enumerate({"a": (2, 2, 2), "b": (2, 0.5, 2)}.items()):
        scored(skills, seed).to_csv(f"{name}.csv", index=False)
    run = "reference=a.csv", "platform=b.csv", "n_boot=64"
    outcome = cli(*run, "head=*", "name=old", "fail_on=fail")
    table = outcome.text[outcome.text.index("Run, worst first") :].splitlines()
    rows = [line.split()[:2] for line in table if line.split()[:1] in [[h] for h in HEADS]]
    assert rows == [["good", "FAIL"], ["rain", "pass;"], ["slow", "pass;"]]
    assert outcome.code == 3
    assert "To do" not in outcome.text
    outcome = cli(*run, "head=[rain,slow]", "name=new", "baseline=old", "fail_on=inconclusive")
    assert outcome.code == 0, outcome.text
    assert outcome.report.to_dict()["settings"]["baseline"] == "old/slow"
    pd.read_csv("a.csv").drop(columns="prob_good").to_csv("a.csv", index=False)
    outcome = cli(*run, "head=*", "name=old", "baseline=old")
    assert (outcome.code, "heads that this run lacks (good)" in outcome.text) == (2, True)


@pytest.mark.slow
def test_limits_and_a_map_of_labels_may_name_any_of_the_heads():
    renamed = {
        name: frame.assign(label=[[x.replace("rain", "wet") for x in row] for row in frame.label])
        for name, frame in TEXTS.items()
    }
    how = {"label_map": {"wet": "rain"}, "recall_min": {"slow": 0.9}, "n_boot": 64}
    reports = audit(renamed, "a", Tagger(), head="*", **how)
    for head, plain in audit(TEXTS, "a", Tagger(), head="*", n_boot=64).items():
        assert reports[head].performance == plain.performance
        assert ("recall" in set(reports[head].checks().measure)) == (head == "slow")


def test_a_column_named_after_the_head_gives_no_labels_to_traffic_or_to_a_misspelt_setting():
    frames = {"a": scored((2, 2, 2), 0), "b": scored((2, 2, 2), 1)}
    report = audit(frames, "a", head="rain", unlabelled=True, n_boot=64)
    assert [each["name"] for each in report.to_dict()["monitored"]] == ["b"]
    with pytest.raises(InputError, match="gld"):
        audit(frames, "a", head="rain", columns={"label": "gld"})


def test_a_dict_of_reports_is_a_baseline():
    old = audit(TEXTS, "a", Tagger(), head=["good", "slow"], n_boot=64)
    new = audit(TEXTS, "a", Tagger(), head=["slow"], n_boot=64, baseline=old)
    assert new["slow"].versus["b"]["broken"] == 0
    with pytest.raises(InputError, match='a report for the head "rain"'):
        audit(TEXTS, "a", Tagger(), head="*", baseline=old)


def test_one_column_cannot_stand_for_several_heads():
    frame = scored((2, 2, 2), 0)
    with pytest.raises(InputError, match="cannot hold the scores of several heads"):
        audit({"a": frame, "b": frame}, "a", head=HEADS, columns={"prob": "prob_rain"})
    frame = frame.rename(columns={"rain": "label"})
    with pytest.raises(InputError, match="name each such column after its head"):
        audit({"a": frame, "b": frame}, "a", head=HEADS)


def test_head_is_refused_on_the_scores_of_one_choice():
    frames = {name: score_frame(simulate(200, 3, 2, seed)) for seed, name in enumerate("ab")}
    how = {"head": "sad", "label_map": {"*": "not_sad"}, "n_boot": 64}
    with pytest.raises(InputError, match=r"one choice.*as_given=\[single_label_head\]"):
        audit(frames, "a", **how)
    report = audit(frames, "a", as_given="single_label_head", **how)
    assert report.rows().prob_sad.tolist() == pd.concat(frames.values()).prob_sad.tolist()


def test_runs_of_different_heads_are_lines_of_their_own_in_the_index(tmp_path):
    for head in HEADS[:2]:
        audit(TEXTS, "a", Tagger(), head=head, n_boot=64, name="tagger", output="out")
    page = (tmp_path / "out/index.html").read_text()
    assert "tagger (rain)" in page
    assert "tagger (good)" in page


@pytest.mark.slow
def test_a_sweep_of_30_runs_and_50_platforms_gets_a_table_that_fits_a_terminal(tmp_path, capsys):
    def finished(least_skill):
        skills = np.linspace(2, least_skill, 51)
        data = {f"site{i:02}": simulate(300, 2, skill, i) for i, skill in enumerate(skills)}
        done, folder = Finished("", Location.parse(tmp_path)), Location.parse(tmp_path / "run")
        done.record(CPFEProtocol(data, "site00", n_boot=2).run()._document, folder)
        return [done]

    good, poor = finished(2), finished(0.2)
    show_overview([(f"model=m{i}", poor if i == 17 else good) for i in range(30)])
    heading, *lines = capsys.readouterr().out.strip().splitlines()
    rows = [line for line in lines if "model=" in line]
    assert (len(rows), len(lines) < 35, "The other 46" in heading) == (30, True, True)
    assert max(map(len, rows)) <= 120
    assert rows[0].split()[:2] == ["model=m17", "FAIL"]


@pytest.mark.slow
def test_a_sweep_has_a_line_for_each_run_even_one_without_a_report(cli, score_files):
    outcome = cli("-m", "reference=a.csv", "platform=b.csv", "n_boot=64", "columns.label=label,x")
    table = outcome.text[outcome.text.index("Run, worst first") :]
    assert re.search(r"columns.label=x +no report *\n *columns.label=label +\w+", table)
    assert outcome.code == 2


@pytest.mark.parametrize("cluster", ["in_process", "embedded"])
def test_a_transformers_heads_come_from_one_pass(tiny_model, shared_ray, cluster):
    from tests.model.support import one_at_a_time

    folder = tiny_model(labels=tuple(HEADS), problem_type="multi_label_classification")
    frames = {name: frame[:80] for name, frame in TEXTS.items()}
    how = {"n_boot": 64, "attribution": {"enabled": False}, "cluster": cluster}
    reports = audit(frames, "a", folder, head="*", output="out", **how)
    assert [work(each)[1] for each in reports.values()] == [160, 0, 0]
    logits = one_at_a_time(folder, pd.concat(frames.values()).text)
    for index, (head, report) in enumerate(reports.items()):
        expected = expit(logits[:, index])
        assert report.rows()[f"prob_{head}"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert numbers(CPFEReport.load("out")) == numbers(reports["slow"])
