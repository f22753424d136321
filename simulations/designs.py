"""A seeded simulation of verdicts on samples with groups, weights and unlabelled rows.

Run as `python -m simulations.designs`, or name some of its parts.

Each line has 2,000 trials. `groups` and `weights` draw from synthetic populations, and are also
judged with the design ignored. `unlabelled` draws from the study's BERT scores, with 2,000 labels a
side on Twitter or 4,000 on Reddit, and 200,000 unlabelled rows. `gain` has 400 trials.
"""

import sys
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from testkit.populations import (
    Platform,
    Population,
    covered,
    estimates,
    result,
    shown,
    taken,
    trials,
    truth_of,
)
from testkit.public_data import public_data, study

TRIALS = 2000
UNLABELLED = 200_000
REFERENCE, SHIFTED = Population((0.5, 0.3, 0.2), 1.5), Population((0.3, 0.3, 0.4), 1.0, 3)
RARE = Population((0.9, 0.1), 1.5)
GROUPINGS = {
    "200 x 10": [10] * 200,
    "40 x 50": [50] * 40,
    "100 of 1 to 158 rows": np.ceil(12 * np.exp(ndtri((np.arange(100) + 0.5) / 100))).astype(int),
    "20 x 200": [200] * 20,
}


def _truth(reference: Population, platform: Population) -> dict[str, float]:
    return truth_of(reference.draw(4_000_000, 0), platform.draw(4_000_000, 1))


def _grouped(sizes: list[int], truth: dict[str, float], trial: int) -> dict[str, bool]:
    a, twin, b = (
        side.draw_groups(sizes, [len(sizes), trial, index])
        for index, side in enumerate([REFERENCE, REFERENCE, SHIFTED])
    )
    ignoring = result(*({"y_true": s["y_true"], "probs": s["probs"]} for s in (a, b)), n_boot=64)
    return covered(result(a, b), truth) | {
        "false significance": result(a, twin)["significance"]["reject"],
        "macro_auc without groups": covered(ignoring, truth)["macro_auc"],
    }


def groups() -> None:
    truth = _truth(REFERENCE, SHIFTED)
    for name, sizes in GROUPINGS.items():
        print(f"groups, {name}: {shown(trials(partial(_grouped, sizes, truth), TRIALS))}")


def _oversampled(population: Population, seed: list[int]) -> Platform:
    """About 1,000 rows, with those predicted as the last class five times as likely as others."""
    rows = population.draw(5000, seed)
    weights = np.where(rows["probs"].argmax(axis=1) == len(population.mix) - 1, 1.0, 5.0)
    chance = 1000 / (1 / weights).sum() / weights
    drawn = np.random.default_rng([*seed, 1]).random(5000) < chance
    return taken(rows | {"sample_weight": weights}, drawn)


def _weighted(
    sides: tuple[Population, ...], truth: dict[str, float], trial: int
) -> dict[str, bool]:
    reference, twin = sides[0].draw(1000, [trial, 0]), _oversampled(sides[0], [trial, 1])
    ignoring = result(reference, twin | {"sample_weight": None}, n_boot=64)
    return covered(result(reference, _oversampled(sides[1], [trial, 2]), n_boot=256), truth) | {
        "false fails": result(reference, twin, n_boot=256)["status"] == "fail",
        "false fails without weights": ignoring["status"] == "fail",
    }


def weights() -> None:
    for sides in ((REFERENCE, SHIFTED), (RARE, Population((0.8, 0.2), 1.0, 2))):
        found = trials(partial(_weighted, sides, _truth(*sides)), TRIALS)
        print(f"weights, {len(sides[0].mix)} classes: {shown(found)}")


def _sample(rows: Platform, labels: int, seed: list[int], chance=None) -> Platform:
    drawn = np.random.default_rng(seed).choice(len(rows["y_true"]), labels + UNLABELLED, p=chance)
    return taken(rows, drawn[:labels]) | {"unlabelled": rows["probs"][drawn[labels:]]}


def _equity(sides: tuple[Platform, Platform], labels: int, truth: dict, trial: int) -> dict:
    samples = [
        _sample(side, labels, [labels, trial, i], side.get("sample_weight"))
        for i, side in enumerate(sides)
    ]
    found = result(*({k: v for k, v in s.items() if k != "sample_weight"} for s in samples))
    status = found["axes"]["equity"]["status"]
    return {"passes": status == "pass", "fails": status == "fail"} | covered(found, truth)


def _on_the_limit(rows: Platform) -> Platform:
    """The rows as a population in which the best found class has just 0.8 of its recall."""
    y, is_right = rows["y_true"], rows["probs"].argmax(axis=1) == rows["y_true"]
    recalls = np.bincount(y, is_right) / np.bincount(y)
    best = recalls.argmax()
    factors = np.where(is_right, 0.8, (1 - 0.8 * recalls[best]) / (1 - recalls[best]))
    factors[y != best] = 1
    return rows | {"sample_weight": factors / factors.sum()}


def unlabelled() -> None:
    for name, labels in (("twitter", 2000), ("reddit", 4000)) if public_data().is_dir() else ():
        rows = study()[name]
        for case, platform in (("alike", rows), ("on the limit", _on_the_limit(rows))):
            sides = rows, platform
            found = trials(partial(_equity, sides, labels, truth_of(*sides)), TRIALS)
            print(f"unlabelled, {name} {case}, {labels:,} labels a side: {shown(found)}")


def _ratios(population: Population, trial: int) -> dict[str, float]:
    rows = [population.draw(2000 + UNLABELLED, [trial, side]) for side in range(2)]
    plain = [taken(each, np.arange(2000)) for each in rows]
    helped = [a | {"unlabelled": b["probs"][2000:]} for a, b in zip(plain, rows, strict=True)]
    return {
        name: np.log(estimates(result(*sides, n_boot=2))["recall_ratio[-1]"]["value"])
        for name, sides in (("plain", plain), ("helped", helped))
    }


def gain() -> None:
    """By how much unlabelled rows cut the variance of a class's recall over the reference's."""

    def excess(accuracy: float, skill: float) -> float:
        rows = Population((0.25,) * 4, skill).draw(100_000, 0)
        return (rows["probs"].argmax(axis=1) == rows["y_true"]).mean() - accuracy

    for accuracy in (0.46, 0.6, 0.8, 0.91, 0.97):
        population = Population((0.25,) * 4, brentq(partial(excess, accuracy), 0.1, 6))
        found = trials(partial(_ratios, population), 400)
        print(
            f"gain at {accuracy:.0%} accuracy: {found['plain'].var() / found['helped'].var():.1f}x"
        )


if __name__ == "__main__":
    for part in (groups, weights, unlabelled, gain):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
