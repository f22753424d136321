"""This checkout beside version 0.1, in alternating turns."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.command import PLATFORMS, ROOT, median_of, run_command, write_platforms
from benchmarks.common import in_turns, public_data, show_ratio, timed
from tests.isolation import keep_ray_on_loopback
from tests.release import unpack_release
from tests.support import first_releases_numbers

NO_WORSE = "0.91x"
PEER_SCRIPT = """
import sys, pandas
from fairscope.nlp import CPFEProtocol
data = {}
for name, frame in zip("ab", map(pandas.read_csv, sys.argv[1:])):
    data[name] = {"y_true": frame.label.values, "probs": frame.filter(like="prob_").values}
print(CPFEProtocol(data, "a", 4).run().significance["b"]["z"])
"""
# Runs in either tree, and times the work that each line of its input names.
WORKER = """
import json, sys, cpfe_ray
from benchmarks import model
from benchmarks.common import MODEL, public_data, read_rows, study, timed
rows = [row for path in sorted(public_data().glob("sentiment/*.csv")) for row in read_rows(path)]
texts = [row["text"] for row in rows]
scorer = (getattr(model, "Started", None) or model.Scorer)(model.read_card(MODEL))
sides = [values for platform in study().values() for values in platform.values()]
targets = dict.fromkeys(range(len(texts[::40])), 1)
works = {
    "bootstrap": (lambda: cpfe_ray.bootstrap_macro_auc_test(*sides, random_state=0)["se"], 25),
    "inference": (lambda: scorer.score(texts[::16]).logits.tolist(), 1),
    "saliency": (lambda: scorer.score(texts[::40], targets).saliency[0].mean, 1),
}
for line in sys.stdin:
    print(json.dumps(timed(*works[line.strip()])), flush=True)
"""


def small_command(folder: Path, trees: list[Path]) -> None:
    a, b = (public_data() / "study" / "bert" / f"{name}.csv" for name in ("reddit", "twitter"))
    command = partial(run_command, folder, f"reference={a}", f"platform={b}")
    ours, theirs = map(
        median_of, in_turns({t: partial(command, tree=t) for t in trees}, 5).values()
    )
    show_ratio("the default command, beside the release", ours, theirs, "3x")
    peer, z = timed(lambda: subprocess.check_output([sys.executable, "-c", PEER_SCRIPT, a, b]), 3)
    np.testing.assert_allclose(command().report.significance["twitter"]["z"], float(z), rtol=0.06)
    show_ratio("the default command, beside a fairscope script", ours, peer, "10x")


def kernels(folder: Path, trees: list[Path]) -> None:
    def ask(worker: subprocess.Popen, work: str) -> list:
        print(work, file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"CPFE_TEST_DATA": str(public_data())}
    start = partial(subprocess.Popen, [sys.executable, "-c", WORKER], env=environment, **pipes)
    with ExitStack() as stack:
        workers = [stack.enter_context(start(cwd=tree)) for tree in trees]
        for work in ("bootstrap", "inference", "saliency"):
            ours, theirs = in_turns({w: partial(ask, w, work) for w in workers}, 8).values()
            np.testing.assert_allclose(ours[0][1], theirs[0][1], rtol=1e-3, atol=1e-5)
            warm = (np.median([seconds for seconds, _ in side[1:]]) for side in (ours, theirs))
            show_ratio(f"{work}, beside the release", *warm, NO_WORSE)


def ten_million_rows(folder: Path, trees: list[Path]) -> None:
    write_platforms(folder, [1_000_000] * 10)
    results = []

    def run(tree: Path):
        measured = run_command(folder, *PLATFORMS, tree=tree)
        results.append(first_releases_numbers(measured.report))
        return measured

    ours, theirs = in_turns({tree: partial(run, tree) for tree in trees}, 3).values()
    assert all(result == results[0] for result in results)
    show_ratio("ten million rows, beside the release", median_of(ours), median_of(theirs), NO_WORSE)
    here, there = (median_of(runs, "driver_mb") for runs in (ours, theirs))
    print(f"its driver: {here:.0f} MB beside {there:.0f} MB = {here / there:.2f}x (target 1.1x)")


def main() -> None:
    keep_ray_on_loopback()
    with tempfile.TemporaryDirectory() as place:
        release = unpack_release(place)
        if release is None:
            raise SystemExit("This benchmark needs a clone with its history.")
        for benchmark in (small_command, kernels, ten_million_rows):
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder), [ROOT, release])


if __name__ == "__main__":
    main()
