"""What Ray costs and gives: reading, the actors' overhead, scoring and the replicates."""

import csv
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from benchmarks.common import MODEL, in_turns, median_seconds, show_ratio, timed
from cpfe_ray.cluster import session
from cpfe_ray.cluster.in_process import InProcess
from cpfe_ray.cluster.on_ray import OnRay
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.data.rows import scores_of
from cpfe_ray.stats.aucs import rank
from cpfe_ray.stats.bootstrap import replicate_aucs, split_replicates
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.steps.plan import make_plans
from cpfe_ray.steps.read import read_all
from cpfe_ray.steps.scoring.cached import look_up
from cpfe_ray.steps.scoring.flow import flow_of
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.parquet import read_parquet
from simulations.verdicts import BALANCED
from testkit.isolation import keep_ray_on_loopback
from testkit.public_data import public_data, read_rows

TWO_CORES = Cluster(cpus=2)


def sentiment_texts() -> list[str]:
    paths = sorted((public_data() / "sentiment").glob("*.csv"))
    return [row["text"] for path in paths for row in read_rows(path)]


def write_texts(path: Path, texts) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *((t, len(t) % 2) for t in texts)])


def planned(folder: Path, path: Path):
    settings = {"model": MODEL, "reference": str(path), "output": str(folder)}
    return make_plans(JobConfig.checked(settings | {"attribution": {"enabled": False}}))[None]


def shards_to_score(folder: Path, texts: list[str]):
    write_texts(folder / "texts.csv", texts)
    plan = planned(folder, folder / "texts.csv")
    (platform,), _ = read_all(plan.inputs, InProcess(Location.parse(folder / "shards")))
    return plan.model, look_up(platform, plan.outputs).missing


def reading(folder: Path) -> None:
    texts = [f"{text} {copy}" for copy in range(47) for text in sentiment_texts()]
    for part in range(20):
        write_texts(folder / "many" / f"{part}.csv", texts)
    write_texts(folder / "one.csv", texts * 20)

    def read(inputs) -> None:
        staging = Location.parse(tempfile.mkdtemp(dir=folder))  # a new one, as each run has
        (platform,), _ = read_all(inputs, OnRay(TWO_CORES, staging, False, {}))
        assert platform.tally.rows == 20 * len(texts)

    inputs = {name: planned(folder, folder / name).inputs for name in ("many", "one.csv")}
    read(inputs["many"])  # starts the workers
    seconds = median_seconds({name: partial(read, each) for name, each in inputs.items()}, 3)
    size = (folder / "one.csv").stat().st_size / 1e6
    show_ratio(f"reading {size:.0f} MB in 20 files beside one", *seconds.values(), "1.5x")


def actor_overhead(folder: Path) -> None:
    """All that an actor does with a loaded bundle, with a network that returns at once."""
    import torch

    model, todo = shards_to_score(folder, sentiment_texts() * 8)
    flow = flow_of(model)
    blocks = [flow.load([work]) for work in todo]
    tokens = sum(len(model.prepare([text])["input_ids"].values) for text in sentiment_texts()) * 8
    flow.start(0, lambda: None)
    logits = torch.zeros(1024, 2)
    model.scorer.model.forward = lambda input_ids, **_: SimpleNamespace(
        logits=logits[: len(input_ids)]
    )
    seconds = []
    for _ in range(15):
        start = time.process_time()
        for block in blocks:
            flow.run(block)
        seconds.append(time.process_time() - start)
    rate = tokens / np.median(seconds) / 1e6
    print(f"an actor without its model: {rate:.1f}M tokens a CPU-second (target 5M)")


def keep_bare(ranking) -> None:
    global bare_ranking
    bare_ranking = ranking


def replicate_bare(chunk: range) -> np.ndarray:
    return replicate_aucs(bare_ranking, 0, chunk)


def replicates() -> None:
    """Bare processes show what a second core gives on this machine. Turns even out its drift."""
    import ray

    side = BALANCED.draw(300_000, 0)
    ranking = rank(
        Predictions.from_scores(side["y_true"], side["probs"], "probs").in_content_order()
    )[1]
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


def load_bare(model) -> None:
    import torch

    global bare_model
    torch.set_num_threads(1)
    bare_model = model
    model.start(0)


def score_bare(texts: list[str]) -> tuple[float, np.ndarray]:
    return timed(lambda: bare_model.score(bare_model.prepare(texts)))


def scoring(folder: Path) -> None:
    """Time one shard in two Ray actors and in two bare processes.

    Each scores it three times, and the first is left out, as the model is still cold.
    """
    model, todo = shards_to_score(folder, sentiment_texts()[::12])
    (work,), executor = todo, OnRay(TWO_CORES, Location.parse(folder), True, {})
    texts = work.shard.read(["text"])[0].to_pylist()
    flow, log = flow_of(model), folder / "ends.txt"

    def run_and_log(table: pa.Table) -> pa.Table:
        """Log when an actor finishes a shard, as the driver may hear of it seconds later."""
        result = flow.run(table)
        with log.open("a") as file:
            print(time.time(), file=file)
        return result

    def through_ray() -> float:
        list(executor.stream(replace(flow, run=run_and_log), [[work]] * 6, None))
        round_ends = np.loadtxt(log)[-6:].reshape(3, 2).mean(axis=1)  # over the two actors
        return np.diff(round_ends).mean()

    def bare() -> float:
        with ProcessPoolExecutor(2, get_context("spawn"), load_bare, (model,)) as pool:
            times, logits = zip(*pool.map(score_bare, [texts] * 6), strict=True)
        np.testing.assert_allclose(scores_of(read_parquet(work.scores_file)), logits[0], atol=1e-4)
        return np.mean(times[2:])

    ours, theirs = map(np.median, in_turns({"ray": through_ray, "bare": bare}, 3).values())
    show_ratio("scoring through Ray beside two bare processes, warm", ours, theirs, "0.85x")


def main() -> None:
    keep_ray_on_loopback()
    session.connect(TWO_CORES)
    try:
        for benchmark in (actor_overhead, reading, scoring):
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder))
        replicates()
    finally:
        session.disconnect()


if __name__ == "__main__":
    main()
