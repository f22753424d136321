"""Models that give only answers, and the fallback for unusable or unsure ones."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

from cpfe_ray import CPFEProtocol, CPFEReport, InputError, audit
from testkit.support import (
    CLASSES,
    ROOT,
    advice_of,
    axes_of,
    numbers,
    score_frame,
    simulate,
    status_of,
    stored,
    text_frame,
    warnings_of,
)
from testkit.word_models import log_odds

pytestmark = pytest.mark.usefixtures("in_empty_folder")

NAMES = np.array(CLASSES)
SCORED = {
    name: simulate(1500, 3, skill, i)
    for i, (name, skill) in enumerate(zip("abc", (2, 2, 1), strict=True))
}
ANSWERED = {
    name: pd.DataFrame(
        {"label": NAMES[rows["y_true"]], "prediction": NAMES[rows["probs"].argmax(1)]}
    )
    for name, rows in SCORED.items()
}
TEXTS = {"a": text_frame(150, 0), "b": text_frame(150, 1)}


def quick(platforms=ANSWERED, model=None, **settings):
    return audit(platforms, "a", model, n_boot=64, **settings)


def with_answers(*answers):
    """The platforms, with these as the first answers on b."""
    changed = ANSWERED["b"].astype(object)
    changed.loc[: len(answers) - 1, "prediction"] = answers
    return ANSWERED | {"b": changed}


def test_the_command_audit_and_the_protocol_agree_with_scikit_learn(cli):
    for name, frame in ANSWERED.items():
        frame.rename(columns={"prediction": "said"}).to_csv(f"{name}.csv", index=False)
    outcome = cli("reference=a.csv", "platform=*.csv", "columns.prediction=said", "n_boot=64")
    arrays = {n: {"y_true": f.label, "y_pred": f.prediction} for n, f in ANSWERED.items()}
    report = outcome.report
    assert (
        numbers(report) == numbers(quick()) == numbers(CPFEProtocol(arrays, "a", n_boot=64).run())
    )
    for name, (labels, answers) in ((n, f.to_numpy().T) for n, f in ANSWERED.items()):
        row = report.performance[name]
        assert row["accuracy"] == pytest.approx(metrics.accuracy_score(labels, answers))
        assert row["macro_f1"] == pytest.approx(metrics.f1_score(labels, answers, average="macro"))
    assert (status_of(report, "b"), status_of(report, "c")) == ("pass", "fail")
    assert "There are only answers, and no scores" in outcome.text
    assert not report.rows().filter(like="prob_").size
    assert "replicates" not in outcome.text


def test_what_needs_scores_is_null_with_a_reason_and_no_default_gate():
    report = quick()
    found = stored(report, "c")
    for key in ("macro_auc", "delta_auc_pct", "ece"):
        assert found["estimates"][key]["value"] is None
        assert "no scores" in found["estimates"][key]["reason"]
    assert report.significance["c"]["p_value"] is None
    assert "no scores" in report.fixes["c"]["reason"]
    assert axes_of(report)["calibration"]["status"] == "not_evaluated"
    assert status_of(quick(gates=["calibration"])) == "inconclusive"


def test_scores_of_0_and_1_keep_their_figures_and_get_the_statuses_of_answers():
    hard = {
        name: score_frame(rows | {"probs": np.eye(3)[rows["probs"].argmax(1)]})
        for name, rows in SCORED.items()
    }
    report = quick(hard)
    assert [status_of(report, name) for name in "bc"] == ["pass", "fail"]
    assert report.performance["b"]["ece"] == pytest.approx(1 - report.performance["b"]["accuracy"])
    assert advice_of(report, "c")["action"] == "retrain"


def test_a_model_that_always_gives_one_answer_does_not_pass():
    constant = {name: frame.assign(prediction="calm") for name, frame in ANSWERED.items()}
    assert status_of(quick(constant)) != "pass"


def test_answers_are_read_as_labels_are_but_for_the_wildcard():
    plain = quick(with_answers("glad", "sad", "sad"))
    assert numbers(quick(with_answers(" GLAD", "2", "down"), label_map={"down": "sad"})) == numbers(
        plain
    )
    assert numbers(quick(with_answers("Glad.", '"sad"\n', "**Sad**"))) == numbers(plain)
    wildcard = {"label_map": {"*": "sad"}, "classes": CLASSES}
    (failure,) = quick(with_answers("calm", "down"), **wildcard).to_dict()["failed"]
    assert 'row 1): the answer "down" names none' in failure["cause"]
    assert "Set fallback" in failure["cause"]


def test_a_misspelt_label_on_the_reference_is_named():
    misspelt = ANSWERED["a"].assign(label=["glda", *ANSWERED["a"].label[1:]])
    assert '"glda"' in warnings_of(quick(ANSWERED | {"a": misspelt}), "a")["stray_label"]


def test_an_unusable_answer_gets_the_fallback():
    odd = with_answers("I cannot say", None, "", "['calm', 'sad']")
    report = quick(odd, fallback="calm")
    assert report.rows().query("platform == 'b'").predicted[:4].tolist() == ["calm"] * 4
    assert stored(report, "b")["estimates"]["fallback_share"]["value"] == 4 / 1500


def test_a_new_fallback_counts_as_wrong_and_blocks_no_pass():
    frames = with_answers(*["no idea"] * 30)
    report = quick(frames, fallback="unsure")
    assert report.classes == [*CLASSES, "unsure"]
    expected = (frames["b"].label == frames["b"].prediction).mean()
    assert report.performance["b"]["accuracy"] == pytest.approx(expected)
    assert status_of(report) == "pass"
    assert "Falls back to unsure" in repr(report)
    assert "2.0%" in repr(report)


@pytest.mark.parametrize("fallback", ["sad", "unsure"])
def test_a_row_below_the_threshold_gets_the_fallback_and_auc_and_ece_stay(fallback):
    frames = {name: score_frame(rows) for name, rows in SCORED.items()}
    plain, report = quick(frames), quick(frames, fallback=fallback, threshold=0.6, output="out")
    probs = np.concatenate([rows["probs"] for rows in SCORED.values()])
    expected = np.where(probs.max(1) < 0.6, fallback, NAMES[probs.argmax(1)])
    assert CPFEReport.load("out").rows().predicted.tolist() == expected.tolist()
    for key in ("macro_auc", "ece"):
        assert report.performance["b"][key] == pytest.approx(plain.performance["b"][key])
    how = {"classes": CLASSES, "fallback": fallback, "threshold": 0.6, "n_boot": 64}
    assert numbers(CPFEProtocol(SCORED, "a", **how).run()) == numbers(report)


@pytest.mark.parametrize(
    ("platforms", "settings", "message"),
    [
        (ANSWERED, {"threshold": 0.5, "fallback": "sad"}, "threshold needs scores"),
        ({n: score_frame(rows) for n, rows in SCORED.items()}, {"threshold": 0.5}, "set fallback"),
        (ANSWERED, {"columns": {"prediction": "label"}}, "names the label column"),
        ({n: f.assign(label="sad") for n, f in ANSWERED.items()}, {}, r"classes=\["),
    ],
)
def test_refusals(platforms, settings, message):
    with pytest.raises(InputError, match=message):
        quick(platforms, **settings)


def test_a_new_fallback_does_not_make_five_classes_many():
    rare = {name: simulate(1500, 5, 3, i, [0.249] * 4 + [0.004]) for i, name in enumerate("ab")}
    data = {n: {"y_true": d["y_true"], "y_pred": d["probs"].argmax(1)} for n, d in rare.items()}
    assert status_of(CPFEProtocol(data, "a", 5, fallback="unsure").run()) == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_a_new_fallback_that_rows_have_is_ranked_alike_in_a_baseline(kind):
    def run(skill, **settings):
        data = {name: simulate(2000, 4, skill, seed) for seed, name in enumerate("ab")}
        for rows in data.values():
            logits = np.log(rows.pop("probs")[:, :3])
            rows[kind] = logits if kind == "logits" else softmax(logits, axis=1)
            rows["y_true"] = np.append(NAMES, "other")[rows["y_true"]]
        how = {"classes": CLASSES, "fallback": "other", "threshold": 0.8, "n_boot": 64}
        return CPFEProtocol(data, "a", **how, **settings).run()

    new = run(1.8, baseline=(old := run(2)))
    change = new.performance["b"]["macro_auc"] - old.performance["b"]["macro_auc"]
    assert new.versus["b"]["paired"]
    assert new.versus["b"]["macro_auc"]["delta"] == pytest.approx(change)


def test_too_much_confidence_under_a_fallback_needs_no_retraining():
    sure = SCORED["b"] | {"probs": softmax(9 * np.log(SCORED["b"]["probs"]), axis=1)}
    how = {"fallback": "unsure", "threshold": 0.35, "ece_max": 0.05, "n_boot": 64}
    report = CPFEProtocol({"a": SCORED["a"], "b": sure}, "a", **how).run()
    assert (status_of(report), advice_of(report)["action"]) == ("fail", "refit")


def test_answers_that_are_named_beside_scores_must_agree_with_them():
    frames = {name: score_frame(rows).assign(llm="calm") for name, rows in SCORED.items()}
    with pytest.raises(InputError, match="other_predictions"):
        quick(frames, columns={"prediction": "llm"})


def test_two_models_of_answers_are_compared_row_by_row():
    old = quick(output="out", name="old")
    labels, answers = ANSWERED["b"].to_numpy().T
    new = quick(with_answers(*labels[:500]), output="out", baseline="old").versus["b"]
    assert (new["fixed"], new["broken"]) == ((labels != answers)[:500].sum(), 0)
    assert (new["status"], new["macro_auc"]["delta"]) == ("pass", None)
    assert quick(baseline=old).versus["b"]["status"] == "pass"


def test_the_shares_of_answers_without_labels_drift():
    def night(answers):
        frames = {"a": ANSWERED["a"], "b": pd.DataFrame({"prediction": answers})}
        return quick(frames, unlabelled=True, output="out", name="n", baseline="n")

    night(CLASSES * 3000)
    assert axes_of(night(CLASSES * 3001))["drift"]["status"] == "pass"
    assert axes_of(night(CLASSES * 2000 + ["sad"] * 3000))["drift"]["status"] == "fail"


def answer_to(text):
    return "I cannot say" if "rain" in text else "positive" if log_odds(text) > 0 else "negative"


class Answerer:
    classes_ = ("negative", "positive")

    def predict(self, texts):
        return [answer_to(text) for text in texts]


def test_an_object_with_only_predict():
    with pytest.raises(InputError, match=r'platform "[ab]".*row \d+.*"I cannot say".*Set fallback'):
        quick(TEXTS, Answerer())
    answers = pd.concat(TEXTS.values()).text.map(answer_to).replace("I cannot say", "negative")
    report = quick(TEXTS, Answerer(), fallback="negative")
    assert report.rows().predicted.tolist() == answers.tolist()


@pytest.fixture
def llm(monkeypatch):
    """A chat endpoint on loopback, overloaded at first. Yields the texts that it answered."""
    answered, refused = [], []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = request["messages"][-1]["content"]
            is_right = (self.path, self.headers["Authorization"]) == (
                "/v1/chat/completions",
                "Bearer k",
            )
            (answered if refused else refused).append(text)
            self.send_response(401 if not is_right else 200 if answered else 429)
            self.end_headers()
            content = f"{answer_to(text).title()}.\n"
            self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setattr(ThreadingHTTPServer, "request_queue_size", 32)
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("LLM_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("LLM_MODEL", "small-2027-01")
        monkeypatch.setenv("LLM_API_KEY", "k")
        yield answered
        server.shutdown()


@pytest.mark.slow
def test_the_example_asks_an_llm_once_for_each_text_and_revision(llm, monkeypatch):
    def asked():
        llm.clear()
        runpy.run_path(str(ROOT / "examples/prompted_llm.py"), run_name="__main__")
        return len(llm)

    files = (ROOT / f"cpfe_ray/demo/texts/{name}.csv" for name in ("films", "chat"))
    texts = pd.concat(map(pd.read_csv, files)).text
    assert [asked(), asked()] == [len(texts), 0]
    expected = texts.map(answer_to).replace("I cannot say", "negative")
    assert CPFEReport.load("reports").rows().predicted.tolist() == expected.tolist()
    monkeypatch.setenv("LLM_MODEL", "small-2027-02")
    monkeypatch.setenv("LLM_API_KEY", "wrong")
    with pytest.raises(InputError, match="status 401"):
        asked()
