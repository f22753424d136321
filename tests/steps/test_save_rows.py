"""The rows that a run keeps, and the errors that it shows."""

import html
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import cpfe_ray
from cpfe_ray import CPFEReport, InputError, job
from cpfe_ray.data import shards
from cpfe_ray.steps import save_rows
from testkit.support import CLASSES, ROOT, audit, numbers, score_frame, simulate
from testkit.word_models import Words

FILES = "reference=a.csv", "platform=*.csv"


def assert_give_every_accuracy(report):
    rows = report.rows()
    found = (rows.label == rows.predicted).groupby(rows.platform).mean().to_dict()
    assert found == {name: each["accuracy"] for name, each in report.performance.items()}


def test_rows_are_the_evaluated_ones_with_their_ids(cli, score_files, monkeypatch):
    monkeypatch.setattr(save_rows, "_FILE_BYTES", 1)
    monkeypatch.setattr(shards, "_SCORE_SHARD_BYTES", 5000)
    given = score_frame(score_files["b"])
    given.loc[1, "label"] = None
    given.to_csv("b.csv", index=False)
    report = cli(*FILES).report
    assert_give_every_accuracy(report)
    rows, given = report.rows().query("platform == 'b'"), given.drop(1)
    assert list(rows) == ["platform", "id", "label", "predicted", *(f"prob_{c}" for c in CLASSES)]
    assert rows.id.tolist() == [f"b.csv:{index + 2}" for index in given.index]
    assert rows[list(given)].to_numpy().tolist() == given.to_numpy().tolist()


class LogWords(Words):
    score_kind = "logits"

    def score(self, inputs):
        return np.log(super().score(inputs))


def test_a_models_rows_have_logits_and_hashes_and_no_text(run_job, text_files, tmp_path):
    report = run_job(LogWords(), threshold=0.7)
    assert_give_every_accuracy(report)
    rows = report.rows()
    assert list(rows)[4:] == [
        "prob_negative",
        "prob_positive",
        "logit_negative",
        "logit_positive",
        "text_hash",
    ]
    np.testing.assert_allclose(rows.filter(like="prob_"), softmax(rows.filter(like="logit_"), 1))
    longest = max(pd.read_csv("b.csv").text, key=len).encode()
    assert not any(longest in file.read_bytes() for file in tmp_path.glob("reports/runs/*/**/*.*"))


def test_hashes_stay_exact_beside_a_platform_without_texts(cli, score_files):
    score_frame(score_files["b"]).assign(text=[f"text {i}" for i in range(400)]).to_csv("b.csv")
    hashes = cli(*FILES).report.rows().text_hash
    assert (hashes.isna().sum(), hashes.dtype) == (800, "UInt64")


def test_the_librarys_rows_are_in_input_order_and_survive_saving(tmp_path):
    side = simulate(300, 3, 1.5)
    report = pickle.loads(pickle.dumps(audit(side, side)))
    rows = report.rows().query("platform == 'b'")
    assert rows.id.tolist() == list(range(300))
    assert rows.prob_2.tolist() == side["probs"][:, 2].tolist()
    copy = CPFEReport.load(report.save(tmp_path / "one")).save(tmp_path / "two")
    assert CPFEReport.load(copy).rows().equals(report.rows())
    Path(copy, "rows/000001.parquet").write_bytes(Path(copy, "rows/000000.parquet").read_bytes())
    with pytest.raises(InputError, match="has changed since it was written"):
        CPFEReport.load(copy).rows()


def test_a_run_without_rows_says_so(cli, score_files):
    side = score_files["a"]
    for report in (
        cli(*FILES, "rows=false").report,
        audit(side, side, rows=False),
        CPFEReport.load(ROOT / "tests/samples/format-1"),
    ):
        with pytest.raises(InputError, match="stored without rows"):
            report.rows()


def test_a_run_that_breaks_leaves_no_rows(cli, score_files, monkeypatch, tmp_path):
    monkeypatch.setattr(job, "conclude", lambda *_: 1 / 0)
    assert cli(*FILES).code == 1
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.slow
def test_examples_are_each_classs_surest_errors_and_only_in_the_page(cli, score_files, monkeypatch):
    monkeypatch.setattr(save_rows, "_FILE_BYTES", 1)
    monkeypatch.setattr(shards, "_SCORE_SHARD_BYTES", 5000)
    side, texts = score_files["b"], np.array([f"<b>text &amp; {i}.</b>" for i in range(400)])
    score_frame(side).assign(text=texts).to_csv("b.csv")
    plain = cli(*FILES).report
    assert "holds texts" not in plain._repr_html_()
    outcome = cli(*FILES, "examples=5")
    assert numbers(outcome.report) == numbers(plain)
    run = max(outcome.output.glob("runs/*"))
    page = (run / "report.html").read_text()
    is_wrong = side["probs"].argmax(1) != side["y_true"]
    errors = pd.DataFrame({"text": texts, "y": side["y_true"], "sure": side["probs"].max(1)})
    errors = errors[is_wrong].sort_values("sure", ascending=False)
    errors["turn"] = errors.groupby("y").cumcount()
    expected = errors.sort_values("turn", kind="stable").text[:5].tolist()
    shown = sorted((page.find(html.escape(t)), t) for t in texts if html.escape(t) in page)
    assert [text for _, text in shown] == expected
    assert "This page holds texts" in page
    others = (run / name for name in ("report.json", "report.md", "metrics.csv"))
    assert not any("<b>text" in file.read_text() for file in others)


def shown_examples(frame, count, **settings):
    report = cpfe_ray.audit(
        {"a": frame[:200], "b": frame}, "a", examples=count, n_boot=2, **settings
    )
    section = html.unescape(report._repr_html_()).split('class="examples"')[1].split("</table>")[0]
    return re.findall(r"<tr><td>(.*?)<small>(.*?)</small></td><td>(\w+)", html.unescape(section))


def test_examples_cover_both_errors_each_topic_and_no_near_copies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"label": np.arange(3000) % 2, "lang": "en"})
    frame["text"] = [" ".join(f"w{word}" for word in rng.choice(5000, 8)) for _ in frame.index]
    is_wrong, sure = rng.random(3000) < 0.05, rng.uniform(0.6, 0.9, 3000)
    spam, french, quoting = np.s_[200:260:2], np.s_[1001:1200:2], np.s_[2001:2080:2]
    frame.iloc[spam, 2] = [f"win a free phone now at shop {n}" for n in range(30)]
    frame.iloc[french, 1] = "fr"
    frame.iloc[quoting, 2] += " allegedly"
    is_wrong[spam] = is_wrong[french] = is_wrong[quoting] = True
    sure[spam] = 0.99
    frame["prob"] = np.where((frame.label == 1) != is_wrong, sure, 1 - sure)
    texts, notes, labels = zip(*shown_examples(frame, 6, slices="lang"), strict=True)
    assert sorted(labels) == ["0", "0", "0", "1", "1", "1"]
    assert sum("free phone" in text for text in texts) == 1
    assert any('Failing slice: where lang is "fr"' in note for note in notes)
    assert any('class 1 texts with the word "allegedly"' in note for note in notes)


def test_examples_need_texts(cli, score_files):
    cli(*FILES, "examples=5").assert_refused("examples shows texts", "columns.text")
    with pytest.raises(InputError, match=r"is not a setting of CPFEProtocol.*Use audit"):
        audit(score_files["a"], score_files["b"], examples=5)
