import json
import shlex

import jsonschema
import pytest
import yaml
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from cpfe_ray.cluster.resources import MODEL_ONLY
from cpfe_ray.config import JobConfig, without_unset
from tests.support import ROOT

RAY_JOB, RAY_CRON_JOB, CRON_JOB = (
    yaml.safe_load((ROOT / "jobs" / f"{name}.yaml").read_text())
    for name in ("rayjob", "raycronjob", "cronjob")
)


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


def test_the_schedule_runs_the_same_job():
    assert RAY_CRON_JOB["spec"]["jobTemplate"] == RAY_JOB["spec"]


def test_entrypoints_compose():
    (container,) = CRON_JOB["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    for command in (shlex.split(RAY_JOB["spec"]["entrypoint"]), container["command"]):
        with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
            composed = compose("config", command[command.index("cpfe_ray.run") + 1 :])
        config = JobConfig.checked(without_unset(OmegaConf.to_container(composed, resolve=True)))
        assert config.output.startswith("s3://")
        assert config.cluster.gpus_per_actor == 1
        assert config.cluster.wait_s > 0


def test_every_node_gets_the_hubs_token_and_gpu_nodes_only_the_model():
    cluster = RAY_JOB["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        (container,) = group["template"]["spec"]["containers"]
        (token,) = (each for each in container["env"] if each["name"] == "HF_TOKEN")
        assert token["valueFrom"]["secretKeyRef"]["optional"]
        has_gpu = "nvidia.com/gpu" in container["resources"]["limits"]
        assert (MODEL_ONLY in group.get("labels", {}).items()) == has_gpu


def test_the_image_has_a_compiler_and_finds_gkes_driver():
    lines = (ROOT / "jobs/Dockerfile").read_text().splitlines()
    words = {word for line in lines if not line.startswith("#") for word in line.split()}
    assert words >= {"gcc", "libc6-dev", "LD_LIBRARY_PATH=/usr/local/nvidia/lib64"}
