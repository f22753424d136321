"""Texts to padded batches: longest first, filled to a budget of tokens."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_MAX_PADDING = 0.08  # of a batch's tokens, once it is large enough to run at full speed


@dataclass(frozen=True)
class Encoded:
    row: int
    ids: list[int]
    type_ids: list[int] | None
    truncated: bool


def encode(tokenizer: Any, texts: Sequence[str], rows: Sequence[int], limit: int) -> list[Encoded]:
    def tokenised(chosen: Sequence[int], length: int) -> Any:
        batch = [texts[row] for row in chosen]
        return tokenizer(batch, truncation=True, max_length=length, return_attention_mask=False)

    tokens = tokenised(rows, limit)
    full = [row for row, ids in zip(rows, tokens["input_ids"], strict=True) if len(ids) == limit]
    longer = tokenised(full, limit + 1)["input_ids"] if full else []
    cut = {row for row, ids in zip(full, longer, strict=True) if len(ids) > limit}
    type_ids = tokens.get("token_type_ids") or [None] * len(rows)
    encoded = [
        Encoded(row, ids, types, row in cut)
        for row, ids, types in zip(rows, tokens["input_ids"], type_ids, strict=True)
    ]
    return sorted(encoded, key=lambda text: -len(text.ids))


def batches(longest_first: list[Encoded], budget: int, may_pad: bool) -> Iterator[list[Encoded]]:
    start, padding = 0, 0
    for index, text in enumerate(longest_first):
        width = len(longest_first[start].ids)
        size = width * (index - start + 1)
        padding += width - len(text.ids)
        wasteful = padding > (_MAX_PADDING * size if may_pad else 0)
        if index > start and (size > budget or (wasteful and (size > budget // 4 or not may_pad))):
            yield longest_first[start:index]
            start, padding = index, 0
    if longest_first:
        yield longest_first[start:]


def takes_token_types(model: Any) -> bool:
    """A model's own code may leave them out, though its tokenizer gives them."""
    arguments = inspect.signature(model.forward).parameters.values()
    return any(each.name == "token_type_ids" or each.kind is each.VAR_KEYWORD for each in arguments)


def padded(batch: list[Encoded], pad_id: int, token_types: bool) -> dict[str, np.ndarray]:
    """Always on the right, where padding moves no token's position."""
    lengths = np.array([len(text.ids) for text in batch])
    mask = np.arange(lengths.max()) < lengths[:, None]

    def filled(rows: Sequence[Any], filler: int) -> np.ndarray:
        array = np.full(mask.shape, filler, np.int64)
        array[mask] = np.concatenate(rows)
        return array

    inputs = {"input_ids": filled([text.ids for text in batch], pad_id)}
    if token_types and batch[0].type_ids:  # even all zeros: some decoders embed them only if given
        inputs["token_type_ids"] = filled([text.type_ids for text in batch], 0)
    return inputs | {"attention_mask": mask.astype(np.int64)}
