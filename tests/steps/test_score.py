"""The command with a model: the demo, the cache and sweeps."""

import csv
import shutil

import pandas as pd
import pytest

from cpfe_ray import CPFEReport
from testkit.support import ROOT, numbers, text_frame, warnings_of, work


@pytest.fixture
def cli(cli):
    return lambda *arguments: cli(*arguments, "cluster=in_process")


@pytest.mark.slow
def test_the_demo_runs_all_five_axes_and_matches_its_precomputed_twin(cli):
    outcome = cli()
    demo = outcome.report
    assert demo.classes == ["negative", "positive"]
    for verdict in demo.deployment_readiness().values():
        assert all(axis["pass"] is not None for axis in verdict["axes"].values())
    written = "".join(
        path.read_text("latin-1") for path in outcome.output.glob("runs/*/**/*.*") if path.is_file()
    )
    for path in (ROOT / "cpfe_ray/demo/texts").glob("*.csv"):
        assert not any(text in written for text in pd.read_csv(path)["text"])
    for name, expected in cli("suite=demo_scores").report.performance.items():
        for key in ("macro_auc", "macro_f1", "ece"):
            assert demo.performance[name][key] == pytest.approx(expected[key], abs=1e-4)


def test_only_what_is_new_is_scored(cli, text_files, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model(), tmp_path / "model")
    command = (*text_files, "model=model")
    first = cli(*command).report
    assert work(first) == (3, 450)
    again = cli(*command).report
    assert (work(again), numbers(again)) == ((0, 0), numbers(first))
    assert again.to_dict()["provenance"]["model"]["devices"] == []
    assert work(cli(*command, "ece_max=0.2", "attribution.aggregation=mean").report) == (0, 0)

    cached = sorted(tmp_path.glob("reports/cache/scores/*/*.parquet"), key=lambda p: len(p.name))
    cached[0].write_bytes(cached[0].read_bytes()[:-100])
    damaged = bytearray(cached[1].read_bytes())
    damaged[100] ^= 1
    cached[1].write_bytes(damaged)
    mended = cli(*command).report
    assert (work(mended), numbers(mended)) == ((2, 300), numbers(first))

    text_frame(140, seed=9).to_csv("c.csv", index=False)
    edited = cli(*command).report
    assert work(edited) == (1, 140)
    assert edited.performance["b"] == first.performance["b"]
    assert work(cli(*command, "attribution.max_texts=20").report) == (3, 120)

    shutil.copy(tiny_model(seed=1) / "model.safetensors", model)
    assert work(cli(*command).report) == (3, 440)


@pytest.mark.parametrize("lost_saliency", [False, True], ids=["scores", "saliency"])
def test_half_a_shards_files_give_the_same_bits(cli, tiny_model, tmp_path, lost_saliency):
    for seed, name in enumerate("ab"):
        text_frame(600, seed, 30).to_csv(f"{name}.csv", index=False)
    model = tiny_model(width=256)
    command = "reference=a.csv", "platform=b.csv", f"model={model}", "attribution.max_texts=50"
    whole = cli(*command).report
    cached = tmp_path.glob("reports/cache/scores/*/*.parquet")
    lost = {
        path: path.read_bytes() for path in cached if ("saliency" in path.name) == lost_saliency
    }
    assert lost
    for path in lost:
        path.unlink()
    assert numbers(cli(*command).report) == numbers(whole)
    assert all(path.read_bytes() == before for path, before in lost.items())


def test_half_precision_is_warned_of_from_the_cache_too(cli, text_files, tiny_model):
    command = (*text_files, f"model={tiny_model()}")
    assert "inference.precision" not in cli(*command).text
    for _ in ("scored", "cached"):
        outcome = cli(*command, "inference.precision=bfloat16")
        (warning,) = outcome.report.to_dict()["warnings"]
        assert "scored in bfloat16" in warning["message"]
        assert "On 200 of the texts, bfloat16 moved a probability by" in warning["message"]
        assert warning["message"] in outcome.text
        assert " in bfloat16, against" in max(outcome.output.glob("runs/*/report.md")).read_text()
    assert set(pd.read_csv(outcome.output / "index.csv")["precision"]) == {"float32", "bfloat16"}


def test_warnings_and_class_order(cli, text_files, tiny_model):
    extra = pd.DataFrame({"text": ["word " * 99, ""], "label": "positive"})
    pd.concat([text_frame(150, 0)[:30], text_frame(69, 5), extra]).to_csv("b.csv", index=False)
    command = (*text_files, f"model={tiny_model()}")
    outcome = cli(*command)
    report, warnings = outcome.report, warnings_of(outcome.report, "b")
    assert "1 of 100 texts (1.0%)" in warnings["truncated"]
    assert "30 of 100 texts" in warnings["shared_texts"]
    assert "101 rows read = 100 evaluated + 1 left out" in warnings["left_out"]
    assert all(message in outcome.text for message in warnings.values())
    turned = cli(*command, "classes=[positive,negative]").report
    assert turned.performance["b"]["class_f1"][0] == report.performance["b"]["class_f1"][1]
    assert turned.attribution["b"]["top_tokens"][0] == report.attribution["b"]["top_tokens"][1]


def test_refusals_before_any_scoring(cli, text_files, tiny_model, score_files):
    text_frame(20).to_csv("texts.csv")
    text_frame(20, 1).to_csv("more.csv")
    files = "reference=texts.csv", "platform=more.csv"
    cli(*files).assert_refused("no model is set")
    unnamed = tiny_model(labels=("LABEL_0", "LABEL_1"))
    cli(*files, f"model={unnamed}").assert_refused("'classes=[...]'")
    assert cli(*files, f"model={unnamed}", "classes=[negative,positive]", "dry_run=true").code == 0
    cli(*files, f"model={tiny_model()}", "classes=[bad,good]").assert_refused("label_map")
    cli(*files, "model=./nowhere").assert_refused("no such folder")
    cli(*files, "model=FacebookAI/roberta-base").assert_refused("no trained classification head")


def test_a_sweep_scores_the_reference_once_a_model(cli, text_files, tiny_model):
    models = f"model={tiny_model()},{tiny_model('decoder')}"
    outcome = cli("-m", models, "reference=a.csv", "platform=b.csv,c.csv")
    assert outcome.code == 0
    assert "own Bonferroni family" in outcome.text
    runs = [CPFEReport.load(run) for run in sorted(outcome.output.glob("runs/*"))]
    assert [work(run) for run in runs] == [(2, 300), (1, 150)] * 2
    with (outcome.output / "index.csv").open() as index:
        assert len({(row["model"], row["platform"]) for row in csv.DictReader(index)}) == 6
    assert {path.name for path in outcome.output.parent.iterdir() if path.is_dir()} == {"reports"}
