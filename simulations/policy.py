"""How often a certified threshold breaks its budget of false flags, and what it finds beside MAPIE.

Run as `python -m simulations.policy`. The scores are Gaussian, so every true rate is known.

Each line has 2,000 trials, and about 2,000 labelled rows unless its groups hold more. A tenth of
the texts are positive. Each sample is tried with a model that now flags 6.7% of the negatives, and
with one that flags 0.8%. The manual gives the worse share over the budget, and the first's recall.
"""

import warnings
from functools import partial

import numpy as np
from mapie.risk_control import BinaryClassificationController
from scipy.special import expit, logit, ndtr, ndtri

from cpfe_ray.api.array_platform import DictReader
from cpfe_ray.config import Settings
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.judge.axes.discrimination import Discrimination
from cpfe_ray.judge.evidence import evaluate_platform
from cpfe_ray.judge.pair import Pair
from cpfe_ray.stats.sample import Sample
from cpfe_ray.stats.summary import bootstrapped
from cpfe_ray.stats.thresholds import Certified, certify
from testkit.populations import Platform, shown, taken, trials

TRIALS, BUDGET, ALPHA = 2000, 0.02, 0.05
SKILL, POSITIVES = 2.5, 0.1
# Where the model's own threshold lies, in standard deviations above the negatives' mean.
FLAGS_TOO_MANY, FLAGS_FEW = 1.5, 2.4
TIE = 0.25  # the step between tied scores, in the same unit


def population(rows: int, rng: np.random.Generator, boundary: float, group: int = 1) -> Platform:
    """Half of the variance of the evidence in a group is the group's own."""
    y, groups = (rng.random(rows) < POSITIVES).astype(int), np.arange(rows) // group
    noise = rng.normal(size=rows)
    if group > 1:
        noise = (noise + rng.normal(size=groups[-1] + 1)[groups]) / 2**0.5
    side = {"y_true": y, "probs": expit(SKILL * (noise + SKILL * y - boundary))}
    return side | ({"groups": groups} if group > 1 else {})


def plain(rng: np.random.Generator, boundary: float, rows: int = 2000) -> Platform:
    return population(rows, rng, boundary)


def tied(rng: np.random.Generator, boundary: float, is_weighted: bool = False) -> Platform:
    side = (by_label if is_weighted else plain)(rng, boundary)
    steps = np.floor(logit(side["probs"]) / SKILL / TIE)
    return side | {"probs": expit(SKILL * TIE * steps)}


def grouped(rng: np.random.Generator, boundary: float, groups: int, size: int) -> Platform:
    return population(groups * size, rng, boundary, size)


def _thinned(side: Platform, weights: np.ndarray, rng: np.random.Generator) -> Platform:
    return taken(side | {"sample_weight": weights}, rng.random(len(weights)) < 1 / weights)


def by_label(rng: np.random.Generator, boundary: float) -> Platform:
    side = population(10_000, rng, boundary)
    return _thinned(side, np.where(side["y_true"], 1.0, 9.0), rng)


def by_prediction(rng: np.random.Generator, boundary: float) -> Platform:
    side = population(10_000, rng, boundary)
    return _thinned(side, np.where(side["probs"] > 0.5, 1.0, 9.0), rng)


def unlabelled(rng: np.random.Generator, boundary: float) -> Platform:
    """A thousand labels for each predicted class, among 30,000 rows."""
    side = population(30_000, rng, boundary)
    is_flagged = side["probs"] > 0.5
    chosen = np.concatenate([np.flatnonzero(each)[:1000] for each in (is_flagged, ~is_flagged)])
    return taken(side, chosen) | {"unlabelled": np.delete(side["probs"], chosen)}


SAMPLES = {
    "plain": plain,
    "weighted by label": by_label,
    "weighted by predicted class": by_prediction,
    "200 groups of 10": partial(grouped, groups=200, size=10),
    "100 groups of 20": partial(grouped, groups=100, size=20),
    "40 groups of 50": partial(grouped, groups=40, size=50),
    "250 groups of 50": partial(grouped, groups=250, size=50),
    "unlabelled rows": unlabelled,
    "tied scores": tied,
    "tied scores, weighted": partial(tied, is_weighted=True),
}


def threshold_of(side: Platform) -> float | None:
    arrays = DictReader(["0", "1"], Decision()).labelled(side)
    found = certify(Sample.of(arrays.rows, arrays.others), BUDGET, ALPHA)
    return found.threshold if isinstance(found, Certified) else None


def true_rates(threshold: float | None, boundary: float, is_tied: bool = False) -> np.ndarray:
    """The FPR and the recall. Without a threshold, nothing is flagged."""
    if threshold is None:
        return np.zeros(2)
    above = logit(threshold) / SKILL
    above = TIE * np.ceil(above / TIE) if is_tied else above
    return ndtr(np.array([0, SKILL]) - boundary - above)


def trial(kind: str, boundary: float, number: int) -> dict[str, float]:
    threshold = threshold_of(SAMPLES[kind](np.random.default_rng(number), boundary))
    fpr, recall = true_rates(threshold, boundary, kind.startswith("tied"))
    return {
        "over budget": fpr > BUDGET,
        "no threshold": threshold is None,
        "fpr": fpr,
        "recall": recall,
    }


def passes_on_the_limit(kind: str, number: int, positive: str | None = "1") -> dict[str, bool]:
    """Whether the check of `fpr_max` passes a model whose true rate is just the budget."""
    side = SAMPLES[kind](np.random.default_rng(number), -ndtri(BUDGET))
    settings = Settings(
        fpr_max={"1": BUDGET}, positive=positive, gates=["discrimination"], n_boot=2
    )
    load = partial(DictReader(["0", "1"], Decision()).labelled, side)
    evidence, ranking = evaluate_platform(load, settings, is_reference=True)
    summary = bootstrapped(evidence.summary, ranking, settings)
    pair = Pair(summary, summary, ["0", "1"], settings, 1, 9)
    (check,) = (each for each in Discrimination().assess(pair).checks if each.measure == "fpr")
    return {"false passes": check.status == "pass"}


def beside_mapie(rows: int, number: int) -> dict[str, float]:
    side = plain(np.random.default_rng(number), FLAGS_TOO_MANY, rows)
    found = {"ours": threshold_of(side)}
    for method in ("bonferroni_holm", "fixed_sequence"):  # its default, and its best here
        peer = BinaryClassificationController(
            lambda p: np.hstack([1 - p, p]), "fpr", BUDGET, 1 - ALPHA / 2, fwer_method=method
        )
        with warnings.catch_warnings(action="ignore"):  # where it finds no threshold
            found[method] = peer.calibrate(
                side["probs"][:, None], side["y_true"]
            ).best_predict_param
    return {name: true_rates(each, FLAGS_TOO_MANY)[1] for name, each in found.items()}


def main() -> None:
    for kind in SAMPLES:
        for boundary in (FLAGS_TOO_MANY, FLAGS_FEW):
            found = trials(partial(trial, kind, boundary), TRIALS)
            print(
                f"{kind}, flagging {ndtr(-boundary):.1%} now: "
                f"{shown(found, ['over budget', 'no threshold'])}, median FPR "
                f"{np.median(found['fpr']):.2%} and recall {np.median(found['recall']):.1%}",
                flush=True,
            )
        if not kind.startswith("tied"):
            print(f"{kind}: {shown(trials(partial(passes_on_the_limit, kind), TRIALS))}")
        if "groups" in kind:
            found = trials(partial(passes_on_the_limit, kind, positive=None), TRIALS)
            print(f"{kind}, without a positive class: {shown(found)}")
    for rows in (500, 2000, 10_000):
        found = trials(partial(beside_mapie, rows), TRIALS)
        recalls = ", ".join(f"{name} {np.median(each):.1%}" for name, each in found.items())
        print(f"median recall on {rows:,} plain rows: {recalls}", flush=True)


if __name__ == "__main__":
    main()
