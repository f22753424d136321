"""Loads a classifier's weights at the wanted precision."""

from pathlib import Path
from typing import Any

import torch
import transformers

from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.model.card import ModelCard, folder_hash, quieten


def load(card: ModelCard, precision: str, device: torch.device) -> tuple[Any, Any]:
    quieten()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(card.source, **card.load_options)
        # transformers picks fused attention by itself wherever the architecture has it.
        model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
            card.source, dtype=torch.float32, output_loading_info=True, **card.load_options
        )
    except Exception as error:  # each weight format raises its own type
        raise InputError(
            f"model {quoted(card.name, 200)}: its weights cannot be loaded: {first_line(error)}"
        ) from None
    # Otherwise other weights' scores would be reported, and cached, under this revision.
    if card.is_folder and folder_hash(Path(card.source)) != card.revision:
        raise InputError(
            f"model {quoted(card.name, 200)}: a worker's files differ from those checked at the "
            "start. Give every node the same folder, and leave it unchanged during a run."
        )
    if missing := sorted(loading["missing_keys"]):
        raise InputError(
            f"model {quoted(card.name, 200)}: the checkpoint lacks {listed(missing, 4)}, so its "
            "scores would be random. Give a checkpoint with a trained classification head."
        )
    model.eval().requires_grad_(False)
    model.config.use_cache = False
    if precision != "float32":
        _halve_body(model, getattr(torch, precision))
    return model.to(device), tokenizer


def _halve_body(model: Any, dtype: torch.dtype) -> None:
    """The head stays in float32: half-precision logits would collapse many scores into ties."""
    for parameter in model.base_model.parameters():
        parameter.data = parameter.data.to(dtype)
    for part in model.children():
        if part is not model.base_model:
            part.register_forward_pre_hook(_inputs_to_float32)


def _inputs_to_float32(_module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in inputs)
