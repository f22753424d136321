"""Placement and faults on a cluster of several nodes, none of which may change a number."""

import os
import sys
import time

import psutil
import pytest

from cpfe_ray import CPFEProtocol, CPFEReport
from testkit import support
from testkit.support import CLASSES, ROOT, numbers, text_frame, wait_for
from testkit.word_models import ExplainedWords
from tests.cluster import barrier
from tests.cluster.other_job import holding_cores
from tests.servers import node_settings

DRIVER_ONLY = "/proc/self/cwd"  # a path that is another folder for every other process
OUTAGE_SECONDS = 10  # outlasts the S3 client's own retries


def stage(report, name):
    return next(s for s in report.to_dict()["provenance"]["stages"] if s["name"] == name)


def busy_workers(title):
    """Only among the processes that these tests started."""
    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            if " ".join(process.cmdline()).startswith(title):
                found.append(process)
        except psutil.Error:
            continue
    return found


TEXTS = {"reference": "s3://audits/texts/a.csv", "platform": "s3://audits/texts/*.csv"}
ON_TEXTS = [*(f"{key}={uri}" for key, uri in TEXTS.items()), "attribution.max_texts=100"]
ON_FEWER = [each.replace("/texts/", "/fewer/") for each in ON_TEXTS]  # for a transformer


def shard_count(report):
    return report.to_dict()["provenance"]["model"]["shards_scored"]


class Audit:
    def __init__(self, s3, ray_cluster, folder):
        self.s3, self.cluster, self.folder = s3, ray_cluster, folder

    def start(self, name, *arguments, model=None, **environment):
        self.name = name
        self.process = support.start_command(
            self.folder,
            f"model={model or 'words'}",
            *(ON_FEWER if model else ON_TEXTS),
            *arguments,
            f"output=s3://audits/{name}",
            command=None if model else [sys.executable, "-m", "tests.cluster.slow_words"],
            RAY_ADDRESS=self.cluster.address,
            PYTHONPATH=str(ROOT),
            TMPDIR=str(self.folder),  # or any other test's run could clear a killed one's trace
            **environment,
        )

    def finished_shards(self):
        names = self.s3.names(f"audits/{self.name}/cache/scores")
        return sum("saliency" not in name for name in names)

    def start_and_get_going(self, name, **environment):
        self.start(name, **environment)
        wait_for(lambda: self.finished_shards() >= 3)
        # On any node but the driver's, the counts could be lost with that node.
        raylet = self.cluster.head_node.all_processes["raylet"][0].process
        assert {register.ppid() for register in busy_workers("ray::Register")} == {raylet.pid}

    def finish(self):
        self.outcome = support.finish_command(self.process, self.folder)
        assert self.outcome.code == 0, self.outcome.text
        return CPFEReport.load(f"s3://audits/{self.name}")


@pytest.fixture(scope="module")
def audit(s3, ray_cluster, tmp_path_factory):
    for seed, name in enumerate("abc"):
        s3.put(f"audits/texts/{name}.csv", text_frame(5000, seed, 30).to_csv().encode())
        s3.put(f"audits/fewer/{name}.csv", text_frame(1500, seed, 30).to_csv().encode())
    return Audit(s3, ray_cluster, tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def transformer(tiny_model):
    return tiny_model(width=64)


@pytest.fixture(scope="module")
def undisturbed(audit, transformer):
    audit.start("undisturbed", "cluster.gpus_per_actor=0", "cluster.actors=2", model=transformer)
    return audit.finish()


@pytest.fixture
def by_words(audit, run_job):
    return run_job(ExplainedWords(), **TEXTS, attribution={"max_texts": 100}, n_boot=2000)


def test_a_model_runs_on_several_nodes_and_leaves_nothing_staged(undisturbed, s3):
    assert len(stage(undisturbed, "score")["nodes"]) == 2  # each has one core, so holds one actor
    assert [row["n"] for row in undisturbed.performance.values()] == [1500] * 3
    assert not s3.names("audits/undisturbed/cache/staging")


def test_on_unlike_nodes_actors_keep_to_those_that_hold_them_and_replicates_spread(
    audit, ray_cluster, tmp_path
):
    large = ray_cluster.add_node(**node_settings(num_cpus=2, memory=900 << 30))
    try:
        settings = "cluster.gpus_per_actor=0", "cluster.replicate_chunks=20"
        audit.start("unlike", *settings, PARAMETERS=str(50 << 30), BARRIER=str(tmp_path))
        # Otherwise one node could finish every replicate while the other does something else.
        wait_for(lambda: len({node for node, _ in barrier.waiting(tmp_path)}) > 1)
        barrier.release(tmp_path)
        report = audit.finish()
    finally:
        barrier.release(tmp_path)
        ray_cluster.remove_node(large)
    assert stage(report, "score")["nodes"] == [large.node_id]
    assert len(stage(report, "summarise")["nodes"]) == 2


def test_one_core_gives_the_clusters_bits_quietly_and_leaves_only_the_report(
    undisturbed, transformer, tmp_path
):
    home = sorted(os.scandir(os.environ["HOME"]), key=str)
    one_core = "cluster=embedded", "cluster.cpus=1"
    outcome = support.run_command(tmp_path, f"model={transformer}", *ON_FEWER, *one_core)
    assert support.executor_of(outcome.report) == "embedded"
    assert numbers(outcome.report) == numbers(undisturbed)
    assert not any(noise in outcome.text for noise in ("INFO", "Warning", "raylet", ".cc:", "\x1b"))
    assert {path.name for path in tmp_path.iterdir()} == {"log.txt", "reports"}
    assert str(sorted(os.scandir(os.environ["HOME"]), key=str)) == str(home)


def test_in_process_agrees_to_rounding(undisturbed, transformer, cli):
    report = cli(f"model={transformer}", *ON_FEWER, "cluster=in_process").report
    support.assert_agree_to_rounding(report, undisturbed)


def test_the_model_loads_before_the_files_are_read_unless_scores_are_cached(
    audit, by_words, tmp_path
):
    started = tmp_path / "started"
    audit.start("early", "cluster.actors=1", STARTED=str(started), READ_ONCE_STARTED="1")
    assert numbers(audit.finish()) == numbers(by_words)
    started.unlink()
    audit.start("early", "cluster.actors=1", STARTED=str(started))
    assert (shard_count(audit.finish()), started.exists()) == (0, False)


def test_killing_an_actor_and_keeping_all_else_off_the_gpu_nodes(audit, by_words, ray_cluster):
    audit.start_and_get_going("actor")
    wait_for(lambda: busy_workers("ray::ModelActor"))[0].kill()
    report, with_gpus = audit.finish(), {node.node_id for node in ray_cluster.gpu_nodes}
    assert numbers(report) == numbers(by_words)
    assert "Scoring was interrupted" in audit.outcome.text
    assert report.to_dict()["provenance"]["model"]["devices"] == ["1 GPU"]
    assert set(stage(report, "score")["nodes"]) == with_gpus
    for name in ("ingest", "summarise"):
        (node,) = stage(report, name)["nodes"]
        assert node not in with_gpus


def test_killing_a_node(audit, by_words, ray_cluster):
    audit.start_and_get_going("node")
    ray_cluster.remove_node(ray_cluster.gpu_nodes.pop(), allow_graceful=False)
    try:
        assert audit.finished_shards() < shard_count(by_words)
        assert numbers(audit.finish()) == numbers(by_words)
    finally:
        ray_cluster.gpu_nodes.append(ray_cluster.add_gpu_node())


@pytest.mark.parametrize("bundle_bytes", ["0", "150000"], ids=["alone", "bundled"])
def test_killing_the_driver_redoes_only_unfinished_shards(audit, by_words, bundle_bytes):
    name = f"driver-{bundle_bytes}"
    audit.start_and_get_going(name, BUNDLE_BYTES=bundle_bytes)
    audit.process.kill()
    audit.process.wait()
    wait_for(lambda: not busy_workers("ray::ModelActor"))
    time.sleep(2)  # a write that was already sent may still land
    kept = audit.finished_shards()
    total = shard_count(by_words)
    assert kept < total
    audit.start(name, BUNDLE_BYTES=bundle_bytes)
    report = audit.finish()
    model = report.to_dict()["provenance"]["model"]
    assert (model["shards_reused"], model["shards_scored"]) == (kept, total - kept)
    assert numbers(report) == numbers(by_words)
    assert not audit.s3.names(f"audits/{name}/cache/staging")


@pytest.mark.parametrize("spare_on", ["gpu", "cpu"])
def test_a_gpu_run_finishes_while_another_job_holds_all_but_one_spare_core(
    audit, by_words, ray_cluster, spare_on
):
    """If that core is on a CPU node, the other job also holds every core of one GPU node."""
    (plain,) = ray_cluster.worker_nodes - set(ray_cluster.gpu_nodes)
    cpu = ray_cluster.add_node(**node_settings(num_cpus=4))
    gpu = ray_cluster.add_node(**node_settings(num_cpus=2, num_gpus=1))
    held = {cpu.node_id: 4} | ({plain.node_id: 1} if spare_on == "gpu" else {gpu.node_id: 2})
    try:
        with holding_cores(ray_cluster.address, held):
            audit.start(f"spare-{spare_on}")
            report = audit.finish()
    finally:
        ray_cluster.remove_node(cpu)
        ray_cluster.remove_node(gpu)
    assert numbers(report) == numbers(by_words)
    assert report.to_dict()["provenance"]["model"]["devices"] == ["1 GPU"]
    assert gpu.node_id in stage(report, "score")["nodes"]


def test_stopping_s3_for_a_few_seconds(audit, by_words, s3):
    audit.start_and_get_going("outage")
    assert audit.finished_shards() < shard_count(by_words)
    s3.stop()
    time.sleep(OUTAGE_SECONDS)
    s3.start()
    assert numbers(audit.finish()) == numbers(by_words)


def test_local_files_are_staged_and_a_tasks_worker_may_die(ray_cluster, score_files, tmp_path):
    files = f"reference={DRIVER_ONLY}/a.csv", f"platform={DRIVER_ONLY}/b.csv"
    places = f"output={DRIVER_ONLY}/reports", f"cluster.address={ray_cluster.address}"
    refused = support.run_command(tmp_path, *files, *places)
    assert refused.code == 2
    assert "workers cannot reach" in refused.text
    data = {name: support.rival(side, 1) for name, side in score_files.items()}
    old = CPFEProtocol(data, "a", classes=CLASSES, name="old").run()
    baseline = CPFEReport.load(old.save(tmp_path / "reports"))
    more = "cache=s3://audits/staged", "baseline=old"
    (gate := tmp_path / "barrier").mkdir()
    process = support.start_command(
        tmp_path,
        *files,
        *places,
        *more,
        command=[sys.executable, "-m", "tests.cluster.barrier"],
        PYTHONPATH=str(ROOT),
        BARRIER=str(gate),
    )
    _, worker = wait_for(lambda: barrier.waiting(gate))[0]
    psutil.Process(worker).kill()
    barrier.release(gate)
    del score_files["c"]
    report = support.finish_command(process, tmp_path).report
    expected = CPFEProtocol(score_files, "a", classes=CLASSES, baseline=baseline).run()
    assert (numbers(report), report.versus) == (numbers(expected), expected.versus)
    assert report.rows().prob_sad.equals(expected.rows().prob_sad)  # no worker sees the output
