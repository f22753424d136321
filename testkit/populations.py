"""Populations whose truth is known, and how to run many seeded trials on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cpfe_ray import CPFEProtocol

Platform = dict[str, np.ndarray]


@dataclass(frozen=True)
class Population:
    """Gaussian evidence, scored by its true posterior times `sharpness`; 1 is calibrated."""

    mix: tuple[float, ...]
    skill: float
    sharpness: float = 1.0

    def draw(self, rows: int, seed: int | list[int]) -> Platform:
        rng, k = np.random.default_rng(seed), len(self.mix)
        y = rng.choice(k, rows, p=self.mix)
        return self._scored(y, rng.normal(size=(rows, k)) + self.skill * np.eye(k)[y])

    def draw_groups(self, sizes: Sequence[int], seed: int | list[int]) -> Platform:
        """A group has favourite classes, and half the variance of the evidence is its own."""
        rng, k = np.random.default_rng(seed), len(self.mix)
        groups = np.repeat(np.arange(len(sizes)), sizes)
        mixes = rng.dirichlet(4 * np.array(self.mix), len(sizes))[groups]
        y = (mixes.cumsum(axis=1)[:, :-1] < rng.random((len(groups), 1))).sum(axis=1)
        noise = rng.normal(size=(len(sizes), k, k))[groups, y] + rng.normal(size=(len(y), k))
        return self._scored(y, noise / 2**0.5 + self.skill * np.eye(k)[y]) | {"groups": groups}

    def _scored(self, y: np.ndarray, evidence: np.ndarray) -> Platform:
        logits = self.skill * evidence + np.log(self.mix)
        return {"y_true": y, "probs": softmax(self.sharpness * logits, axis=1)}


def taken(platform: Platform, rows: np.ndarray) -> Platform:
    return {key: values[rows] for key, values in platform.items()}


def result(reference: Platform, platform: Platform, **settings: object) -> dict:
    """The platform's entry in report.json."""
    report = CPFEProtocol({"a": reference, "b": platform}, "a", **settings).run()
    return report.to_dict()["platforms"][1]


def estimates(found: dict) -> dict[str, dict]:
    """Those with an interval, for the first and the last class where they go by class."""
    of_all = "macro_auc", "macro_f1", "ece", "delta_auc_pct", "adjusted_f1_drop"
    named = {name: found["estimates"][name] for name in of_all}
    for name in sorted(found["by_class"].keys() - {"precision", "fpr", "f1", "auc", "share"}):
        named |= {f"{name}[{index}]": found["by_class"][name][index] for index in (0, -1)}
    return named


def truth_of(reference: Platform, platform: Platform) -> dict[str, float]:
    """From samples so large that they stand for their populations."""
    return {k: v["value"] for k, v in estimates(result(reference, platform, n_boot=2)).items()}


def covered(found: dict, truth: Mapping[str, float]) -> dict[str, bool]:
    return {
        name: each["value"] is not None and each["low"] <= truth[name] <= each["high"]
        for name, each in estimates(found).items()
    }


def trials(trial: Callable[[int], Mapping[str, float]], count: int) -> dict[str, np.ndarray]:
    """What each trial gives, by name. It is given its number, for a seed."""
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(trial, range(count), chunksize=-(-count // 16)))
    return {name: np.array([each[name] for each in found], float) for name in found[0]}


def shown(shares: Mapping[str, np.ndarray], names: Iterable[str] = ()) -> str:
    return ", ".join(f"{name} {shares[name].mean():.1%}" for name in names or shares)
