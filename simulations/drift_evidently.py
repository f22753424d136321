"""Prints how often Evidently's default test finds drift in each case. `simulations.drift` runs it.

Evidently needs an older pandas than this project has, so `make evidently` gives it its own Python.
"""

import json
import os

os.environ["DO_NOT_TRACK"] = "1"

import numpy as np
import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.presets import DataDriftPreset

from simulations.drift_nights import CASES

COLUMNS = DataDefinition(numerical_columns=["score"], categorical_columns=["flag"])


def has_drifted(before: np.ndarray, now: np.ndarray) -> bool:
    """The preset's verdict on the whole data set: whether half its columns drifted."""
    frames = (pd.DataFrame({"score": each, "flag": 1 * (each > 0.5)}) for each in (now, before))
    result = Report([DataDriftPreset()]).run(*(Dataset.from_pandas(f, COLUMNS) for f in frames))
    return result.dict()["metrics"][0]["value"]["share"] >= 0.5


if __name__ == "__main__":
    rates = [np.mean([has_drifted(*c.nights(trial)) for trial in range(c.trials)]) for c in CASES]
    print(json.dumps(rates))
