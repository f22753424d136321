"""How often is ordinary data refused as doubtful? Run as `python -m simulations.honest`.

Each platform has 50 to 5,000 rows and 2 to 10 classes, a weak or a strong model, and one of the
forms of scores.
"""

import contextlib
import io
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import cpfe_ray
from testkit.populations import Population

PLATFORMS = 1000


def table(rows: dict, form: str) -> pd.DataFrame:
    """The rows as a user might export them, with the model's own predictions beside them."""
    probs, k = rows["probs"], rows["probs"].shape[1]
    logits = np.log(np.maximum(probs, 1e-300))
    columns = {
        "prob_": {f"prob_{index}": probs[:, index] for index in range(k)},
        "logit_": {f"logit_{index}": logits[:, index] for index in range(k)},
        "probs": {"probs": list(probs)},
        "prob": {"prob": probs[:, 1]},
        "logit": {"logit": logits[:, 1] - logits[:, 0]},
    }[form]
    return pd.DataFrame({"label": rows["y_true"], "predicted": probs.argmax(axis=1), **columns})


def doubts(seed: int) -> list[str]:
    """The kinds for which one random platform, or its reference, would need as_given."""
    rng = np.random.default_rng(seed)
    k = int(rng.integers(2, 11))
    form = rng.choice(["prob_", "logit_", "probs", *["prob", "logit"] * (k == 2)])
    mix = rng.dirichlet(np.full(k, rng.choice([2, 20])))
    skill, sharpness = rng.uniform(0.3, 3), rng.choice([0.5, 1, 3])
    sides = {
        "reference": Population(tuple(mix), skill + 0.3, sharpness).draw(2000, [seed, 0]),
        "platform": Population(tuple(mix), skill, sharpness).draw(
            round(50 * 100 ** rng.random()), [seed, 1]
        ),
    }
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            report = cpfe_ray.audit(
                {n: table(rows, form) for n, rows in sides.items()}, "reference", n_boot=2
            )
        except cpfe_ray.InputError as error:
            return sorted(set(re.findall(r"as_given=\[(\w+)\]", str(error)))) or [str(error)]
    return [kind for each in report.to_dict()["platforms"] for kind in each["doubts"]]


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(doubts, range(PLATFORMS), chunksize=25))
    kinds = Counter(kind for each in found for kind in each)
    print(f"{sum(map(bool, found))} of {PLATFORMS:,} honest platforms need as_given: {dict(kinds)}")
