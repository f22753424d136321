"""The summary of a platform's traffic, against SciPy and against formulas."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from cpfe_ray.runs import traffic as stored
from cpfe_ray.stats.predictions import EMPTY, Predictions
from cpfe_ray.stats.traffic import measure_traffic
from cpfe_ray.stats.word_table import count_words


def measured(scores, parts=1, **design):
    rows = Predictions.from_scores(np.full(len(scores), EMPTY), scores[:, None], "probs", **design)
    pieces = np.array_split(np.arange(len(rows)), parts)
    return measure_traffic(((rows.take(each), {}) for each in pieces), has_positive=True)


SHAPES = {
    "spread": lambda z: special.expit(2 * z),
    "saturated": lambda z: special.expit(25 + 6 * z),
    "saturated at both ends": lambda z: special.expit(np.sign(z) * 12 + 4 * z).astype("f4"),
    "tiny": lambda z: np.exp(-300 + 20 * z),
    "narrow": lambda z: 0.7 + 1e-9 * z,
    "rounded": lambda z: special.expit(2 * z).round(2),
    "decisions": lambda z: 1.0 * (z > 1),
    "one heavy tie": lambda z: np.where(np.abs(z) < 0.6, 0.123456789, special.expit(z)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sizes", [(7, 300), (5000, 600_000), (400_000, 600_000)])
def test_the_distance_is_scipys(shape, sizes):
    rng = np.random.default_rng(0)
    a, b = (SHAPES[shape](rng.normal(at / 5, 1, n)).astype(float) for at, n in enumerate(sizes))
    found = measured(a).distance(measured(b, parts=5), 1.96).value
    assert found == pytest.approx(stats.ks_2samp(a, b, method="asymp").statistic, abs=0.00101)


SCORES = st.lists(st.floats(0, 1) | st.sampled_from([0.0, 0.5, 1.0]), min_size=1, max_size=60)


@given(SCORES, SCORES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_distance_is_scipys_on_any_scores(a, b):
    found = measured(np.array(a)).distance(measured(np.array(b)), 1.96)
    assert found.value == pytest.approx(stats.ks_2samp(a, b, method="asymp").statistic, abs=0.00101)
    assert 0 <= found.low <= found.value <= found.high <= 1


@pytest.mark.parametrize("design", ["plain", "groups", "weights"])
def test_neither_order_nor_parts_change_a_bit(design):
    rng = np.random.default_rng(1)
    scores = rng.beta(1, 4, n := 700_000 if design != "weights" else 5000)
    columns = {"groups": rng.integers(1, 5000, n).astype("u8"), "weights": rng.random(n)}
    files = set()
    for order, parts in ((np.arange(n), 1), (rng.permutation(n), 1 if design == "weights" else 37)):
        own = {key: values[order] for key, values in columns.items() if key == design}
        found = measured(scores[order], parts, **own)
        files.add(stored.to_parquet({"p": stored.StoredTraffic(found, None)}))
    assert len(files) == 1
    assert pq.read_table(pa.BufferReader(files.pop()))["shares"].to_pylist() == [list(found.shares)]


def test_a_plain_shares_interval_is_jeffreys():
    share = measured(np.repeat([0.1, 0.9], [4800, 200])).share(1).interval(1.959964)
    expected = stats.beta(200.5, 4800.5).ppf([0.025, 0.975])
    assert (share.value, share.low, share.high) == pytest.approx((0.04, *expected), abs=1e-5)


def test_copies_in_a_group_count_once():
    scores = np.random.default_rng(2).random(200)
    found = measured(np.repeat(scores, 50), groups=np.repeat(np.arange(1, 201, dtype="u8"), 50))
    assert [*found.rows_for_shares, found.rows_for_scores] == pytest.approx([199] * 3, rel=0.01)


def test_weights_give_the_shares_and_cost_rows():
    found = measured(np.repeat([0.1, 0.9], 100), weights=np.repeat([9.0, 1.0], 100))
    # The share's variance is (8,100 × 0.1² + 100 × 0.9²) / 1,000².
    assert found.shares == pytest.approx([0.9, 0.1])
    assert found.rows_for_shares[1] == pytest.approx(0.09 / 162e-6)


def texts(n, **planted):
    return pa.array(
        " ".join([f"common n{row}", *(word for word, count in planted.items() if row < count)])
        for row in range(n)
    )


def test_new_words_are_clear_doubled_and_in_order():
    alone = np.arange(2000)
    before, _ = count_words(texts(2000, grows=20, creeps=600, falls=900), alone, None, 0.05)
    today = texts(2000, grows=400, creeps=900, falls=100, new=60, rare=9)
    assert count_words(today, alone, before, 0.05)[1] == ["grows", "new"]


def test_a_few_authors_make_no_new_word():
    before, _ = count_words(texts(2000), np.arange(2000), None, 0.05)
    assert count_words(texts(2000, spam=300), np.arange(2000) // 50, before, 0.05)[1] == []
    assert count_words(texts(2000, spam=300), np.arange(2000) % 40, before, 0.05)[1] == ["spam"]
