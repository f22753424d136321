"""Keeps scores independent of the calling program's torch settings, and of earlier texts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def default_torch_state(device: torch.device) -> Iterator[None]:
    """Run torch in its default modes and with a fixed seed, then restore the caller's state."""
    gpus = [device] if device.type == "cuda" else []
    with (
        torch.random.fork_rng(gpus),
        torch.inference_mode(False),
        torch.autocast(device.type, enabled=False),
    ):
        torch.default_generator.manual_seed(0)  # some models draw numbers even in evaluation
        if gpus:
            torch.cuda.manual_seed(0)
        yield


@contextmanager
def restoring_attributes(model: Any) -> Iterator[None]:
    """On exit, undo what the model changed in itself, which could alter the next text's score."""
    before = [(part, vars(part) | {"_modules": dict(part._modules)}) for part in model.modules()]
    try:
        yield
    finally:
        for part, attributes in before:
            vars(part).update(attributes)
