"""What the job asks of a model, whatever its kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from cpfe_ray.errors import InputError, listed, quoted


@dataclass(frozen=True)
class Ragged:
    """A list of numbers for each text, laid end to end."""

    values: np.ndarray
    offsets: np.ndarray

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
        lengths = self.lengths[rows]
        offsets = np.append(0, np.cumsum(lengths))
        shift = np.repeat(self.offsets[:-1][rows] - offsets[:-1], lengths)
        return Ragged(self.values[shift + np.arange(len(shift))], offsets)


Text = str | tuple[str, str]  # one, or a pair
Inputs = Mapping[str, Any]  # each an array or a Ragged, with a row for each text


class Model(Protocol):
    """Small until `start`, as it is pickled for every worker. A subclass inherits the defaults."""

    name: str
    classes: list[str]  # in the order of the scores
    revision: str | None  # changes whenever the scores would; without one, none are cached
    options: Mapping[str, Any] = {}  # settings that change the scores too
    score_kind: Literal["probs", "logits"] = "logits"
    parameters: int = 0  # decides how many copies a node's memory holds
    needed_files: Sequence[str] = ()  # paths that every node must have
    caution: str | None = None  # a warning for the report

    def prepare(self, texts: Sequence[Text]) -> Inputs:
        """In a CPU task. An input called `truncated` is counted in the report."""
        return {"text": np.array(texts, object)}

    def start(self, gpus: float | None) -> str:
        """Once in each actor, before it scores: load the weights, and name the device.

        `gpus` is the actor's share of a GPU; with None, the model may use one if it finds one.
        """
        return "cpu"

    def pulse(self) -> None:
        """A slow model calls this after each batch. An actor replaces it, to show its progress."""
        return

    def score(self, inputs: Inputs) -> np.ndarray:
        """A row for each text and a column for each class. A RowError ends the run."""


class Head(NamedTuple):
    """One output of a multi-label model."""

    name: str
    output_names: Sequence[str] | None = None  # the user's, for a model that only numbers them

    def index_in(self, outputs: Sequence[str]) -> int:
        if self.output_names and list(outputs) != list(map(str, range(len(self.output_names)))):
            raise InputError(
                f"its outputs are ({listed(outputs, 30)}). With head, classes only gives a name to "
                "each of a model's numbered outputs. Correct it or leave it out."
            )
        outputs = self.output_names or outputs
        names = [name.casefold() for name in outputs]
        if self.name.casefold() not in names:
            advice = " Name them in order with classes." if names[0] == "0" else ""
            raise InputError(
                f"head {quoted(self.name)} is not one of its outputs ({listed(outputs, 30)})."
                + advice
            )
        return names.index(self.name.casefold())


def uncapitalised(names: Sequence[str]) -> list[str]:
    """NEGATIVE and POSITIVE become negative and positive; any other spelling is meant."""
    return [name.lower() for name in names] if all(map(str.isupper, names)) else list(names)


def head_classes(head: str) -> list[str]:
    return [f"not_{head}", head]


class Saliency(NamedTuple):
    """A token's saliency is its weight times its text's scale, kept apart against underflow."""

    scores: np.ndarray
    weights: Ragged
    scale: np.ndarray


@runtime_checkable
class Explainable(Protocol):
    """What a model adds to be judged on attribution."""

    def tokens(self, inputs: Inputs) -> list[list[str | None]]:
        """In a CPU task: what each weight is for. None is left out, as a special token is."""

    def saliency(self, inputs: Inputs, targets: np.ndarray) -> Saliency:
        """For each text's target class, with the scores from the same pass."""


@runtime_checkable
class Deciding(Protocol):
    """What a model adds if it can make decisions of its own, which may not be the likeliest."""

    decides: bool

    def decisions(self, texts: Sequence[Text]) -> list[int]:
        """Return each text's class as an index into `classes`, or -1 where there is none."""
