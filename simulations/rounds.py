"""A seeded simulation of the labelling loop: is it unbiased, and how many labels does it save?

The rounds are split as the job splits them, on arrays in place of files, which is far quicker.
Run as `python -m simulations.rounds`, or name some of its parts.

`bias` labels two rounds of 600 rows, and also uses those labels for another model. `stopping`
labels up to five such rounds. Both have 2,000 trials. `saving` interpolates between sizes that have
100 trials each.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from cpfe_ray.api.array_platform import DictReader
from cpfe_ray.config import Settings
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.judge.document import pairs_of
from cpfe_ray.judge.evidence import Rules, evaluate_platform
from cpfe_ray.judge.gates import judge_gates
from cpfe_ray.judge.pair import Pair
from cpfe_ray.labelling import allocation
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
GATES = ["discrimination", "equity"]  # a model's ECE is often so high that any sample settles it
SIDES = Population((0.8, 0.15, 0.05), 2.0), Population((0.7, 0.2, 0.1), 1.8)
ON_A_LIMIT = Population((0.6, 0.4), 1.8), Population((0.6, 0.4), 1.2)

Draw = Callable[[int, list[int]], Platform]


def _labelled(rows: Platform, strata: np.ndarray, counts: np.ndarray) -> Platform:
    """Each stratum's first rows, with the weights that a filled-in file would give them."""
    chosen = np.concatenate([np.flatnonzero(strata == h)[:n] for h, n in enumerate(counts)])
    weights = (np.bincount(strata, minlength=len(counts)) / np.maximum(counts, 1))[strata[chosen]]
    rest = np.delete(rows["probs"], chosen, axis=0)
    return taken(rows, chosen) | {"sample_weight": weights, "unlabelled": rest}


def _judged(
    pools: Sequence[Platform],
    strata: Sequence[np.ndarray],
    counts: np.ndarray,
    settings: Settings,
    number: int,
) -> dict[str, Pair]:
    """The two sides after that round, as the job would compare them."""
    classes, evidence = list(map(str, range(counts.shape[1]))), {}
    for name, side in zip("ab", map(_labelled, pools, strata, counts), strict=True):
        load = partial(replace, DictReader(classes, Decision()).labelled(side), round=number)
        evidence[name], _ = evaluate_platform(load, settings, is_reference=True)  # so, no refit
    return pairs_of(evidence, Rules("a", classes, settings))


def _each_round(
    pools: Sequence[Platform], sizes: Sequence[int], settings: Settings
) -> Iterator[tuple[list[np.ndarray], np.ndarray, Pair]]:
    """After each round: each side's strata, how many labels each has, and the comparison."""
    k, compared = pools[0]["probs"].shape[1], {}
    strata = [pool["probs"].argmax(axis=1) for pool in pools]
    rows, counts = np.array([np.bincount(s, minlength=k) for s in strata]), np.zeros((2, k), int)
    for number, size in enumerate(sizes, 1):
        doubts = {name: judge_gates(pair).doubts for name, pair in compared.items()}
        counts = counts + allocation.shares(
            size, dict.fromkeys("ab", np.arange(counts.shape[1])), counts, rows - counts, doubts
        )
        compared = _judged(pools, strata, counts, settings, number)
        yield strata, counts, compared["b"]


def _rounds(
    pools: Sequence[Platform], sizes: Sequence[int]
) -> tuple[list[np.ndarray], np.ndarray, Pair]:
    return list(_each_round(pools, sizes, Settings(gates=GATES)))[-1]


def _other_model(rows: Platform, seed: list[int]) -> Platform:
    """It shares some of the first model's evidence, and leans towards the last class."""
    noise = np.random.default_rng([*seed, 1]).normal(size=rows["probs"].shape)
    logits = 0.7 * np.log(rows["probs"]) + noise + np.eye(3)[rows["y_true"]] + [0, 0, 0.5]
    return rows | {"probs": softmax(logits, axis=1)}


def _two_models(rows: int, seed: int) -> dict[str, list[Platform]]:
    pools = [side.draw(rows, [seed, i]) for i, side in enumerate(SIDES)]
    return {"same": pools, "other": [_other_model(p, [seed, i]) for i, p in enumerate(pools)]}


def _looped(truths: dict[str, dict[str, float]], trial: int) -> dict[tuple[str, ...], float]:
    models, found = _two_models(20_000, trial), {}
    strata, counts, _ = _rounds(models["same"], [600, 600])
    for model, pools in models.items():
        report = result(*map(_labelled, pools, strata, counts))
        for name, each in estimates(report).items():
            found[model, "error", name] = each["value"] - truths[model][name]
        found |= {(model, "held", k): v for k, v in covered(report, truths[model]).items()}
    return found


def bias() -> None:
    truths = {name: truth_of(*pools) for name, pools in _two_models(4_000_000, TRIALS).items()}
    found = trials(partial(_looped, truths), TRIALS)
    for model, truth in truths.items():
        print(f"two rounds, {model} model: {shown({n: found[model, 'held', n] for n in truth})}")
        for name in truth:
            errors = found[model, "error", name]
            print(
                f"  {name}: mean error {errors.mean():+.4f}, beside a spread of {errors.std():.4f}"
            )


def _resampled(rows: Platform, size: int, seed: list[int]) -> Platform:
    return taken(rows, np.random.default_rng(seed).choice(len(rows["y_true"]), size))


def _settles(draw: Draw, way: str, labels: int, trial: int) -> dict[str, bool]:
    unlabelled = 0 if way == "uniform" else 200_000
    pools = [draw(labels // 2 + unlabelled, [trial, i]) for i in range(2)]
    if way == "two rounds":
        *_, pair = _rounds(pools, [labels // 2] * 2)
        return {"settled": judge_gates(pair).status != "inconclusive"}
    if way == "uniform with unlabelled rows":
        first = np.arange(labels // 2)
        pools = [taken(p, first) | {"unlabelled": p["probs"][len(first) :]} for p in pools]
    try:
        status = result(*pools, gates=GATES, n_boot=128)["status"]
    except ValueError:  # a predicted class has no label
        status = "inconclusive"
    return {"settled": status != "inconclusive"}


def _labels_to_settle(draw: Draw, way: str) -> float:
    """On both sides together, for 80% of trials: between two sizes that are a factor of 2 apart."""
    labels, shares = 100, [0.0]
    while shares[-1] < 0.8:
        labels *= 2
        shares.append(trials(partial(_settles, draw, way, labels), 100)["settled"].mean())
    return labels * 2 ** np.interp(0.8, shares[-2:], [-1, 0])


def saving() -> None:
    cases: dict[str, Draw] = {
        "two even classes, 91% right": Population((0.5, 0.5), 1.9).draw,
        "a class of 5%, 96% right": Population((0.95, 0.05), 1.6).draw,
    }
    for name, rows in study().items() if public_data().is_dir() else ():
        cases[f"the study's BERT on {name}"] = partial(_resampled, rows)
    for name, draw in cases.items():
        ways = "uniform", "uniform with unlabelled rows", "two rounds"
        needs = ", ".join(f"{way} {_labels_to_settle(draw, way):,.0f}" for way in ways)
        print(f"labels to settle 80% of verdicts, {name}: {needs}")


def _passes(settings: Settings, trial: int) -> dict[str, bool]:
    pools = [side.draw(20_000, [trial, i]) for i, side in enumerate(ON_A_LIMIT)]
    looks = [pair for *_, pair in _each_round(pools, [600] * 5, settings)]
    paid, unpaid = (
        [
            judge_gates(replace(pair, round=pair.round if pays else 1)).status == "pass"
            for pair in looks
        ]
        for pays in (True, False)
    )
    return {"in one round": paid[0], "in five": any(paid), "in five at one level": any(unpaid)}


def stopping() -> None:
    """A platform that is exactly on a limit is labelled for five rounds, or until it passes."""
    truth = truth_of(*(side.draw(8_000_000, [TRIALS, i]) for i, side in enumerate(ON_A_LIMIT)))
    alone = {"gates": ["discrimination"], "auc_min": None, "adjusted_f1_drop_max": None}
    for key, limit in {
        "adjusted_f1_drop_max": truth["adjusted_f1_drop"],
        "delta_auc_pct_max": -truth["delta_auc_pct"],
        "auc_min": truth["macro_auc"],
        "recall_min": {"1": truth["recall[-1]"]},
    }.items():
        found = trials(partial(_passes, Settings(**alone | {key: limit})), TRIALS)
        print(f"passes on the limit of {key}: {shown(found)}")


if __name__ == "__main__":
    for part in (bias, saving, stopping):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
