"""The command with its default settings on many texts: its time beside a plain script's, and the
share of that time in which the GPU works.

Without a GPU it runs at a small size, only to show that it works. An argument names DistilBERT's
folder.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import show_ratio
from benchmarks.model import MODEL, ON_GPU, load_texts
from testkit.isolation import keep_ray_on_loopback

LABELLED, UNLABELLED = (1_000_000, 8_000_000) if ON_GPU else (400, 800)
PLATFORMS, FILES = (10, 100) if ON_GPU else (2, 4)
RUNS = 3 if ON_GPU else 1
ON_RAY = () if ON_GPU else ("cluster=embedded",)  # as the default is, at full size
SAMPLE_SECONDS = 0.1


def write_files(folder: Path, count: int, labels_only_for: int | None = None) -> None:
    """Write short texts, made distinct by a number. All have labels, or else so many of p0's."""
    texts, labels = load_texts()
    drawn = np.random.default_rng(0).integers(len(texts), size=count)
    rows = pd.DataFrame({"text": pd.array(texts, "str")[drawn], "label": labels[drawn]})
    rows["text"] += " " + rows.index.astype("str")
    if labels_only_for:
        rows["label"] = rows["label"][::PLATFORMS][:labels_only_for].astype("Int8")
    for index in range(FILES):
        path = folder / f"p{index % PLATFORMS}" / f"{index}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        rows[index::FILES].to_csv(path, index=False)


@contextmanager
def gpu_samples() -> Iterator[list[float]]:
    """Yield a list, which is filled afterwards with the GPU's load at every moment."""
    samples: list[float] = []
    if not ON_GPU:
        yield samples
        return
    query = "nvidia-smi -i 0 --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms"
    command = [*query.split(), str(int(1000 * SAMPLE_SECONDS))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield samples
        finally:
            watcher.terminate()
        samples += [int(line) / 100 for line in watcher.stdout]


def run_timed(*command: str) -> tuple[float, float]:
    """Return a Python program's seconds, and the share of them in which the GPU worked."""
    with gpu_samples() as samples:
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
        seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stdout + done.stderr
    return seconds, np.mean(samples or [0])


def audit(folder: Path, *settings: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as output:  # so the cache is empty
        places = f"reference={folder}/p0", f"platform={folder}/p*", f"output={output}"
        return run_timed("-m", "cpfe_ray.run", f"model={MODEL}", *places, *ON_RAY, *settings)


def beside_plain_script(folder: Path) -> None:
    write_files(folder, LABELLED)
    ours = np.median([audit(folder)[0] for _ in range(RUNS)])
    script = "-m", "benchmarks.plain_script", MODEL, str(folder)
    theirs = np.median([run_timed(*script)[0] for _ in range(RUNS)])
    show_ratio(f"{LABELLED:,} labelled texts beside a plain script", ours, theirs, "2.5x")


def busy_share(folder: Path) -> None:
    write_files(folder, UNLABELLED, labels_only_for=5000)
    seconds, share = np.median([audit(folder, "unlabelled=true") for _ in range(RUNS)], axis=0)
    print(
        f"{UNLABELLED:,} unlabelled texts: {seconds:.0f} s, and the GPU works for {share:.0%} of "
        "that (target 70%)"
    )


def main() -> None:
    keep_ray_on_loopback()
    for benchmark in (beside_plain_script, busy_share):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(folder))


if __name__ == "__main__":
    main()
