"""The command, with every bootstrap task waiting at a barrier until the test lets it go on."""

import os
import sys
import time
from pathlib import Path

import ray

from cpfe_ray import run
from cpfe_ray.cluster.on_ray import OnRay


def waiting(folder):
    """Return the node id and process id of each task that has reached the barrier."""
    return [(file.stem, int(file.suffix[1:])) for file in folder.glob("*.*")]


def release(folder):
    (folder / "open").touch()


def install(folder):
    submit = OnRay.submit

    def submit_behind_barrier(executor, step, *arguments, spread=False, **options):
        def wait_then_run(*values):
            (folder / f"{ray.get_runtime_context().get_node_id()}.{os.getpid()}").touch()
            while not (folder / "open").exists():
                time.sleep(0.1)
            return step(*values)

        chosen = wait_then_run if spread else step  # only the replicates are spread
        return submit(executor, chosen, *arguments, spread=spread, **options)

    OnRay.submit = submit_behind_barrier


if __name__ == "__main__":
    install(Path(os.environ["BARRIER"]))
    sys.exit(run.main())
