"""What the benchmarks share. It imports nothing beyond NumPy, so it can go to a GPU machine."""

import csv
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def public_data() -> Path:
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    return Path(os.environ.get("CPFE_TEST_DATA", default))


def read_rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        raise SystemExit(f"{path} is missing. Set CPFE_TEST_DATA; see docs/development.md.")
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def study(model: str = "bert") -> dict[str, dict[str, np.ndarray]]:
    platforms = {}
    for name in ("reddit", "twitter"):
        rows = read_rows(public_data() / "study" / model / f"{name}.csv")
        probs = [[float(v) for key, v in row.items() if key.startswith("prob_")] for row in rows]
        labels = [int(row["label"]) for row in rows]
        platforms[name] = {"y_true": np.array(labels), "probs": np.array(probs)}
    return platforms


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median wall time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def in_turns(contenders: dict[Any, Callable[[], Any]], turns: int) -> dict[Any, list[Any]]:
    """Each one's results. They alternate, so that a machine's drifting speed slows all alike."""
    results = [[work() for work in contenders.values()] for _ in range(turns)]
    return dict(zip(contenders, map(list, zip(*results, strict=True)), strict=True))


def median_seconds(contenders: dict[Any, Callable[[], Any]], turns: int) -> dict[Any, float]:
    timers = {name: lambda work=work: timed(work)[0] for name, work in contenders.items()}
    return {name: float(np.median(times)) for name, times in in_turns(timers, turns).items()}


def show_ratio(work: str, ours: float, theirs: float, target: str) -> None:
    print(f"{work}: {ours:.3f} s beside {theirs:.3f} s = {theirs / ours:.2f}x (target {target})")
