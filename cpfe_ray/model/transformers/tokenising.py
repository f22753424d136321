"""Turns texts into token ids, and ids into readable tokens."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from cpfe_ray.model.protocol import Inputs, Ragged, Text


def encode(tokenizer: Any, texts: Sequence[Text], limit: int) -> Inputs:
    """Return the texts' token ids, cut to `limit` tokens, and flags for those that were cut."""

    def tokenised(batch: Sequence[Text], length: int) -> Any:
        return tokenizer(
            list(batch), truncation=True, max_length=length, return_attention_mask=False
        )

    tokens = tokenised(texts, limit)
    names = [name for name in ("input_ids", "token_type_ids") if name in tokens]
    inputs = {name: Ragged.of(tokens[name], np.int32) for name in names}
    truncated = inputs["input_ids"].lengths == limit
    if full := [texts[row] for row in np.flatnonzero(truncated).tolist()]:
        truncated[truncated] = [len(ids) > limit for ids in tokenised(full, limit + 1)["input_ids"]]
    return {**inputs, "truncated": truncated}


def fingerprint(tokenizer: Any) -> str:
    """Return a hash of how the tokenizer behaves, to tell whether two copies are the same.

    transformers silently uses a default for each tokenizer file that it does not find.
    """
    seen = len(tokenizer), tokenizer("A Naïve reader's 2 films, 中文!")["input_ids"]
    return hashlib.sha256(repr(seen).encode()).hexdigest()[:16]


def token_names(tokenizer: Any, ids: Ragged) -> list[list[str | None]]:
    """Return each text's tokens, decoded and without word-boundary marks; None for special ones."""
    names: dict[int, str | None] = dict.fromkeys(tokenizer.all_special_ids)
    for token_id in set(ids.values.tolist()) - set(names):
        token = tokenizer.convert_ids_to_tokens(token_id)
        decoded = tokenizer.convert_tokens_to_string([token]).strip()
        is_fragment = token.startswith("##") or "\ufffd" in decoded  # of a word or a character
        names[token_id] = token if is_fragment else decoded
    return [[names[i] for i in ids.row(row).tolist()] for row in range(len(ids.lengths))]
