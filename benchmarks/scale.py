"""The whole command as rows, platforms, classes and file size grow."""

import csv
import io
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from sklearn.metrics import roc_auc_score

from benchmarks.command import PLATFORMS, median_of, peak_mb, run_command, write_platforms
from benchmarks.common import in_turns
from cpfe_ray import CPFEReport, job
from cpfe_ray.cluster.memory import summary_memory
from cpfe_ray.config import FileOptions, JobConfig
from cpfe_ray.data.discover.sources import Source
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.reading import Part, Piece, read_piece
from cpfe_ray.storage.location import Location
from testkit.isolation import keep_ray_on_loopback
from testkit.support import text_frame, work
from testkit.word_models import ExplainedWords


def many_platforms(folder: Path) -> None:
    sizes = {"many": [5_000] * 200, "few": [500_000] * 2}
    for name, each in sizes.items():
        write_platforms(folder / name, each)
    runs = in_turns({name: partial(run_command, folder / name, *PLATFORMS) for name in sizes}, 3)
    many, few = map(median_of, runs.values())
    print(f"200 platforms: {many:.1f} s beside {few:.1f} s for 2 = {many / few:.2f}x (target 2x)")


def kept_rows(folder: Path) -> None:
    for name, rows in (("small", 1_000_000), ("large", 10_000_000)):
        write_platforms(folder / name, [rows // 10] * 10)
    on_ray = *PLATFORMS, "cluster=embedded"
    small = run_command(folder / "small", *on_ray)
    large = partial(run_command, folder / "large", *on_ray)
    runs = in_turns({rows: partial(large, f"rows={rows}") for rows in ("false", "true")}, 3)
    without, kept = map(median_of, runs.values())
    report = runs["true"][-1].report
    frame = report.rows()
    for name, right in (frame.label == frame.predicted).groupby(frame.platform).mean().items():
        np.testing.assert_allclose(right, report.performance[name]["accuracy"])
    memory = [median_of(each, "driver_mb") for each in runs.values()]
    print(
        f"ten million rows kept: {kept:.1f} s beside {without:.1f} s = {kept / without:.2f}x the "
        f"time (target 1.2x); the driver takes {memory[1]:.0f} MB beside {memory[0]:.0f} MB, and "
        f"{small.driver_mb:.0f} MB for one million"
    )


def dataset(folder: Path) -> None:
    (folder / "suite").mkdir()
    (folder / "suite/own.yaml").write_text(
        "reference: a\nplatforms: {a: p0.csv, b: {dataset: 'own:rows'}}"
    )
    (folder / "own.py").write_text(
        f"import ray.data\nrows = lambda: ray.data.read_csv('{folder}/p1.csv')"
    )
    for rows in (100_000, 1_000_000, 10_000_000):
        write_platforms(folder, [10_000, rows])
        run = run_command(folder, "--config-dir", ".", "suite=own", "n_boot=64")
        assert run.report.performance["b"]["n"] == rows
        print(f"a Dataset of {rows:,} rows: the driver takes {run.driver_mb:.0f} MB")


def unlabelled_rows(folder: Path) -> None:
    (folder / "suite").mkdir()
    (folder / "suite/own.yaml").write_text(
        "reference: a\nplatforms: {a: p0.csv, b: {path: p1.csv, unlabelled: p2.csv}}"
    )
    for rows in (1_000_000, 10_000_000):
        write_platforms(folder, [2000, 2000, rows])
        for more in ((), ("to_label=600",)):
            command = "--config-dir", ".", "suite=own", "cluster=embedded", *more
            runs = [run_command(folder, *command) for _ in range(3)]
            assert runs[-1].report.to_dict()["platforms"][1]["sampling"]["unlabelled"] == rows
            print(
                f"{rows:,} unlabelled rows{''.join(f', {each}' for each in more)}: "
                f"{median_of(runs):.0f} s; the driver takes {median_of(runs, 'driver_mb'):.0f} MB, "
                f"and the largest worker {median_of(runs, 'worker_mb'):.0f} MB"
            )


def worker_memory(folder: Path, rows: int, classes: int) -> None:
    side = write_platforms(folder, [10_000, rows], classes, "logit")
    run = run_command(folder, *PLATFORMS, "cluster=embedded")
    expected = roc_auc_score(side["y_true"] == 0, side["probs"][:, 0])
    np.testing.assert_allclose(run.report.performance["p1"]["class_auc"][0], expected, 1e-5)
    print(
        f"{rows:,} rows x {classes} classes: largest worker {run.worker_mb:,.0f} MB of "
        f"{summary_memory(rows, classes) / 1e6:,.0f} MB declared"
    )


def rolling_window(folder: Path) -> None:
    """The count depends on the texts alone, so a model of word weights serves."""
    text_frame(50).to_csv(folder / "a.csv")
    places = {"reference": f"{folder}/a.csv", "platform": f"{folder}/b.csv", "output": str(folder)}
    config = JobConfig.checked(places | {"n_boot": 64, "cluster": {"mode": "in_process"}})
    shares = []
    for seed in range(1, 6):
        texts = text_frame(110_000, seed, words_each=36)
        for window in (texts[:100_000], texts[10_000:]):
            window.to_csv(folder / "b.csv")
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                job.run(config, ExplainedWords())
        shares.append(work(CPFEReport.load(folder))[1] / 100_000)
    print(f"rolled: {np.median(shares):.1%} scored again, worst {max(shares):.1%} (target 25%)")


def large_text_file(megabytes: int) -> None:
    body = 'A line with a "quotation", and a comma.\nThen another line. ' * 16
    rows = megabytes * 10**6 // len(body)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "texts.csv")
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["text", "label"])
            writer.writerows((f"{body}{i}", i % 2) for i in range(rows))
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peak, platform = pool.submit(staged_alone, path).result()
        texts = (text for shard in platform.shards for text in shard.read(["text"])[0].to_pylist())
        assert all(text == f"{body}{i}" for i, text in zip(range(rows), texts, strict=True))
    print(f"{megabytes:,} MB of texts into shards: {peak:,.0f} MB")


def staged_alone(path: Path) -> tuple[float, Part]:
    """What a worker does with a file, in a process whose memory can be told apart."""
    source = Source("texts", Location.parse(path), FileOptions())
    rules = ReadSettings(["0", "1"], has_model=True, slices=[])
    piece = Piece.of_file(source.listing().files[0], source.options)
    parts = read_piece(source, piece, rules, Location.parse(path.parent / "shards"))
    return peak_mb(psutil.Process()), parts[""]


def main() -> None:
    keep_ray_on_loopback()
    for benchmark in (
        rolling_window,
        many_platforms,
        kept_rows,
        dataset,
        unlabelled_rows,
        partial(worker_memory, rows=10_000_000, classes=4),
        partial(worker_memory, rows=200_000, classes=100),
    ):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(folder))
    for megabytes in (100, 1000):
        large_text_file(megabytes)


if __name__ == "__main__":
    main()
