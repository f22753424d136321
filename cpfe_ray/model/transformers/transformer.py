"""Wraps a Hugging Face sequence classifier as a Model."""

from collections.abc import Sequence

import numpy as np
import torch

from cpfe_ray.errors import InputError, listed
from cpfe_ray.model.protocol import Head, Inputs, Model, Saliency, Text, head_classes
from cpfe_ray.model.transformers.batching import bytes_to_fill, default_budget
from cpfe_ray.model.transformers.card import ModelCard
from cpfe_ray.model.transformers.checkpoint import ADAPTER_CONFIG
from cpfe_ray.model.transformers.device import uses_gpu
from cpfe_ray.model.transformers.load import load_tokenizer
from cpfe_ray.model.transformers.scorer import Scorer
from cpfe_ray.model.transformers.state import default_torch_state
from cpfe_ray.model.transformers.tokenising import encode, token_names


class Transformer(Model):
    """A Model that scores with a Hugging Face sequence classifier, and gives saliency too."""

    scorer: Scorer

    def __init__(
        self,
        card: ModelCard,
        precision: str = "float32",
        batch_tokens: int | None = None,
        head: Head | None = None,
    ) -> None:
        self._card, self._batch_tokens, self._output = card, batch_tokens, _output(card, head)
        self.name, self.revision, self.parameters = card.name, card.revision, card.parameters
        self.classes = head_classes(head.name) if head else card.classes
        configs = ((card.adapter, ADAPTER_CONFIG), (card.base, "config.json"))
        self.needed_files = [
            f"{files.source}/{name}" for files, name in configs if files and files.is_folder
        ]
        self.caution = _caution(card)
        self.options = {
            "max_length": card.max_length,
            "precision": precision,
            "tokenizer": card.tokenizer_fingerprint,
            "trust_remote_code": card.trust_remote_code,
        } | ({"output": self._output} if head else {})

    def prepare(self, texts: Sequence[Text]) -> Inputs:
        return encode(load_tokenizer(self._card), texts, self._card.max_length)

    def tokens(self, inputs: Inputs) -> list[list[str | None]]:
        return token_names(load_tokenizer(self._card), inputs["input_ids"])

    def bundle_bytes(self, gpus: float | None) -> int:
        budget = self._batch_tokens or default_budget(uses_gpu(gpus))
        return bytes_to_fill(budget, self.parameters)

    def start(self, gpus: float | None) -> str:
        precision = self.options["precision"]
        with default_torch_state(torch.device("cpu")):
            self.scorer = Scorer(self._card, precision, gpus, self._batch_tokens, self._output)
        return self.scorer.device_name

    def score(self, inputs: Inputs) -> np.ndarray:
        return self.scorer.run(inputs, None, self.pulse).scores

    def saliency(self, inputs: Inputs, targets: np.ndarray) -> Saliency:
        return self.scorer.run(inputs, targets, self.pulse)


def _output(card: ModelCard, head: Head | None) -> int | None:
    """Return the index of the logit that `head` selects, or None if `head` is None.

    Refuse a multi-label model without `head`, and a single-label model with it.
    """
    if head and card.is_multi_label is False:
        raise InputError(
            "head takes one output of a multi-label model, and this one's config.json does not "
            'have the problem_type "multi_label_classification". Leave head out, or correct that.'
        )
    if card.is_multi_label and not head:
        raise InputError(
            "it is for multi label classification, and the audit needs one class for each text. "
            f"Audit one of its outputs ({listed(card.classes, 30)}) with head=NAME."
        )
    return head.index_in(card.classes) if head else None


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
