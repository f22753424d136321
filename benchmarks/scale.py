"""The whole command as rows, platforms, classes and file size grow."""

import csv
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
from sklearn.metrics import roc_auc_score

from benchmarks.command import Measured, peak_mb, run_command
from benchmarks.common import timed
from benchmarks.verdicts import Population
from cpfe_ray.cluster.platform_rows import summary_memory
from cpfe_ray.config import FileOptions
from cpfe_ray.data.ingest import ingest
from cpfe_ray.data.sources import Source
from cpfe_ray.data.staging import Rules, StagedPlatform
from cpfe_ray.storage.location import Location
from tests.isolation import keep_ray_on_loopback


def audit(sizes: list[int], classes: int = 4, kind: str = "prob") -> Measured:
    """From CSV files, with every default."""
    population = Population((1 / classes,) * classes, 1.0)
    with tempfile.TemporaryDirectory() as folder:
        for index, rows in enumerate(sizes):
            side = population.draw(rows, index)
            scores = side["probs"] if kind == "prob" else np.log(side["probs"])
            columns = {f"{kind}_{c}": scores[:, c].astype(np.float32) for c in range(classes)}
            table = pa.table({"label": side["y_true"], **columns})
            pyarrow.csv.write_csv(table, f"{folder}/p{index}.csv")
        run = run_command(Path(folder), "reference=p0.csv", "platform=*.csv")
        expected = roc_auc_score(side["y_true"] == 0, side["probs"][:, 0])
        found = run.report.performance[f"p{index}"]
        np.testing.assert_allclose([found["class_auc"][0], found["n"]], [expected, rows], 1e-5)
        stages = run.report.to_dict()["provenance"]["stages"]
    print(
        f"{len(sizes)} platforms, {sum(sizes):,} rows, {classes} classes: {run.seconds:.1f} s ("
        + ", ".join(f"{stage['name']} {stage['seconds']:.1f}" for stage in stages)
        + f"); driver {run.driver_mb:,.0f} MB; largest worker {run.worker_mb:,.0f} MB of "
        f"{summary_memory(max(sizes), classes) / 1e6:,.0f} MB declared"
    )
    return run


def large_text_file(megabytes: int) -> None:
    body = 'A line with a "quotation", and a comma.\nThen another line. ' * 16
    rows = megabytes * 10**6 // len(body)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "texts.csv")
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["text", "label"])
            writer.writerows((f"{body}{i}", i % 2) for i in range(rows))
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, peak, platform = pool.submit(staged_alone, path).result()
        texts = (text for shard in platform.shards for text in shard.read(["text"])[0].to_pylist())
        assert all(text == f"{body}{i}" for i, text in zip(range(rows), texts, strict=True))
    print(f"{megabytes:,} MB of texts into shards: {seconds:.1f} s, {peak:,.0f} MB")


def staged_alone(path: Path) -> tuple[float, float, StagedPlatform]:
    """What a worker does with a file, in a process whose memory can be told apart."""
    source = Source("texts", Location.parse(path), FileOptions())
    rules = Rules(["0", "1"], has_model=True, slices=[], saliency_texts=1000, seed=0)
    seconds, (platform,) = timed(lambda: ingest(source, rules, source.location.parent / "shards"))
    return seconds, peak_mb(psutil.Process()), platform


def main() -> None:
    keep_ray_on_loopback()
    small, large = audit([100_000] * 10), audit([1_000_000] * 10)
    print(
        f"ten times the rows: {large.seconds / small.seconds:.1f}x the time (target 12x), "
        f"{large.driver_mb / small.driver_mb:.2f}x the driver's memory (target 1.25x)"
    )
    few, many = audit([500_000] * 2), audit([5_000] * 200)
    print(f"200 platforms beside 2: {many.seconds / few.seconds:.2f}x the time (target 2x)")
    audit([10_000, 10_000_000], kind="logit")
    audit([10_000, 200_000], classes=100, kind="logit")
    for megabytes in (100, 1000):
        large_text_file(megabytes)


if __name__ == "__main__":
    main()
