"""Wraps a Hugging Face sequence classifier as a Model.

The tasks that only tokenise import this module too, so it imports torch only where that is used.
"""

import gc
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from cpfe_ray.errors import InputError, JobError, listed
from cpfe_ray.model.outputs import take_rows
from cpfe_ray.model.probe import AUTO, Probe, Tuning
from cpfe_ray.model.protocol import MOST_BYTES_PER_SECOND, Inputs, Model, Saliency, Text
from cpfe_ray.model.transformers.batching import bytes_to_fill, default_budget, token_positions
from cpfe_ray.model.transformers.card import ModelCard
from cpfe_ray.model.transformers.checkpoint import ADAPTER_CONFIG
from cpfe_ray.model.transformers.tokenising import encode, token_names

if TYPE_CHECKING:
    from cpfe_ray.model.transformers.scorer import Scorer

AUTO_FROM_TEXTS = 100_000  # with fewer, float16 would save only seconds
# Compiling takes up to 20 s. It saves as much from this product of parameters and bytes of text.
_COMPILE_FROM = 1e16
_CORE_RATE, _GPU_RATE = 2.5e11, 1.5e13  # that product for each second; the GPU is a modest one


class Transformer(Model):
    """A Model that scores with a Hugging Face sequence classifier, and gives saliency too."""

    scorer: "Scorer"

    def __init__(
        self,
        card: ModelCard,
        precision: str = "float32",
        batch_tokens: int | None = None,
        has_heads: bool = False,
    ) -> None:
        _check_kind(card, has_heads)
        self._card, self._batch_tokens, self.has_heads = card, batch_tokens, has_heads
        self.name, self.revision, self.parameters = card.name, card.revision, card.parameters
        self.classes = card.classes
        configs = ((card.adapter, ADAPTER_CONFIG), (card.base, "config.json"))
        self.needed_files = [f"{c.source}/{name}" for c, name in configs if c and c.is_folder]
        self.caution = _caution(card)
        self._precision = precision
        self.options = {
            "max_length": card.max_length,
            "precision": "float32" if precision == AUTO else precision,
            "tokenizer": card.tokenizer_fingerprint,
            "trust_remote_code": card.trust_remote_code,
        } | ({"output": "heads"} if has_heads else {})

    def prepare(self, texts: Sequence[Text]) -> Inputs:
        return encode(self._tokenizer(), texts, self._card.max_length)

    def tokens(self, inputs: Inputs) -> list[list[str | None]]:
        return token_names(self._tokenizer(), inputs["input_ids"])

    def bundle_bytes(self, gpus: float | None) -> int:
        budget = self._batch_tokens or default_budget(_uses_gpu(gpus))
        return bytes_to_fill(budget, self.parameters)

    def bytes_per_second(self, gpus: float | None) -> float:
        rate = _GPU_RATE if _uses_gpu(gpus) else _CORE_RATE
        return min(rate / self.parameters, MOST_BYTES_PER_SECOND)

    def precision_to_probe(self, gpus: float | None, texts: int) -> str | None:
        if self._precision == AUTO:
            return AUTO if texts >= AUTO_FROM_TEXTS and _uses_gpu(gpus) else None
        return None if self._precision == "float32" else self._precision

    def start(self, gpus: float | None) -> str:
        self._gpus, self._rescores = gpus, False
        self._in_float32: Scorer | None = None  # loaded once a text overflows in float16
        self.scorer = self._loaded(self.options["precision"])
        return self.scorer.device_name

    def tune(self, tuning: Tuning, inputs: Inputs) -> Probe | None:
        if self._precision == AUTO:
            return self._try_float16(tuning, inputs)
        self._compile_if_it_pays(tuning)
        if not self._has_room_for_float32():
            return None
        try:
            exact = self._loaded("float32").run(inputs, None, self.pulse).scores
        except JobError:  # another actor took the room, and this probe only informs
            return None
        return tuning.compare(exact, self.score(inputs), self._precision)

    def score(self, inputs: Inputs) -> np.ndarray:
        return self._run(inputs, None).scores

    def saliency(self, inputs: Inputs, targets: np.ndarray) -> Saliency:
        return self._run(inputs, targets)

    def _try_float16(self, tuning: Tuning, inputs: Inputs) -> Probe | None:
        """Go on in float16 if that scores the probe as float32 does, and otherwise in float32."""
        exact, probe = self.score(inputs), None
        with suppress(InputError):  # the model cannot run in float16
            self._reload("float16")
            self._compile_if_it_pays(tuning)
            probe = tuning.compare(exact, self.score(inputs), "float16")
        if probe and probe.is_harmless:
            self._rescores = True
            return probe
        self._reload("float32")
        return probe and probe._replace(is_used=False)

    def _compile_if_it_pays(self, tuning: Tuning) -> None:
        if _uses_gpu(self._gpus) and tuning.text_bytes * self.parameters >= _COMPILE_FROM:
            self.scorer.compile_layers()

    def _run(self, inputs: Inputs, targets: np.ndarray | None) -> Saliency:
        """Score the texts. If `auto` chose float16, those that overflow are scored in float32."""
        found = self.scorer.run(inputs, targets, self.pulse)
        if self._rescores and len(rows := found.not_finite()):
            if not (self._in_float32 or self._has_room_for_float32()):
                self._rescores = False
                self._reload("float32")  # for the rest of the run
                return self._run(inputs, targets)
            self._in_float32 = self._in_float32 or self._loaded("float32")
            exact = self._in_float32.run(
                take_rows(inputs, rows), None if targets is None else targets[rows], self.pulse
            )
            _, tokens = token_positions(found.weights.offsets, rows)
            found.scores[rows], found.scale[rows] = exact.scores, exact.scale
            found.weights.values[tokens] = exact.weights.values
        return found

    def _has_room_for_float32(self) -> bool:
        from cpfe_ray.model.transformers.device import has_room

        return has_room(self.scorer.device, 4 * self.parameters)

    def _reload(self, precision: str) -> None:
        """Replace the model by one in another precision, as the device may not hold both."""
        vars(self).pop("scorer", None)
        gc.collect()  # compiled layers refer to themselves
        self.scorer = self._loaded(precision)

    def _loaded(self, precision: str) -> "Scorer":
        import torch

        from cpfe_ray.model.transformers.scorer import Scorer
        from cpfe_ray.model.transformers.state import default_torch_state

        with default_torch_state(torch.device("cpu")):
            return Scorer(self._card, precision, self._gpus, self._batch_tokens, self.has_heads)

    def _tokenizer(self) -> Any:
        if self._card.plain_tokenizer:
            return self._card.plain_tokenizer
        from cpfe_ray.model.transformers.load import load_tokenizer

        return load_tokenizer(self._card)


def _uses_gpu(gpus: float | None) -> bool:
    from cpfe_ray.model.transformers.device import uses_gpu

    return uses_gpu(gpus)


def _check_kind(card: ModelCard, has_heads: bool) -> None:
    """Refuse a multi-label model without `head`, and a single-label model with it."""
    if has_heads and (card.is_multi_label is False or len(card.outputs) == 1):
        raise InputError(
            "head takes one output of a multi-label model, and this one's config.json does not "
            'have the problem_type "multi_label_classification". Leave head out, or correct that.'
        )
    if card.is_multi_label and not has_heads:
        raise InputError(
            "it is for multi label classification, and the audit needs one class for each text. "
            f"Audit one of its outputs ({listed(card.classes, 30)}) with head=NAME, or all "
            "with 'head=*'."
        )


def _caution(card: ModelCard) -> str | None:
    """Return a warning if the audited files may not be those that the user meant, or else None."""
    if card.adapter == card.base:
        return (
            "The adapter was applied to the weights in its own folder, as it names no other base "
            "that can be found. If those are merged already, remove the adapter's files."
        )
    if not card.adapter and (below := card.base.adapters_below()):
        return (
            f"The model's folder also holds adapters ({listed(below, 3)}), and none was applied. "
            "To audit one, give its own folder as model."
        )
    if card.is_local_copy:
        return (
            "The model hub could not be reached, so this machine's copy was audited. The hub may "
            "have a later revision than the one in this report."
        )
    return None
