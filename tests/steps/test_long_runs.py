"""What goes wrong only on a schedule, or after hours."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from cpfe_ray import CPFEReport, job
from cpfe_ray.cluster import staging
from cpfe_ray.errors import JobError
from cpfe_ray.storage.location import Location
from testkit.support import numbers, text_frame, wait_for
from testkit.word_models import ExplainedWords, Words

SCORES = "reference=a.csv", "platform=b.csv", "n_boot=64"
ON_RAY = {"mode": "ray", "actors": 1}
DRIVER = """
import sys
from cpfe_ray.cluster.staging import staged
from cpfe_ray.storage.location import Location
with staged(Location.parse("reports/cache"), is_shared=sys.argv[1] == "shared") as folder:
    (folder / "0/0.parquet").write(b"a text")
    print(folder, flush=True)
    input()
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["local", "shared"])
def test_a_killed_drivers_texts_go_with_the_next_run_and_a_live_ones_stay(
    cli, score_files, tmp_path, monkeypatch, kind
):
    monkeypatch.setenv("TMPDIR", str(temporary := Path(tempfile.mkdtemp(dir=tmp_path))))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", DRIVER, kind], **pipes) as driver:
        texts = Path(driver.stdout.readline().strip(), "0/0.parquet")
        assert (cli(*SCORES).code, texts.exists()) == (0, True)
        driver.kill()
    assert (cli("-m", *SCORES, "seed=1,2").code, texts.exists()) == (0, False)
    assert not [*temporary.iterdir(), *tmp_path.glob("reports/cache/staging/*")]
    assert {path.name for path in tmp_path.glob("*/")} == {"reports", temporary.name}


def test_another_machines_staging_goes_only_when_its_lease_has_ended(cli, score_files, tmp_path):
    root, today = tmp_path / "reports/cache/staging", time.strftime("%Y%m%d")
    minutes_since_renewal = {
        "20200101-cpfe_ray-run-live": 14,
        f"{today}-cpfe_ray-run-dead": 16,
        f"{today}-cpfe_ray-run-starting": None,
        "20200101-cpfe_ray-run-half_deleted": None,
        "20200101T000000.000000Z-abcdef": None,  # a user's, whatever it looks like
        "20200102-cpfe_ray-run-dead": 9999,
        "somebody-elses": 9999,
    }
    for name, minutes in minutes_since_renewal.items():
        (root / name).mkdir(parents=True)
        if minutes:
            (root / name / "lease").touch()
            os.utime(root / name / "lease", (time.time() - 60 * minutes,) * 2)
    assert cli(*SCORES).code == 0
    assert {path.name for path in root.iterdir()} == set(list(minutes_since_renewal)[::2])


def test_a_driver_keeps_renewing_its_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_RENEWAL_SECONDS", 0.01)
    with staging.staged(Location.parse(tmp_path), is_shared=True) as folder:
        lease = folder / staging.LEASE
        os.utime(lease.path, (1, 1))
        assert wait_for(lambda: lease.modified() > 1, 30)


@pytest.mark.parametrize("step", ["summarise", "save_rows"])
def test_shards_that_vanish_mid_run_are_scored_again(run_job, text_files, monkeypatch, step):
    expected, real, once = run_job(ExplainedWords()), getattr(job, step), [True]

    def pruned(*arguments):
        if once and once.pop():
            shutil.rmtree("reports/cache")
        return real(*arguments)

    monkeypatch.setattr(job, step, pruned)
    report = run_job(ExplainedWords())
    assert numbers(report) == numbers(expected)
    assert report.rows().equals(expected.rows())


@pytest.mark.parametrize("start", [b"<!doctype html>", b'{"schema_version', b"run_id,"])
def test_a_full_disk_is_named_and_harms_nothing(cli, score_files, tmp_path, monkeypatch, start):
    def write_until_full(path, data):
        is_full = bytes(data).lower().startswith(start)
        write(path, data[:10] if is_full else data)
        if is_full:
            raise OSError(errno.ENOSPC, "full")

    first, write = cli(*SCORES).report, Path.write_bytes
    index = (tmp_path / "reports/index.csv").read_bytes()
    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    outcome = cli(*SCORES)
    assert outcome.code == 1
    assert f"storage failed at {outcome.output}/" in outcome.text
    assert "No space left on device" in outcome.text
    is_stored = start == b"run_id,"
    assert ("The report is stored in" in outcome.text) == is_stored
    assert len(list(outcome.output.glob("runs/*"))) == 1 + is_stored
    assert (tmp_path / "reports/index.csv").read_bytes() == index
    assert numbers(CPFEReport.load(outcome.output)) == numbers(first)
    assert not list(outcome.output.rglob("*.partial"))


def test_a_stall_is_no_batch_for_too_long_and_is_reported_once(
    run_job, shared_ray, monkeypatch, tmp_path
):
    from cpfe_ray.cluster import supervisor

    in_batch, stuck = tmp_path / "in_batch", tmp_path / "stuck"
    check = supervisor.StallTimeout.check
    activity_by_batch = []

    def check_with_a_fast_clock(timeout, activity):
        """Let a slow batch last 20 minutes and a stuck one 40, and no time pass otherwise."""
        is_new_batch = in_batch.exists() and activity not in activity_by_batch
        minutes = 40 if stuck.exists() else 20 if is_new_batch else 0
        for _ in range(60 * minutes // supervisor.POLL_SECONDS):
            check(timeout, activity)
        if is_new_batch:
            activity_by_batch.append(activity)
            in_batch.unlink()

    class Slow:
        """Its one shard takes twelve calls, of which three wait for the clock."""

        classes_, calls = ("negative", "positive"), 0

        def predict_proba(self, texts):
            supervisor._PULSE_SECONDS = 0  # in the actor's process
            self.calls += 1
            if self.calls in (3, 4, 5):
                in_batch.touch()
                deadline = time.monotonic() + 60
                while in_batch.exists():
                    assert time.monotonic() < deadline, "the last batch was never reported"
                    time.sleep(0.05)
            return [[0.5, 0.5]] * len(texts)

    class Stuck(Words):
        def score(self, inputs):
            with stuck.open("a") as attempts:
                attempts.write("attempt\n")
            time.sleep(3600)

    for name in "ab":
        text_frame(12 * 256).assign(text="so").to_csv(tmp_path / f"{name}.csv")
    monkeypatch.setattr(supervisor.StallTimeout, "check", check_with_a_fast_clock)
    monkeypatch.setattr(supervisor, "_PULSE_SECONDS", 0)  # so that this process's is restored
    model = run_job(Slow(), cluster=ON_RAY).to_dict()["provenance"]["model"]
    assert (model["shards_scored"], len(activity_by_batch)) == (1, 3)
    with pytest.raises(JobError, match=r"^scoring stalled: no batch was finished in 30 minutes"):
        run_job(Stuck(), cluster=ON_RAY)
    assert stuck.read_text() == "attempt\n"


def test_a_transformer_shows_life_at_every_batch(tiny_model):
    from tests.model.support import started

    model, pulses = started(tiny_model()), []
    model.transformer.pulse = lambda: pulses.append(1)
    model.score(["so it is so it is"] * 512)  # of 8 tokens, in batches of 1,024
    assert len(pulses) == 4
