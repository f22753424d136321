"""`audit`, and a user's own object as the model."""

import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

from cpfe_ray import CPFEProtocol, CPFEReport, InputError, audit
from cpfe_ray.api.audit import _cluster
from cpfe_ray.config import Cluster
from testkit.support import (
    CLASSES,
    ROOT,
    axes_of,
    numbers,
    score_frame,
    text_frame,
    warnings_of,
    work,
)
from testkit.word_models import log_odds

pytestmark = pytest.mark.usefixtures("in_empty_folder")

FRAMES = {"a": text_frame(150, 0), "b": text_frame(150, 1)}
MODULE = """
import os, pathlib, pickle

def load():
    with open("{folder}/loads", "a") as log:
        print(os.getpid(), file=log)
    return pickle.loads(pathlib.Path("{folder}/model.pkl").read_bytes())
"""


def pipeline(classifier=None, labels=None):
    train = text_frame(300, 2)
    labels = (
        np.where(train.text.map(log_odds) > 0, "positive", "negative") if labels is None else labels
    )
    steps = CountVectorizer(), classifier or LogisticRegression()
    return make_pipeline(*steps).fit(train.text, labels)


class Judge:
    classes_ = ("negative", "positive")

    def __init__(self, change=lambda texts, probs: probs, **attributes):
        self.seen, self.change = [], change
        vars(self).update(attributes)

    def predict_proba(self, texts):
        self.seen += texts
        positive = 1 / (1 + np.exp([-log_odds(str(text)) for text in texts]))
        return self.change(texts, np.column_stack([1 - positive, positive]))


def quick(platforms=FRAMES, model=None, **settings):
    return audit(platforms, "a", model, n_boot=64, **settings)


def test_a_pipeline_on_frames_gives_its_own_scores_and_leaves_nothing(tmp_path, capsys):
    model = pipeline()
    report = quick(model=model, examples=1)
    rows = report.rows()
    expected = model.predict_proba(pd.concat(FRAMES.values()).text)
    assert rows[["prob_negative", "prob_positive"]].to_numpy() == pytest.approx(expected, abs=1e-12)
    assert rows.id.tolist() == [str(row) for row in range(150)] * 2
    assert axes_of(report)["attribution"]["status"] == "not_evaluated"
    assert "Score: 300 texts" in capsys.readouterr().err
    assert "Examples of its errors" in report._repr_html_()
    assert not list(tmp_path.iterdir())
    assert CPFEReport.load(report.save("kept")).rows().equals(rows)


def test_frames_tables_and_paths_of_scores_give_the_protocols_bits(score_files, tmp_path):
    frames = {name: score_frame(each) for name, each in score_files.items()}
    lists = pd.DataFrame({"Truth": frames["b"].label, "probs": list(score_files["b"]["probs"])})
    lists = lists.assign(unusable=object()).rename(columns={"Truth": "label"})[::-1]
    report = quick({"a": pa.table(frames["a"]), "b": lists, "c": tmp_path / "c.csv"}, output="out")
    expected = CPFEProtocol(score_files, "a", classes=CLASSES, n_boot=64).run()
    assert numbers(report) == numbers(expected) == numbers(CPFEReport.load("out"))


@pytest.mark.slow
def test_it_imports_neither_ray_nor_torch():
    program = (
        "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__');"
        "assert not {'ray', 'torch', 'hydra'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, ROOT / "examples/http_model.py"], check=True)
    texts = pd.read_csv(ROOT / "cpfe_ray/demo/texts/chat.csv").text.str.lower().str.split()
    negations = texts.map(lambda words: sum(word in ("no", "not", "never") for word in words))
    found = CPFEReport.load("reports").rows().query("platform == 'chat'").prob_positive
    assert found.tolist() == pytest.approx((0.6 / (1 + negations)).tolist())


@pytest.mark.parametrize(
    "cluster", ["in_process", pytest.param("embedded", marks=pytest.mark.slow)]
)
def test_a_named_pipeline_is_loaded_once_in_each_process(
    cli, text_files, tmp_path, importable, request, cluster
):
    model = pipeline()
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    name = importable(MODULE.format(folder=tmp_path))
    if cluster == "embedded":
        request.getfixturevalue("shared_ray")
    actors = ["cluster.actors=1"] * (cluster == "embedded")
    report = cli(*text_files, f"model={name}:load", f"cluster={cluster}", *actors).report
    texts = pd.concat(pd.read_csv(f"{name}.csv") for name in "abc").text
    assert report.rows().prob_positive.to_numpy() == pytest.approx(model.predict_proba(texts)[:, 1])
    loads = (tmp_path / "loads").read_text().split()
    assert len(loads) == len(set(loads)) == 1 + len(actors)
    assert not (tmp_path / "reports/cache").exists()


@pytest.mark.slow
def test_only_scores_of_the_same_revision_and_texts_are_reused():
    def scored(platforms=FRAMES, kind=Judge, columns=None, **attributes):
        judge = kind(**attributes)
        quick(platforms, judge, cache="cache", columns=columns)
        return len(judge.seen)

    class Another(Judge):
        pass

    assert [scored(), scored()] == [300, 300]
    assert [scored(revision=each) for each in "1121"] == [300, 0, 300, 0]
    assert scored(kind=Another, revision="1") == 300
    for second, expected in (("x", 300), ("x", 0), ("y", 300)):
        paired = {name: frame.assign(second=second) for name, frame in FRAMES.items()}
        assert scored(paired, columns={"text_pair": "second"}, revision="1") == expected


@pytest.mark.slow
def test_two_pipelines_at_one_revision_share_no_scores_and_a_tuned_threshold_is_asked_for():
    plain, strict = (
        pipeline(),
        pipeline(FixedThresholdClassifier(LogisticRegression(C=9), threshold=0.75)),
    )
    plain.revision = strict.revision = "1"
    reports = [
        quick(model=each, cache="cache", as_given="other_predictions") for each in (plain, strict)
    ]
    assert [work(each)[1] for each in reports] == [300, 300]
    with pytest.raises(InputError, match=r"own predict differs.*as_given=\[other_pred") as refusal:
        quick(model=strict, cache="cache")  # whose scores are all cached by now
    asked = [float(each) for each in re.findall(r"threshold=([\d.]+)", str(refusal.value))]
    assert asked == pytest.approx([0.75] * len(asked), abs=0.06)
    assert asked
    told = quick(model=strict, threshold=0.75)
    assert told.performance["b"]["accuracy"] == strict.score(FRAMES["b"].text, FRAMES["b"].label)
    assert not told.to_dict()["warnings"]


def test_pairs_come_as_tuples_and_are_hashed_apart():
    judge = Judge()
    pairs = pd.DataFrame({"text": ["ab", "a", "a"], "second": ["c", "bc", " "], "label": [0, 1, 1]})
    rows = quick({"a": pairs, "b": pairs[::-1]}, judge, columns={"text_pair": "second"}).rows()
    assert set(judge.seen) == {("ab", "c"), ("a", "bc")}
    assert (len(rows), rows.text_hash.nunique()) == (4, 2)


def test_one_head_of_a_multi_label_pipeline():
    words = text_frame(300, 2).text
    flags = np.column_stack([words.str.contains(word) for word in ("rain", "good")])
    model = pipeline(OneVsRestClassifier(LogisticRegression()), flags)
    frames = {
        name: each.assign(label=each.text.str.contains("rain")) for name, each in FRAMES.items()
    }
    report = quick(frames, model, head=0)
    expected = model.predict_proba(pd.concat(frames.values()).text)[:, 0]
    assert report.rows().prob_0.to_numpy() == pytest.approx(expected)
    assert report.performance["b"]["macro_auc"] == 1
    named = quick(frames, model, head="rain", classes=["rain", "good"])
    assert named.rows().prob_rain.to_numpy() == pytest.approx(expected)
    with pytest.raises(InputError, match="for a multi-label model, set head"):
        quick(frames, model)


def test_a_frame_of_scores_is_matched_by_name():
    def swapped(_, probs):
        return pd.DataFrame(probs[:, ::-1], columns=["POSITIVE", "NEGATIVE"])

    assert numbers(quick(model=Judge(swapped))) == numbers(quick(model=Judge()))


def raising(texts, probs):
    if "?" in texts:
        raise KeyError("no such word")
    return probs


def overloaded(texts, probs):
    if "?" in texts and len(texts) > 5:
        raise TimeoutError
    return probs


FAULTS = {
    r"row 7\): .* raised KeyError: 'no such word' \(test_audit.py, line \d+\)": raising,
    r"row 0\): .* raised TimeoutError .* on the 10 texts": overloaded,
    r"row 7\): .* raised SystemExit: 0": lambda t, p: sys.exit(0) if "?" in t else p,
    r"row 0\): .* reordered its list": lambda t, p: (t.sort(), p)[1] if "?" in t else p,
    r"row 0\): .* shape \(10,\) for the 10 texts": lambda t, p: p[:, 1] if "?" in t else p,
    r"row 0\): .* a list that is no table": lambda t, p: [{}] * len(t) if "?" in t else p,
    r"row 7\): .* gave \[nan nan\]": lambda t, p: np.where(np.c_[t] == "?", np.nan, p),
    r"row 7\): .* gave \[0.8 0.8\]": lambda t, p: np.where(np.c_[t] == "?", 0.8, p),
}
WITH_A_BAD_ROW = FRAMES | {"c": pd.DataFrame({"text": list("abcdefg?hi"), "label": [0, 1] * 5})}


@pytest.mark.parametrize(("message", "fault"), FAULTS.items())
def test_a_fault_ends_in_one_message_and_finished_shards_stay(message, fault):
    with pytest.raises(InputError, match=r'^platform "c" \(a data frame, ' + message) as caught:
        quick(WITH_A_BAD_ROW, Judge(fault, revision="1"), cache="cache")
    assert "\n" not in str(caught.value)
    mended = Judge(revision="1")
    quick(WITH_A_BAD_ROW, mended, cache="cache")
    assert len(mended.seen) == 10


def test_so_it_does_in_an_actor(shared_ray):
    class Remote:
        classes_, revision = ("negative", "positive"), "1"

        def predict_proba(self, texts):
            return [[0.5, 0.5 / (text != "?")] for text in texts]

    with pytest.raises(InputError, match=r'^platform "c" .*row 7\): .* raised ZeroDivisionError'):
        quick(WITH_A_BAD_ROW, Remote(), cache="cache", cluster={"actors": 1})
    assert len(list(Path("cache").glob("scores/*/*"))) == 2
    with pytest.raises(InputError, match="cannot be sent to Ray's workers"):
        quick(model=Judge(lock=threading.Lock()), cluster="embedded")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"model": "model.joblib"},
            r"def load\(\):.*joblib.load\('model.joblib'\).*model=mine:load",
        ),
        ({"model": "absent.module:model"}, "No module named 'absent'"),
        ({"model": "json:dumps"}, "with no arguments, raised TypeError"),
        ({"model": object()}, "has no predict_proba"),
        ({"model": LogisticRegression()}, "classes_ is missing.*Fit it"),
        ({"model": Judge(revision=3)}, "Make it a string"),
        ({"model": Judge(), "inference": {"max_length": 9}}, "for a transformers model alone"),
        ({"model": Judge(), "head": "toxic"}, r"not one of its outputs \(negative, positive\)"),
        ({"head": "toxic", "classes": ["a", "b"]}, "Leave classes out"),
        ({"platforms": FRAMES | {"a": [1]}, "model": Judge()}, "a list, and not a table"),
        ({"n_bin": 3}, "Did you mean n_bins"),
        ({"fail_on": "fail"}, "the command alone"),
        ({"cluster": "ray"}, "one of auto, autoscaling_gpu, embedded"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        quick(**arguments)


def test_a_clusters_name_means_what_it_does_to_the_command():
    for file in (ROOT / "conf/cluster").iterdir():
        with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
            composed = compose("config", [f"cluster={file.stem}"]).cluster
        assert Cluster(**_cluster(file.stem)) == Cluster(**OmegaConf.to_object(composed))


def test_repeated_texts_and_decisions_are_warned_of():
    frame = pd.DataFrame({"text": [f"post {i}" for i in range(60)], "label": [0, 1] * 30})
    frame["prob"] = np.linspace(0, 1, 60)
    others = {"b": pd.concat([frame] * 5), "c": frame.assign(text="", prob=frame.prob.round())}
    report = quick({"a": frame} | others)
    found = {name: warnings_of(report, name) for name in "abc"}
    assert re.search("240 of 300 texts repeat.*columns.group", found["b"]["repeated_texts"])
    assert [name for name in found if "repeated_texts" in found[name]] == ["b"]
    assert [name for name in found if "decisions" in found[name]] == ["c"]


def test_one_output_of_a_multi_output_classifier():
    words = text_frame(300, 2).text
    flags = np.column_stack([words.str.contains(word) for word in ("rain", "good")])
    model = pipeline(MultiOutputClassifier(LogisticRegression()), flags)
    frames = {n: each.assign(label=each.text.str.contains("good")) for n, each in FRAMES.items()}
    with pytest.raises(InputError, match=r"2 outputs.*head=0"):
        quick(frames, model)
    report = quick(frames, model, head="good", classes=["rain", "good"])
    expected = model.predict_proba(pd.concat(frames.values()).text)[1][:, 1]
    assert report.rows().prob_good.to_numpy() == pytest.approx(expected)
