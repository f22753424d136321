"""What a comparison with a baseline adds to the command's time and memory.

Shuffled rows of four classes are matched by id, on Ray. The cases with ten platforms are medians of
three, and the case with all the rows on one platform is a single run.
"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.command import PLATFORMS, median_of, run_command, write_platforms
from benchmarks.common import in_turns
from cpfe_ray import CPFEReport
from cpfe_ray.cluster.memory import matching_memory
from testkit.isolation import keep_ray_on_loopback


def main() -> None:
    keep_ray_on_loopback()
    for sizes in ([100_000] * 10, [1_000_000] * 10, [10_000, 10_000_000]):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_platforms(folder / "old", sizes, ids=True)
            write_platforms(folder / "new", sizes, ids=True, noise=0.3)
            shared = *PLATFORMS, "columns.id=id", "cluster=embedded", f"output={folder}/reports"
            run_command(folder / "old", *shared, "name=old")
            command = partial(run_command, folder / "new", *shared)
            contenders = {"audit": command, "both": partial(command, "baseline=old")}
            runs = in_turns(contenders, 1 if len(sizes) == 2 else 3)
            found = CPFEReport.load(folder / "reports")
            assert all(each["n"] in sizes and each["broken"] for each in found.versus.values())
        audit, both = map(median_of, runs.values())
        driver = [f"{median_of(each, 'driver_mb'):.0f}" for each in runs.values()]
        print(
            f"{sum(sizes):,} rows on {len(sizes)} platforms: the audit {audit:.1f} s, the "
            f"comparison {both - audit:.1f} s more; the driver {' and '.join(driver)} MB; a worker "
            f"{median_of(runs['both'], 'worker_mb'):,.0f} MB of "
            f"{matching_memory(sizes[1], sizes[1], 4) / 1e6:,.0f} declared",
            flush=True,
        )


if __name__ == "__main__":
    main()
