import numpy as np
import pytest

from cpfe_ray.config import Attribution
from cpfe_ray.stats.tokens import TokenSample, describe, permutation_p


def sample(texts, aggregation="excess"):
    """Each text is {token: [saliency of each occurrence]}."""
    means = [np.concatenate(list(text.values())).mean() for text in texts]
    return TokenSample.of(
        np.array([len(text) for text in texts]),
        [token for text in texts for token in text],
        np.array([len(each) for text in texts for each in text.values()]),
        np.array([sum(s) / m for text, m in zip(texts, means, strict=True) for s in text.values()]),
        np.array(means),
        aggregation,
    )


def test_the_two_aggregations_by_hand():
    texts = [{"x": [300], "y": [100, 200], "w": [200]}, {"y": [3], "z": [1, 1, 1], "w": [2, 4]}]
    # excess: x 0.5; y -0.5 + 0.5; w 0 + 1; z -1.5.  mean: y 101; w 68.7; z 1; x is too rare.
    for aggregation, expected in (("excess", ["w", "x", "y", "z"]), ("mean", ["y", "w", "z"])):
        options = Attribution(aggregation=aggregation)
        assert describe(sample(texts, aggregation), None, options, [0]).top_tokens == expected


def test_the_baseline_of_two_texts_a_side_by_hand():
    # Of the 6 ways to deal x, x, y, y, two keep the sides apart; in four both rank x first.
    x, y = {"x": [3], "o": [1]}, {"y": [3], "o": [1]}
    result = describe(sample([x, x]), sample([y, y]), Attribution(top_k=1), [0])
    assert result.jaccard == 0
    assert result.resplit_jaccards.mean() == pytest.approx(4 / 6, abs=0.05)
    assert permutation_p(0, result.resplit_jaccards) == pytest.approx(2 / 6, abs=0.05)
    assert permutation_p(0.2, np.array([0.1, 0.2, 0.3])) == 3 / 4
