"""Chooses the device that a transformer runs on, and advises when its memory is full."""

import re

import torch

from cpfe_ray import machine
from cpfe_ray.errors import InputError, first_line
from cpfe_ray.model.protocol import WITHOUT_BFLOAT16


def uses_gpu(gpus: float | None) -> bool:
    """Return whether `gpus` is above 0, or is None on a machine with a GPU."""
    return torch.cuda.is_available() if gpus is None else gpus > 0


def device_for(gpus: float | None) -> torch.device:
    """Return the device for this share of a GPU, and never fall back to the CPU in silence."""
    if not uses_gpu(gpus):
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()  # a visible GPU may still fail to run kernels
    except (AssertionError, RuntimeError) as error:
        if re.search("out of memory|busy", str(error)):
            raise  # the fault may be transient, so the job tries again
        raise InputError(
            f"this machine has no GPU that torch {torch.__version__} can use: "
            f"{first_line(error).rstrip('.')}. Install a torch that suits the GPU and its driver "
            "(see docs/reference/operations.md), or set cluster.gpus_per_actor=0 to use CPUs."
        ) from None
    return torch.device("cuda")


def has_room(device: torch.device, size: int) -> bool:
    """Return whether weights of `size` bytes would take at most half of the device's memory."""
    memory = machine.physical_memory() if device.type == "cpu" else torch.cuda.mem_get_info()[0]
    return 2 * size <= memory


def lacks_bfloat16(device: torch.device) -> bool:
    """Return whether the device is a GPU without instructions for bfloat16, such as a T4."""
    return device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)


def device_name(device: torch.device, precision: str) -> str:
    if device.type == "cpu":
        return "cpu"
    is_emulating = precision == "bfloat16" and lacks_bfloat16(device)
    return torch.cuda.get_device_name(device) + (WITHOUT_BFLOAT16 if is_emulating else "")


def ways_to_fit(device: torch.device, gpus: float | None, precision: str, *others: str) -> str:
    """Return a sentence that lists ways to fit a model into memory, starting with `others`."""
    ways = list(others)
    if precision == "float32":
        half = "float16" if lacks_bfloat16(device) else "bfloat16"
        ways.append(f"set inference.precision={half}")
    if gpus and gpus < 1:
        ways.append("raise cluster.gpus_per_actor, so that fewer actors share a GPU")
    return f"To make it fit, {', or '.join([*ways, 'use a device with more memory'])}."
