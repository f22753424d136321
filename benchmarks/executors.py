"""Where Ray begins to pay: the whole command in one process and on embedded Ray."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.command import PLATFORMS, median_of, run_command, write_platforms
from benchmarks.common import in_turns
from testkit.isolation import keep_ray_on_loopback

EXECUTORS = ("in_process", "embedded")


def main() -> None:
    keep_ray_on_loopback()
    for rows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_platforms(folder, [rows // 10] * 10)
            size = sum(path.stat().st_size for path in folder.iterdir())
            commands = {
                e: partial(run_command, folder, *PLATFORMS, f"cluster={e}") for e in EXECUTORS
            }
            figures = (
                f"{executor} {median_of(runs):.1f} s, driver {median_of(runs, 'driver_mb'):.0f} MB"
                for executor, runs in in_turns(commands, 3).items()
            )
            print(f"{rows:,} rows, {size / 1e6:.0f} MB: {'; '.join(figures)}")


if __name__ == "__main__":
    main()
