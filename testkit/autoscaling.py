"""Ray's own autoscaler, with pretended nodes and GPUs on this machine.

Ray's AutoscalingCluster would end every other Ray on the machine, so the head is started here.
"""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider

from testkit import support
from testkit.support import free_ports

HEAD_ID = "f" * 51 + "00000"  # as the fake provider expects
COMMANDS = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
MEMORY = {"memory": 4 << 30, "object_store_memory": 100 << 20}


class Provider(FakeMultiNodeProvider):
    """Lets a group of nodes declare its memory, without which Ray Data's requests start none."""

    def create_node_with_resources_and_labels(self, config, tags, count, resources, labels):
        given = {name: amount for name, amount in resources.items() if name != "memory"}
        super().create_node_with_resources_and_labels(config, tags, count, given, labels)


def configuration(address: str) -> dict:
    def group(most: int, labels: dict | None = None, **resources: int) -> dict:
        limits = {"min_workers": 0, "max_workers": most, "labels": labels or {}}
        return {"resources": resources | MEMORY, "node_config": {}, **limits}

    fake = "testkit.autoscaling.Provider"
    provider = {"type": "external", "module": fake, "gcs_address": address, "head_node_id": HEAD_ID}
    switches = "use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"
    return {
        "cluster_name": "benchmark",
        "provider": provider | dict.fromkeys([*switches, "launch_multiple"], True),
        "max_workers": 4,
        **{f"{kind}_commands": [] for kind in COMMANDS.split()},
        "file_mounts": {},
        "cluster_synced_files": [],
        "auth": {},
        "idle_timeout_minutes": 0.15,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": group(0, CPU=0),
            "cpu": group(2, CPU=1),
            "gpu": group(2, {"cpfe-ray/only": "model"}, CPU=2, GPU=1),
        },
    }


@contextmanager
def autoscaling_head(folder: Path) -> Iterator[str]:
    port, dashboard = free_ports(2)
    address, file = f"127.0.0.1:{port}", folder / "autoscaling.json"
    file.write_text(json.dumps(configuration(address)))
    token = patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    token.start()
    settings = {
        "PYTHONPATH": str(support.ROOT),
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_worker_niceness": "0",
    }
    command = (
        f"start --head --block --num-cpus=0 --port={port} --dashboard-port={dashboard} "
        f"--node-ip-address=127.0.0.1 --disable-usage-stats --autoscaling-config={file}"
    )
    log = folder / "head.txt"
    with log.open("w") as output:
        program = [Path(sys.executable).with_name("ray"), *command.split()]
        head = subprocess.Popen(program, env=os.environ | settings, stdout=output, stderr=output)
    try:
        support.wait_for(lambda: "runtime started" in log.read_text() or head.poll() is not None)
        assert head.poll() is None, log.read_text()
        yield address
    finally:
        token.stop()
        for process in [*psutil.Process(head.pid).children(recursive=True), head]:
            with suppress(psutil.Error):
                process.kill()
