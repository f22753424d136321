"""The job with models that it knows only through the protocol, and their cache."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cpfe_ray import InputError
from testkit.support import axes_of, numbers, own_figures, stored, text_frame, work
from testkit.word_models import ExplainedWords, Words, log_odds


def test_a_model_that_is_not_torch(run_job, text_files):
    report, b = run_job(Words()), pd.read_csv("b.csv")
    expected = roc_auc_score(b["label"] == "positive", b["text"].map(log_odds))
    assert report.performance["b"]["macro_auc"] == pytest.approx(expected, abs=1e-3)
    assert axes_of(report)["attribution"]["status"] == "not_evaluated"
    assert "words at" in report._repr_html_()


def test_one_with_saliency_is_judged_on_attribution(run_job, text_files):
    report = run_job(ExplainedWords(), attribution={"top_k": 4})
    for tokens in report.attribution["b"]["top_tokens"].values():
        assert set(tokens) == {"good", "bad", "awful", "lovely"}  # the largest weights
    assert axes_of(report)["attribution"]["status"] == "pass"


@pytest.mark.slow
def test_two_samples_of_one_source_overlap_as_a_resplit_does(run_job):
    for seed, name in enumerate("ab"):
        text_frame(4000, seed).to_csv(f"{name}.csv")
    report = run_job(ExplainedWords())
    assert [each["n_texts"] for each in stored(report, "b")["attribution"]] == [1000, 1000]
    assert min(report.attribution["b"]["p_value"].values()) > 0.01


def test_a_text_without_a_finite_score_fails_its_platform_alone(run_job, text_files):
    class Stumped(Words):
        def score(self, inputs):
            return np.where((inputs["text"] == "?")[:, None], np.nan, super().score(inputs))

    for name in "cdefg":
        pd.DataFrame({"text": ["", "good", "?"], "label": 1}).to_csv(f"{name}.csv")
    for _ in ("cold", "warm"):
        report = run_job(Stumped(), platform="*.csv")
        for name, failed in zip("cdefg", report.to_dict()["failed"], strict=True):
            assert f"{name}.csv, row 4): the model gives no finite result" in failed["cause"]
        assert list(report.equity) == ["b"]


def test_scores_of_the_wrong_shape_are_refused(run_job, text_files):
    class Narrow(Words):
        def score(self, inputs):
            return super().score(inputs)[:, 1:]

    with pytest.raises(InputError, match=r"shape \(150, 1\) for 150 texts"):
        run_job(Narrow())


@pytest.mark.slow
def test_texts_that_two_platforms_share_are_scored_once(run_job):
    texts = text_frame(600)
    texts.to_csv("a.csv")
    texts.assign(label=text_frame(600, 1)["label"]).to_csv("b.csv")
    text_frame(50, 2).to_csv("c.csv")
    both = run_job(ExplainedWords(), attribution={"max_texts": 50})
    assert work(both) == (2, 600 + 100)
    assert both.to_dict()["provenance"]["model"]["shards_reused"] == 0
    for name in "ab":
        files = {"reference": f"{name}.csv", "platform": "c.csv", "cache": name}
        apart = run_job(ExplainedWords(), attribution={"max_texts": 50}, **files)
        assert own_figures(apart, name) == own_figures(both, name)


@pytest.mark.slow
def test_a_rolling_window_scores_little_again(run_job):
    texts = text_frame(55_000, words_each=30)
    text_frame(50, 1).to_csv("a.csv")
    texts[:50_000].to_csv("b.csv")
    run_job(Words())
    texts[5_000:].to_csv("b.csv")
    rolled = run_job(Words())
    assert 5_000 <= work(rolled)[1] <= 12_500
    assert numbers(rolled) == numbers(run_job(Words(), cache="empty"))


@pytest.mark.slow
def test_no_flipped_bit_of_the_cache_changes_a_number(run_job, tmp_path):
    """About 330 flips: in the data, the footer and a column's name, in turn."""
    text_frame(60).to_csv("a.csv")
    pd.concat(text_frame(30, i).assign(platform=f"p{i}") for i in (1, 2, 3)).to_csv("b.csv")
    expected = numbers(run_job(ExplainedWords(), cache="cache"))
    files = {path: path.read_bytes() for path in sorted(tmp_path.glob("cache/scores/*/*"))}
    assert len(files) == 8
    rng = np.random.default_rng(0)
    for turn in range(60):
        # Not every file, so that each is also damaged beside a whole partner.
        for path, data in [entry for entry in files.items() if rng.random() < 0.7]:
            footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
            name = data.index(b"tokens" if "saliency" in path.name else b"scores", footer)
            start, end = [(0, footer), (footer, len(data)), (name, name + 6)][turn % 3]
            damaged = bytearray(data)
            damaged[rng.integers(start, end)] ^= 1 << rng.integers(8)
            path.write_bytes(damaged)
        assert numbers(run_job(ExplainedWords(), cache="cache", output=f"out{turn}")) == expected
        assert all(path.read_bytes() == data for path, data in files.items())
