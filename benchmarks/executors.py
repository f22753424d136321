"""Where Ray begins to pay: the whole command in one process and on embedded Ray.

It audits the demo, and ten CSV files of scores for four classes. Each figure is a median of three.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.command import PLATFORMS, Measured, median_of, run_command, write_platforms
from benchmarks.common import in_turns
from testkit.isolation import keep_ray_on_loopback

EXECUTORS = ("in_process", "embedded")


def uncached(folder: Path, *arguments: str) -> Measured:
    shutil.rmtree(folder / "reports", ignore_errors=True)
    return run_command(folder, *arguments)


def compare(work: str, folder: Path, *arguments: str) -> None:
    commands = {e: partial(uncached, folder, *arguments, f"cluster={e}") for e in EXECUTORS}
    figures = (
        f"{executor} {median_of(runs):.1f} s, driver {median_of(runs, 'driver_mb'):.0f} MB"
        for executor, runs in in_turns(commands, 3).items()
    )
    print(f"{work}: {'; '.join(figures)}", flush=True)


def main() -> None:
    keep_ray_on_loopback()
    with tempfile.TemporaryDirectory() as name:
        compare("The demo", folder := Path(name))
        for rows in (1_000_000, 10_000_000):
            write_platforms(folder, [rows // 10] * 10)
            size = sum(path.stat().st_size for path in folder.glob("*.csv"))
            compare(f"{rows:,} rows, {size / 1e6:.0f} MB", folder, *PLATFORMS)


if __name__ == "__main__":
    main()
