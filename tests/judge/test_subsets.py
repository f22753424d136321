"""Any subset of a platform's rows is a sample, which the ordinary checks can judge."""

import numpy as np
import pytest

from cpfe_ray.config import Settings
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.judge.document import pairs_of
from cpfe_ray.judge.evidence import Evidence, Rules
from cpfe_ray.judge.gates import (
    assess,
    judge_axis,
    judge_gates,
    resolve_settings,
)
from cpfe_ray.judge.gates import axes_of as axes_on
from cpfe_ray.stats.predictions import EMPTY, Predictions
from cpfe_ray.stats.sample import Sample
from testkit.populations import Population, taken
from testkit.support import audit, axes_of, sample_of, status_of, summary_of

CLASSES = ["0", "1", "2"]
POPULATION = Population((0.4, 0.3, 0.3), 2.5)
SETTINGS = resolve_settings(Settings(n_boot=64), CLASSES, Decision(), has_saliency=False)


def part_against_rest(sample, is_part):
    sides = {"a": ~is_part, "b": is_part}
    evidence = {
        name: Evidence(summary_of(sample.subset(np.flatnonzero(chosen)), SETTINGS))
        for name, chosen in sides.items()
    }
    return pairs_of(evidence, Rules("a", CLASSES, SETTINGS))["b"]


@pytest.mark.parametrize(
    "design", [(), ("sample_weight",), ("groups",), ("sample_weight", "groups")]
)
@pytest.mark.parametrize("is_harmed", [False, True])
def test_a_subset_gets_the_verdict_that_it_would_get_as_a_platform(design, is_harmed):
    rng, side = np.random.default_rng(0), POPULATION.draw(6000, 0)
    columns = {"sample_weight": rng.uniform(1, 3, 6000), "groups": rng.integers(1500, size=6000)}
    side |= {key: columns[key] for key in design}
    is_part = rng.random(6000) < 0.3
    if is_harmed:
        side["probs"][is_part] = rng.permutation(side["probs"][is_part])
    sample = sample_of(side)
    pair = part_against_rest(sample, is_part[sample.rows.input_rows])
    apart = audit(taken(side, ~is_part), taken(side, is_part), n_boot=64)
    assert judge_gates(pair).status == status_of(apart) == ("fail" if is_harmed else "pass")
    statuses = {axis.name: judge_axis(pair, assess(pair, axis)).status for axis in axes_on(pair)}
    assert statuses == {name: each["status"] for name, each in axes_of(apart).items()}
    theirs = apart.performance["b"]
    assert pair.platform.rates.macro_f1().interval(pair.z)[:3] == pytest.approx(
        [theirs[f"macro_f1{end}"] for end in ("", "_low", "_high")]
    )


@pytest.mark.slow
def test_a_subset_of_a_stratified_sample_has_the_error_of_repeated_sampling():
    def accuracy(seed):
        side, rng = POPULATION.draw(4000, seed), np.random.default_rng([seed, 1])
        chance = np.array([0.05, 0.1, 0.4])[side["probs"].argmax(axis=1)]
        is_labelled = rng.random(4000) < chance
        rows = Predictions.from_scores(*taken(side, is_labelled).values(), "probs")
        rest = side["probs"][~is_labelled]
        others = Predictions.from_scores(np.full(len(rest), EMPTY), rest, "probs")
        part = Sample.of(rows, lambda: [others]).subset(np.flatnonzero(rows.confidence < 0.9))
        right = part.design.correct
        return np.average(right, weights=part.rows.weights), part.design.variance(1.0 * right)

    values, variances = np.transpose([accuracy(seed) for seed in range(600)])
    everyone = POPULATION.draw(500_000, 600)
    unsure = taken(everyone, everyone["probs"].max(axis=1) < 0.9)
    truth = (unsure["probs"].argmax(axis=1) == unsure["y_true"]).mean()
    assert values.mean() == pytest.approx(truth, abs=0.007)
    assert variances.mean() ** 0.5 == pytest.approx(values.std(), rel=0.08)
