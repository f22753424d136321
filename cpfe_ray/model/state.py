"""Some models rearrange themselves as they run, so that one text would change the next's score."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def restored(model: Any) -> Iterator[None]:
    """Afterwards every part of the model has the attributes and the parts that it had before."""
    before = [(part, vars(part) | {"_modules": dict(part._modules)}) for part in model.modules()]
    try:
        yield
    finally:
        for part, attributes in before:
            vars(part).update(attributes)
