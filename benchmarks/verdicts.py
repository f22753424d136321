"""A seeded simulation of how often the verdicts and intervals are wrong.

Run as `python -m benchmarks.verdicts`.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from benchmarks.common import public_data, study
from cpfe_ray import CPFEProtocol

PLATFORMS = 10
N_BOOT = 256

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
        evidence = rng.normal(size=(rows, k)) + self.skill * np.eye(k)[y]
        logits = self.skill * evidence + np.log(self.mix)
        return {"y_true": y, "probs": softmax(self.sharpness * logits, axis=1)}


UNBALANCED = Population((0.8, 0.1, 0.06, 0.04), 1.0)
BALANCED = Population((0.25,) * 4, 1.0)


def statuses(reference: Platform, platforms: list[Platform], *axes: str) -> np.ndarray:
    """By platform and axis."""
    data = {"reference": reference} | {str(i): each for i, each in enumerate(platforms)}
    report = CPFEProtocol(data, "reference", reference["probs"].shape[1], n_boot=N_BOOT).run()
    verdicts = report.deployment_readiness().values()
    return np.array([[verdict["axes"][axis]["status"] for axis in axes] for verdict in verdicts])


def resampled_statuses(reference: Platform, rows: int, trial: int) -> np.ndarray:
    draws = np.random.default_rng([rows, trial]).choice(len(reference["y_true"]), (PLATFORMS, rows))
    platforms = [{key: values[draw] for key, values in reference.items()} for draw in draws]
    return statuses(reference, platforms, "discrimination", "equity")


def false_failures(reference: Platform, rows: int, trials: int) -> float:
    """The share of reports with any fail, where every platform is drawn from the reference."""
    reports = (resampled_statuses(reference, rows, trial) for trial in range(trials))
    return float(np.mean([(report == "fail").any() for report in reports]))


def passes(reference: Platform, rows: int, trials: int) -> float:
    """The share of such platforms that pass both axes."""
    reports = (resampled_statuses(reference, rows, trial) for trial in range(trials))
    return float(np.mean([(report == "pass").all(axis=1) for report in reports]))


def false_miscalibration(rows: int, trials: int) -> float:
    """The share of reports, of one platform or ten, that fail a perfectly calibrated model."""
    failed = []
    for trial in range(trials):
        count = PLATFORMS if trial % 2 else 1
        sides = [BALANCED.draw(rows, [trial, index]) for index in range(count + 1)]
        failed.append((statuses(sides[0], sides[1:], "calibration") == "fail").any())
    return float(np.mean(failed))


def estimates(reference: Platform, platform: Platform, n_boot: int) -> dict[str, dict]:
    report = CPFEProtocol({"a": reference, "b": platform}, "a", 3, n_boot=n_boot).run()
    result = report.to_dict()["platforms"][1]
    found = {name: result["performance"][name] for name in ("macro_auc", "macro_f1", "ece")}
    found["delta_auc_pct"] = result["comparison"]["delta_auc_pct"]
    for index in (0, 2):
        found |= {f"{k}[{index}]": v for k, v in result["comparison"]["equity"][index].items()}
    return found


def coverage(trials: int, rows: int = 1000) -> dict[str, float]:
    """How often each 95% interval holds the value found in two million rows."""
    sides = Population((0.5, 0.3, 0.2), 1.5), Population((0.3, 0.3, 0.4), 1.0, sharpness=3)
    truth = estimates(*(side.draw(2_000_000, i) for i, side in enumerate(sides)), n_boot=2)
    held = defaultdict(list)
    for trial in range(trials):
        drawn = (side.draw(rows, [1, trial, i]) for i, side in enumerate(sides))
        for name, found in estimates(*drawn, n_boot=N_BOOT).items():
            held[name].append(found["low"] <= truth[name]["value"] <= found["high"])
    return {name: float(np.mean(hits)) for name, hits in held.items()}


def balanced(platform: Platform, rows: int) -> Platform:
    rng, y = np.random.default_rng(0), platform["y_true"]
    members = [np.flatnonzero(y == c) for c in np.unique(y)]
    chosen = np.concatenate([rng.choice(each, rows // len(members)) for each in members])
    return {key: values[chosen] for key, values in platform.items()}


def main() -> None:
    references = {"synthetic": (UNBALANCED.draw(6000, 0), BALANCED.draw(20_000, 0))}
    if public_data().is_dir():
        reddit = study()["reddit"]
        references["study"] = reddit, balanced(reddit, 20_000)
    for name, (natural, even) in references.items():
        for rows in (100, 250, 1000, 3000):
            share = false_failures(natural, rows, 300)
            print(f"{name}, {rows} rows: {share:.1%} of 300 reports hold a false fail")
        print(f"{name}, 20,000 balanced rows: {passes(even, 20_000, 30):.1%} of 300 platforms pass")
    for rows in (50, 100):
        share = false_miscalibration(rows, 600)
        print(f"calibrated model, {rows} rows: {share:.1%} of 600 reports fail calibration")
    for name, share in coverage(3000).items():
        print(f"coverage of {name} in 3,000 trials: {share:.1%}")


if __name__ == "__main__":
    main()
