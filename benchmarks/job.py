"""What Ray costs and gives: the whole command, scoring, and the replicates."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.command import run_command
from benchmarks.common import MODEL, public_data, show_ratio, timed
from benchmarks.verdicts import BALANCED
from cpfe_ray.cluster import session
from cpfe_ray.cluster.shard_scores import ModelOutputs
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.data.ingest import ingest
from cpfe_ray.plan import make_plan
from cpfe_ray.report.progress import Progress
from cpfe_ray.stats.bootstrap import replicate_aucs, split_replicates
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import rank
from cpfe_ray.storage.cache import ScoreCache
from cpfe_ray.storage.location import Location
from tests.isolation import keep_ray_on_loopback

PEER_SCRIPT = """
import sys, pandas
from fairscope.nlp import CPFEProtocol
data = {}
for name, frame in zip("ab", map(pandas.read_csv, sys.argv[1:])):
    data[name] = {"y_true": frame.label.values, "probs": frame.filter(like="prob_").values}
print(CPFEProtocol(data, "a", 4).run().significance["b"]["z"])
"""


def whole_command(folder: Path) -> None:
    a, b = (public_data() / "study" / "bert" / f"{name}.csv" for name in ("reddit", "twitter"))
    runs = [run_command(folder, f"reference={a}", f"platform={b}") for _ in range(3)]
    theirs, z = timed(lambda: subprocess.check_output([sys.executable, "-c", PEER_SCRIPT, a, b]))
    np.testing.assert_allclose(runs[-1].report.significance["twitter"]["z"], float(z), rtol=0.06)
    show_ratio("whole command", np.median([run.seconds for run in runs]), theirs, "2x")
    for name, arguments in (
        ("--help", "-m cpfe_ray.run --help"),
        ("import", "-c import\tcpfe_ray"),
    ):
        command = [sys.executable, *arguments.split(" ")]
        print(f"{name}: {timed(lambda c=command: subprocess.check_output(c), 3)[0]:.2f} s")


def keep_bare(ranking) -> None:
    global bare_ranking
    bare_ranking = ranking


def replicate_bare(chunk: range) -> np.ndarray:
    return replicate_aucs(bare_ranking, 0, chunk)


def replicates() -> None:
    """Bare processes show what a second core gives on this machine. Turns even out its drift."""
    import ray

    side = BALANCED.draw(300_000, 0)
    ranking = rank(Predictions.of(side["y_true"], side["probs"], "probs"))[1]
    stored, task = ray.put(ranking), ray.remote(replicate_aucs)
    expected, seconds = replicate_aucs(ranking, 0, range(2048)), defaultdict(list)
    with ProcessPoolExecutor(2, get_context("spawn"), keep_bare, (ranking,)) as pool:
        runners = {
            "Ray": lambda chunks: ray.get([task.remote(stored, 0, chunk) for chunk in chunks]),
            "bare": lambda chunks: list(pool.map(replicate_bare, chunks)),
        }
        for _, name, workers in product(range(13), runners, (2, 1)):
            took, parts = timed(partial(runners[name], split_replicates(2048, workers)))
            np.testing.assert_array_equal(np.concatenate(parts), expected)
            seconds[name, workers].append(took)
    for name in runners:
        two, one = (np.median(seconds[name, workers][1:]) for workers in (2, 1))  # once warm
        show_ratio(f"replicates, two {name} workers beside one", two, one, "1.7x")


def load_bare(card) -> None:
    import torch

    from cpfe_ray.model.scorer import Scorer

    global bare_scorer
    torch.set_num_threads(1)
    bare_scorer = Scorer(card)


def score_bare(texts: list[str]) -> np.ndarray:
    return bare_scorer.score(texts).logits


class WarmClock(Progress):
    """Notes when each shard ends."""

    def __init__(self) -> None:
        super().__init__("Score", "texts")
        self.ends: list[float] = []

    def advance(self, *_: object) -> None:
        self.ends.append(time.perf_counter())


def scoring(folder: Path) -> None:
    """Both sides get the same shards in the same order, and are timed from the end of the second,
    by when both of their workers have loaded the model."""
    from cpfe_ray.cluster.scoring import score

    files = public_data() / "sentiment"
    paths = {
        "reference": f"{files}/movies.csv",
        "platform": f"{files}/*.csv",
        "output": str(folder),
    }
    config = JobConfig.checked({"model": MODEL, "attribution": {"enabled": False}, **paths})
    plan, place = make_plan(config), Location.parse(folder)
    platforms = [p for s in plan.sources for p in ingest(s, plan.rules, place / s.name)]
    outputs = ModelOutputs(ScoreCache(place / "scores"), [0, 1])
    shards = sorted((s for p in platforms for s in p.shards), key=lambda shard: -shard.size)
    texts = [shard.read(["text"])[0].to_pylist() for shard in shards]

    clock = WarmClock()
    score(platforms, outputs, plan.card, config.inference, config.cluster, clock)
    ends = []
    with ProcessPoolExecutor(2, get_context("spawn"), load_bare, (plan.card,)) as pool:
        futures = [pool.submit(score_bare, each) for each in texts]
        for future in futures:
            future.add_done_callback(lambda _: ends.append(time.perf_counter()))
    for shard, future in zip(shards, futures, strict=True):
        np.testing.assert_allclose(outputs.logits(shard), future.result(), atol=1e-4)
    ours, theirs = (times[-1] - times[1] for times in (clock.ends, ends))
    show_ratio("scoring through Ray beside two bare processes, warm", ours, theirs, "0.85x")


def main() -> None:
    keep_ray_on_loopback()
    with tempfile.TemporaryDirectory() as folder:
        whole_command(Path(folder))
        session.connect(Cluster(cpus=2))
        try:
            replicates()
            scoring(Path(folder))
        finally:
            session.disconnect()


if __name__ == "__main__":
    main()
