"""Runs any model on prepared texts, for their scores and saliency."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpfe_ray.errors import InputError, quoted
from cpfe_ray.model.protocol import Explainable, Inputs, Model, Ragged, Saliency

NO_TARGET = -1  # the target class of a text whose saliency is not wanted


@dataclass(frozen=True)
class TextSaliency:
    """The saliency of one text, summed for each distinct token.

    The tokens are sorted, so the text cannot be read back from the cache.
    """

    tokens: list[str]
    occurrences: list[int]
    relative: list[float]  # over a token's occurrences, the sum of saliency / the text's mean
    mean: float  # the mean saliency of the text's tokens

    @classmethod
    def of(
        cls, names: Sequence[str | None], weights: Sequence[float], scale: float
    ) -> "TextSaliency":
        """Sum a text's weights by token name, leaving out the tokens whose name is None."""
        named = zip(names, weights, strict=True)
        scored = [(name, weight) for name, weight in named if name is not None]
        mean = sum(weight for _, weight in scored) / max(len(scored), 1)
        by_token: dict[str, list[float]] = {}
        for name, weight in sorted(scored):
            if name and mean:  # bare whitespace counts towards the mean but has nothing to show
                by_token.setdefault(name, []).append(weight / mean)
        weights_of = by_token.values()
        return cls([*by_token], [*map(len, weights_of)], [*map(sum, weights_of)], mean * scale)


def take_rows(inputs: Inputs, rows: np.ndarray) -> Inputs:
    return {name: values[rows] for name, values in inputs.items()}


def outputs_of(model: Model, inputs: Inputs, targets: np.ndarray) -> Saliency:
    """Return every text's scores, and token weights for the texts that have a target class.

    `targets` holds, for each text, the index of the output to explain, or NO_TARGET. Texts with and
    without a target never share a call to the model, so the results of those with one do not depend
    on the others, even in the last bit.
    """
    scores = np.empty((len(targets), len(model.classes)))
    unsampled, sampled = np.flatnonzero(targets == NO_TARGET), np.flatnonzero(targets != NO_TARGET)
    weights, lengths, scale = np.empty(0), np.zeros(len(targets), int), np.zeros(len(targets))
    if len(sampled):
        assert isinstance(model, Explainable)
        saliency = model.saliency(take_rows(inputs, sampled), targets[sampled])
        scores[sampled] = _checked_shape(model, saliency.scores, len(sampled))
        scale[sampled] = saliency.scale
        weights, lengths[sampled] = saliency.weights.values.astype(float), saliency.weights.lengths
    if len(unsampled):
        unsampled_scores = model.score(take_rows(inputs, unsampled) if len(sampled) else inputs)
        scores[unsampled] = _checked_shape(model, unsampled_scores, len(unsampled))
    return Saliency(scores, Ragged(weights, np.append(0, np.cumsum(lengths))), scale)


def _checked_shape(model: Model, scores: np.ndarray, texts: int) -> np.ndarray:
    """Return the scores, or refuse a wrong shape, which NumPy would broadcast in silence."""
    if np.shape(scores) != (texts, len(model.classes)):
        raise InputError(
            f"model {quoted(model.name, 200)} gave scores of shape {np.shape(scores)} for "
            f"{texts:,} texts. Give a row for each text and a column for each class."
        )
    return scores
