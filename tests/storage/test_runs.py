import csv
import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from cpfe_ray import CPFEReport, InputError
from cpfe_ray.errors import quoted
from cpfe_ray.redaction import redact
from cpfe_ray.storage.location import Location
from testkit.support import audit, numbers, simulate


@pytest.fixture(scope="module")
def report():
    one_class = {"y_true": [0, 0], "probs": [[0.5, 0.3, 0.2]] * 2}  # many undefined values
    return audit(simulate(200, 3, 1.5), one_class)


def test_load_gives_back_what_was_written_as_strict_json(report, tmp_path):
    run = Path(report.save(tmp_path / "données/date=1 x"))
    json.loads((run / "report.json").read_text(), parse_constant=pytest.fail)
    for place in (run, run / "report.json", run.parent.parent, run.as_uri()):
        loaded = CPFEReport.load(place)
        assert loaded.to_dict() == report.to_dict() | {"run_id": run.name}
        assert loaded.to_dataframe().equals(report.to_dataframe())
        assert loaded.deployment_readiness() == report.deployment_readiness()


@pytest.mark.slow
@pytest.mark.parametrize("survivors", range(4))
def test_a_kill_during_publishing_leaves_no_run(report, tmp_path, survivors):
    first = report.save(tmp_path)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert pool.submit(die_after_writes, report, tmp_path, survivors).exception()
    assert CPFEReport.load(tmp_path).to_dict()["run_id"] == Path(first).name
    report.save(tmp_path)
    with (tmp_path / "index.csv").open() as index:
        assert len({row["run_id"] for row in csv.DictReader(index)}) == 2


def die_after_writes(report, output, survivors):
    import os

    write, writes = Location.write, iter(range(99))

    def mortal_write(location, data):
        if "/runs/" in location.path and next(writes) == survivors:
            os.kill(os.getpid(), 9)
        write(location, data)

    Location.write = mortal_write
    report.save(output)


@pytest.mark.slow
def test_simultaneous_runs_all_survive_whole(report, tmp_path):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = list(pool.map(report.save, [tmp_path] * 12))
    assert all(numbers(CPFEReport.load(run)) == numbers(report) for run in runs)
    with (tmp_path / "index.csv").open() as index:
        assert len({row["run_id"] for row in csv.DictReader(index)}) == 12


def test_the_index_misses_no_run_however_often_others_finish_meanwhile(
    report, tmp_path, monkeypatch
):
    write, others = Location.write, list(range(8))

    def overtaken_write(location, data):
        if location.name == "index.csv" and others:
            others.pop()
            with monkeypatch.context() as patch:
                patch.setattr(Location, "write", write)
                report.save(tmp_path)
        write(location, data)

    monkeypatch.setattr(Location, "write", overtaken_write)
    report.save(tmp_path)
    with (tmp_path / "index.csv").open() as index:
        assert len({row["run_id"] for row in csv.DictReader(index)}) == 9


def test_an_altered_or_absent_report_is_refused(report, tmp_path):
    with pytest.raises(InputError, match="no complete run"):
        CPFEReport.load(tmp_path)
    file = Path(report.save(tmp_path), "report.json")
    file.write_text(file.read_text().replace('"n": 200', '"n": 2000'))
    with pytest.raises(InputError, match="has changed"):
        CPFEReport.load(tmp_path)


def test_the_latest_run_is_found_among_renamed_and_foreign_folders(report, tmp_path):
    Path(report.save(tmp_path)).rename(tmp_path / "runs/baseline")
    (tmp_path / "runs/notes").mkdir()
    (tmp_path / "runs/notes/manifest.json").write_text('{"files": ["a.txt"]}')
    latest = Path(report.save(tmp_path)).name
    assert CPFEReport.load(tmp_path).to_dict()["run_id"] == latest


def test_secrets_are_hidden(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    uri = "s3://AKIA1:pass/word+1@bucket/a b?region=x&sas_token=sv%3D12345678"
    assert redact(uri) == "s3://bucket/a b?region=x&sas_token=***"
    assert redact("pass/word+1 and hf_0123456789 were refused") == "*** and *** were refused"
    assert str(Location.parse(uri)) == "s3://bucket/a b"
    assert quoted("x" * 30 + " hf_0123456789") == f'"{"x" * 30} ***"'
