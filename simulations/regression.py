"""How often a comparison with a baseline is wrong, and what pairing saves.

Run as `python -m simulations.regression`, or name parts: errors, families, saving.

`errors` has 2,000 trials for each of CASES, with one model exactly on the margin and one as good as
its baseline. The manual gives the lower of their coverages. `families` counts false fails in whole
reports, at 500 rows a platform. `saving` compares the study's RoBERTa with its BERT.
"""

import sys
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

from cpfe_ray import CPFEProtocol, CPFEReport
from cpfe_ray.runs.measures import HEADLINE
from testkit.populations import Platform, shown, taken, trials
from testkit.public_data import public_data, study

MARGIN, SKILL = 0.02, 1.8
EVEN, UNEVEN = (0.5, 0.5), (0.6, 0.25, 0.1, 0.05)
# The classes' shares, the models' correlation, the labelled rows, and how those are drawn.
CASES = (
    (EVEN, 0.9, 200, "plain"),
    (EVEN, 0.9, 2000, "plain"),
    (EVEN, 0.995, 500, "plain"),
    (UNEVEN, 0.8, 2000, "plain"),
    (EVEN, 0.9, 2000, "groups"),
    (UNEVEN, 0.8, 2000, "weights"),
    (UNEVEN, 0.8, 2000, "unlabelled"),
    (EVEN, 0.9, 2000, "unpaired"),
)


def two_models(
    mix: tuple[float, ...], alike: float, skill: float, rows: int, seed: object, group: int = 1
) -> tuple[Platform, Platform]:
    """A baseline and a candidate of that skill. Half of the noise in a group is the group's."""
    rng, k = np.random.default_rng(seed), len(mix)
    y, groups = rng.choice(k, rows, p=mix), np.arange(rows) // group
    noise = rng.normal(size=(3, rows, k))
    if group > 1:
        noise = (noise + rng.normal(size=(3, groups[-1] + 1, k, k))[:, groups, y]) / 2**0.5
    evidence = alike**0.5 * noise[0] + (1 - alike) ** 0.5 * noise[1:]
    return tuple(
        {"y_true": y, "probs": softmax(SKILL * (own + s * np.eye(k)[y]) + np.log(mix), axis=1)}
        | ({"groups": groups} if group > 1 else {})
        for own, s in zip(evidence, (SKILL, skill), strict=True)
    )


def measures(side: Platform) -> np.ndarray:
    """In the order of HEADLINE, without cpfe_ray."""
    y, probs = side["y_true"], side["probs"]
    auc = np.mean([roc_auc_score(y == c, probs[:, c]) for c in range(probs.shape[1])])
    right, top = probs.argmax(axis=1) == y, probs.max(axis=1)
    ece = np.abs(np.bincount(np.minimum(top * 10, 9).astype(int), right - top)).sum() / len(y)
    return np.array([auc, f1_score(y, probs.argmax(axis=1), average="macro"), right.mean(), ece])


@cache
def truth(mix: tuple[float, ...], alike: float, skill: float, rows: int = 4_000_000) -> np.ndarray:
    then, now = two_models(mix, alike, skill, rows, 0)
    return measures(now) - measures(then)


@cache
def skill_on_the_margin(mix: tuple[float, ...], alike: float) -> float:
    return brentq(lambda s: truth(mix, alike, s)[:2].min() + MARGIN, 1.4, SKILL, xtol=1e-3)


def versus(then: list[Platform], now: list[Platform], rows: bool = True) -> list[dict]:
    def audit(sides: list[Platform], **settings: object) -> CPFEReport:
        data = {str(index): side for index, side in enumerate(sides)}
        return CPFEProtocol(data, "0", n_boot=2 if rows else 128, **settings).run()

    return list(audit(now, baseline=audit(then, rows=rows), gates=["regression"]).versus.values())


def drawn(case: tuple, skill: float, seed: list[int]) -> tuple[Platform, Platform]:
    mix, alike, rows, design = case
    if design in ("plain", "groups"):
        return two_models(mix, alike, skill, rows, seed, 50 if design == "groups" else 1)
    then, now = two_models(mix, alike, skill, 10 * rows, seed)
    if design == "unpaired":
        return taken(then, np.arange(rows)), taken(now, np.arange(rows, 2 * rows))
    # The labels favour what one model flags: the baseline where there are weights to say so.
    weight = np.where((then if design == "weights" else now)["probs"].argmax(axis=1), 1.0, 5.0)
    chance = rows / weight / (1 / weight).sum()
    chosen = np.random.default_rng([*seed, 1]).random(len(weight)) < chance
    further = {"sample_weight": weight[chosen]}
    if design == "unlabelled":
        further = {"unlabelled": now["probs"][~chosen]}
    return taken(then, chosen), taken(now, chosen) | further


def error_trial(case: tuple, skill: float, expected: np.ndarray, number: int) -> dict[str, bool]:
    """The reference is on the margin, and the platform as good as its baseline."""
    pairs = drawn(case, skill, [number, 0]), drawn(case, SKILL, [number, 1])
    worse, same = versus(*map(list, zip(*pairs, strict=True)), rows=case[3] != "unpaired")
    found = {"false pass": worse["status"] == "pass", "false fail": worse["status"] == "fail"}
    for name, value in zip(HEADLINE, expected, strict=True):
        found[name] = worse[name]["low"] <= value <= worse[name]["high"]
        found[f"{name} if equal"] = same[name]["low"] <= 0 <= same[name]["high"]
    return found | {"true pass": same["status"] == "pass"}


def errors() -> None:
    for case in CASES:
        skill = skill_on_the_margin(*case[:2])
        found = trials(partial(error_trial, case, skill, truth(*case[:2], skill)), 2000)
        print(f"{case}: {shown(found)}", flush=True)


def family_trial(platforms: int, skill: float, number: int) -> dict[str, bool]:
    pairs = [two_models(EVEN, 0.9, skill, 500, [number, i]) for i in range(platforms + 1)]
    found = versus(*map(list, zip(*pairs, strict=True)))
    return {"any fail": any(each["status"] == "fail" for each in found)}


def families() -> None:
    for words, skill in (("as good", SKILL), ("on the margin", skill_on_the_margin(EVEN, 0.9))):
        for platforms, count in ((1, 1000), (10, 400), (200, 60)):
            found = trials(partial(family_trial, platforms, skill), count)
            print(f"{words}, {platforms} platforms, {count} reports: {shown(found)}", flush=True)


def saving() -> None:
    if not public_data().is_dir():
        return
    bert, roberta = study(), study("roberta")

    def audit(data: dict, **settings: object) -> CPFEReport:
        return CPFEProtocol(data, "reddit", **settings).run()

    paired, apart = (audit(roberta, baseline=audit(bert, rows=r)).versus for r in (True, False))
    for name in bert:
        for measure in HEADLINE[:3]:
            ours, theirs = (each[name][measure]["se"] for each in (paired, apart))
            print(f"{name}, {measure}: {ours:.4f} for {theirs:.4f}, {(theirs / ours) ** 2:.1f}x")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("errors", "families", "saving"):
        globals()[part]()
