"""Two platforms without labels, and a first round of labels for them."""

import pandas as pd
import pytest

from testkit.support import (
    score_frame,
    simulate,
)
from tests.steps.labelling import RUN, TEXTS, filled, latest


@pytest.fixture
def truth(tmp_path):
    """Writes a.csv and b.csv without labels, and returns their rows with the true labels."""
    frames = {}
    for seed, name in enumerate("ab"):
        frame = score_frame(simulate(3000, 3, 1.5, seed, mix=(0.7, 0.2, 0.1)))
        frame["key"] = [f"{row:05}" for row in range(3000)]
        frame["text"] = [TEXTS[row % 8] if row % 8 < 7 else f"text {row}" for row in range(3000)]
        frame.drop(columns="label").to_csv(tmp_path / f"{name}.csv", index=False)
        frames[name] = frame.set_index("key")
    return pd.concat(frames)


@pytest.fixture
def sheet(cli, truth, tmp_path):
    outcome = cli(*RUN, "to_label=120")
    assert outcome.code == 0, outcome.text
    return filled(latest(tmp_path), truth)
