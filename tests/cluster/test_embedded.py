"""The private Ray: what it does, what it keeps to itself, and how it ends."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from cpfe_ray import CPFEProtocol
from cpfe_ray.cluster import memory, session
from cpfe_ray.config import Cluster
from cpfe_ray.errors import JobError
from cpfe_ray.steps import read
from testkit import support
from testkit.support import CLASSES, numbers, score_frame, stored
from testkit.word_models import ExplainedWords, Words

pytestmark = pytest.mark.slow
EMBEDDED = "reference=a.csv", "platform=*.csv", "cluster=embedded"
ON_RAY = {"mode": "ray"}


def test_a_folders_files_are_read_by_several_workers(cli, shared_ray, tmp_path):
    data = {name: support.simulate(90_000, 3, 1, seed) for seed, name in enumerate("ab")}
    a, b = (score_frame(each).assign(text=np.arange(90_000)) for each in data.values())
    a.to_csv("a.csv")
    (tmp_path / "b").mkdir()
    for part in range(6):
        b[part::6].to_csv(f"b/{part}.csv")
    settings = "n_boot=64", "cluster=embedded", "as_given=[shared_rows]"
    report = cli("reference=a.csv", "platform=b", *settings).report
    expected = numbers(CPFEProtocol(data, "a", 3, classes=CLASSES, n_boot=64).run())
    expected["b"]["as_given"] = ["shared_rows"]  # the scores alone have no texts to share
    assert numbers(report) == expected
    assert stored(report, "b")["intake"]["shared_with_reference"] == 90_000

    def reader(_file):
        time.sleep(1)
        return os.getpid()

    from cpfe_ray.cluster.datasets import mapped

    assert len({done.result for done in mapped(reader, range(6), Cluster(cpus=2))}) > 1


def test_a_model_that_is_not_torch_runs_in_actors(run_job, text_files, shared_ray):
    on_ray = run_job(
        ExplainedWords(), cluster=ON_RAY | {"actors": 99, "wait_s": 5}, platform="*.csv"
    )
    assert support.executor_of(on_ray) == "embedded"
    assert numbers(on_ray) == numbers(run_job(ExplainedWords(), cache="another", platform="*.csv"))


def test_an_idle_worker_is_kept_while_an_actor_holds_every_core(shared_ray):
    @shared_ray.remote(num_cpus=shared_ray.cluster_resources()["CPU"] - 0.5)
    class Busy:
        pass

    @shared_ray.remote(num_cpus=0.001)
    def worker():
        return os.getpid()

    busy = Busy.remote()
    try:
        shared_ray.get(busy.__ray_ready__.remote())
        pid = shared_ray.get(worker.remote())
        time.sleep(4)  # Ray's default ends it after a second
        assert psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    finally:
        shared_ray.kill(busy)


def test_an_actor_gets_no_texts_and_does_nothing_but_run_the_model(
    run_job, text_files, shared_ray, tmp_path
):
    class Watched(Words):
        def prepare(self, texts):
            assert shared_ray.get_runtime_context().get_actor_id() is None
            return {"features": np.array([[len(text), 1] for text in texts])}

        def score(self, inputs):
            assert shared_ray.get_runtime_context().get_actor_id()
            assert list(inputs) == ["features"]
            return inputs["features"] / inputs["features"].sum(axis=1, keepdims=True)

    report = run_job(Watched(), cluster=ON_RAY | {"actors": 1})
    negative = (support.text_frame(150, 1)["label"] == "negative").mean()
    assert report.performance["b"]["accuracy"] == pytest.approx(negative)


def test_an_actor_ends_with_its_pool_though_a_reference_to_it_lingers(
    run_job, text_files, shared_ray, monkeypatch
):
    handles, create = [], shared_ray.actor.ActorHandle.__init__

    def hold_on(handle, *arguments, **named):
        create(handle, *arguments, **named)
        handles.append(handle)

    monkeypatch.setattr(shared_ray.actor.ActorHandle, "__init__", hold_on)
    run_job(Words(), cluster=ON_RAY | {"actors": 1})
    actor = next(handle for handle in handles if "ModelActor" in repr(handle))
    with pytest.raises(shared_ray.exceptions.RayActorError):
        shared_ray.get(actor.__ray_ready__.remote())


def test_an_actor_that_hangs_as_it_exits_is_ended(shared_ray):
    @shared_ray.remote(num_cpus=0)
    class Hanging:
        def start(self):
            from cpfe_ray.cluster import actors

            actors._EXIT_SECONDS = 1  # in this actor's process alone
            actors.end_if_exit_hangs()
            libc = ctypes.CDLL(None)
            libc["__cxa_atexit"](libc.pause, None, None)  # runs where Ray's destructors do
            return os.getpid()

    actor = Hanging.remote()
    process = psutil.Process(shared_ray.get(actor.start.remote()))
    actor.__ray_terminate__.remote()
    try:
        support.wait_for(lambda: not support.is_alive(process), 60)
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_a_crash_that_repeats_ends_the_job_with_its_cause(run_job, text_files, shared_ray):
    class Crashing(Words):
        def score(self, inputs):
            os._exit(7)

    with pytest.raises(JobError, match="failed 3 times in a row: The actor that ran the model"):
        run_job(Crashing(), cluster=ON_RAY | {"actors": 1})


def test_a_file_that_kills_every_reader_ends_the_job(cli, score_files, shared_ray, monkeypatch):
    monkeypatch.setattr(read, "SMALL_INPUT_BYTES", 0)
    monkeypatch.setattr(read, "_read_file", lambda *_: os._exit(7))
    outcome = cli("reference=a.csv", "platform=b.csv", "cluster=embedded")
    assert outcome.code == 1
    assert "worker died 4 times" in outcome.text
    assert "Traceback" not in outcome.text


@pytest.mark.timeout(120)
def test_for_a_large_input_ray_starts_while_transformers_is_imported(
    cli, text_files, tiny_model, tmp_path
):
    program = """if True:
        from cpfe_ray import run
        from cpfe_ray.cluster import session
        from cpfe_ray.model import protocol
        from cpfe_ray.steps import plan

        def model_of(*given, usual=plan.model_of):
            print("Before the model is opened:", bool(session._connected_address()))
            return usual(*given)

        plan.SMALL_INPUT_BYTES, plan.MOST_BYTES_PER_SECOND, plan.model_of = 0, 1, model_of
        protocol.MOST_BYTES_PER_SECOND = 1
        run.command()
    """
    arguments = *text_files, f"model={tiny_model()}", "n_boot=64"
    process = support.start_command(tmp_path, *arguments, command=[sys.executable, "-c", program])
    early = support.finish_command(process, tmp_path)
    assert "Before the model is opened: True" in early.text
    on_ray = early.report
    assert support.executor_of(on_ray) == "embedded"
    plain = cli(*arguments, "cluster=in_process", "cache=other").report
    support.assert_agree_to_rounding(on_ray, plain)


def test_a_gpu_that_cannot_be_had_is_an_error_and_no_wait(cli, text_files, tiny_model, shared_ray):
    if shared_ray.cluster_resources().get("GPU"):
        pytest.skip("this machine has a GPU")
    for cluster in ("cluster=auto", "cluster=embedded", "cluster=in_process"):
        outcome = cli(*text_files, f"model={tiny_model()}", cluster, "cluster.gpus_per_actor=1")
        outcome.assert_refused("has no GPU")


@pytest.mark.skipif(sys.platform != "linux", reason="reads other processes' sockets")
def test_embedded_ray_is_private_and_ctrl_c_leaves_no_process(score_files, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    process = support.start_command(tmp_path, *EMBEDDED, "n_boot=1000000")
    support.wait_for(lambda: "Summarise" in (tmp_path / "log.txt").read_text())
    time.sleep(1)
    family = psutil.Process(process.pid).children(recursive=True)
    try:
        sockets, dashboards = [], []
        for member in family:
            with suppress(psutil.NoSuchProcess):  # Ray ends its spare workers at about this time
                sockets += member.net_connections("tcp")
                if "dashboard.py" in " ".join(member.cmdline()[:3]):
                    dashboards.append(member.environ())
        addresses = {end.ip for c in sockets for end in (c.laddr, c.raddr) if end}
        assert addresses
        assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        (dashboard,) = dashboards
        assert dashboard["RAY_AUTH_MODE"] == "token"
        assert dashboard["HOME"] != os.environ["HOME"]
        assert "ray_bootstrap_config.yaml" in [
            entry.name for entry in os.scandir(dashboard["HOME"])
        ]
    finally:
        os.killpg(process.pid, signal.SIGINT)
    outcome = support.finish_command(process, tmp_path)
    assert outcome.code == 130
    assert "Traceback" not in outcome.text
    support.wait_for(lambda: not any(map(support.is_alive, family)), 15)
    assert not outcome.output.exists()


def test_embedded_workers_keep_the_commands_priority(shared_ray):
    assert shared_ray.get(shared_ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)
    assert session.embedded_environment({"RAY_worker_niceness": "7"})["RAY_worker_niceness"] == "7"


@pytest.mark.parametrize(
    "trigger",
    [
        "os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))",
        "sys.addaudithook(lambda event, details: event == 'subprocess.Popen'"
        " and 'gcs_server' in str(details[0]) and signal.raise_signal(signal.SIGTERM))",
    ],
    ids=["ctrl_c", "sigterm"],
)
def test_an_interruption_while_ray_starts_is_not_lost(score_files, tmp_path, monkeypatch, trigger):
    program = (
        "import os, signal, sys\n"
        "from cpfe_ray import run\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{trigger}\n"
        "sys.exit(run.main())"
    )
    monkeypatch.setattr(support, "COMMAND", [sys.executable, "-c", program])
    outcome = support.run_command(tmp_path, *EMBEDDED)
    assert outcome.code == 130, outcome.text
    assert "Traceback" not in outcome.text


def test_sigterm_is_an_interruption(score_files, tmp_path):
    process = support.start_command(tmp_path, *EMBEDDED, "n_boot=1000000")
    support.wait_for(lambda: "Summarise" in (tmp_path / "log.txt").read_text())
    process.terminate()
    assert support.finish_command(process, tmp_path).code == 130


@pytest.mark.timeout(120)
def test_losing_the_only_node_large_enough_is_no_hang(cli, score_files, shared_ray, monkeypatch):
    from cpfe_ray.cluster import supervisor

    monkeypatch.setattr(read, "too_large", lambda *_: None)  # the node was there at ingest
    monkeypatch.setattr(memory, "summary_memory", lambda *_: 1 << 45)
    monkeypatch.setattr(supervisor, "_GRACE_SECONDS", 1)
    outcome = cli(*EMBEDDED)
    assert outcome.code == 1
    assert "no worker node with 32768.0 GiB" in outcome.text


@pytest.mark.timeout(120)
def test_tasks_left_with_only_the_nodes_that_they_avoid_go_there(
    cli, score_files, shared_ray, monkeypatch
):
    from cpfe_ray.cluster import placement, supervisor

    at_first = [[node["NodeID"] for node in shared_ray.nodes()]]  # as if there had been another
    monkeypatch.setattr(
        placement, "gpu_nodes_to_avoid", lambda *_: at_first.pop() if at_first else []
    )
    monkeypatch.setattr(supervisor, "_GRACE_SECONDS", 1)
    outcome = cli(*EMBEDDED, "n_boot=64")
    assert (outcome.code, outcome.text.count("nodes without a GPU were lost")) == (0, 1)


FROM_THREADS = """
import cpfe_ray
from concurrent.futures import ThreadPoolExecutor

for _ in range(2):  # the first thread has ended when the second starts
    with ThreadPoolExecutor(1) as pool:
        files = {"a": "a.csv", "b": "b.csv"}
        pool.submit(cpfe_ray.audit, files, "a", cluster="embedded", output="reports").result()
"""


def test_audit_starts_ray_from_a_thread_and_ray_outlives_that_thread(score_files, tmp_path):
    outcome = support.run_command(tmp_path, command=[sys.executable, "-c", FROM_THREADS])
    assert support.executor_of(outcome.report) == "embedded"
    assert len(list(outcome.output.glob("runs/*"))) == 2


@pytest.mark.timeout(120)
def test_an_actor_that_wants_all_the_memory_leaves_room_for_its_input(
    run_job, text_files, shared_ray
):
    huge = Words()
    huge.parameters = 1 << 50
    report = run_job(huge, cluster=ON_RAY, platform="*.csv")
    assert support.work(report) == (3, 450)
