"""Loads a classifier's tokenizer, and its weights in float32 on the CPU."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers

from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.model.card import ModelCard, folder_hash, quieten
from cpfe_ray.model.first_token import skip_unread_tokens


@lru_cache(maxsize=1)  # a worker gets the card anew with every shard
def load_tokenizer(card: ModelCard) -> Any:
    return _loaded(card, "tokenizer", transformers.AutoTokenizer)


def load_weights(card: ModelCard) -> Any:
    # transformers picks fused attention by itself wherever the architecture has it.
    loader = transformers.AutoModelForSequenceClassification
    model, loading = _loaded(card, "weights", loader, dtype=torch.float32, output_loading_info=True)
    if missing := sorted(loading["missing_keys"]):
        raise InputError(
            f"model {quoted(card.name, 200)}: the checkpoint lacks {listed(missing, 4)}, so its "
            "scores would be random. Give a checkpoint with a trained classification head."
        )
    model.eval().requires_grad_(False)
    model.config.use_cache = False
    skip_unread_tokens(model)
    return model


def _loaded(card: ModelCard, part: str, loader: Any, **options: Any) -> Any:
    quieten()
    try:
        loaded = loader.from_pretrained(card.source, **options, **card.load_options)
    except Exception as error:  # each format raises its own type
        raise InputError(
            f"model {quoted(card.name, 200)}: its {part} cannot be loaded: {first_line(error)}"
        ) from None
    # Otherwise other files' scores would be reported, and cached, under this revision.
    if card.is_folder and folder_hash(Path(card.source)) != card.revision:
        raise InputError(
            f"model {quoted(card.name, 200)}: a worker's files differ from those checked at the "
            "start. Give every node the same folder, and leave it unchanged during a run."
        )
    return loaded
