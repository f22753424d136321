"""With many classes and large groups, the engine keeps each group's weights, and pools units."""

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

from cpfe_ray.stats import aucs
from cpfe_ray.stats.rates import PRECISION, RECALL
from testkit.populations import Population
from testkit.support import sample_of, summary_of

K, ROWS = 210, 12_000


def designed(n_groups):
    rng, side = np.random.default_rng(0), Population((1 / K,) * K, 3.0).draw(ROWS, 0)
    return side | {
        "sample_weight": rng.uniform(1, 4, ROWS),
        "groups": rng.integers(n_groups, size=ROWS),
    }


@pytest.mark.slow
def test_each_classs_rates_have_the_errors_of_a_ratio_of_group_totals():
    side = designed(60)
    y, said, weights = side["y_true"], side["probs"].argmax(axis=1), side["sample_weight"]
    rates = summary_of(sample_of(side)).rates
    assert rates.cells.products is None
    totals = np.bincount(side["groups"], weights)
    effective_groups = totals.sum() ** 2 / (totals**2).sum()
    for rate, oracle, among in ((RECALL, recall_score, y), (PRECISION, precision_score, said)):
        values = oracle(y, said, average=None, sample_weight=weights)
        errors = np.zeros((60, K))
        np.add.at(errors, (side["groups"], among), weights * ((y == said) - values[among]))
        variances = (errors**2).sum(axis=0) / np.bincount(among, weights) ** 2
        variances *= effective_groups / (effective_groups - 1)
        assert [each.value for each in rates.by_class(rate)] == pytest.approx(values)
        assert [each.variance for each in rates.by_class(rate)] == pytest.approx(variances)


def test_pooling_the_units_barely_moves_the_error_of_macro_auc(monkeypatch):
    def error():
        return aucs.ClassAucs.from_influence(sample.rows, sample.design).error(np.arange(K))

    sample = sample_of(designed(100_000))
    pooled = error()
    monkeypatch.setattr(aucs, "_MOST_CLASSES_UNPOOLED", K)
    exact = error()
    assert pooled != exact
    assert pooled == pytest.approx(exact, rel=0.04)
