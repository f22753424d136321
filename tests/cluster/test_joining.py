"""Each way to reach an existing cluster, and that none shows texts or secrets."""

import os
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from platform import python_version

import pytest
import yaml
from ray.job_submission import JobSubmissionClient

from cpfe_ray import CPFEProtocol, CPFEReport
from testkit import support
from testkit.support import CLASSES, ROOT, free_ports, numbers, wait_for
from tests.servers import S3_SECRET


def test_make_submit_from_s3_to_s3(ray_cluster, s3, score_files, tmp_path):
    for name in score_files:
        s3.put(f"audits/día 1/{name}.csv", (tmp_path / f"{name}.csv").read_bytes())
    arguments = (
        "\"reference='s3://audits/día 1/a.csv'\" \"platform='s3://audits/día 1/*.csv'\" "
        "output=s3://audits/submitted"
    )
    result = subprocess.run(
        ["make", "submit", f"RAY={Path(sys.executable).with_name('ray')}", f"ARGS={arguments}"],
        cwd=ROOT,
        env=os.environ
        | {
            "RAY_API_SERVER_ADDRESS": ray_cluster.jobs_url,
            "CLUSTER_PYTHON": sys.executable,
            "HF_TOKEN": "hf_of_the_tests",
        },
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "hf_of_the_tests" not in result.stdout + result.stderr
    job = next(
        job
        for job in JobSubmissionClient(ray_cluster.jobs_url).list_jobs()
        if "cpfe_ray.run" in job.entrypoint and job.submission_id
    )
    assert "HF_TOKEN" in job.runtime_env["env_vars"]
    expected = CPFEProtocol(score_files, "a", 3, classes=CLASSES).run()
    report = CPFEReport.load("s3://audits/submitted")
    assert (numbers(report), support.executor_of(report)) == (numbers(expected), "existing")
    nodes = ray_cluster.list_all_nodes()
    folders = [Path(node.get_runtime_env_dir_path()) for node in nodes]
    copies = {code for folder in folders for code in folder.glob("working_dir_files/*/cpfe_ray")}
    assert len(copies) == len(nodes)


@pytest.mark.parametrize(("program", "succeeds"), [(["true"], True), (["sleep", "600"], False)])
def test_the_cron_job_fails_if_its_ray_job_is_stopped(ray_cluster, program, succeeds):
    job = yaml.safe_load((ROOT / "jobs/cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]
    command = job["template"]["spec"]["containers"][0]["command"]
    client = JobSubmissionClient(ray_cluster.jobs_url)
    environment = {
        "RAY_API_SERVER_ADDRESS": ray_cluster.jobs_url,
        "HOSTNAME": f"pod-{program[0]}",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with subprocess.Popen(
        [*command[: command.index("python")], *program], env=os.environ | environment
    ) as pod:
        if not succeeds:
            running = wait_for(
                lambda: [j for j in client.list_jobs() if j.status == "RUNNING" and j.submission_id]
            )
            client.stop_job(running[0].submission_id)
    assert (pod.returncode == 0) == succeeds
    assert job["activeDeadlineSeconds"] > 0


def test_texts_staged_on_a_clusters_disk_are_their_owners_alone(ray_cluster, text_files, tmp_path):
    process = support.start_command(
        tmp_path,
        "model=words",
        *text_files,
        command=[sys.executable, "-m", "tests.cluster.slow_words"],
        RAY_ADDRESS=ray_cluster.address,
        PYTHONPATH=str(ROOT),
    )
    shard = wait_for(lambda: next(tmp_path.glob("reports/cache/staging/*/0/0/0.parquet"), None))
    assert shard.stat().st_mode & 0o777 == 0o600
    assert support.finish_command(process, tmp_path).code == 0


def test_a_ray_that_the_caller_has_joined_is_an_existing_cluster(
    ray_cluster, score_files, tmp_path
):
    program = (
        f"import ray, cpfe_ray; ray.init({ray_cluster.address!r}); "
        "cpfe_ray.audit({'a': 'a.csv', 'b': 'b.csv'}, 'a', cluster='embedded', output='reports')"
    )
    outcome = support.run_command(tmp_path, command=[sys.executable, "-c", program])
    assert support.executor_of(outcome.report) == "existing"


@pytest.fixture
def client_address(ray_cluster):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    (port,) = free_ports(1)
    where = f"--address={ray_cluster.address} --host=127.0.0.1 --port={port} --mode=legacy"
    server = subprocess.Popen([sys.executable, "-m", "ray.util.client.server", *where.split()])
    try:
        wait_for(is_listening)
        yield f"ray://127.0.0.1:{port}"
    finally:
        server.kill()


@pytest.mark.parametrize("is_joined_by_the_caller", [False, True])
def test_scores_in_a_bucket_are_audited_through_a_ray_client(
    client_address, s3, score_files, tmp_path, is_joined_by_the_caller
):
    uris = {name: f"s3://audits/client/{name}.csv" for name in score_files}
    for name in score_files:
        s3.put(f"audits/client/{name}.csv", (tmp_path / f"{name}.csv").read_bytes())
    cache = "s3://audits/client-cache"
    if is_joined_by_the_caller:
        program = (
            f"import ray, cpfe_ray; ray.init({client_address!r}); "
            f"cpfe_ray.audit({uris}, 'a', cluster='existing', output='reports', cache={cache!r})"
        )
        outcome = support.run_command(tmp_path, command=[sys.executable, "-c", program])
    else:
        files = f"reference={uris['a']}", "platform=s3://audits/client/*.csv", f"cache={cache}"
        outcome = support.run_command(tmp_path, *files, f"cluster.address={client_address}")
    expected = CPFEProtocol(score_files, "a", 3, classes=CLASSES).run()
    assert numbers(outcome.report) == numbers(expected)


def test_a_cluster_of_another_version_is_refused_with_both(
    ray_cluster, client_address, score_files, tmp_path
):
    program = "import ray; ray.__version__ = '2.99.0'; from cpfe_ray import run; exit(run.main())"
    theirs = f"it runs Ray {version('ray')} on Python {python_version()}"
    for address in (ray_cluster.address, client_address):
        arguments = "reference=a.csv", "platform=b.csv", f"cluster.address={address}"
        outcome = support.run_command(tmp_path, *arguments, command=[sys.executable, "-c", program])
        assert (outcome.code, "Traceback" in outcome.text) == (2, False)
        assert f"{theirs}, and this program runs Ray 2.99.0" in outcome.text


def test_secrets_appear_nowhere(ray_cluster, s3, score_files, tmp_path):
    s3.put("audits/secret/a.csv", (tmp_path / "a.csv").read_bytes())

    def uri(path, secret=S3_SECRET):
        return f"'s3://tests:{secret}@audits/{path}?endpoint_override={s3.endpoint}&scheme=http'"

    arguments = f"reference={uri('secret/a.csv')}", f"platform=[b.csv,{uri('secret/gone.csv')}]"
    environment = {"RAY_ADDRESS": ray_cluster.address, "CPFE_RAY_DEBUG": "1"}
    outcome = support.run_command(
        tmp_path, "-m", *arguments, f"output={uri('kept')}", **environment
    )
    assert outcome.code == 4, outcome.text
    denied = support.run_command(tmp_path, *arguments, f"output={uri('x', 'wr0ng-s3cr3t')}")
    denied.assert_refused("cannot be written")
    unquoted = support.run_command(tmp_path, f"output={uri('x').strip(chr(39))}")
    unquoted.assert_refused("needs quotes")
    files = map(s3.files.open_input_stream, s3.names("audits/kept"))
    written = [file.read().decode("latin-1") for file in files]
    assert len(written) == 12  # a probe, the index's three, the run's six, and two of rows
    for text in (outcome.text, denied.text, unquoted.text, *written):
        assert "s3cr3t" not in text
