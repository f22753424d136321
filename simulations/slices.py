"""How often a slice fails, rightly and wrongly, and how slices change the regression gate.

Run as `python -m simulations.slices`, or name parts: alike, on_the_limit, harmed, regression.

`alike` has 10,000 rows and `harmed` has 5,000. Both take 400 reports with 5 or 50 slices, and 100
with 500. `on_the_limit` takes 1,000 reports at each of 600 and 6,000 rows.
"""

import sys
from functools import partial

import numpy as np
from scipy import special

from cpfe_ray import CPFEProtocol, CPFEReport
from simulations.regression import EVEN, SKILL, two_models
from testkit.populations import Platform, shown, taken, trials

DESIGNS = "plain", "weights", "groups within slices", "groups across slices", "unlabelled"


def uneven_slices(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Each of `size` items gets one of `count` slices, whose shares fall as 1, 1/2, 1/3."""
    shares = 1 / np.arange(1, count + 1)
    return rng.choice(count, size, p=shares / shares.sum())


def scored(y: np.ndarray, is_right: np.ndarray, rng: np.random.Generator) -> Platform:
    confidence = rng.uniform(0.85, 0.95, len(y))
    return {"y_true": y, "probs": np.where((y == 1) == is_right, confidence, 1 - confidence)}


def platform(
    design: str, n_slices: int, rows: int, rng: np.random.Generator, first_recall: float = 0.9
) -> Platform:
    """Every recall is 90%, but for that of class 1 in slice 0.

    A group has ten rows, and 70% of the variance behind its errors is its own.
    """
    groups = np.arange(rows) // 10
    part = uneven_slices(rng, n_slices, rows)
    part = part[groups] if design == "groups within slices" else part
    y, noise = 1 * (rng.random(rows) < 0.3), rng.normal(size=rows)
    if design.startswith("groups"):
        noise = 0.7**0.5 * rng.normal(size=rows)[groups] + 0.3**0.5 * noise
    recall = np.where((part == 0) & (y == 1), first_recall, 0.9)
    side = scored(y, special.ndtr(noise) < recall, rng) | {"part": part}
    if design == "unlabelled":
        is_labelled = rng.random(rows) < np.where(side["probs"] > 0.5, 0.9, 0.2)
        side = taken(side, is_labelled) | {"unlabelled": side["probs"][~is_labelled]}
    if design == "weights":
        side["sample_weight"] = rng.lognormal(0, 1, rows)
    if design.startswith("groups"):
        side["groups"] = groups
    return side | {"slices": {"part": side.pop("part")}}


def audited(side: Platform, **settings: object) -> CPFEReport:
    reference = scored(np.arange(40) % 2, np.arange(40) < 36, np.random.default_rng(0))
    return CPFEProtocol({"a": reference, "b": side}, "a", n_boot=2, **settings).run()


def failing(side: Platform) -> set[str]:
    slices = audited(side).slices()
    return set(slices.value[slices.status == "fail"])


def alike_trial(design: str, n_slices: int, number: int) -> dict[str, bool]:
    report = audited(platform(design, n_slices, 10_000, np.random.default_rng([n_slices, number])))
    statuses = set(report.checks().dropna(subset="slice").status)
    return {"a slice fails": "fail" in statuses, "an alarm sounds": bool(statuses)}


def alike() -> None:
    for design in DESIGNS:
        for n_slices, reports in ((5, 400), (50, 400), (500, 100)):
            found = trials(partial(alike_trial, design, n_slices), reports)
            print(f"{design}, {n_slices} slices, {reports} reports: {shown(found)}", flush=True)


def limit_trial(design: str, rows: int, recall: float, number: int) -> dict[str, bool]:
    rng = np.random.default_rng([rows, number])
    return {"a slice fails": bool(failing(platform(design, 2, rows, rng, recall)))}


def on_the_limit() -> None:
    """With two slices the correction is mildest, and slice 0 has four fifths of the rest's."""
    for design in DESIGNS:
        for rows in (600, 6000):
            found = trials(partial(limit_trial, design, rows, 0.72), 1000)
            print(f"on the limit, {design}, {rows:,} rows: {shown(found)}", flush=True)


def harmed_trial(harm: str, n_slices: int, number: int) -> dict[str, bool]:
    """Slice 0 is at chance on 300 rows, or has 700 harmless texts with 22% flagged against 6%."""
    rng = np.random.default_rng([n_slices, number])
    is_harmed = np.arange(5000) < (300 if harm == "at chance" else 700)
    y = rng.integers(2, size=5000)
    recall = np.where(is_harmed, 0.5, 0.9)
    if harm == "false flags":
        y, recall = y * ~is_harmed, np.where(is_harmed, 0.78, 0.94)
    part = np.where(is_harmed, 0, 1 + uneven_slices(rng, n_slices - 1, 5000))
    side = scored(y, rng.random(5000) < recall, rng) | {"slices": {"part": part}}
    return {"it fails": "0" in failing(side)}


def harmed() -> None:
    for harm in ("at chance", "false flags"):
        for n_slices, reports in ((5, 400), (50, 400), (500, 100)):
            found = trials(partial(harmed_trial, harm, n_slices), reports)
            print(f"{harm}, among {n_slices} slices: {shown(found)}", flush=True)


def gate(then: Platform, now: Platform, part: np.ndarray | None) -> dict:
    """The new model's comparison with the old one, whose run had no slices."""
    sliced = {} if part is None else {"slices": {"part": part}}
    return audited(now | sliced, baseline=audited(then), gates="regression").versus["b"]


def regression_trial(is_worse: bool, n_slices: int, number: int) -> dict[str, bool]:
    """The worse model misses a further third of class 1 in slice 0, which has 3% of the rows."""
    rows = 10_000 if is_worse else 4000
    then, now = two_models(EVEN, 0.9, SKILL, rows, [number, 0])
    rng = np.random.default_rng([number, 1])
    part = np.where(np.arange(rows) < 0.03 * rows, 0, 1 + uneven_slices(rng, n_slices - 1, rows))
    if is_worse:
        is_lost = (part == 0) & (now["y_true"] == 1) & (rng.random(rows) < 1 / 3)
        now["probs"][is_lost] = np.minimum(now["probs"][is_lost, 1:], 0.45) * [-1, 1] + [1, 0]
    sliced, whole = gate(then, now, part), gate(then, now, None)
    return {
        "fails": sliced["status"] == "fail",
        "passes": sliced["status"] == "pass",
        "passes without slices": whole["status"] == "pass",
        "macro F1 within the margin": whole["macro_f1"]["delta"] > -0.02,
    }


def regression() -> None:
    for is_worse, n_slices, reports in ((True, 20, 400), (True, 500, 100), (False, 500, 200)):
        found = trials(partial(regression_trial, is_worse, n_slices), reports)
        kind = "worse on one slice" if is_worse else "as good"
        print(f"{kind}, {n_slices} slices: {shown(found)}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("alike", "on_the_limit", "harmed", "regression"):
        globals()[part]()
