"""Keeps scores apart from the state of the calling program, and from that of earlier texts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def apart_from_caller(device: torch.device) -> Iterator[None]:
    """Run torch in its default modes and with a fixed seed, and then give the caller's back."""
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
def restored(model: Any) -> Iterator[None]:
    """Undo what a model changes in itself as it runs, which could change the next text's score."""
    before = [(part, vars(part) | {"_modules": dict(part._modules)}) for part in model.modules()]
    try:
        yield
    finally:
        for part, attributes in before:
            vars(part).update(attributes)
