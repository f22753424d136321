"""Work that needs no GPU starts no GPU node, even when every other node is busy."""

import sys

import pytest

from testkit import support
from testkit.autoscaling import autoscaling_head

pytestmark = pytest.mark.slow

# Reads slowly, on workers, and then prints the kinds of node that the cluster has ever had.
COMMAND = """
import sys, time
from cpfe_ray import run
from cpfe_ray.cluster import session
from cpfe_ray.steps import plan, read
from tests.cluster.slow_words import SlowWords, cloudpickle, word_models

def slowly(rules, file, read_file=read._read_file):
    time.sleep(4)
    return read_file(rules, file)

def assign(files, executor):
    return [], files

cloudpickle.register_pickle_by_value(word_models)
read._read_file, read._assign_readers = slowly, assign
plan.model_of, session.disconnect = lambda *_: SlowWords(), lambda: None
code = run.main()
kinds = ["GPU" if "GPU" in n["Resources"] else "CPU" for n in sys.modules["ray"].nodes()]
print("nodes:", *sorted(kinds))
sys.exit(code)
"""


def test_reading_scoring_on_cpus_and_resampling_start_only_cpu_nodes(tmp_path):
    (tmp_path / "b").mkdir()
    for seed, name in enumerate(["a", *(f"b/{part}" for part in range(11))]):
        support.text_frame(2000, seed).to_csv(tmp_path / f"{name}.csv")
    settings = "cluster=existing cluster.wait_s=120 cluster.actors=4 cluster.gpus_per_actor=0"
    with autoscaling_head(tmp_path) as address:
        outcome = support.run_command(
            tmp_path,
            *f"model=words reference=a.csv platform=b {settings}".split(),
            command=[sys.executable, "-c", COMMAND],
            RAY_ADDRESS=address,
            PYTHONPATH=str(support.ROOT),
        )
    assert outcome.report.performance["b"]["n"] == 22_000
    nodes = outcome.text.partition("nodes:")[2].split()
    assert nodes.count("CPU") >= 3, outcome.text  # the head, and both that the group may have
    assert "GPU" not in nodes
