"""Chooses the device that a transformer runs on, and advises when its memory is full."""

import re

import torch

from cpfe_ray.errors import InputError, first_line


def device_for(gpus: float | None) -> torch.device:
    """Return the GPU if `gpus` is above 0, or if it is None and there is one; otherwise the CPU.

    A GPU that cannot be used is an error, and never a silent fall back to the CPU.
    """
    if not (torch.cuda.is_available() if gpus is None else gpus):
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()  # a visible GPU may still fail to run kernels
    except (AssertionError, RuntimeError) as error:
        if re.search("out of memory|busy", str(error)):
            raise  # the fault may be transient, so the job tries again
        raise InputError(
            f"this machine has no GPU that torch {torch.__version__} can use: "
            f"{first_line(error).rstrip('.')}. Install a torch that suits the GPU and its driver "
            "(see docs/operations.md), or set cluster.gpus_per_actor=0 to use CPUs."
        ) from None
    return torch.device("cuda")


def ways_to_fit(gpus: float | None, precision: str, *others: str) -> str:
    """Return a sentence that lists ways to fit a model into memory, starting with `others`."""
    ways = list(others)
    if precision == "float32":
        ways.append("set inference.precision=bfloat16")
    if gpus and gpus < 1:
        ways.append("raise cluster.gpus_per_actor, so that fewer actors share a GPU")
    return f"To make it fit, {', or '.join([*ways, 'use a device with more memory'])}."
