"""The model protocol and its kinds. Nothing here needs Ray, Hydra or Arrow."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from cpfe_ray.errors import InputError


def require_nlp() -> None:
    """Raise an InputError that says how to install torch and transformers, if either is missing."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "a transformers model needs torch and transformers. In the project's folder, run "
            "pip install '.[nlp]'. Precomputed scores need neither: try suite=demo_scores."
        )


@contextmanager
def importing_nlp() -> Iterator[None]:
    """Import torch and transformers in another thread during the block, as that takes seconds."""
    require_nlp()
    # This reads HOME, which is another folder while Ray starts.
    import_module("huggingface_hub.constants")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(import_module, "transformers.modeling_utils")  # its errors recur later
        yield
