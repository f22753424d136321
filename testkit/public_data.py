"""Finds and reads the public data. It imports only NumPy, so it can go to a GPU machine."""

import csv
import os
from pathlib import Path

import numpy as np


def public_data() -> Path:
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    return Path(os.environ.get("CPFE_TEST_DATA", default))


def read_rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        raise SystemExit(
            f"{path} is missing. Set CPFE_TEST_DATA; see docs/reference/development.md."
        )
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
