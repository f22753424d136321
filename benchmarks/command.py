"""Runs the whole command in a process of its own, and watches its memory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
from scipy.special import softmax

from cpfe_ray import CPFEReport
from testkit.populations import Population, taken

ROOT = Path(__file__).resolve().parent.parent

PLATFORMS = "reference=p0.csv", "platform=*.csv"


@dataclass(frozen=True)
class Measured:
    seconds: float
    driver_mb: float
    worker_mb: float
    folder: Path

    @property
    def report(self) -> CPFEReport:
        return CPFEReport.load(self.folder / "reports")


def median_of(runs: list[Measured], field: str = "seconds") -> float:
    return float(np.median([getattr(run, field) for run in runs]))


def write_platforms(
    folder: Path,
    sizes: list[int],
    classes: int = 4,
    kind: str = "prob",
    ids: bool = False,
    noise: float = 0.0,
) -> dict:
    """p0.csv, p1.csv and so on. Gives the last one's rows. With `noise` they are another model's
    scores for the same rows, in another order.
    """
    folder.mkdir(exist_ok=True)
    for index, rows in enumerate(sizes):
        side = Population((1 / classes,) * classes, 1.0).draw(rows, index)
        side["ids"], rng = np.arange(rows), np.random.default_rng(1000 + index)
        if noise:
            side = taken(side, rng.permutation(rows))
            side["probs"] = softmax(
                np.log(side["probs"]) + rng.normal(0, noise, (rows, classes)), 1
            )
        scores = side["probs"] if kind == "prob" else np.log(side["probs"])
        columns = {f"{kind}_{c}": scores[:, c].astype(np.float32) for c in range(classes)}
        table = pa.table(
            {"label": side["y_true"], **columns} | ({"id": side["ids"]} if ids else {})
        )
        pyarrow.csv.write_csv(table, folder / f"p{index}.csv")
    return side


def peak_mb(process: psutil.Process) -> float:
    """The kernel's own high-water mark of resident memory, so that no peak is missed."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) / 1000 for line in lines if line.startswith("VmHWM"))


def run_command(folder: Path, *arguments: str, tree: Path = ROOT) -> Measured:
    """`tree` holds the cpfe_ray to run."""
    driver = worker = 0.0
    start = time.perf_counter()
    with (folder / "log.txt").open("w") as log:
        command = [sys.executable, "-m", "cpfe_ray.run", *arguments]
        environment = os.environ | {"PYTHONPATH": str(tree)}
        running = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        process = psutil.Process(running.pid)
        while running.poll() is None:
            with suppress(psutil.Error, OSError):
                driver = max(driver, peak_mb(process))
                workers = (p for p in process.children(recursive=True) if "ray::" in p.name())
                worker = max([worker, *map(peak_mb, workers)])
            with suppress(subprocess.TimeoutExpired):
                running.wait(0.25)
    if running.returncode:
        raise SystemExit((folder / "log.txt").read_text())
    return Measured(time.perf_counter() - start, driver, worker, folder)
