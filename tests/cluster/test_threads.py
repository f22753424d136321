"""A run in one process: on every core, within its memory, and with the same bits."""

import errno
import gc
import signal
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from cpfe_ray import CPFEProtocol, audit, machine
from cpfe_ray.cluster.in_process import InProcess, Threads
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.stats import bootstrap
from cpfe_ray.steps import save_rows, summarise
from testkit import support
from testkit.support import CLASSES, numbers

pytestmark = pytest.mark.timeout(120)
GIB = 1 << 30


def in_company(function, threads):
    """Wrap a function so that its first calls return only if that many run at once."""
    barrier, calls = threading.Barrier(threads, timeout=30), iter(range(threads))

    def wrapped(*arguments):
        if next(calls, None) is not None:
            barrier.wait()
        return function(*arguments)

    return wrapped


@pytest.mark.slow
def test_the_command_and_the_library_use_every_core_and_give_one_cores_bits(cli, monkeypatch):
    data = {name: support.simulate(6000, 3, 1, seed) for seed, name in enumerate("ab")}
    for name, platform in data.items():
        support.score_frame(platform).to_csv(f"{name}.csv")
    command = "reference=a.csv", "platform=b.csv", "cluster=in_process"
    on_one = numbers(cli(*command, "cluster.cpus=1").report)
    monkeypatch.setattr(machine, "cores", lambda: 3)
    for module in (summarise, bootstrap):
        monkeypatch.setattr(module, "replicate_aucs", in_company(module.replicate_aucs, 3))
    assert numbers(cli(*command).report) == on_one
    assert numbers(CPFEProtocol(data, "a", classes=CLASSES).run()) == on_one


@pytest.mark.parametrize(("cores", "gib_each", "most"), [(3, 1, 3), (8, 2, 2), (8, 9, 1)])
def test_tasks_run_side_by_side_as_far_as_cores_and_memory_allow(cores, gib_each, most):
    running, threads = [], Threads(cores, 4 * GIB)

    def company():
        running.append(None)
        time.sleep(0.05)
        count = len(running)
        running.pop()
        return count

    step = in_company(company, most)
    tasks = [threads.submit(step, (), gib_each * GIB) for _ in range(8)]
    for task in tasks:
        threads.first_done([task])
    assert max(task.result() for task in tasks) <= most


def test_gather_runs_side_by_side_unless_each_call_needs_all_the_memory():
    running = []

    def company(_):
        running.append(None)
        time.sleep(0.05)
        return len(running), running.pop()

    with (executor := InProcess(None, cpus=3)).ending_tasks():
        assert list(executor.gather(in_company(abs, 3), [-3, 1, -2, 5], "")) == [3, 1, 2, 5]
        alone = executor.gather(company, range(3), "", machine.memory_for_threads())
        assert [count for count, _ in alone] == [1, 1, 1]


def test_a_task_gets_an_earlier_ones_result_or_its_error():
    with (executor := InProcess(None, cpus=2)).ending_tasks():
        quotient, rest = executor.submit_pair(divmod, 17, 5, memory=0)
        assert executor.result(executor.submit(pow, quotient, rest)) == 9
        with pytest.raises(ZeroDivisionError):
            executor.result(executor.submit(abs, executor.submit(divmod, 1, 0)))


def test_the_callers_settings_come_back():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    @rarely_collected()
    def step(seconds):
        time.sleep(seconds)
        return blas_threads()

    np.ones((2, 2)) @ np.ones(2)
    before = blas_threads(), gc.get_threshold()
    with (executor := InProcess(None, cpus=2)).ending_tasks():
        assert [done.result for done in executor.map(step, [0.05, 0.2])] == [{1}, {1}]
        assert (blas_threads(), gc.get_threshold()) == before


def test_a_failed_save_leaves_no_rows_from_the_tasks_beside_it(tmp_path, monkeypatch):
    def save_part(*arguments):
        if arguments[-1][1].platform == "a":
            raise OSError(errno.ENOSPC, "full")
        time.sleep(0.5)
        return save(*arguments)

    save, threads = save_rows._save_part, set(threading.enumerate())
    monkeypatch.setattr(save_rows, "_save_part", save_part)
    frames = {name: support.score_frame(support.simulate(300, 3, 1, ord(name))) for name in "abc"}
    with pytest.raises(Exception, match="full"):
        audit(frames, "a", output=tmp_path, cluster={"mode": "in_process", "cpus": 2})
    assert set(threading.enumerate()) <= threads
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.slow
def test_a_model_keeps_to_the_cores_that_the_run_may_use(text_files, tmp_path):
    (tmp_path / "own.py").write_text(
        "import pathlib, torch\n"
        "class Model:\n"
        "    classes_ = 'negative', 'positive'\n"
        "    def predict_proba(self, texts):\n"
        "        (torch.ones(500, 500) @ torch.ones(500, 500)).exp()\n"
        "        pathlib.Path(f'threads-{torch.get_num_threads()}').touch()\n"
        "        return [[0.2, 0.8] if 'good' in text else [0.7, 0.3] for text in texts]\n"
    )
    settings = "model=own:Model", *text_files, "cluster.cpus=1"
    outcome = support.finish_command(support.start_command(tmp_path, *settings), tmp_path)
    assert support.executor_of(outcome.report) == "in_process"
    assert [path.name for path in tmp_path.glob("threads-*")] == ["threads-1"]


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_long_task(tmp_path):
    for seed, name in enumerate("ab"):
        support.score_frame(support.simulate(300_000, 3, 1, seed)).to_csv(tmp_path / f"{name}.csv")
    long_tasks = "cluster=in_process", "n_boot=1000000", "cluster.replicate_chunks=1"  # minutes
    process = support.start_command(tmp_path, "reference=a.csv", "platform=b.csv", *long_tasks)
    try:
        support.wait_for(lambda: "Summarise" in (tmp_path / "log.txt").read_text())
        time.sleep(3)
        process.send_signal(signal.SIGTERM)
        process.wait(30)
    finally:
        process.kill()
    outcome = support.finish_command(process, tmp_path)
    assert (outcome.code, "Traceback" in outcome.text) == (130, False)
    assert not outcome.output.exists()
