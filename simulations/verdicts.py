"""A seeded simulation of how often a whole report and its intervals are wrong.

Run as `python -m simulations.verdicts`.

False fails are counted on ten platforms like their reference, with four uneven classes and 50 to
3,000 rows. Alarms are counted on ten with two classes, five slices, an equally good baseline and
200 to 5,000 rows. Both take 200 reports at each size. Coverage takes 2,000 trials.
"""

from collections import defaultdict
from functools import partial

import numpy as np

from cpfe_ray import CPFEProtocol
from simulations.regression import SKILL, two_models
from testkit.populations import Platform, Population, covered, result, shown, trials, truth_of
from testkit.public_data import public_data, study

PLATFORMS = 10
N_BOOT = 256

BALANCED = Population((0.25,) * 4, 1.0)
UNBALANCED = Population((0.8, 0.1, 0.06, 0.04), 1.0)


def statuses(reference: Platform, platforms: list[Platform], **settings: object) -> np.ndarray:
    data = {"reference": reference} | {str(i): each for i, each in enumerate(platforms)}
    k = reference["probs"].shape[1]
    report = CPFEProtocol(data, "reference", k, n_boot=N_BOOT, **settings).run()
    return np.array([verdict["status"] for verdict in report.deployment_readiness().values()])


def false_failures(rows: int, trials: int) -> float:
    """The share of reports with any fail, where all are drawn from one calibrated population."""

    def fails(trial: int) -> bool:
        sides = [UNBALANCED.draw(rows, [rows, trial, index]) for index in range(PLATFORMS + 1)]
        return "fail" in statuses(sides[0], sides[1:])

    return float(np.mean([fails(trial) for trial in range(trials)]))


def sounding(rows: int, number: int) -> dict[str, bool]:
    """Whether any alarm sounds in a report on alike platforms, with slices and a baseline."""
    then, now, rng = {}, {}, np.random.default_rng([rows, number])
    for name in map(str, range(PLATFORMS + 1)):
        part = {"slices": {"part": rng.integers(5, size=rows)}}
        models = two_models((0.9, 0.1), 0.9, SKILL, rows, [rows, number, int(name)])
        then[name], now[name] = (each | part for each in models)
    baseline = CPFEProtocol(then, "0", n_boot=2).run()
    checks = CPFEProtocol(now, "0", n_boot=N_BOOT, baseline=baseline).run().checks()
    of_class = checks["class"].notna() & (checks.axis == "regression")
    alarms = checks[of_class | checks.slice.notna() | checks.measure.str.startswith("fpr")]
    return {
        "a false fail": (checks.is_gate & (checks.status == "fail")).any(),
        "an alarm": len(alarms) > 0,
        **{f"in {a}": (alarms.axis == a).any() for a in ("equity", "slices", "regression")},
    }


def alarms() -> None:
    for rows in (200, 1000, 5000):
        print(f"alike, {rows:,} rows: {shown(trials(partial(sounding, rows), 200))}", flush=True)


def passes(population: Platform, rows: int, trials: int) -> float:
    """The share of samples that pass discrimination and equity against another sample."""

    def passed(trial: int) -> bool:
        draws = np.random.default_rng([rows, trial]).choice(len(population["y_true"]), (2, rows))
        a, b = ({key: values[draw] for key, values in population.items()} for draw in draws)
        return "pass" in statuses(a, [b], gates=["discrimination", "equity"])

    return float(np.mean([passed(trial) for trial in range(trials)]))


def coverage(trials: int, rows: int = 1000) -> dict[str, float]:
    """How often each 95% interval holds the value found in two million rows."""
    sides = Population((0.5, 0.3, 0.2), 1.5), Population((0.3, 0.3, 0.4), 1.0, sharpness=3)
    truth = truth_of(*(side.draw(2_000_000, i) for i, side in enumerate(sides)))
    held = defaultdict(list)
    for trial in range(trials):
        drawn = (side.draw(rows, [1, trial, i]) for i, side in enumerate(sides))
        for name, is_held in covered(result(*drawn, n_boot=N_BOOT), truth).items():
            held[name].append(is_held)
    return {name: float(np.mean(hits)) for name, hits in held.items()}


def main() -> None:
    for rows in (50, 100, 250, 1000, 3000):
        print(f"{rows} rows: {false_failures(rows, 200):.1%} of 200 reports hold a false fail")
    for rows in (10_000, 20_000, 50_000) if public_data().is_dir() else ():
        share = passes(study()["twitter"], rows, 100)
        print(f"the study's BERT on Twitter, {rows:,} rows a side: {share:.0%} of 100 pass")
    for name, share in coverage(2000).items():
        print(f"coverage of {name} in 2,000 trials: {share:.1%}")


if __name__ == "__main__":
    alarms()
    main()
