"""`dataset:` in a suite."""

import json
import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from testkit.support import ROOT, executor_of, score_frame, warnings_of

DATASETS = """
def rows(count):
    import numpy as np, ray.data

    def scored(batch):
        positive = batch["id"] % 7 / 8 + 1 / 16
        label = np.where(batch["id"] == 1_000_017, 5, batch["id"] % 2)
        return {"label": label, "probs": np.column_stack([1 - positive, positive])}

    return ray.data.range(count, override_num_blocks=8).map_batches(scored)

few, million, faulty = (lambda n=n: rows(n) for n in (100, 1_000_000, 1_000_100))
no_dataset = list

def coded():
    import os, ray.data
    return ray.data.read_parquet(os.path.abspath("coded.parquet"))

def changed():
    return coded().map_batches(lambda batch: batch)

def broken():
    return rows(9).map_batches(lambda batch: batch["absent"])
"""


@pytest.fixture
def suite(cli, importable, tmp_path):
    module = importable(DATASETS)

    def run(platforms, *arguments):
        (tmp_path / "suite").mkdir(exist_ok=True)
        entries = platforms.replace("@", f"dataset: {module}:")
        (tmp_path / "suite/own.yaml").write_text(f"reference: a\nplatforms: {{{entries}}}")
        return cli("--config-dir", ".", "suite=own", "n_boot=2", *arguments)

    return run


def test_the_delta_example_reads_only_the_last_version(cli, shared_ray):
    example = runpy.run_path(str(ROOT / "examples/delta_table.py"), run_name="__main__")
    report = cli("--config-dir", ROOT / "examples", "suite=delta").report
    forum = example["made_up"]("forum", 1.0, 11)
    assert [row["n"] for row in report.performance.values()] == [600, 600]
    expected = roc_auc_score(forum.label, forum.logit)
    assert report.performance["forum"]["macro_auc"] == pytest.approx(expected)
    assert set(report.rows().id) == set(map(str, range(600)))
    assert executor_of(report) == "embedded"


def test_a_million_rows_stay_on_the_workers_and_a_bad_dataset_fails_alone(
    suite, shared_ray, monkeypatch
):
    from cpfe_ray.cluster.supervisor import Supervisor

    arrived, rows = [], Supervisor.rows

    def watched(*arguments):
        for row in rows(*arguments):
            arrived.append(len(row["result"]))
            yield row

    monkeypatch.setattr(Supervisor, "rows", watched)
    outcome = suite("a: {@few}, b: {@million}, c: {@faulty}, d: {@no_dataset}, e: {@broken}")
    report = outcome.report
    assert 0 < sum(arrived) < 100_000
    assert np.array_equal(report.rows().query("platform == 'b'").id.astype(int), np.arange(10**6))
    assert report.performance["b"]["accuracy"] == pytest.approx(0.5, abs=1e-5)
    c, d, e = (each["cause"] for each in report.to_dict()["failed"])
    assert 'faulty, row 1000017): label "5"' in c
    assert "gave a list. Return a Ray Dataset" in d
    assert ("KeyError: 'absent'" in outcome.text, "KeyError" in e) == (True, False)
    assert (outcome.code, "Traceback" in outcome.text) == (4, False)


def test_a_files_label_names_survive_rays_reader(suite, shared_ray, score_files):
    kind = {"_type": "ClassLabel", "names": ["sad", "calm", "glad"]}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": kind}}})}
    frame = score_frame(score_files["b"])
    coded = frame.assign(label=frame.label.map(kind["names"].index))
    pq.write_table(pa.table(coded).replace_schema_metadata(metadata), "coded.parquet")
    report = suite("a: a.csv, b: {@coded}, c: {@changed}").report
    assert report.rows().query("platform == 'b'").label.tolist() == frame.label.tolist()
    assert "label_names" not in warnings_of(report, "b")
    assert [(each["name"], each["doubts"]) for each in report.to_dict()["failed"]] == [
        ("c", ["label_names"])
    ]


@pytest.mark.slow
def test_without_ray_a_dataset_is_refused_or_skipped(suite, score_files):
    entries = "a: {@few}, b: b.csv"
    suite(entries, "cluster=in_process").assert_refused('"a" is a dataset', "cluster=embedded")
    suite("a: {@few, path: a.csv}").assert_refused("one of suite.platforms.a.path and .dataset")
    for each in (entries, "a: {@few}, b: {@few}"):
        outcome = suite(each, "dry_run=true")
        assert (outcome.code, "a: A dry run starts no Ray" in outcome.text) == (0, True)
    Path("b.csv").write_text("label,prob\n7,0.5\n")
    suite(entries, "dry_run=true").assert_refused('label "7"')
