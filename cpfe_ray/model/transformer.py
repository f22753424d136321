"""A Hugging Face sequence classifier, as a Model."""

from collections.abc import Sequence

import numpy as np

from cpfe_ray.model.card import ModelCard
from cpfe_ray.model.load import load_tokenizer
from cpfe_ray.model.protocol import Inputs, Model, Saliency
from cpfe_ray.model.scorer import Scorer
from cpfe_ray.model.tokenising import encode, token_names


class Transformer(Model):
    scorer: Scorer

    def __init__(
        self, card: ModelCard, precision: str = "float32", batch_tokens: int | None = None
    ) -> None:
        self._card, self._batch_tokens = card, batch_tokens
        self.name, self.classes, self.revision = card.name, card.classes, card.revision
        self.parameters = card.parameters
        self.needed_file = f"{card.source}/config.json" if card.is_folder else None
        self.options = {
            "max_length": card.max_length,
            "precision": precision,
            "trust_remote_code": card.trust_remote_code,
        }

    def prepare(self, texts: Sequence[str]) -> Inputs:
        return encode(load_tokenizer(self._card), texts, self._card.max_length)

    def tokens(self, inputs: Inputs) -> list[list[str | None]]:
        return token_names(load_tokenizer(self._card), inputs["input_ids"])

    def start(self, use_gpu: bool) -> str:
        self.scorer = Scorer(self._card, self.options["precision"], use_gpu, self._batch_tokens)
        return self.scorer.device_name

    def score(self, inputs: Inputs) -> np.ndarray:
        return self.scorer.run(inputs, None).scores

    def saliency(self, inputs: Inputs, targets: np.ndarray) -> Saliency:
        return self.scorer.run(inputs, targets)
