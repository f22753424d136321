"""What watching a platform without labels costs in time, in the driver's memory and in storage.

Run as `python -m benchmarks.drift_cost`. It is timed beside the same rows with 2,000 of them
labelled, which are counted as unlabelled rows. A folder, as an argument, holds another checkout
to time on those too.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.command import Measured, median_of, run_command
from benchmarks.common import in_turns
from simulations.drift_nights import night
from simulations.weak_spots import real_texts
from testkit.isolation import keep_ray_on_loopback

FILES, LABELS = 10, 2000


def write_platforms(folder: Path, rows: int, has_texts: bool) -> None:
    """The folder `bare` has no labels, and `some` has the same rows with a few."""
    texts = pa.array(real_texts()[0])

    def table(size: int, seed: int, labels: int) -> pa.Table:
        scores, rng = night(size, 0.04 if seed else 0.3, [seed]), np.random.default_rng(seed)
        truth = pa.array(1 * (rng.random(size) < scores), mask=np.arange(size) >= labels)
        found = pa.table({"prob": scores.astype(np.float32), "label": truth})
        if not has_texts:
            return found
        numbers = pa.array(np.arange(size) + seed * size).cast(pa.string())
        own = pc.binary_join_element_wise(
            texts.take(rng.integers(len(texts), size=size)), numbers, " "
        )
        return found.append_column("text", own)

    pq.write_table(table(5000, 0, 5000), folder / "reference.parquet")
    for name, labels in (("bare", 0), ("some", LABELS // FILES)):
        (folder / name).mkdir(exist_ok=True)
        for seed in range(1, FILES + 1):
            pq.write_table(table(rows // FILES, seed, labels), folder / name / f"{seed}.parquet")


def run(folder: Path, platform: str, *more: str, **options: Path) -> Measured:
    common = "reference=reference.parquet", f"platform={platform}", "unlabelled=true"
    return run_command(folder, *common, *more, **options)


def measure(folder: Path, has_texts: bool, other: Path | None) -> None:
    series = "name=nightly", "baseline=nightly"
    write_platforms(folder, 1_000_000, has_texts)
    small = run(folder, "bare", *series, "cluster=embedded")
    write_platforms(folder, 10_000_000, has_texts)
    for cluster in ("cluster=embedded", "cluster=in_process"):
        contenders = {
            "monitored": partial(run, folder, "bare", *series, cluster),
            "with labels": partial(run, folder, "some", "output=labelled", cluster),
        }
        if other:
            contenders["other"] = partial(run, folder, "some", "output=other", cluster, tree=other)
        for name, runs in in_turns(contenders, 3).items():
            seconds, driver, worker = (
                median_of(runs, f) for f in ("seconds", "driver_mb", "worker_mb")
            )
            memory = f"the driver {driver:.0f} MB, a worker {worker:.0f} MB"
            print(f"texts={has_texts} {cluster} {name}: {seconds:.1f} s, {memory}", flush=True)
    assert small.report.drift["bare"]["status"] == "pass"
    stored = max(file.stat().st_size for file in folder.glob("reports/runs/*/traffic.parquet"))
    print(f"The driver at a million rows: {small.driver_mb:.0f} MB")
    print(f"Stored for two platforms: {stored / 1000:.0f} kB")


if __name__ == "__main__":
    keep_ray_on_loopback()
    for with_texts in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), with_texts, Path(sys.argv[1]) if sys.argv[1:] else None)
