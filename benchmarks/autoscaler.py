"""Ray's own autoscaler, with pretended nodes and GPUs on this machine: from no workers, up, to a
report, and down.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from testkit.isolation import keep_ray_on_loopback

keep_ray_on_loopback()

from testkit import support  # noqa: E402
from testkit.autoscaling import autoscaling_head  # noqa: E402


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
