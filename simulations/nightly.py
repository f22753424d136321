"""A simulated year of a job that is its own baseline: do small losses add up unseen, and is an
honest user left alone?

Every night is a real run, stored in one output. Run as `python -m simulations.nightly`, or name
some of its parts.

`decay` and `mix` have 5,000 labelled rows a night. `honest` has five platforms of 4,000 to 20,000
rows, with 600 labels each every fortnight, and deletes runs after 30 days.
"""

import contextlib
import io
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import f1_score

import cpfe_ray
from cpfe_ray import job
from cpfe_ray.config import JobConfig
from testkit.populations import Population

NIGHTS, ROWS, STEP, TRIALS = 365, 5000, 0.002, 20
MODEL = Population((0.5, 0.5), 1.8)  # a macro F1 of 0.90
TRAFFIC = Population((0.9, 0.1), 2.0)


def _table(labels: np.ndarray, probs: np.ndarray, first_id: int) -> pd.DataFrame:
    table = pd.DataFrame(probs).add_prefix("prob_")
    return table.assign(label=labels, key=first_id + np.arange(len(labels)))


def _failures(nights: Iterable[pd.DataFrame]) -> Iterator[bool]:
    """Whether each night's run fails its gate."""
    settings = {"name": "production", "baseline": "production", "gates": ["regression"]}
    reference = None
    # The index decides nothing, and drawing it every night would take most of the time.
    with (
        tempfile.TemporaryDirectory() as output,
        mock.patch("cpfe_ray.steps.publish.refresh_index"),
    ):
        for table in nights:
            # A platform cannot pass if over half of its rows are the reference's, so take fewer.
            reference = table[::4] if reference is None else reference
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                report = cpfe_ray.audit(
                    {"reference": reference, "site": table},
                    "reference",
                    columns={"id": "key"},
                    output=output,
                    n_boot=256,
                    **settings,
                )
            yield any(each["status"] == "fail" for each in report.versus.values())


def _decaying(seed: int, renewed: bool, step: float) -> Iterator[tuple[pd.DataFrame, float]]:
    """Each night's rows, and the macro F1 that the model has lost by then."""
    for night in range(NIGHTS):
        rows = MODEL.draw(ROWS, [seed, night * renewed])
        labels, probs = rows["y_true"], rows["probs"]
        before = f1_score(labels, probs.argmax(axis=1), average="macro")
        right = np.flatnonzero(probs.argmax(axis=1) == labels)
        broken = right[: round(night * step * ROWS)]
        probs[broken] = probs[broken, ::-1]
        lost = before - f1_score(labels, probs.argmax(axis=1), average="macro")
        yield _table(labels, probs, night * ROWS * renewed), lost


def _lost_when_stopped(seed: int, renewed: bool) -> float:
    for_runs, for_losses = itertools.tee(_decaying(seed, renewed, STEP))
    nights = zip(_failures(table for table, _ in for_runs), for_losses, strict=True)
    return next(lost for failed, (_, lost) in nights if failed)


def _unchanged(seed: int, renewed: bool) -> int:
    return sum(_failures(table for table, _ in _decaying(seed, renewed, 0)))


def decay() -> None:
    with ProcessPoolExecutor() as pool:
        for renewed, rows in ((False, "the same rows"), (True, "new rows every night")):
            lost = np.array(list(pool.map(_lost_when_stopped, range(TRIALS), [renewed] * TRIALS)))
            failed = sum(pool.map(_unchanged, range(2), [renewed] * 2))
            print(
                f"{rows}: stopped at a loss of {np.median(lost):.3f} (median of {TRIALS}; at most "
                f"{lost.max():.3f}); unchanged, it fails {failed} of {2 * NIGHTS} nights"
            )


def _wandering(seed: int, k: int, new_rows: int) -> Iterator[pd.DataFrame]:
    """A window of rows whose label mix is a random walk. Neighbouring classes are confused most."""
    rng, drift, window = np.random.default_rng([seed, k]), np.zeros(k), pd.DataFrame()
    for night in range(NIGHTS):
        drift = 0.98 * drift + rng.normal(0, 0.15, k)
        labels = rng.choice(k, new_rows if night else ROWS, p=softmax(drift))
        evidence = 2.5 * labels + rng.normal(size=len(labels))
        probs = softmax(-((evidence[:, None] - 2.5 * np.arange(k)) ** 2) / 2, axis=1)
        window = pd.concat([window, _table(labels, probs, night * ROWS)])[-ROWS:]
        yield window


def _failed_nights(seed: int, k: int, new_rows: int) -> int:
    return sum(_failures(_wandering(seed, k, new_rows)))


def mix() -> None:
    with ProcessPoolExecutor() as pool:
        for k, new_rows in itertools.product((2, 4), (500, ROWS)):
            failed = sum(pool.map(_failed_nights, range(2), [k] * 2, [new_rows] * 2))
            print(
                f"{k} classes, {new_rows:,} new rows a night: {failed} of {2 * NIGHTS} nights fail"
            )


def _honest_night(rng: np.random.Generator, has_labels: bool, has_authors: bool) -> pd.DataFrame:
    """From 4,000 to 20,000 rows, of which 600 may have labels."""
    rows = TRAFFIC.draw(round(4000 * 5 ** rng.random()), rng.integers(2**32))
    table = pd.DataFrame({"prob": rows["probs"][:, 1]})
    if has_authors:  # the busiest writes about 5% of the rows
        table["author"] = rng.zipf(1.05, len(table)) % 5000
    return table.assign(label=pd.Series(rows["y_true"][:600])) if has_labels else table


def _red_nights(seed: int) -> int:
    """Run the recipe of docs/guide/nightly.md on five platforms, keeping 30 days of runs."""
    rng, red = np.random.default_rng(seed), 0
    recipe = {"name": "production", "baseline": "production", "unlabelled": True, "fail_on": "fail"}
    files = {"reference": "reference.parquet", "platform": "day/*", "n_boot": 256}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        rows = TRAFFIC.draw(4000, seed)
        reference = pd.DataFrame({"prob": rows["probs"][:, 1], "label": rows["y_true"]})
        reference.to_parquet(files["reference"])
        Path("day").mkdir()
        for night in range(NIGHTS):
            for site in range(5):
                _honest_night(rng, night % 14 == 3, site > 2).to_parquet(f"day/{site}.parquet")
            red += job.run(JobConfig.checked(recipe | files)) != 0
            for old in sorted(Path("reports/runs").iterdir())[:-30]:
                shutil.rmtree(old)
    return red


def honest() -> None:
    with ProcessPoolExecutor() as pool:
        print(f"unchanged traffic: red on {list(pool.map(_red_nights, range(4)))} nights a year")


if __name__ == "__main__":
    for part in (decay, mix, honest):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
