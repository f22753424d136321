"""Audit a Delta table through `dataset:`. After `pip install deltalake`:

python examples/delta_table.py              writes a table of made-up scores
cpfe-ray --config-dir examples suite=delta  audits it; see suite/delta.yaml
"""

from pathlib import Path

import numpy as np
import pandas as pd
import ray.data
from deltalake import write_deltalake

TABLE = str(Path("reports/delta_table").resolve())


def posts() -> ray.data.Dataset:
    return ray.data.read_delta(TABLE)


def made_up(platform: str, skill: float, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    label = rng.integers(0, 2, 600)
    logit = skill * (rng.normal(size=600) + skill * (label - 0.5))
    return pd.DataFrame({"platform": platform, "post": range(600), "label": label, "logit": logit})


if __name__ == "__main__":
    # The first version's files stay in the folder, but its rows are no longer in the table.
    for seed, forum_skill in enumerate((3.0, 1.0)):
        rows = pd.concat([made_up("reviews", 3.0, seed), made_up("forum", forum_skill, 10 + seed)])
        write_deltalake(TABLE, rows.reset_index(drop=True), mode="overwrite")
