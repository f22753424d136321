"""Runs the whole command in a process of its own, and watches its memory."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from cpfe_ray import CPFEReport


@dataclass(frozen=True)
class Measured:
    seconds: float
    driver_mb: float
    worker_mb: float
    folder: Path

    @property
    def report(self) -> CPFEReport:
        return CPFEReport.load(self.folder / "reports")


def peak_mb(process: psutil.Process) -> float:
    """The kernel's own high-water mark of resident memory, so that no peak is missed."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) / 1000 for line in lines if line.startswith("VmHWM"))


def run_command(folder: Path, *arguments: str) -> Measured:
    driver = worker = 0.0
    start = time.perf_counter()
    with (folder / "log.txt").open("w") as log:
        command = [sys.executable, "-m", "cpfe_ray.run", *arguments]
        running = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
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
