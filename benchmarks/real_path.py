"""The whole job with a model, from files to report, through Ray's actors: how full its batches
are, how busy its actors, and its rate beside the bare model's.

It uses a GPU if there is one. An argument names DistilBERT's folder.

There are ten platforms, and saliency is taken on up to a tenth of the texts. *Busy* is the share of
an actor's time, from its first batch to its last, that it spends in the model. The *bare model*
runs in one process, and gets all the texts at once, already tokenised.
"""

import csv
import io
import json
import os
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import narrow_model, timed
from benchmarks.model import MODEL, ON_GPU, load_texts
from cpfe_ray import CPFEReport, job
from cpfe_ray.cluster import session
from cpfe_ray.config import JobConfig
from cpfe_ray.model.outputs import NO_TARGET, outputs_of
from cpfe_ray.model.transformers.batching import default_budget
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.transformer import Transformer
from testkit.isolation import keep_ray_on_loopback

ROOT = Path(__file__).resolve().parent.parent
PLATFORMS, RUNS = 10, 3


class Watched(Transformer):
    """Logs each call that an actor makes to the model."""

    log: Path

    def score(self, inputs):
        return self._logged(super().score, inputs)

    def saliency(self, inputs, targets):
        return self._logged(super().saliency, inputs, targets)

    def _logged(self, call, inputs, *more):
        batches, pulse = [], self.pulse
        self.pulse = lambda: batches.append(pulse())
        start, result = time.time(), call(inputs, *more)
        record = {"actor": os.getpid(), "start": start, "end": time.time(), "batches": len(batches)}
        record |= {"tokens": len(inputs["input_ids"].values), "has_saliency": bool(more)}
        with self.log.open("a") as log:
            print(json.dumps(record), file=log)
        self.pulse = pulse
        return result


def write_files(folder: Path, count: int, files: int) -> list[str]:
    """Short texts, made distinct by a number, in folders p0 to p9. Gives the texts."""
    some = islice(cycle(zip(*load_texts(), strict=True)), count)
    rows = [(f"{text} {number}", label) for number, (text, label) in enumerate(some)]
    rows = [rows[index] for index in np.random.default_rng(0).permutation(count)]
    for index in range(files):
        path = folder / f"p{index % PLATFORMS}" / f"{index}.csv"
        path.parent.mkdir(exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *rows[index::files]])
    return [text for text, _ in rows]


def run_job(folder: Path, model: Watched, count: int) -> dict[str, float]:
    output = Path(tempfile.mkdtemp(dir=folder))  # with an empty cache
    model.log = output.with_suffix(".jsonl")
    places = {"reference": f"{folder}/p0", "platform": f"{folder}/p?", "output": str(output)}
    config = JobConfig.checked(places | {"attribution": {"max_texts": min(count // 200, 1000)}})
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        seconds, _ = timed(partial(job.run, config, model))
    assert sum(row["n"] for row in CPFEReport.load(output).performance.values()) == count
    calls = pd.DataFrame(map(json.loads, model.log.read_text().splitlines()))
    by_actor = calls.groupby("actor")
    at_work = by_actor.end.max() - by_actor.start.min()
    return {
        "seconds": seconds,
        "actors": len(at_work),
        "batch": calls.tokens.sum() / calls.batches.sum(),
        "with_saliency": calls.tokens[calls.has_saliency].sum() / calls.tokens.sum(),
        "busy": (calls.end - calls.start).sum() / at_work.sum(),
        "rate": calls.tokens.sum() / (calls.end.max() - calls.start.min()),
    }


def bare_rate(model: Transformer, texts: list[str], with_saliency: float) -> float:
    """Tokens a second in this process, for tokenised texts of which that share get saliency."""
    model.start(None)
    inputs = model.prepare(texts)
    targets = np.where(np.arange(len(texts)) < with_saliency * len(texts), 0, NO_TARGET)
    seconds, _ = timed(partial(outputs_of, model, inputs, targets), RUNS)
    return len(inputs["input_ids"].values) / seconds


def measure(name: str, source: str, count: int, files: int, budget: int) -> None:
    settings = read_card(source), "bfloat16" if ON_GPU else "float32", budget
    with tempfile.TemporaryDirectory() as folder:
        texts = write_files(Path(folder), count, files)
        runs = [run_job(Path(folder), Watched(*settings), count) for _ in range(RUNS)]
    median = pd.DataFrame(runs).median()
    print(
        f"{name}, {count:,} texts in {files} files: {median.seconds:.0f} s. Batches hold "
        f"{median.batch:,.0f} of {budget:,} tokens = {median.batch / budget:.0%}, and "
        f"{median.actors:.0f} actors are busy {median.busy:.0%} of the time."
    )
    bare = bare_rate(Transformer(*settings), texts[:100_000], median.with_saliency)
    print(
        f"  Once they have started, {median.rate:,.0f} tokens/s = {median.rate / bare:.0%} of the "
        "bare model in one process"
    )


def main() -> None:
    keep_ray_on_loopback()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    gpu_budget = default_budget(on_gpu=True)
    print("Targets: a GPU's batches 80% full; on a GPU, 80% of the bare model's rate")
    try:
        if ON_GPU:
            measure("DistilBERT", MODEL, 200_000, 500, gpu_budget)
            measure("DistilBERT", MODEL, 2_000_000, 500, gpu_budget)
        else:
            with tempfile.TemporaryDirectory() as folder:
                measure(
                    "A narrow model", narrow_model(Path(folder), MODEL), 200_000, 500, gpu_budget
                )
            measure("DistilBERT", MODEL, 2_000, 20, default_budget(on_gpu=False))
    finally:
        session.disconnect()


if __name__ == "__main__":
    main()
