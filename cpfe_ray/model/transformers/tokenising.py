"""Turns texts into token ids, and ids into readable tokens."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from cpfe_ray.model.protocol import Inputs, Ragged, Text

_REPLACED_METHODS = "__call__", "_encode_plus", "convert_ids_to_tokens", "convert_tokens_to_string"
_one_at_a_time = threading.Lock()  # threads share a parsed tokenizer, and so its limit on length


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


@dataclass(frozen=True)
class PlainTokenizer:
    """The Rust part of a transformers tokenizer, behind the few methods that the audit calls."""

    digest: str
    definition: bytes = field(compare=False, repr=False)  # as in tokenizer.json
    truncation_side: str
    splits_special_tokens: bool
    has_token_types: bool
    all_special_ids: tuple[int, ...]

    @classmethod
    def of(cls, tokenizer: Any) -> "PlainTokenizer | None":
        """Return the Rust part of a tokenizer, or None if some of its work is done in Python."""
        from transformers import TokenizersBackend

        kind, stock = type(tokenizer), TokenizersBackend
        if any(getattr(kind, name, None) is not getattr(stock, name) for name in _REPLACED_METHODS):
            return None
        try:
            definition = tokenizer.backend_tokenizer.to_str().encode()
        except Exception:  # a part that is written in Python raises a bare Exception
            return None
        return cls(
            hashlib.sha256(definition).hexdigest(),
            definition,
            tokenizer.truncation_side,
            tokenizer.split_special_tokens,
            "token_type_ids" in tokenizer.model_input_names,
            tuple(tokenizer.all_special_ids),
        )

    def __call__(self, texts: Sequence[Text], max_length: int, **_: Any) -> dict[str, Any]:
        backend = _parsed(self)
        with _one_at_a_time:
            backend.enable_truncation(max_length, direction=self.truncation_side)
            encodings = backend.encode_batch_fast(texts)
        tokens = {"input_ids": [each.ids for each in encodings]}
        if self.has_token_types:
            tokens["token_type_ids"] = [each.type_ids for each in encodings]
        return tokens

    def convert_ids_to_tokens(self, token_id: int) -> str | None:
        return _parsed(self).id_to_token(token_id)

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        decoder = _parsed(self).decoder
        return decoder.decode(tokens) if decoder else " ".join(tokens)


@lru_cache(maxsize=1)  # a worker gets the definition anew with every task
def _parsed(plain: PlainTokenizer) -> Tokenizer:
    tokenizer = Tokenizer.from_buffer(plain.definition)
    tokenizer.encode_special_tokens = plain.splits_special_tokens
    tokenizer.no_padding()
    return tokenizer
