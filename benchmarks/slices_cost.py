"""What slices and the search for weak spots add to a run's time and to the driver's memory.

Run as `python -m benchmarks.slices_cost`, or name parts: added, growth, memory. One platform has
nearly all the rows, which is the worst case, as its slices are summarised in one task.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.command import PLATFORMS, median_of, run_command
from benchmarks.common import in_turns
from simulations.slices import scored, uneven_slices
from simulations.weak_spots import real_texts
from testkit.isolation import keep_ray_on_loopback

COUNTS = 10, 50, 100, 500
WEAK_WORDS = "not", "but", "no", "would", "only"


def write_platforms(folder: Path, rows: int) -> None:
    """Each text joins two halves of real ones and a number. Five words go with errors."""
    words = [text.split() for text in real_texts()[0]]
    for index, size in enumerate((5000, rows)):
        rng = np.random.default_rng(index)
        first, second = rng.integers(len(words), size=(2, size)).tolist()
        parts = [words[a][:8] + words[b][8:] for a, b in zip(first, second, strict=True)]
        is_hard = np.array([not set(each).isdisjoint(WEAK_WORDS) for each in parts])
        side = scored(rng.integers(2, size=size), rng.random(size) > 0.08 + 0.2 * is_hard, rng)
        table = {
            "text": [f"{' '.join(each)} {number}" for number, each in enumerate(parts)],
            "label": side["y_true"],
            "prob": side["probs"].astype(np.float32),
            "block": rng.integers(size // 10, size=size),
            **{f"s{count}": uneven_slices(rng, count, size) for count in COUNTS},
        }
        pyarrow.csv.write_csv(pa.table(table), folder / f"p{index}.csv")


def seconds(folder: Path, common: list[str], **variants: list[str]) -> dict[str, float]:
    contenders = {
        name: partial(run_command, folder, *PLATFORMS, *common, *own)
        for name, own in variants.items()
    }
    return {name: median_of(runs) for name, runs in in_turns(contenders, 3).items()}


def added(folder: Path) -> None:
    write_platforms(folder, 1_000_000)
    for common in ([], ["columns.group=block"], ["cluster=embedded"]):
        found = seconds(folder, common, bare=["weak_spots=false"], both=["slices=[s100]"])
        share = found["both"] / found["bare"] - 1
        print(f"{common}: {found['bare']:.1f} s, and {found['both']:.1f} s with 100 slices "
              f"and the search: {share:+.0%} (target +50%)", flush=True)  # fmt: skip
    assert set(WEAK_WORDS) <= set(run_command(folder, *PLATFORMS).report.weak_spots().value)


def growth(folder: Path) -> None:
    write_platforms(folder, 1_000_000)
    variants = {f"{count} slices": [f"slices=[s{count}]"] for count in COUNTS}
    found = seconds(folder, ["weak_spots=false"], none=[], **variants)
    print(", ".join(f"{name}: {each:.1f} s" for name, each in found.items()), flush=True)


def memory(folder: Path) -> None:
    for rows in (250_000, 1_000_000, 4_000_000):
        write_platforms(folder, rows)
        run = run_command(folder, *PLATFORMS, "slices=[s100]", "cluster=embedded")
        print(f"{rows:,} rows: the driver {run.driver_mb:.0f} MB, a worker {run.worker_mb:.0f} MB")


if __name__ == "__main__":
    keep_ray_on_loopback()
    for part in sys.argv[1:] or ("added", "growth", "memory"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
