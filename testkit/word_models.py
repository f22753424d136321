"""Models that are not torch: each word has a weight, and a text's log-odds is their sum."""

import numpy as np

from cpfe_ray.model.protocol import Model, Ragged, Saliency

WEIGHTS = {"good": 1.3, "lovely": 0.7, "bright": 0.2, "bad": -1.1, "awful": -0.9, "slow": -0.3}


def log_odds(text):
    return sum(WEIGHTS.get(word, 0.01) for word in text.split())


class Words(Model):
    """The least that the protocol asks for."""

    name, revision, score_kind = "words", "1", "probs"

    def __init__(self):
        self.classes = ["negative", "positive"]

    def score(self, inputs):
        positive = 1 / (1 + np.exp([-log_odds(text) for text in inputs["text"]]))
        return np.column_stack([1 - positive, positive])


class ExplainedWords(Words):
    """All of it: inputs of its own, and saliency."""

    def prepare(self, texts):
        weights = [[WEIGHTS.get(word, 0.01) for word in text.split()] for text in texts]
        return {"text": np.array(texts, object), "weights": Ragged.of(weights, float)}

    def tokens(self, inputs):
        return [text.split() for text in inputs["text"]]

    def saliency(self, inputs, targets):
        weights = inputs["weights"]
        sizes = Ragged(abs(weights.values), weights.offsets)
        return Saliency(self.score(inputs), sizes, np.ones(len(targets)))
