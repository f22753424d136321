"""What the job asks of a model, whatever its kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from cpfe_ray.stats.scores import ScoreKind


@dataclass(frozen=True)
class Ragged:
    """Lists of different lengths, one for each text, stored end to end in one array."""

    values: np.ndarray
    offsets: np.ndarray  # where each list starts, and then where the last one ends

    @classmethod
    def of(cls, lists: Sequence[Sequence[Any]], dtype: type) -> "Ragged":
        offsets = np.cumsum([0, *map(len, lists)])
        return cls(np.fromiter(chain.from_iterable(lists), dtype, offsets[-1]), offsets)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def row(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __getitem__(self, rows: np.ndarray) -> "Ragged":
        """Return the lists at these row numbers, as a new Ragged."""
        lengths = self.lengths[rows]
        offsets = np.append(0, np.cumsum(lengths))
        shift = np.repeat(self.offsets[:-1][rows] - offsets[:-1], lengths)
        return Ragged(self.values[shift + np.arange(len(shift))], offsets)


Text = str | tuple[str, str]  # one text, or a pair of texts
Inputs = Mapping[str, Any]  # arrays or Raggeds by name, each with a row for every text
MOST_BYTES_PER_SECOND = 250_000  # that any model is expected to score
WITHOUT_BFLOAT16 = ", emulating bfloat16"  # ends the name of a GPU that has no instructions for it


class Model(Protocol):
    """A text classifier as the job sees it. A subclass inherits the defaults.

    It is pickled for every worker, so it must stay small until `start` loads its weights.
    """

    name: str
    classes: list[str]  # in the order of the scores
    has_heads: bool = False  # then each of `classes` is a yes or no of its own, and has one score
    revision: str | None  # changes whenever the scores would; without one, none are cached
    options: Mapping[str, Any] = {}  # settings that change the scores too
    score_kind: ScoreKind = "logits"
    parameters: int = 0  # decides how many copies a node's memory holds
    needed_files: Sequence[str] = ()  # paths that every node must have
    caution: str | None = None  # a warning for the report

    def prepare(self, texts: Sequence[Text]) -> Inputs:
        """Turn texts into the model's inputs, for example by tokenising. This runs in a CPU task.

        The inputs may include `truncated`, a flag for each text that says whether it was cut short.
        The report counts those texts.
        """
        return {"text": np.array(texts, object)}

    def bundle_bytes(self, gpus: float | None) -> int:
        """Return how many bytes of texts one call of `score` needs in order to fill its batches.

        Smaller shards are scored together, even across files. `gpus` is as in `start`.
        """
        return 0

    def bytes_per_second(self, gpus: float | None) -> float:
        """Return roughly how fast one core or GPU scores texts, for the choice of an executor."""
        return 10_000

    def start(self, gpus: float | None) -> str:
        """Load the weights and return the device's name. Each actor calls this once.

        `gpus` is the actor's share of a GPU; with None, the model may use one if it finds one.
        """
        return "cpu"

    def pulse(self) -> None:
        """Signal that scoring has not stalled. A slow model calls this after each batch.

        It does nothing until an actor replaces it with its own function.
        """
        return

    def score(self, inputs: Inputs) -> np.ndarray:
        """Return scores with a row for each text and a column for each class.

        Raise a RowError to end the run with a message that names the faulty row.
        """


def lower_if_all_caps(names: Sequence[str]) -> list[str]:
    """Return the names in lower case if all are in capitals, and otherwise unchanged."""
    return [name.lower() for name in names] if all(map(str.isupper, names)) else list(names)


def head_classes(head: str) -> list[str]:
    """Return the two classes of one multi-label output, such as `not_toxic` and `toxic`."""
    return [f"not_{head}", head]


class Saliency(NamedTuple):
    """The scores of some texts, and the saliency of each of their tokens.

    A token's saliency is its weight times its text's scale. The two are stored apart because their
    product can underflow.
    """

    scores: np.ndarray
    weights: Ragged
    scale: np.ndarray

    def not_finite(self) -> np.ndarray:
        """Return the row numbers of the texts with a score or weight that is NaN or infinite."""
        tokens = np.flatnonzero(~np.isfinite(self.weights.values))
        by_weight = np.searchsorted(self.weights.offsets, tokens, side="right") - 1
        return np.union1d(np.flatnonzero(~np.isfinite(self.scores).all(axis=1)), by_weight)


@runtime_checkable
class Explainable(Protocol):
    """The methods that a model needs in order to be judged on attribution."""

    def tokens(self, inputs: Inputs) -> list[list[str | None]]:
        """Return each text's tokens, one for each saliency weight. This runs in a CPU task.

        None stands for a token that attribution should ignore, such as a special token.
        """

    def saliency(self, inputs: Inputs, targets: np.ndarray) -> Saliency:
        """Return the texts' scores, and their tokens' saliency for each text's target class."""
