"""The Kubernetes manifests and the image: their commands are run, and must fit their cluster."""

import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import jsonschema
import pytest
import ray
import yaml

from cpfe_ray import __version__, job
from cpfe_ray.cluster import resources
from cpfe_ray.cluster.session import embedded_environment
from cpfe_ray.cluster.sizing import actor_pool
from testkit.support import ROOT, unavailable
from tests.cluster.dockerfile import dockerfile

RAY_JOB, RAY_CRON_JOB, CRON_JOB = (
    yaml.safe_load((ROOT / "jobs" / f"{name}.yaml").read_text())
    for name in ("rayjob", "raycronjob", "cronjob")
)
CLUSTER = RAY_JOB["spec"]["rayClusterSpec"]
GROUPS = [CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]]


def closed(schema):
    """Kubernetes drops unknown keys in silence; here they are errors."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: closed(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        result.setdefault("additionalProperties", False)
    return result


@pytest.mark.parametrize("manifest", [RAY_JOB, RAY_CRON_JOB], ids=["RayJob", "RayCronJob"])
def test_manifests_validate_strictly(public_data, manifest):
    path = public_data / "kuberay" / f"{manifest['kind'].lower()}s.schema.json"
    validator = jsonschema.Draft7Validator(closed(json.loads(path.read_text())))
    validator.validate(manifest)
    assert not validator.is_valid(json.loads(json.dumps(manifest).replace("minReplicas", "min")))


def test_kuberay_is_told_of_the_autoscaler_that_ray_assumes():
    assert CLUSTER["enableInTreeAutoscaling"] and CLUSTER["autoscalerOptions"]["version"] == "v2"


def test_the_schedule_has_the_same_cluster():
    assert RAY_CRON_JOB["spec"]["jobTemplate"] | {"entrypoint": ""} == RAY_JOB["spec"] | {
        "entrypoint": ""
    }


@pytest.fixture
def calls_of(tmp_path):
    """Run a command with a stand-in for one program, and return the arguments of each call."""

    def run(program, command, **environment):
        log, stand_in = tmp_path / f"{program}.log", tmp_path / "bin" / program
        stand_in.parent.mkdir(exist_ok=True)
        stand_in.write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" '' >> {log}\n")
        stand_in.chmod(0o755)
        environment["PATH"] = f"{stand_in.parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(command, cwd=tmp_path, env=environment)
        return [call.splitlines() for call in log.read_text().strip().split("\n\n")]

    return run


@pytest.fixture
def settings_of(cli, monkeypatch):
    """Return the settings that the job would get from these arguments to Python."""

    def compose(arguments):
        configs = []
        monkeypatch.setattr(job, "run", lambda config, **_: configs.append(config) or 0)
        assert arguments[:2] == ["-m", "cpfe_ray.run"]
        outcome = cli(*arguments[2:])
        assert outcome.code == 0, outcome.text
        return configs.pop()

    return compose


def container_of(group):
    (container,) = group["template"]["spec"]["containers"]
    return container


def nodes_at_full_size():
    """Return the RayJob's nodes as `ray.nodes()` would list them once it has scaled up."""
    nodes = []
    for group in GROUPS:
        limits = container_of(group)["resources"]["limits"]
        cpus = group.get("rayStartParams", {}).get("num-cpus", limits["cpu"])
        amounts = {"CPU": float(cpus), "GPU": float(limits.get("nvidia.com/gpu", 0))}
        nodes += [
            {
                "NodeID": f"{group.get('groupName', 'head')}-{number}",
                "Alive": True,
                "Labels": group.get("labels", {}),
                "Resources": {name: amount for name, amount in amounts.items() if amount},
            }
            for number in range(group.get("maxReplicas", 1))
        ]
    return nodes


def test_the_ray_jobs_command_fills_its_gpus_and_keeps_other_steps_off_them(
    calls_of, settings_of, monkeypatch
):
    (arguments,) = calls_of("python", ["sh", "-c", RAY_JOB["spec"]["entrypoint"]])
    config = settings_of(arguments)
    assert (config.platform, config.output) == (
        ["s3://my-bucket/platforms/*"],
        "s3://my-bucket/audits",
    )
    assert 0 < config.cluster.wait_s < RAY_JOB["spec"]["activeDeadlineSeconds"]
    monkeypatch.setattr(ray, "nodes", nodes_at_full_size)
    assert set(resources.task_nodes()) == {f"cpu-{number}" for number in range(8)}
    # The pool must ask for every GPU before any GPU node exists, or none would be started.
    cpu_nodes = resources.task_nodes().values()
    pool = actor_pool(config.cluster, 0, cpu_nodes, free=cpu_nodes)
    gpus = sum(node.get("GPU", 0) for node in resources.worker_nodes().values())
    assert pool.size * pool.gpus == gpus == 4


def test_the_cron_job_submits_a_gate_that_ends_before_its_pod_does(calls_of, settings_of):
    pod = CRON_JOB["spec"]["jobTemplate"]["spec"]
    submit, status = calls_of("ray", container_of(pod)["command"], HOSTNAME="pod-1")
    assert status == ["job", "status", submit[submit.index("--submission-id") + 1]]
    program, _, grace, limit, python, *arguments = submit[submit.index("--") + 1 :]
    assert (program, python) == ("timeout", "python")
    assert int(limit) + int(grace) < pod["activeDeadlineSeconds"]
    config = settings_of(arguments)
    assert (config.fail_on, config.output) == ("fail", "s3://my-bucket/audits")
    assert config.cluster.gpus_per_actor == 1
    assert 0 < config.cluster.wait_s < int(limit)


@pytest.mark.slow
@pytest.mark.parametrize("date", ["date", "busybox"])
def test_every_schedule_watches_yesterdays_traffic(calls_of, settings_of, tmp_path, date):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/date").symlink_to(shutil.which(date) or unavailable(f"there is no {date}"))

    def yesterday():
        return f"s3://my-bucket/traffic/{datetime.now(UTC) - timedelta(1):%Y-%m-%d}/*"

    before = yesterday()
    (ours,) = calls_of("cpfe-ray", [ROOT / "jobs/nightly.sh"])
    (rays,) = calls_of("python", ["sh", "-c", RAY_CRON_JOB["spec"]["jobTemplate"]["entrypoint"]])
    pod = container_of(CRON_JOB["spec"]["jobTemplate"]["spec"])
    submit, _ = calls_of("ray", pod["command"], HOSTNAME="pod-1")
    commands = ["-m", "cpfe_ray.run", *ours], rays, submit[submit.index("python") + 1 :]
    configs = [settings_of(each).model_dump(exclude={"cluster"}) for each in commands]
    for config in configs:
        assert config.pop("platform") in ([before], [yesterday()])
        assert config == configs[0]
        assert (config["unlabelled"], config["fail_on"]) == (True, "fail")
        assert config["name"] == config["baseline"] == "production"
    assert settings_of(rays).cluster.actors == 4


def test_every_node_gets_the_storage_credentials_and_may_get_the_hubs_token():
    for container in map(container_of, GROUPS):
        assert container["envFrom"] == [{"secretRef": {"name": "cpfe-ray-storage"}}]
        (token,) = (each for each in container["env"] if each["name"] == "HF_TOKEN")
        assert token["valueFrom"]["secretKeyRef"]["optional"]


def test_the_manifests_name_the_versions_that_the_image_has():
    pods = [*GROUPS, CRON_JOB["spec"]["jobTemplate"]["spec"]]
    assert {container_of(pod)["image"].rpartition(":")[2] for pod in pods} == {__version__}
    assert f"ray=={CLUSTER['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()


def test_the_image_has_a_compiler_finds_gkes_driver_and_guards_ray():
    """test_installed.py builds its wheel from the files that the image copies."""
    steps = dockerfile()
    (apt,) = (words for name, words in steps if name == "RUN" and "apt-get" in words)
    assert set(takewhile("&&".__ne__, apt[apt.index("install") :])) >= {"gcc", "libc6-dev", "wget"}
    variables = dict(word.split("=", 1) for name, words in steps if name == "ENV" for word in words)
    assert variables["LD_LIBRARY_PATH"] == "/usr/local/nvidia/lib64"
    private_ray = embedded_environment({})
    tuned = "RAY_worker_niceness", "RAY_idle_worker_killing_time_threshold_ms"
    for name in ("RAY_USAGE_STATS_ENABLED", "RAY_USAGE_STATS_REPORT_URL", *tuned):
        assert variables[name] == private_ray[name]
    assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in variables  # its nodes could not join
    last = dict(steps)
    assert last["WORKDIR"] == [f"/home/{last['USER'][0]}"]
    assert last["RUN"] == ["echo", "{}", ">", "ray_bootstrap_config.yaml"]
