"""The job overwrites and deletes only what it wrote, and leaves no text behind."""

import os
import stat
import sys
import time
from pathlib import Path

import pytest

from cpfe_ray import InputError
from testkit import support
from testkit.support import ROOT, audit, score_frame, simulate

SECRET = "a private remark"
RUN = "reference=in/a.csv", "platform=in/b.csv", "output=.", "n_boot=2", "examples=3", "to_label=60"
OLD_RUN = "runs/20200101T000000.000000Z-abcdef"
USERS_FILES = [
    *("index.json", ".cpfe_ray", "manifest.json", "report.html", "metrics.csv", "multirun.yaml"),
    *(f"{OLD_RUN}/{name}" for name in ("report.html", "report.json", "rows/000000.parquet")),
    *("runs/events.out", "runs/notes/manifest.json", ".0123abcd.partial"),
    *("to_label/20200101T000000.000000Z-abcdef.csv", "to_label/.0123abcd.partial"),
    *("cache/scores/mine.parquet", "cache/staging/20200101T000000.000000Z-abcdef/0.parquet"),
]
# Stops for good just before it renames the first file whose path matches.
PAUSING = """
import re, sys, time
from pathlib import Path
from cpfe_ray import run
pattern, replace = sys.argv.pop(1), Path.replace
def pausing(partial, target):
    if re.search(pattern, str(target)):
        Path("paused").touch()
        time.sleep(600)
    return replace(partial, target)
Path.replace = pausing
sys.exit(run.main())
"""


@pytest.fixture
def users_files(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for seed, name in enumerate("ab"):
        table = score_frame(simulate(300, 3, 1, seed))
        table = table.assign(
            text=[f"{SECRET} {name}{row}" for row in range(300)], label=table.label[:200]
        )
        table.to_csv(f"in/{name}.csv", index=False)
    for name in USERS_FILES:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"my own {name}")
    for path in tmp_path.rglob("*"):
        os.utime(path, (1e9, 1e9))
    return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def leftovers(folder, users_files):
    """Files of ours that belong to no finished run, file to label or index."""
    finished = {path.parent for path in folder.glob("runs/2*/manifest.json")}
    return [
        path
        for path in folder.rglob("*")
        if path.is_file() and path not in users_files and finished.isdisjoint(path.parents)
        if not path.match("to_label/2*.csv")
        and path.name not in ("index.html", "index.csv", "log.txt", "paused")
    ]


def paused_at(folder, pattern):
    (folder / "tmp").mkdir(exist_ok=True)
    command = [sys.executable, "-c", PAUSING, pattern]
    environment = {"TMPDIR": str(folder / "tmp"), "PYTHONPATH": str(ROOT)}
    process = support.start_command(folder, *RUN, command=command, **environment)
    support.wait_for(lambda: (folder / "paused").exists() or process.poll() is not None)
    assert process.poll() is None, (folder / "log.txt").read_text()
    return process


@pytest.mark.slow
@pytest.mark.parametrize(
    "point",
    ["/0/0.parquet", "rows/000001", "to_label/", "report.html", "manifest.json", "index.csv"],
)
def test_a_killed_run_harms_no_file_and_its_remains_go_with_the_next(
    cli, users_files, tmp_path, monkeypatch, point
):
    process = paused_at(tmp_path, point)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    try:
        of_the_live_run = leftovers(tmp_path, users_files)
        assert of_the_live_run
        for path in of_the_live_run:
            os.utime(path, (1e9, 1e9))
        assert cli(*RUN).code == 0
        assert all(path.exists() for path in of_the_live_run)
    finally:
        process.kill()
        process.wait()
    assert cli(*RUN).code == 0
    assert leftovers(tmp_path, users_files) == []
    assert {path: path.read_bytes() for path in users_files} == users_files


@pytest.mark.slow
def test_another_machines_remains_go_once_they_are_a_day_old(
    cli, users_files, tmp_path, monkeypatch
):
    process = paused_at(tmp_path, "manifest.json")
    process.kill()
    process.wait()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr("cpfe_ray.storage.owner._machine", lambda: "0123abcd")
    for hours, is_kept in ((23, True), (25, False)):
        for path in leftovers(tmp_path, users_files):
            os.utime(path, (time.time() - 3600 * hours,) * 2)
        cli(*RUN)
        texts = [p for p in leftovers(tmp_path, users_files) if SECRET.encode() in p.read_bytes()]
        assert bool(texts) == is_kept


@pytest.mark.parametrize("name", ["index.csv", "index.html"])
def test_a_users_own_index_is_not_overwritten(cli, users_files, tmp_path, name):
    own = Path("in/b.csv").read_bytes()
    Path(name).write_bytes(own)
    outcome = cli(*RUN, "to_label=0")
    assert (outcome.code, f"{tmp_path / name} was not written by" in outcome.text) == (2, True)
    with pytest.raises(InputError, match="was not written by cpfe_ray"):
        audit(simulate(50, 2, 1), simulate(50, 2, 1)).save(tmp_path)
    assert Path(name).read_bytes() == own
    assert leftovers(tmp_path, users_files) == []


def test_only_its_owner_can_read_the_file_to_label(cli, users_files):
    cli(*RUN)
    assert stat.S_IMODE(max(Path("to_label").glob("*.csv")).stat().st_mode) == 0o600
