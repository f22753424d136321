"""Runs a model's body in half precision, on GPUs and on CPUs with or without support for it."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.module import register_module_module_registration_hook
from torch.overrides import TorchFunctionMode

from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers.device import lacks_bfloat16

_CPU_INSTRUCTIONS = {
    "bfloat16": ("avx512_bf16", "amx_bf16", "bf16"),
    "float16": ("avx512_fp16", "amx_fp16"),
}
_PRODUCTS = {torch.nn.functional.linear, torch.einsum} | {
    getattr(owner, name)
    for owner in (torch, torch.Tensor)
    for name in ("addmm", "baddbmm", "bmm", "matmul")
}


def halve_body(model: Any, dtype: torch.dtype) -> None:
    """Convert the model's body to `dtype` in place, and leave its head in float32.

    Logits in half precision would collapse many scores into ties.
    """
    if set(model.parameters()) <= set(model.base_model.parameters()):
        raise InputError(
            "this model's head is not separate from its base_model, so it cannot be kept in "
            "float32. Set inference.precision=float32."
        )
    _convert_weights(model.base_model, dtype)
    model.base_model.register_forward_hook(lambda _module, _inputs, output: _to_float32(output))


def bodies_built_in(dtype: torch.dtype) -> AbstractContextManager[Any]:
    """Return a context in which a model that this thread builds has its body's weights in `dtype`.

    transformers then converts each weight as it loads it, and the head still loads in float32.
    """
    thread = threading.current_thread()

    def convert_body(parent: Any, name: str, part: torch.nn.Module) -> None:
        is_body = name == getattr(parent, "base_model_prefix", None)
        if is_body and threading.current_thread() is thread:
            _convert_weights(part, dtype)

    return register_module_module_registration_hook(convert_body)


def _convert_weights(module: torch.nn.Module, dtype: torch.dtype) -> None:
    """Convert a body's weights, except those that its architecture keeps in float32."""
    kept = list(getattr(module, "_keep_in_fp32_modules_strict", None) or ())
    if dtype == torch.float16:  # these overflow in float16, but not in bfloat16
        kept += getattr(module, "_keep_in_fp32_modules", None) or ()
    for name, parameter in module.named_parameters():
        if not any(fnmatchcase(name, f"*{pattern}*") for pattern in kept):
            parameter.data = parameter.data.to(dtype)


def is_native(precision: str, device: torch.device) -> bool:
    if precision == "float32" or device.type != "cpu":
        return precision != "bfloat16" or not lacks_bfloat16(device)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in _CPU_INSTRUCTIONS[precision])


def fastest_kernels(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which the device uses its fastest kernels for this precision."""
    if device.type == "cuda":
        # Not cuDNN's attention: it plans anew for each shape, which takes longer than the batch.
        kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        return sdpa_kernel(kernels)
    return nullcontext() if is_native(precision, device) else _Float32Products()


class _Float32Products(TorchFunctionMode):
    """Emulates half-precision matrix products on a CPU that has no instructions for them.

    It sums in float32 and rounds once, as the hardware would. torch's own fallback is up to 90
    times slower, which looks like a hang.
    """

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _PRODUCTS and "out" not in kwargs:
            dtypes = {value.dtype for value in (*args, *kwargs.values()) if torch.is_tensor(value)}
            if len(dtypes) == 1:  # mixed types must fail here, as on other hardware
                return _call_in_float32(function, args, kwargs).to(dtypes.pop())
        return function(*args, **kwargs)


class InFloat32(TorchFunctionMode):
    """Runs a model that has half-precision weights in float32, converting each as it is used."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A float32 copy of all the embeddings may not fit, so only those looked up are converted.
        if function.__name__ in ("embedding", "__get__"):
            return _to_float32(function(*args, **kwargs))
        return _call_in_float32(function, args, kwargs)


def _call_in_float32(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return function(*_to_float32(tuple(args)), **_to_float32(kwargs))


def _to_float32(value: Any) -> Any:
    """Return a tensor, or a tuple or dict of them, with every floating-point tensor in float32."""
    if isinstance(value, dict):  # which includes transformers' ModelOutput
        return type(value)(**{name: _to_float32(each) for name, each in value.items()})
    if type(value) is tuple:
        return tuple(map(_to_float32, value))
    return value.float() if torch.is_tensor(value) and value.is_floating_point() else value
