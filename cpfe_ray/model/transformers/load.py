"""Loads a classifier's tokenizer, and its weights into their precision and onto their device."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
import transformers

from cpfe_ray.errors import InputError, JobError, first_line, listed, quoted
from cpfe_ray.model.transformers.adapter import apply_adapter, without_adapter
from cpfe_ray.model.transformers.card import ModelCard
from cpfe_ray.model.transformers.checkpoint import with_retries
from cpfe_ray.model.transformers.describe import silence_libraries, text_config
from cpfe_ray.model.transformers.first_token import skip_unread_tokens
from cpfe_ray.model.transformers.precision import bodies_built_in, halve_body
from cpfe_ray.model.transformers.tokenising import fingerprint


@lru_cache(maxsize=1)  # a worker gets the card anew with every shard
def load_tokenizer(card: ModelCard) -> Any:
    return _load_checked(card, "tokenizer", _tokenizer)


def load_weights(card: ModelCard, dtype: torch.dtype, device: torch.device) -> Any:
    """Load the classifier for inference, with any adapter applied and its body in `dtype`.

    Each weight goes straight there, unless there is an adapter. That is first merged in float32 on
    the CPU, as half precision would round its small changes away.
    """
    at_first = (torch.float32, torch.device("cpu")) if card.adapter else (dtype, device)
    model = _load_checked(card, "weights", partial(_weights, *at_first))
    if dtype != torch.float32:
        halve_body(model, dtype)
    model.to(device)
    model.eval().requires_grad_(False)
    model.config.use_cache = text_config(model).use_cache = False
    skip_unread_tokens(model)
    return model


def _tokenizer(card: ModelCard) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        card.tokenizer.source, trust_remote_code=card.trust_remote_code, **card.tokenizer.options
    )
    if fingerprint(tokenizer) != card.tokenizer_fingerprint:
        raise InputError(
            "a worker's tokenizer differs from the one checked at the start. Give every node the "
            "same files, and the same version of transformers."
        )
    return tokenizer


def _weights(body_dtype: torch.dtype, device: torch.device, card: ModelCard) -> Any:
    # The adapter's head replaces one of another size, which then counts as missing.
    resized = {"id2label": dict(enumerate(card.outputs)), "ignore_mismatched_sizes": True}
    with without_adapter(card.base) as base, bodies_built_in(body_dtype):
        # transformers picks fused attention by itself wherever the architecture has it.
        model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
            base.source,
            dtype=torch.float32,
            device_map=device,
            output_loading_info=True,
            use_kernels=False,
            trust_remote_code=card.trust_remote_code,
            **card.implementations,
            **base.options,
            **(resized if card.adapter else {}),
        )
    missing = [*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])]
    if card.adapter:
        if (tokens := len(_tokenizer(card))) > model.config.get_text_config().vocab_size:
            model.resize_token_embeddings(tokens)  # the adapter holds the added tokens' rows
        model, missing = apply_adapter(model, card.adapter, missing)
    if missing:
        raise InputError(
            f"the checkpoint lacks {listed(sorted(missing), 4)}, so its scores would be "
            "random. Give a checkpoint with a trained classification head."
        )
    return model


def _load_checked(card: ModelCard, part: str, load: Callable[[ModelCard], Any]) -> Any:
    """Return `load(card)` for a `part` of the model, with retries, and refuse changed files."""
    silence_libraries()
    try:
        loaded = with_retries(card.name, partial(load, card))
        # Otherwise other files' scores would be reported, and cached, under this revision.
        if any(each.has_changed() for each in card.checkpoints):
            raise InputError(
                "a worker's files differ from those checked at the start. Give every node the same "
                "folder, and leave it unchanged during a run."
            )
    except (JobError, torch.OutOfMemoryError, torch.AcceleratorError):  # not the files' fault
        raise
    except Exception as error:  # each format raises its own type
        is_ours = isinstance(error, InputError)
        problem = error if is_ours else f"its {part} cannot be loaded: {first_line(error)}"
        raise InputError(f"model {quoted(card.name, 200)}: {problem}") from None
    return loaded
