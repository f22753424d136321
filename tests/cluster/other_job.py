"""Another job on the same cluster, which holds cores and does nothing with them."""

import json
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@contextmanager
def holding_cores(address, cores_by_node):
    command = [sys.executable, __file__, address, json.dumps(cores_by_node)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as job:
        assert b"held\n" in job.stdout
        yield
        assert job.poll() is None


class Holder:
    pass


if __name__ == "__main__":
    ray.init(sys.argv[1])
    holders = [
        ray.remote(Holder)
        .options(num_cpus=cores, scheduling_strategy=NodeAffinitySchedulingStrategy(node, False))
        .remote()
        for node, cores in json.loads(sys.argv[2]).items()
    ]
    ray.get([holder.__ray_ready__.remote() for holder in holders])
    print("held", flush=True)
    sys.stdin.read()  # until the test closes it
