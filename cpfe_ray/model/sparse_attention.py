"""BigBird's sparse attention, which depends on a batch's padded length and on earlier texts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def is_sparse(model: Any) -> bool:
    return getattr(model.config, "attention_type", None) == "block_sparse"


@contextmanager
def attention_restored(model: Any) -> Iterator[None]:
    """At its first short text, the model turns to full attention for good."""
    outermost = [part for part in model.modules() if hasattr(part, "set_attention_type")][:1]
    before = [(part, part.attention_type) for part in outermost if is_sparse(model)]
    try:
        yield
    finally:
        for part, kind in before:
            part.set_attention_type(kind)  # passes it on to its layers
