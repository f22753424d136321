"""A transformer's whole pass in one call, as the job makes it but without Arrow or Ray."""

from dataclasses import dataclass

import numpy as np

from cpfe_ray.model.outputs import NO_TARGET, TextSaliency, outputs_of, take_rows
from cpfe_ray.model.transformers.load import load_tokenizer
from cpfe_ray.model.transformers.transformer import Transformer


@dataclass(frozen=True)
class Scored:
    logits: np.ndarray
    truncated: np.ndarray
    saliency: dict[int, TextSaliency]


class Started:
    def __init__(self, card, precision="float32", gpus=0):
        self.transformer = Transformer(card, precision)
        self.device_name = self.transformer.start(gpus)
        self.model, self.device = self.transformer.scorer.model, self.transformer.scorer.device
        self.tokenizer = load_tokenizer(card)

    def score(self, texts, targets=None) -> Scored:
        """`targets` maps the rows that get saliency to their classes."""
        rows = np.array(sorted(targets or {}), int)
        by_row = np.full(len(texts), NO_TARGET)
        by_row[rows] = [targets[row] for row in rows]
        inputs = self.transformer.prepare(texts)
        found = outputs_of(self.transformer, inputs, by_row)
        names = self.transformer.tokens(take_rows(inputs, rows))
        saliency = {
            row: TextSaliency.of(each, found.weights.row(row).tolist(), found.scale[row])
            for row, each in zip(rows.tolist(), names, strict=True)
        }
        return Scored(found.scores.astype(np.float32), inputs["truncated"], saliency)
