"""The one place that knows the kinds of model."""

from pathlib import Path
from typing import Any

from cpfe_ray.config import Inference
from cpfe_ray.errors import InputError, quoted
from cpfe_ray.imports import IMPORT_PATH
from cpfe_ray.model import require_nlp
from cpfe_ray.model.predictor import Predictor, as_a_function
from cpfe_ray.model.protocol import Head, Model

_PICKLES = (".pkl", ".pickle", ".joblib")


def model_of(
    given: Any, head: Head | None, options: Inference, threshold: float | None = None
) -> Model | None:
    """`given` is the setting, or an object from Python."""
    if given is None or Model in type(given).__mro__:
        return given
    try:
        if not isinstance(given, str) or (
            IMPORT_PATH.fullmatch(given) and not Path(given).is_dir()
        ):
            return _predictor(given, head, options, threshold)
        return _transformer(given, head, options)
    except InputError as error:
        name = given if isinstance(given, str) else type(given).__name__
        raise InputError(f"model {quoted(name, 200)}: {error}") from error.__cause__


def _predictor(given: Any, head: Head | None, options: Inference, threshold: float | None) -> Model:
    for key in options.model_dump(exclude_defaults=True):
        raise InputError(f"inference.{key} is for a transformers model alone. Leave it out.")
    model = Predictor(given, head)
    if threshold is None and (own := model.own_threshold):
        model.caution = (
            f"The model has a decision threshold of its own, {own:.4g}, but the audit took the "
            "likeliest class. To judge its own decisions, set threshold to that."
        )
    return model


def _transformer(name: str, head: Head | None, options: Inference) -> Model:
    if name.lower().endswith(_PICKLES) and not Path(name).is_dir():
        raise InputError(
            "loading a pickle runs whatever code it holds, so that is left to you. "
            + as_a_function(f"joblib.load({name!r})")
        )
    if name.partition(":")[0].endswith(".py") or Path(name).is_file():
        raise InputError(
            "it is a file. Give a model's folder, a Hugging Face id, or package.module:name for an "
            "object in a module."
        )
    require_nlp()
    from cpfe_ray.model.card import read_card
    from cpfe_ray.model.transformer import Transformer

    card = read_card(name, options.max_length, options.trust_remote_code)
    return Transformer(card, options.precision, options.batch_tokens, head)
