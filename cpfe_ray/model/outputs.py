"""Any model's scores and saliency for some prepared texts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpfe_ray.errors import InputError, quoted
from cpfe_ray.model.protocol import Explainable, Inputs, Model, Ragged, Saliency

NO_TARGET = -1


@dataclass(frozen=True)
class TextSaliency:
    """A text's distinct tokens in sorted order, which keeps the text itself out of the cache."""

    tokens: list[str]
    occurrences: list[int]
    relative: list[float]  # over a token's occurrences, the sum of saliency / the text's mean
    mean: float

    @classmethod
    def of(
        cls, names: Sequence[str | None], weights: Sequence[float], scale: float
    ) -> "TextSaliency":
        named = zip(names, weights, strict=True)
        scored = [(name, weight) for name, weight in named if name is not None]
        mean = sum(weight for _, weight in scored) / max(len(scored), 1)
        by_token: dict[str, list[float]] = {}
        for name, weight in sorted(scored):
            if name and mean:  # bare whitespace counts towards the mean but has nothing to show
                by_token.setdefault(name, []).append(weight / mean)
        return cls(
            list(by_token),
            [len(each) for each in by_token.values()],
            [sum(each) for each in by_token.values()],
            mean * scale,
        )


def taken(inputs: Inputs, rows: np.ndarray) -> Inputs:
    return {name: values[rows] for name, values in inputs.items()}


def outputs_of(model: Model, inputs: Inputs, targets: np.ndarray) -> Saliency:
    """Every text's scores, and weights for those with a target.

    The two groups never share a call, so a target's bits do not depend on the other texts.
    """
    scores = np.empty((len(targets), len(model.classes)))
    plain, sampled = np.flatnonzero(targets == NO_TARGET), np.flatnonzero(targets != NO_TARGET)
    weights, lengths, scale = np.empty(0), np.zeros(len(targets), int), np.zeros(len(targets))
    if len(sampled):
        assert isinstance(model, Explainable)
        found = model.saliency(taken(inputs, sampled), targets[sampled])
        scores[sampled], scale[sampled] = _shaped(model, found.scores, len(sampled)), found.scale
        weights, lengths[sampled] = found.weights.values.astype(float), found.weights.lengths
    if len(plain):
        given = model.score(taken(inputs, plain) if len(sampled) else inputs)
        scores[plain] = _shaped(model, given, len(plain))
    return Saliency(scores, Ragged(weights, np.append(0, np.cumsum(lengths))), scale)


def _shaped(model: Model, scores: np.ndarray, texts: int) -> np.ndarray:
    """NumPy would spread one row or column over all the others in silence."""
    if np.shape(scores) != (texts, len(model.classes)):
        raise InputError(
            f"model {quoted(model.name, 200)} gave scores of shape {np.shape(scores)} for "
            f"{texts:,} texts. Give a row for each text and a column for each class."
        )
    return scores
