"""Turns the `model` setting into a Model. This is the one place that knows every kind."""

from pathlib import Path
from typing import Any

from cpfe_ray.config import JobConfig
from cpfe_ray.errors import InputError, faults_in, quoted
from cpfe_ray.model import require_nlp
from cpfe_ray.model.predictor import OTHER_FORMATS, Predictor, as_a_function
from cpfe_ray.model.protocol import Model
from cpfe_ray.notice import DoubtfulInput, as_warning, refusal, refusing_doubts
from cpfe_ray.user_code import IMPORT_PATH

_PICKLES = (".pkl", ".pickle", ".joblib")
_ADAPTER_HEAD = DoubtfulInput(
    kind="adapter_head",
    message="The adapter brings a head of its own but no config.json, so nothing says whether that "
    "head picks one class or is multi-label.",
    fix="Add the file with model.config.save_pretrained(folder). For a multi-label head, setting "
    "head is enough.",
)


def model_of(source: Any, config: JobConfig) -> Model | None:
    """Return the Model for a folder, hub id, import path or object, or None if `source` is None."""
    if source is None or Model in type(source).__mro__:
        return source
    name = source if isinstance(source, str) else type(source).__name__
    with faults_in(f"model {quoted(name, 200)}"):
        return (_transformer if names_a_transformer(source) else _predictor)(source, config)


def names_a_transformer(source: Any) -> bool:
    """Return whether the `model` setting is a folder or a hub id, and no object or import path."""
    return isinstance(source, str) and (Path(source).is_dir() or not IMPORT_PATH.fullmatch(source))


def _predictor(source: Any, config: JobConfig) -> Model:
    given = config.inference.model_dump(exclude_defaults=True)
    if changed := [key for key, value in given.items() if value != "float32"]:
        raise InputError(f"inference.{changed[0]} is for a transformers model alone. Leave it out.")
    as_given = config.file_options.as_given
    return Predictor(source, bool(config.chosen("head")), "single_label_head" in as_given)


def _transformer(name: str, config: JobConfig) -> Model:
    if name.lower().endswith(_PICKLES) and not Path(name).is_dir():
        raise InputError(
            "loading a pickle runs whatever code it holds, so that is left to you. "
            + as_a_function(f"joblib.load({name!r})")
        )
    if name.partition(":")[0].endswith(".py") or Path(name).is_file():
        raise InputError(
            "it is a file. Give a model's folder, a Hugging Face id, or package.module:name for an "
            f"object in a module. {OTHER_FORMATS}"
        )
    require_nlp()
    from cpfe_ray.model.transformers.describe import read_card
    from cpfe_ray.model.transformers.transformer import Transformer

    options, has_heads = config.inference, bool(config.chosen("head"))
    card = read_card(name, options.max_length, options.trust_remote_code)
    if card.naming_fault and not config.chosen("classes"):
        raise InputError(
            f"{card.naming_fault}, so it is unclear which output is which class. Correct its "
            "config.json, or name the outputs in order with 'classes=[...]'."
        )
    model = Transformer(card, options.precision, options.batch_tokens, has_heads)
    if card.has_undescribed_head and not has_heads:
        as_given = config.file_options.as_given
        if doubts := refusing_doubts([_ADAPTER_HEAD], as_given):
            raise InputError(refusal(doubts))
        warning = as_warning(_ADAPTER_HEAD, as_given).message
        model.caution = f"{model.caution} {warning}" if model.caution else warning
    return model
