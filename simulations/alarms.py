"""How often the regression gate's alarms for each class sound, rightly and wrongly.

Run as `python -m simulations.alarms`. Each trial compares two models on one platform, and is judged
at the level of a report with a reference and three platforms.

A model as good as its baseline gets 500 trials, as does each rise in false flags. Recalls on the
margin get 1,000.
"""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from cpfe_ray import CPFEProtocol
from cpfe_ray.api.array_platform import DictReader
from cpfe_ray.config import Settings
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.judge.document import pairs_of
from cpfe_ray.judge.evidence import Rules, evaluate_platform
from cpfe_ray.judge.gates import judge_gates
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.stats.summary import bootstrapped
from simulations.checks import LADDER
from simulations.regression import SKILL, two_models
from testkit.populations import Platform, shown, taken, trials

PLATFORMS = 4
SETTINGS = Settings(baseline="old", gates=["regression"], n_boot=64)
ALARMS_OFF = {"regression_class_margin": None, "fpr_ratio_max": None}
RARE, TWENTY = (0.9, 0.1), (0.05,) * 20
# The classes' shares, the labelled rows, the size of a group, and whether rows can be matched.
AS_GOOD = (
    (RARE, 4000, 1, True),
    (RARE, 12_000, 1, False),
    (RARE, 6000, 20, True),
    (TWENTY, 3000, 1, True),
    (TWENTY, 8000, 1, False),
    (TWENTY, 6000, 20, True),
)


def statuses(
    then: Platform, now: Platform, is_paired: bool = True, margin: float = 0.02, **more: object
) -> list[str]:
    """The gate's status with the alarms, and without them."""
    classes = list(map(str, range(now["probs"].shape[1])))
    data = {"reference": taken(then, np.arange(30)), "b": then}
    old = CPFEProtocol(
        data, "reference", n_boot=64, rows=is_paired, as_given="swapped_labels"
    ).run()
    earlier = Baseline.of(old._stored, classes).earlier("b")
    load = partial(DictReader(classes, Decision()).labelled, now)
    evidence, ranking = evaluate_platform(load, SETTINGS, True, earlier)
    evidence = replace(evidence, summary=bootstrapped(evidence.summary, ranking, SETTINGS))
    report = dict.fromkeys(map(str, range(PLATFORMS)), evidence)
    own = {"regression_margin": margin, "positive": "1" if len(classes) == 2 else None}
    both = (SETTINGS.model_copy(update=own | more | each) for each in ({}, ALARMS_OFF))
    return [judge_gates(pairs_of(report, Rules("0", classes, each))["0"]).status for each in both]


def as_good(case: tuple, number: int) -> dict[str, bool]:
    """Paired, the models are equally good. Unpaired, one model is audited on new rows."""
    mix, rows, group, is_paired = case
    then, now = two_models(mix, 0.9, SKILL, rows, [number, 0], group)
    if not is_paired:
        now, _ = two_models(mix, 0.9, SKILL, rows, [number, 1], group)
    with_alarms, without = statuses(then, now, is_paired)
    return {
        "pass": with_alarms == "pass",
        "without": without == "pass",
        "fail": with_alarms == "fail",
    }


def _scored(y: np.ndarray, is_right: np.ndarray, wrong: np.ndarray, k: int) -> Platform:
    return {"y_true": y, "probs": 0.1 / k + 0.9 * np.eye(k)[np.where(is_right, y, wrong)]}


def with_losses(losses: tuple[float, ...], rows: int, number: int) -> dict[str, bool]:
    """Each of some even classes has a recall of 97%, until the new model loses this much of it.

    Besides, 1% of the texts turn wrong while as many turn right. Only the alarms can fail.
    """
    rng, k = np.random.default_rng([rows, number]), len(losses)
    y, chance = rng.integers(k, size=rows), rng.random(rows)
    wrong = (y + rng.integers(1, k, rows)) % k
    is_right_now = (chance < 0.01) | (chance > 0.04 + np.array(losses)[y])
    sides = (_scored(y, is_right, wrong, k) for is_right in (chance > 0.03, is_right_now))
    return {"fail": statuses(*sides, margin=1.0, fpr_ratio_max=None)[0] == "fail"}


def with_false_flags(ratio: float, rows: int, is_paired: bool, number: int) -> dict[str, bool]:
    """The baseline flags 1% of the harmless half, and the new model those and more besides."""
    rng = np.random.default_rng([rows, number])
    y, chance = np.arange(rows) % 2, rng.random((2, rows))
    then, now = (
        _scored(y, draws > np.where(y, 0.1, 0.01 * times), 1 - y, 2)
        for draws, times in ((chance[0], 1), (chance[1 - is_paired], ratio))
    )
    status = statuses(then, now, is_paired, margin=1.0, regression_class_margin=None)[0]
    return {"fail": status == "fail", "stopped": status != "pass"}


def false_flags() -> None:
    for ratio, rows, is_paired in product((1, 2, 4), (2000, 20_000), (True, False)):
        found = trials(partial(with_false_flags, ratio, rows, is_paired), 500)
        print(
            f"false flags x{ratio}, {rows:,} rows, paired={is_paired}: {shown(found)}", flush=True
        )


def main() -> None:
    for case in AS_GOOD:
        words = f"as good, {len(case[0])} classes, {case[1:]}"
        print(f"{words}: {shown(trials(partial(as_good, case), 500))}", flush=True)
    for k, rows in ((2, 200), (2, 5000), (20, 1000), (20, 10_000)):
        share = trials(partial(with_losses, (0.05,) * k, rows), 1000)["fail"].mean()
        in_report = 1 - (1 - share) ** PLATFORMS
        print(f"all {k} classes on the margin, {rows:,} rows: {in_report:.1%} of reports fail")
    for losses in ((0.15, 0), (0.47, 0.47, *[0] * 18), (0.15, *[0] * 19)):
        fired = (
            rows
            for rows in LADDER
            if trials(partial(with_losses, losses, rows), 80)["fail"].mean() >= 0.8
        )
        print(f"{len(losses)} classes, losing {losses[0]}: fires at {next(fired, None)} rows")


if __name__ == "__main__":
    false_flags()
    main()
