"""Tiny classifiers with random weights and real tokenizers, one for each family."""

import json
from functools import cache

import pytest

from testkit.support import DISTILBERT

FAMILIES = {
    "wordpiece": ("bert", DISTILBERT),
    "byte_bpe": ("roberta", "FacebookAI/roberta-base"),
    "sentencepiece": ("xlm-roberta", "FacebookAI/xlm-roberta-base"),
    "decoder": ("gpt2", "distilbert/distilgpt2"),
    "encoder_decoder": ("bart", "FacebookAI/roberta-base"),
}


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    import torch
    import transformers

    @cache
    def build(family="wordpiece", labels=("negative", "positive"), seed=0, width=16, **extra):
        architecture, tokenizer_id = FAMILIES.get(family, (family, DISTILBERT))
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            tokenizer_id,
            model_max_length=int(1e30),
            padding_side="left" if family == "decoder" else "right",
        )
        if family == "sentencepiece":  # its 250,000 tokens take seconds at every load
            pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["vocab"]
            tokenizer = type(tokenizer)(vocab=list(map(tuple, [*pieces[:20_000], pieces[-1]])))
        config = transformers.AutoConfig.for_model(
            architecture,
            vocab_size=len(tokenizer),
            hidden_size=width,
            num_hidden_layers=2,
            num_attention_heads=2,
            intermediate_size=4 * width,
            max_position_embeddings=40,
            initializer_range=1.2 / width**0.5,
            id2label=dict(enumerate(labels)),
            **({"decoder_layers": 1, "init_std": 0.3} if architecture == "bart" else {}),
            **extra,
        )
        torch.manual_seed(seed)
        folder = tmp_path_factory.mktemp(family)
        transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return build
