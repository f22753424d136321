"""report.md in GitHub's own parser, metrics in MLflow, and the columns of tables."""

import html
import math
import re
from pathlib import Path

import cmarkgfm
import numpy as np
import pandas as pd
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.metrics import precision_score, recall_score

import cpfe_ray
from cpfe_ray import CPFEProtocol, CPFEReport
from cpfe_ray.report.markdown import render_markdown
from testkit.support import ROOT, audit, from_confusion, score_frame, simulate

HOSTILE = [
    "<img src=x>",
    "[a](http://b.c)",
    "www.example.com",
    "@someone #12 :smile:",
    "a|b`c",
    "**$x$**",
    "a@b.co",
    "../..",
    "_x_",
    "é/",
    "é?",
    "x" * 300,
]
GOOD, POOR = from_confusion([[950, 50], [50, 950]]), from_confusion([[950, 50], [500, 500]])


@pytest.mark.slow
@given(
    st.text("ab1 _-*`\\|<>[]()&#@:~$!.", min_size=1, max_size=8).filter(
        lambda name: name == name.strip()
    )
)
@example("`")
def test_any_name_stays_text_in_markdown(name):
    assert_stays_text(name)


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_names_stay_text_in_markdown(name):
    page = assert_stays_text(name)
    assert not re.search("[@#$]", re.sub("<code>.*?</code>", "", page))  # which GitHub would link


def assert_stays_text(name):
    classes = np.array(["other", name])  # labels by name, as a class "1" makes indices ambiguous
    good, poor = (side | {"y_true": classes[side["y_true"]]} for side in (GOOD, POOR))
    data = {f"r{name}": good, name: poor}
    report = CPFEProtocol(data, f"r{name}", 2, classes=classes.tolist(), n_boot=2).run()
    page = cmarkgfm.github_flavored_markdown_to_html(
        render_markdown(report._document), Options.CMARK_OPT_UNSAFE
    )
    ours = {"h3", "p", "ul", "li", "strong", "code", "br", "table", "thead", "tbody", "tr", "th"}
    assert set(re.findall(r"<(\w+)", page)) <= {*ours, "td"}
    assert page.count("<strong>") == 2
    text = html.unescape(re.sub("<[^>]*>", "", page))
    assert f"\n{name}\n❌ FAIL\n" in text
    assert page.count("<td>") == 2 * 5
    assert f"FAIL on {name}. It " in text
    assert f"{name} texts (r{name}: 95%)" in text
    return page


@pytest.mark.slow
def test_mlflow_takes_every_metric(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    one_class = from_confusion([[95, 5], [0, 0]])
    data = {"a": GOOD, "one": one_class} | dict.fromkeys(HOSTILE, POOR)
    metrics = CPFEProtocol(data, "a", 2, classes=["y" * 300, ".."], n_boot=64).run().metrics()
    assert all(type(value) is float and math.isfinite(value) for value in metrics.values())
    assert sum(key.endswith("/accuracy") for key in metrics) == len(data)
    assert (metrics["a/accuracy"], "one/macro_auc" in metrics) == (0.95, False)
    client = MlflowClient((tmp_path / "mlruns").as_uri())
    run = client.create_run(client.create_experiment("audit")).info.run_id
    client.log_batch(run, [Metric(key, value, 0, 0) for key, value in metrics.items()])
    assert client.get_run(run).data.metrics == metrics


def test_recall_and_precision():
    side = simulate(500, 3, 1)
    metrics, pair = audit(side, side).metrics(), (side["y_true"], side["probs"].argmax(1))
    for name, score in (("recall", recall_score), ("precision", precision_score)):
        np.testing.assert_allclose(
            [metrics[f"b/{name}/{c}"] for c in range(3)], score(*pair, average=None)
        )


@pytest.mark.parametrize(
    "sample", sorted(ROOT.glob("tests/samples/format-*")), ids=lambda p: p.name
)
def test_every_released_column_keeps_its_name_and_its_values(tmp_path, sample):
    old = pd.read_csv(next(sample.rglob("metrics.csv"))).dropna(axis="columns", how="all")
    new = pd.read_csv(Path(CPFEReport.load(sample).save(tmp_path), "metrics.csv"))
    pd.testing.assert_frame_equal(new[old.columns].where(old.notna()), old)


@pytest.mark.parametrize(("control", "escape"), [("\x1b", r"\x1b"), ("\u202e", r"\u202e")])
def test_a_control_character_is_an_escape_in_every_output(tmp_path, capsys, control, escape):
    platform, odd, model = f"b{control}x", f"glad{control}", f"m{control}1"
    table = score_frame(simulate(300, 2, 1), ["calm", odd]).assign(part=f"p{control}")
    tables = {"a": table[:100], platform: table[100:].assign(label=table.label[:200])}
    options = {"name": model, "slices": "part", "output": tmp_path, "n_boot": 2}
    report = cpfe_ray.audit(tables, "a", to_label=20, **options)
    outputs = [
        path.read_text()
        for path in tmp_path.rglob("*.*")
        if path.suffix in (".html", ".csv", ".md", ".json")
    ]
    for text in (*outputs, repr(report), "".join(capsys.readouterr())):
        assert control not in text
    for name in ("index.html", "index.csv", "report.html", "metrics.csv", "report.md"):
        assert f"b{escape}x" in next(tmp_path.rglob(name)).read_text()
    assert list(CPFEReport.load(tmp_path).performance) == ["a", platform]
    (file,) = tmp_path.glob("to_label/*")
    pd.read_csv(file).assign(label=lambda rows: rows.stratum).to_csv(file, index=False)
    assert cpfe_ray.audit(tables, "a", labels=file, **options).performance[platform]["n"] == 120
