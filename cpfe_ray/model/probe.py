"""Measures what half precision does to a model's scores, on a *probe* of the run's own texts."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from cpfe_ray.model.protocol import Inputs

AUTO = "auto"
_MAX_MOVE, _MAX_CHANGED = 0.02, 0.002


class Probe(NamedTuple):
    """How a probe's scores in half precision differed from those in float32."""

    precision: str
    texts: int
    largest_move: float  # of any probability; 1 where half precision gave no finite score
    changed_answers: int
    is_used: bool = True  # false if the actor went on in float32

    @property
    def is_harmless(self) -> bool:
        return self.largest_move <= _MAX_MOVE and self.changed_answers <= _MAX_CHANGED * self.texts


@dataclass(frozen=True)
class Tuning:
    """What an actor needs to know of a run in order to choose how it scores."""

    text_bytes: float  # that the actor can expect to score
    thresholds: np.ndarray  # for each text of the probe; NaN where the likeliest class is predicted
    positive_output: int | None  # the one that the thresholds are for; None if the likeliest
    has_heads: bool = False  # then every output has a probability and an answer of its own

    def compare(self, exact: np.ndarray, half: np.ndarray, precision: str) -> Probe:
        """Compare the probe's logits in float32 with those in a half precision."""
        before, after = map(_sigmoid if self.has_heads else _softmax, (exact, half))
        is_scored = np.isfinite(before).all(axis=1)  # a text without tokens has no score in either
        moves = np.nan_to_num(np.abs(after - before)[is_scored], nan=1)
        changes = (self._answers(before) != self._answers(after))[is_scored].sum(axis=0)
        return Probe(precision, len(moves), float(moves.max(initial=0)), int(changes.max()))

    def _answers(self, probs: np.ndarray) -> np.ndarray:
        if self.has_heads:
            return probs >= np.nan_to_num(self.thresholds, nan=0.5)[:, None]
        if self.positive_output is None:
            return np.where(probs.max(axis=1) < self.thresholds, -1, probs.argmax(axis=1))
        is_flagged = probs[:, self.positive_output] >= self.thresholds
        return np.where(np.isnan(self.thresholds), probs.argmax(axis=1), is_flagged)


@runtime_checkable
class Tunable(Protocol):
    """The methods of a model that can score in half precision."""

    def precision_to_probe(self, gpus: float | None, texts: int) -> str | None:
        """Return the half precision for a run of so many texts, AUTO, or None for float32."""

    def tune(self, tuning: Tuning, inputs: Inputs) -> Probe | None:
        """Score the probe's `inputs` both ways, and settle how to score the rest.

        An actor calls this once, after `start`. It returns None if one way cannot be tried.
        """


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(logits), (1 + np.tanh(logits.astype(float) / 2)) / 2, np.nan)


def _softmax(logits: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # infinite logits give NaN
        powers = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
