"""Half precision: which parts of a model are halved, and how a CPU without it multiplies."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_CPU_INSTRUCTIONS = {
    "bfloat16": ("avx512_bf16", "amx_bf16", "bf16"),
    "float16": ("avx512_fp16", "amx_fp16"),
}
_PRODUCTS = (torch.nn.functional.linear, torch.addmm)


def halve_body(model: Any, dtype: torch.dtype) -> None:
    """The head stays in float32: half-precision logits would collapse many scores into ties."""
    for parameter in model.base_model.parameters():
        parameter.data = parameter.data.to(dtype)
    for part in model.children():
        if part is not model.base_model:
            part.register_forward_pre_hook(lambda _, inputs: tuple(map(_widened, inputs)))


def is_native(precision: str, device: torch.device) -> bool:
    if precision == "float32" or device.type != "cpu":
        return True
    found = torch.cpu.get_capabilities()
    return any(found.get(name) for name in _CPU_INSTRUCTIONS[precision])


def arithmetic(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    return nullcontext() if is_native(precision, device) else _Float32Products()


class _Float32Products(TorchFunctionMode):
    """Sums in float32 and rounds once, as half-precision hardware does. torch's own fallback is up
    to 90 times slower, which looks like a hang.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function in _PRODUCTS and not kwargs:
            return function(*map(_widened, args)).to(args[0].dtype)
        return function(*args, **(kwargs or {}))


def _widened(value: Any) -> Any:
    return value.float() if torch.is_tensor(value) and value.is_floating_point() else value
