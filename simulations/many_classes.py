"""A seeded simulation of the rule for many classes, on platforms drawn from real predictions.

Run as `python -m simulations.many_classes`. It needs the public data.

Both sides are drawn from a router's scores on CLINC150 (151 classes) or Banking77, 400 times for
each cell. Discrimination and equity are judged, and a loss of 10 points is on the limit. With
weights, the less confident half of the rows is drawn three times as often. Groups have five rows,
whose errors correlate by 0.3. There are four unlabelled rows for each labelled one.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from cpfe_ray.api.array_platform import DictReader
from cpfe_ray.config import Settings
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.judge.document import pairs_of
from cpfe_ray.judge.evidence import Rules, evaluate_platform, with_input_notices
from cpfe_ray.judge.gates import judge_gates
from cpfe_ray.stats.summary import bootstrapped
from testkit.populations import trials
from testkit.public_data import public_data

TRIALS, GROUP_SIZE, CORRELATION = 400, 5, 0.3
SOURCES = {"151 classes": "router/test.parquet", "77 classes": "banking77.parquet"}
SETTINGS = Settings(n_boot=64, gates=["discrimination", "equity"])
AS_GIVEN = ["shared_rows"]  # both sides are drawn from the rows of one file


@dataclass(frozen=True)
class Population:
    """Real rows with their chances of being drawn. Each has a copy that is answered wrongly."""

    labels: np.ndarray
    logits: np.ndarray
    chances: np.ndarray  # the copies come second, and have none until the model is harmed

    @property
    def is_right(self) -> np.ndarray:
        return self.logits.argmax(axis=1) == self.labels

    def at_mix(self, shares: np.ndarray) -> "Population":
        factors = shares / shares.sum() / np.bincount(self.labels, self.chances)
        return replace(self, chances=self.chances * factors[self.labels])

    def harmed(self, share: float | np.ndarray) -> "Population":
        """Return the population with that share of each right row's chance moved to its copy."""
        moved, _ = np.split(self.chances * self.is_right * share, 2)
        return replace(self, chances=self.chances + np.append(-moved, moved))

    def losing(self, accuracy: float) -> "Population":
        return self.harmed(accuracy / (self.chances @ self.is_right))

    def draw(self, rows: int, design: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
        def drawn(chances: np.ndarray) -> np.ndarray:
            return rng.choice(len(chances), rows, p=chances / chances.sum())

        chosen, further = drawn(self.chances), {}
        if design == "weights":  # the half with the narrower lead is drawn three times as often
            lead = np.ptp(np.partition(self.logits, -2)[:, -2:], axis=1)
            factors = np.where(lead < np.median(lead), 3, 1)
            chosen = drawn(self.chances * factors)
            further = {"sample_weight": 1 / factors[chosen]}
        if design == "groups":  # each has an accuracy of its own
            is_right, groups = self.is_right, np.arange(rows) // GROUP_SIZE
            mean, spread = self.chances @ is_right, 1 / CORRELATION - 1
            accuracies = rng.beta(mean * spread, (1 - mean) * spread, groups[-1] + 1)
            right, wrong = drawn(self.chances * is_right), drawn(self.chances * ~is_right)
            chosen = np.where(rng.random(rows) < accuracies[groups], right, wrong)
            further = {"groups": groups}
        if design == "unlabelled":
            further = {design: self.logits[np.concatenate([drawn(self.chances) for _ in range(4)])]}
        return {"y_true": self.labels[chosen], "logits": self.logits[chosen], **further}


@cache
def real(source: str) -> Population:
    table = pd.read_parquet(public_data() / "intents" / SOURCES[source])
    scores = table.filter(regex="^logit_")
    labels, logits = scores.columns.get_indexer("logit_" + table.label), scores.to_numpy(float)
    rows, rivals, wrong = np.arange(len(labels)), logits.copy(), logits.copy()
    rivals[rows, labels] = -np.inf
    wrong[rows, labels] = rivals.max(axis=1) - 1  # the runner-up wins, so the AUC hardly moves
    chances = np.append(np.ones(len(rows)), np.zeros(len(rows))) / len(rows)
    return Population(np.tile(labels, 2), np.vstack([logits, wrong]), chances)


# Each takes the reference's population, and the classes' places in a random order, from 0.
PLATFORMS: dict[str, Callable[[Population, np.ndarray], Population]] = {
    "Is like the reference": lambda base, _: base,
    "Has a long-tailed mix": lambda base, places: base.at_mix(1 / (1 + places)),
    "Has only ten of the classes": lambda base, places: base.at_mix(1.0 * (places < 10)),
    "Has lost exactly 10 points": lambda base, _: base.losing(0.1),
    "Has lost 20 points": lambda base, _: base.losing(0.2),
    "Has one class at a fifth of its recall": lambda base, places: base.harmed(
        0.8 * (places[base.labels] == 0)
    ),
}


def trial(source: str, platform: str, design: str, rows: int, number: int) -> dict[str, bool]:
    base, rng = real(source), np.random.default_rng([rows, number])
    classes = [str(index) for index in range(base.logits.shape[1])]
    sides, evidence = {"a": base, "b": PLATFORMS[platform](base, rng.permutation(len(classes)))}, {}
    for name, side in sides.items():
        load = partial(DictReader(classes, Decision()).labelled, side.draw(rows, design, rng))
        found, ranking = evaluate_platform(load, SETTINGS, is_reference=True)  # spares a refit
        evidence[name] = replace(
            found, summary=bootstrapped(found.summary, ranking, SETTINGS), as_given=AS_GIVEN
        )
    evidence = with_input_notices(evidence, Rules("a", classes, SETTINGS))
    pair = pairs_of(evidence, Rules("a", classes, SETTINGS))["b"]
    status = judge_gates(pair).status
    return {"pass": status == "pass", "fail": status == "fail"}


def main(designs: list[str]) -> None:
    for design in designs:
        for platform in PLATFORMS:
            sizes = (
                (1500, 5000) if design == "plain" else (5000,) if "fifth" in platform else (1500,)
            )
            for rows in sizes:
                found = (trials(partial(trial, s, platform, design, rows), TRIALS) for s in SOURCES)
                cells = (f"{each['pass'].mean():.1%} / {each['fail'].mean():.1%}" for each in found)
                print(f"| {platform} | {design} | {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["plain", "weights", "groups", "unlabelled"])
