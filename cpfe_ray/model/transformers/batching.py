"""Groups tokenised texts into padded batches, longest first, up to a budget of tokens."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from cpfe_ray.model.protocol import Inputs
from cpfe_ray.model.transformers.first_token import is_stock_encoder

_MAX_PADDING = 0.08  # as a share of a batch that is large enough to run at full speed
_CPU_TOKENS, _GPU_TOKENS = 1024, 32_768
_BYTES_PER_TOKEN = 4  # roughly, in English
# A batch holds texts of about one length, so only a choice among many texts fills a large one.
_BATCHES_PER_BUNDLE = 64
_SMALL_MODEL_PARAMETERS = 150e6  # a larger model keeps a GPU busy with fewer tokens


def default_budget(on_gpu: bool) -> int:
    return _GPU_TOKENS if on_gpu else _CPU_TOKENS


def bytes_to_fill(budget: int, parameters: int) -> int:
    """Return how many bytes of texts to score together, for batches of `budget` tokens.

    Fewer are better where they cost no speed, as on a CPU: more actors can then share the work, and
    a crash loses less of it.
    """
    count = _BATCHES_PER_BUNDLE / max(parameters / _SMALL_MODEL_PARAMETERS, 1)
    return int(_BYTES_PER_TOKEN * budget * (count if budget > _CPU_TOKENS else 1))


def batches(lengths: np.ndarray, budget: int, may_pad: bool) -> Iterator[np.ndarray]:
    """Yield the row numbers of each batch, leaving out texts that have no tokens.

    A batch has at most `budget` tokens, padding included, unless it is one longer text. Without
    `may_pad`, all its texts have the same length.
    """
    rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    longest_first = lengths[rows].tolist()
    start, padding = 0, 0
    for index, length in enumerate(longest_first):
        width = longest_first[start]
        size = width * (index - start + 1)
        padding += width - length
        wasteful = padding > (_MAX_PADDING * size if may_pad else 0)
        if index > start and (size > budget or (wasteful and (size > budget // 4 or not may_pad))):
            yield rows[start:index]
            start, padding = index, 0
    if longest_first:
        yield rows[start:]


def takes_token_types(model: Any) -> bool:
    """Return whether the model accepts `token_type_ids`, which custom model code may not."""
    arguments = inspect.signature(model.forward).parameters.values()
    return any(each.name == "token_type_ids" or each.kind is each.VAR_KEYWORD for each in arguments)


def takes_4d_mask(model: Any) -> bool:
    """Return whether the model accepts a ready-made 4-D attention mask that hides only padding."""
    config = model.config
    is_causal = getattr(config, "is_decoder", False) or getattr(config, "is_causal", False)
    return is_stock_encoder(model) and config._attn_implementation == "sdpa" and not is_causal


def token_positions(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of a padded batch's real tokens, and their indices in `Ragged.values`."""
    starts, ends = offsets[rows, None], offsets[rows + 1, None]
    cells = starts + np.arange((ends - starts).max())
    mask = cells < ends
    return mask, cells[mask]


def padded(
    inputs: Inputs, rows: np.ndarray, pad_id: int, token_types: bool
) -> dict[str, np.ndarray]:
    """Return these rows as input arrays with a mask, padded on the right to shift no token."""
    mask, tokens = token_positions(inputs["input_ids"].offsets, rows)
    fillers = {"input_ids": pad_id}
    if token_types and "token_type_ids" in inputs:  # some decoders embed zeros only if given them
        fillers["token_type_ids"] = 0
    arrays = {name: np.full(mask.shape, filler, np.int64) for name, filler in fillers.items()}
    for name, array in arrays.items():
        array[mask] = inputs[name].values[tokens]
    return arrays | {"attention_mask": mask.astype(np.int64)}
