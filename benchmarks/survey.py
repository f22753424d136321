"""What each feature costs through the command, `audit` and `CPFEProtocol`, on two sizes of input.

Run as `python -m benchmarks.survey`, or name some features. It prints a Markdown table of seconds.

There are four platforms of simulated scores for four classes, unless a feature says otherwise, and
ROWS counts them together. The command reads CSV files and stores its report, `audit` takes data
frames, and `CPFEProtocol` takes arrays.
"""

import io
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.command import PLATFORMS, Measured, run_command
from benchmarks.common import median_seconds, narrow_model
from cpfe_ray import CPFEProtocol, CPFEReport, audit
from simulations.slices import uneven_slices
from simulations.weak_spots import real_texts
from testkit.isolation import keep_ray_on_loopback

ROWS, TURNS = (4_000, 200_000), 3
HEADS = "toxic", "threat", "insult", "obscene"

Change = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def scores_of(rows: pd.DataFrame) -> np.ndarray:
    return rows.filter(like="logit_").to_numpy()


def with_design(rows, rng):
    return rows.assign(
        w=rng.uniform(1, 5, len(rows)), g=rng.integers(len(rows) // 10, size=len(rows))
    )


def with_slices(count, rows, rng):
    return rows.assign(segment=uneven_slices(rng, count, len(rows)))


def with_texts(rows, rng):
    """Each text joins the halves of two real ones."""
    words = [text.split() for text in real_texts()[0]]
    pairs = rng.integers(len(words), size=(len(rows), 2)).tolist()
    return rows.assign(text=[" ".join(words[a][:7] + words[b][5:]) for a, b in pairs])


def only_texts(rows, rng):
    return with_texts(rows[["label"]], rng)


def mostly_unlabelled(rows, rng):
    return rows.assign(label=rows.label.astype("Int64").where(rng.random(len(rows)) < 0.2))


def only_answers(rows, rng):
    return rows[["label"]].assign(prediction=scores_of(rows).argmax(axis=1))


def as_heads(rows, rng):
    truth = rng.random((len(rows), len(HEADS))) < 0.2
    logits = (4 * truth - 3 + 2 * rng.normal(size=truth.shape)).round(3)
    return pd.DataFrame(
        np.column_stack([truth, logits]), columns=[*HEADS, *(f"logit_{h}" for h in HEADS)]
    ).astype(dict.fromkeys(HEADS, int))


@dataclass(frozen=True)
class Feature:
    change: Change = lambda rows, _: rows
    settings: dict[str, Any] = field(default_factory=dict)
    classes: int = 4
    platforms: int = 4
    has_arrays: bool = True  # whether CPFEProtocol has the feature
    is_monitored: bool = False  # then only the reference has labels


FEATURES = {
    "Scores of four classes": Feature(),
    "50 platforms": Feature(platforms=50),
    "Weights and groups": Feature(with_design, {"columns": {"weight": "w", "group": "g"}}),
    "A fifth labelled": Feature(mostly_unlabelled, {"unlabelled": True}),
    "Rows to label": Feature(
        mostly_unlabelled, {"unlabelled": True, "to_label": 500}, has_arrays=False
    ),
    "Monitoring": Feature(settings={"unlabelled": True}, is_monitored=True),
    "A baseline": Feature(settings={"baseline": "old"}),
    "A certified threshold": Feature(settings={"positive": "1", "fpr_max": 0.05}, classes=2),
    "100 slices": Feature(partial(with_slices, 100), {"slices": ["segment"]}),
    "Weak spots and examples": Feature(with_texts, {"examples": 5}, has_arrays=False),
    "100 classes": Feature(classes=100),
    "100 classes, with a fallback": Feature(
        settings={"fallback": "other", "threshold": 0.3}, classes=100
    ),
    "100 classes, with 500 slices": Feature(
        partial(with_slices, 500), {"slices": ["segment"]}, classes=100
    ),
    "100 classes, answers alone": Feature(only_answers, classes=100),
    "Four heads": Feature(as_heads, {"head": "*"}, has_arrays=False),
    "A narrow transformer": Feature(only_texts, {"model": "narrow"}, classes=2, has_arrays=False),
}


def tables_of(feature: Feature, n_rows: int, seed: int) -> dict[str, pd.DataFrame]:
    tables, size, k = {}, n_rows // feature.platforms, feature.classes
    for index in range(feature.platforms):
        rng = np.random.default_rng(index)
        labels, evidence = rng.permutation(size) % k, rng.normal(size=(size, k))
        evidence += 0.2 * np.random.default_rng([seed, index]).normal(size=(size, k))
        skill = 1.5 + np.log10(k)
        evidence[np.arange(size), labels] += skill
        rows = pd.DataFrame((skill * evidence).round(3)).add_prefix("logit_")
        rows = feature.change(rows.assign(label=labels), rng)
        is_unlabelled = feature.is_monitored and index > 0
        tables[f"p{index}"] = rows.drop(columns="label") if is_unlabelled else rows
    return tables


def arrays_of(rows: pd.DataFrame) -> dict[str, Any]:
    """Return a table as CPFEProtocol takes it."""
    if "label" not in rows:
        return {"unlabelled": scores_of(rows)}
    pool, rows = rows[rows.label.isna()], rows[rows.label.notna()]
    keys = {"label": "y_true", "prediction": "y_pred", "w": "sample_weight", "g": "groups"}
    found = {key: rows[column].to_numpy() for column, key in keys.items() if column in rows}
    found |= {} if "prediction" in rows else {"logits": scores_of(rows)}
    found |= {"slices": {"segment": rows.segment.to_numpy()}} if "segment" in rows else {}
    return found | ({"unlabelled": scores_of(pool)} if len(pool) else {})


def overrides(settings: dict[str, Any], section: str = "") -> list[str]:
    return [
        line
        for key, value in settings.items()
        for line in (
            overrides(value, f"{key}.")
            if isinstance(value, dict)
            else [f"{section}{key}={json.dumps(value)}"]
        )
    ]


def interfaces(feature: Feature, n_rows: int, folder: Path) -> dict[str, Callable[[], Any]]:
    """Return, for each interface with the feature, a function that runs the audit."""
    tables, settings = tables_of(feature, n_rows, 1), dict(feature.settings)
    for name, rows in tables.items():
        pyarrow.csv.write_csv(pa.table(rows), folder / f"{name}.csv")
    if "model" in settings:
        settings["model"] = narrow_model(folder / "model")
    if "baseline" in settings:
        settings["baseline"] = str(audit(tables_of(feature, n_rows, 2), "p0").save(folder / "old"))
    output = folder / "reports"

    def command() -> Measured:
        shutil.rmtree(output, ignore_errors=True)  # with the cache
        return run_command(folder, *PLATFORMS, *overrides(settings))

    def frames() -> CPFEReport:
        stored = {"output": tempfile.mkdtemp(dir=folder)} if "to_label" in settings else {}
        report = audit(tables, "p0", **settings, **stored)
        return report[HEADS[-1]] if "head" in settings else report

    if not feature.has_arrays:
        return {"command": command, "audit": frames}
    arrays = {name: arrays_of(rows) for name, rows in tables.items()}
    own = {key: value for key, value in settings.items() if key not in ("columns", "unlabelled")}
    own |= {"baseline": CPFEReport.load(own["baseline"])} if "baseline" in own else {}
    protocol = partial(CPFEProtocol, arrays, "p0", **own)
    return {"command": command, "audit": frames, "protocol": lambda: protocol().run()}


def measure(feature: Feature, n_rows: int) -> list[str]:
    latest, unseen = {}, io.StringIO()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(unseen), redirect_stderr(unseen):
        contenders = {
            name: lambda name=name, run=run: latest.update({name: run()})
            for name, run in interfaces(feature, n_rows, Path(folder)).items()
        }
        seconds = median_seconds(contenders, TURNS)
        latest["command"] = latest["command"].report  # opening it is no part of the time
    accuracies = [report.performance["p0"]["accuracy"] for report in latest.values()]
    np.testing.assert_allclose(accuracies, accuracies[0])
    return [f"{seconds[n]:.1f}" if n in seconds else "" for n in ("command", "audit", "protocol")]


def main(names: list[str]) -> None:
    keep_ray_on_loopback()
    for name in names or FEATURES:
        cells = [cell for n_rows in ROWS for cell in measure(FEATURES[name], n_rows)]
        print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
