"""How often the search reports a weak spot that is not there, and finds one that is.

Run as `python -m simulations.weak_spots`, or name parts: false_finds, planted. The texts are the
public sentiment data, and the errors are made up.

Each line has 400 trials. False finds are counted at error rates of 3%, 10% and 30%. The planted
word is in 60 texts of one class, and half of those are wrong, against 10% of the others.
"""

import sys
from functools import cache, partial

import numpy as np
import pyarrow as pa
from scipy import special

from cpfe_ray.data.validate.cells import text_hashes
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.weak_spots import TextFeatures, WeakSpot, find_weak_spots
from simulations.slices import scored, uneven_slices
from testkit.populations import shown, trials
from testkit.public_data import public_data, read_rows

DESIGNS = (
    "plain",
    "weights",
    "weights by prediction",
    "500 groups",
    "500 uneven groups",
    "100 groups",
    "30 groups",
)
PLANTED = "zyzzyva"
TOPICS = np.array([f"topic{a}{b}" for a in "abcdefghij" for b in "abcdefghij"])


@cache
def real_texts() -> tuple[list[str], np.ndarray]:
    paths = sorted((public_data() / "sentiment").glob("*.csv"))
    rows = [row for path in paths for row in read_rows(path)]
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    return [row["text"] for row in rows], labels


def search(
    texts: list[str], y: np.ndarray, is_wrong: np.ndarray, **design: np.ndarray
) -> list[WeakSpot]:
    probs = scored(y, ~is_wrong, np.random.default_rng(0))["probs"][:, None]
    rows, column = Predictions.from_scores(y, probs, "probs", **design), pa.array(texts)
    features = TextFeatures()
    features.add(column)
    return find_weak_spots(rows, text_hashes(column), *features.table(), alpha=0.05).found


def trial(
    design: str, error_rate: float, n_planted: int, is_shared: bool, number: int
) -> dict[str, bool]:
    """Errors fall at random, except that half of the planted word's texts are wrong.

    With `is_shared`, 70% to 100% of the variance behind a group's errors is its own, and each group
    has three favourite words out of 100, which it puts in most of its texts.
    """
    rng, (texts, y) = np.random.default_rng([n_planted, number]), real_texts()
    n, noise, columns = len(y), rng.normal(size=len(y)), {}
    if "groups" in design:
        count = int(design.split()[0])
        groups = uneven_slices(rng, count, n) if "uneven" in design else rng.integers(count, size=n)
        columns["groups"] = groups
    if "groups" in design and is_shared:
        shared, favourites = rng.uniform(0.7, 1), rng.integers(100, size=(count, 3))[groups]
        noise = shared**0.5 * rng.normal(size=count)[groups] + (1 - shared) ** 0.5 * noise
        used = np.where(rng.random((n, 3)) < 0.8, TOPICS[favourites], "")
        texts = [" ".join([text, *words]) for text, words in zip(texts, used, strict=True)]
    is_wrong = special.ndtr(noise) < error_rate
    planted = rng.choice(np.flatnonzero(y == 1), n_planted, replace=False)
    is_wrong[planted] = np.arange(n_planted) % 2
    has_word = np.isin(np.arange(n), planted)
    texts = [text + f" {PLANTED}" * bool(has) for text, has in zip(texts, has_word, strict=True)]
    if design == "weights":
        columns["weights"] = rng.lognormal(0, 0.7, n)
    if design == "weights by prediction":
        columns["weights"] = np.where((y == 1) != is_wrong, 1.0, 10.0)
    found = [spot.feature.value for spot in search(texts, y, is_wrong, **columns)]
    return {
        "a false find": any(value != PLANTED for value in found),
        "the planted word is first": found[:1] == [PLANTED],
    }


def false_finds() -> None:
    for design in DESIGNS:
        for error_rate in (0.03, 0.1, 0.3):
            found = trials(partial(trial, design, error_rate, 0, True), 400)
            print(f"{design}, {error_rate:.0%} wrong: {shown(found, ['a false find'])}", flush=True)


def planted() -> None:
    for design in DESIGNS:
        found = trials(partial(trial, design, 0.1, 60, False), 400)
        print(f"{design}: {shown(found)}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("false_finds", "planted"):
        globals()[part]()
