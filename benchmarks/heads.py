"""Auditing all six heads of a multi-label transformer, beside auditing one.

It times the whole command on the demo's 1,240 texts, with random labels and without attribution.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.command import ROOT, median_of, run_command
from benchmarks.common import in_turns
from testkit.isolation import keep_ray_on_loopback

MODEL = "unitary/toxic-bert"
HEADS = np.array(["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"])


def audit(folder: Path, cluster: str, head: str, runs: int):
    shutil.rmtree(folder / "reports", ignore_errors=True)  # with the cache
    how = f"model={MODEL}", f"head={head}", f"cluster={cluster}", "attribution.enabled=false"
    measured = run_command(folder, "reference=films.jsonl", "platform=*.jsonl", *how)
    assert len(list(folder.glob("reports/runs/*/manifest.json"))) == runs
    return measured


def main() -> None:
    keep_ray_on_loopback()
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        for file in sorted((ROOT / "cpfe_ray/demo/texts").glob("*.csv")):
            texts = pd.read_csv(file)[["text"]]
            texts["label"] = [HEADS[rng.random(6) < 0.2].tolist() for _ in texts.index]
            texts.to_json(folder / f"{file.stem}.jsonl", orient="records", lines=True)
        for cluster in ("in_process", "embedded"):
            contenders = {
                "one": partial(audit, folder, cluster, "toxic", 1),
                "six": partial(audit, folder, cluster, "*", 6),
            }
            one, six = map(median_of, in_turns(contenders, 3).values())
            print(
                f"{cluster}: six heads {six:.1f} s, one {one:.1f} s = {six / one:.2f}x "
                "(target at most 1.3x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
