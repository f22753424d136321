"""BigBird turns to full attention for good at its first short text, which changes later scores.

Its sparse blocks also depend on the padded length, so its batches are never padded.
"""

from typing import Any

_SPARSE = "block_sparse"


def is_sparse(model: Any) -> bool:
    return getattr(model.config, "attention_type", None) == _SPARSE


def restore_sparse(model: Any) -> None:
    for module in model.modules():
        if hasattr(module, "set_attention_type"):
            module.set_attention_type(_SPARSE)  # the outermost passes it on to its layers
            return
