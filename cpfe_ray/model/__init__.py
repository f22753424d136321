"""The model protocol and its kinds. Nothing here needs Ray, Hydra or Arrow."""

from importlib.util import find_spec

from cpfe_ray.errors import InputError


def require_nlp() -> None:
    """Raise an InputError that says how to install torch and transformers, if either is missing."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "a transformers model needs torch and transformers. In the project's folder, run "
            "pip install '.[nlp]'. Precomputed scores need neither: try suite=demo_scores."
        )
