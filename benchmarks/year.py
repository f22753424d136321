"""The index after a simulated year of nightly runs on 20 platforms.

The reference changes twice, and on one platform the model gets worse. Run as
`python -m benchmarks.year [FOLDER]`, with a folder to keep the index and look at it.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from benchmarks.common import timed
from cpfe_ray import CPFEProtocol
from cpfe_ray.report import index
from cpfe_ray.runs import manifest
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location
from testkit.populations import Population, taken

DAYS, ROWS, MIX = 365, 1000, (0.5, 0.3, 0.2)
NEW_REFERENCES, WORSE_FROM, VICTIM = (110, 250), 205, "site 13"
RENEWED = (1000, 100, 0)  # rows a night: a fresh sample, a rolling window, a fixed test set


def night(day: int) -> dict:
    edition = sum(day >= each for each in NEW_REFERENCES)
    data = {"reference": Population(MIX, 2.0).draw(2 * ROWS, [0, edition])}
    for number in range(1, 21):
        name, start = f"site {number:02}", day * RENEWED[number % 3]
        is_worse = name == VICTIM and day >= WORSE_FROM
        skill = 2.1 - number / 40
        model = Population(MIX, skill - 0.45, 1.8) if is_worse else Population(MIX, skill)
        blocks = [model.draw(ROWS, [number, start // ROWS + each]) for each in (0, 1)]
        both = {key: np.concatenate([each[key] for each in blocks]) for key in blocks[0]}
        data[name] = taken(both, start % ROWS + np.arange(ROWS))
    report = CPFEProtocol(data, "reference", n_boot=64, name="production").run()
    return manifest.for_manifest(report._document)


def main(folder: Path) -> None:
    output = Location.parse(folder)
    with ProcessPoolExecutor() as pool:
        for day, headline in enumerate(pool.map(night, range(DAYS))):
            run_id = f"{date(2026, 1, 1) + timedelta(day):%Y%m%d}T020000.000000Z-000000"
            runs.finish_run(output / "runs" / run_id, {}, headline)
    seconds, _ = timed(lambda: index.refresh_index(output), 3)
    size = (folder / "index.html").stat().st_size
    print(f"index.html: {size / 1e6:.2f} MB (target 5), written in {seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
