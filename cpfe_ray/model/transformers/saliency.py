"""Computes gradient saliency: the norm of dP(class)/dE for each token's input embedding E."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers.batching import padded, takes_token_types
from cpfe_ray.model.transformers.describe import usable_length
from cpfe_ray.model.transformers.state import default_torch_state, restoring_attributes
from cpfe_ray.model.transformers.tokenising import encode, token_names

_GRADIENT_SCALE = 64.0  # lifts float16 gradients clear of underflow; a power of two is exact
_NO_EMBEDDINGS = "this model's input embeddings cannot be reached. Set attribution.enabled=false."


def class_logits(logits: torch.Tensor) -> torch.Tensor:
    """Return float32 logits with a column for each class.

    A single logit becomes (0, logit), whose softmax equals its sigmoid.
    """
    logits = logits.float()
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def logits_and_gradients(
    model: Any,
    inputs: Mapping[str, torch.Tensor],
    targets: torch.Tensor | None,
    has_heads: bool = False,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return the logits, the target classes' log-odds, and their gradient's norm at each token.

    Without `targets`, each text's likeliest class is its target. The model gets ids, and a hook
    captures the embeddings: fed embeddings directly, a decoder cannot find its last token.
    """
    embedded: list[torch.Tensor] = []

    def capture(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor | None:
        if embedded:
            return None
        embedded.append(output.detach().requires_grad_())
        return embedded[0].clone()  # some models add to it in place

    with torch.enable_grad(), _input_embeddings(model).register_forward_hook(capture):
        logits = class_logits(model(**inputs).logits)
        chosen = (logits.argmax(1) if targets is None else targets)[:, None]
        others = 0 if has_heads else logits.scatter(1, chosen, -torch.inf).logsumexp(1)
        log_odds = logits.gather(1, chosen)[:, 0] - others
        if not embedded:
            raise InputError(_NO_EMBEDDINGS)
        (gradient,) = torch.autograd.grad(log_odds.sum() * _GRADIENT_SCALE, embedded)
    norms = gradient.float().norm(dim=-1) / _GRADIENT_SCALE
    if model.config.model_type == "xlnet":  # its embeddings have positions first, then texts
        norms = norms.T
    return logits.detach(), log_odds.detach(), norms


def _input_embeddings(model: Any) -> torch.nn.Module:
    reader = model.base_model.get_encoder() if model.config.is_encoder_decoder else model
    with suppress(NotImplementedError):
        if isinstance(embeddings := reader.get_input_embeddings(), torch.nn.Module):
            return embeddings
    raise InputError(_NO_EMBEDDINGS)


def probability_slope(log_odds: np.ndarray) -> np.ndarray:
    """Return P(1 - P), which turns a gradient of the log-odds into one of the probability."""
    odds = np.exp(-np.abs(log_odds))
    return odds / (1 + odds) ** 2


def saliency_of_text(model: Any, tokenizer: Any, text: str, target: int | None) -> dict[str, float]:
    """Return each distinct token's highest saliency in one text, for `target` or the likeliest."""
    n_classes = max(model.config.num_labels, 2)
    if target is not None and not 0 <= target < n_classes:
        raise InputError(f"target is {target}; the model's classes run from 0 to {n_classes - 1}.")
    if not isinstance(text, str) or not text.strip():
        raise InputError("text must be one string that is not empty.")
    encoded = encode(tokenizer, [text], usable_length(model, tokenizer) or 10**6)
    arrays = padded(encoded, np.array([0]), 0, takes_token_types(model))
    device = model.device
    with restoring_attributes(model):
        model.eval()  # first, as this raises on a model with hub kernels once those are turned off
        with default_torch_state(device):
            inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
            targets = None if target is None else torch.tensor([target], device=device)
            _, log_odds, norms = logits_and_gradients(model, inputs, targets)
    (names,) = token_names(tokenizer, encoded["input_ids"])
    slope = float(probability_slope(np.array(log_odds.item())))
    largest: dict[str, float] = {}
    for name, norm in zip(names, norms[0].tolist(), strict=False):
        if name:
            largest[name] = max(largest.get(name, 0.0), norm * slope)
    return largest
