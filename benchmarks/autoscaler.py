"""Ray's own autoscaler, with pretended nodes and GPUs on this machine: from no workers, up, to a
report, and down. Ray's AutoscalingCluster would end every other Ray on the machine.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.isolation import keep_ray_on_loopback

keep_ray_on_loopback()

from tests import support  # noqa: E402
from tests.servers import free_ports  # noqa: E402

HEAD_ID = "f" * 51 + "00000"  # as the fake provider expects
COMMANDS = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
STORE = {"object_store_memory": 100 << 20}


def configuration(address: str) -> dict:
    def group(most: int, labels: dict | None = None, **resources: int) -> dict:
        limits = {"min_workers": 0, "max_workers": most, "labels": labels or {}}
        return {"resources": resources | STORE, "node_config": {}, **limits}

    # By its own name, fake_multinode, it needs a file of defaults that Ray's wheel lacks.
    fake = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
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
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    settings = {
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
        for process in [*psutil.Process(head.pid).children(recursive=True), head]:
            with suppress(psutil.Error):
                process.kill()


def watch(folder: Path, address: str) -> None:
    import ray

    ray.init(address, logging_level="ERROR", log_to_driver=False)
    kinds: dict[str, str] = {}
    states: list[tuple[int, int]] = []
    started = time.monotonic()

    def workers() -> tuple[int, int]:
        alive = [n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
        kinds.update({n["NodeID"]: "gpu" if "GPU" in n["Resources"] else "cpu" for n in alive})
        count = Counter(kinds[node["NodeID"]] for node in alive)
        if [state := (count["cpu"], count["gpu"])] != states[-1:]:
            states.append(state)
            print(f"{time.monotonic() - started:4.0f} s: {state[0]} CPU and {state[1]} GPU nodes")
        return state

    assert workers() == (0, 0)
    arguments = "model=words reference=a.csv platform=*.csv n_boot=1000000 cluster.actors=2"
    job = support.start_command(
        folder,
        "cluster=autoscaling_gpu",
        *arguments.split(),
        command=[sys.executable, "-m", "tests.cluster.slow_words"],
        RAY_ADDRESS=address,
        PYTHONPATH=str(support.ROOT),
    )
    try:
        support.wait_for(lambda: workers() and job.poll() is not None, 600)
    finally:
        job.kill()
    report, at_the_end = support.finish_command(job, folder).report, workers()
    print(f"{time.monotonic() - started:4.0f} s: the report is written")
    stages = report.to_dict()["provenance"]["stages"]
    ran_on = {stage["name"]: {kinds[node] for node in stage["nodes"]} for stage in stages}
    assert (ran_on["score"], ran_on["summarise"]) == ({"gpu"}, {"cpu"}), ran_on
    assert at_the_end[1] == 0, "the GPU nodes outlasted the bootstrap"
    support.wait_for(lambda: workers() == (0, 0))
    ray.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, autoscaling_head(Path(scratch)) as head_address:
        for seed, name in enumerate("abc"):
            support.text_frame(8000, seed, 30).to_csv(Path(scratch, f"{name}.csv"))
        watch(Path(scratch), head_address)
