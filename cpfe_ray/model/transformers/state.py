"""Keeps scores independent of the calling program's torch settings, and of earlier texts."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_one_at_a_time = threading.RLock()  # the settings belong to the process, so threads take turns


@contextmanager
def default_torch_state(device: torch.device) -> Iterator[None]:
    """Run torch in its default modes and with a fixed seed, then restore the caller's state."""
    gpus = [device] if device.type == "cuda" else []
    with (
        _one_at_a_time,
        _without_hub_kernels(),
        _full_float32(),
        torch.random.fork_rng(gpus),
        torch.inference_mode(False),
        torch.autocast(device.type, enabled=False),
    ):
        torch.default_generator.manual_seed(0)  # some models draw numbers even in evaluation
        if gpus:
            torch.cuda.manual_seed(0)
        yield


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """Keep transformers from fetching code from the hub, as it would to load or run on a GPU."""
    before = os.environ.get("USE_HUB_KERNELS")
    os.environ["USE_HUB_KERNELS"] = "NO"
    try:
        yield
    finally:
        del os.environ["USE_HUB_KERNELS"]
        if before is not None:
            os.environ["USE_HUB_KERNELS"] = before


@contextmanager
def _full_float32() -> Iterator[None]:
    """Have float32 mean float32, and not the TF32 or bfloat16 that torch may put in its place."""
    backends: Any = torch.backends
    cpu = backends.mkldnn
    kernels = backends.cuda.matmul, backends.cudnn.conv, cpu.matmul, cpu.conv
    with ExitStack() as restore:
        for each in kernels:
            restore.callback(setattr, each, "fp32_precision", each.fp32_precision)
            each.fp32_precision = "ieee"
        # torch has an older switch for products too, and raises if the two disagree.
        restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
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
