"""The one place that knows the kinds of model."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from cpfe_ray.config import Inference
from cpfe_ray.errors import InputError, quoted
from cpfe_ray.model import require_nlp
from cpfe_ray.model.predictor import Predictor, as_a_function
from cpfe_ray.model.protocol import Head, Model
from cpfe_ray.notice import DoubtfulInput, as_warning, refusal, refusing
from cpfe_ray.user_code import IMPORT_PATH

_PICKLES = (".pkl", ".pickle", ".joblib")
_ADAPTER_HEAD = DoubtfulInput(
    kind="adapter_head",
    message="The adapter brings a head of its own but no config.json, so nothing says whether that "
    "head picks one class or is multi-label.",
    fix="Add the file with model.config.save_pretrained(folder). For a multi-label head, setting "
    "head is enough.",
)


def model_of(
    given: Any,
    head: Head | None,
    options: Inference,
    classes: Sequence[str] | None = None,
    as_given: Collection[str] = (),
) -> Model | None:
    """`given` is the setting, or an object from Python."""
    if given is None or Model in type(given).__mro__:
        return given
    try:
        if not isinstance(given, str) or (
            IMPORT_PATH.fullmatch(given) and not Path(given).is_dir()
        ):
            return _predictor(given, head, options)
        return _transformer(given, head, options, classes, as_given)
    except InputError as error:
        name = given if isinstance(given, str) else type(given).__name__
        raise InputError(f"model {quoted(name, 200)}: {error}") from error.__cause__


def _predictor(given: Any, head: Head | None, options: Inference) -> Model:
    for key in options.model_dump(exclude_defaults=True):
        raise InputError(f"inference.{key} is for a transformers model alone. Leave it out.")
    return Predictor(given, head)


def _transformer(
    name: str,
    head: Head | None,
    options: Inference,
    classes: Sequence[str] | None,
    as_given: Collection[str],
) -> Model:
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
    from cpfe_ray.model.transformers.card import read_card
    from cpfe_ray.model.transformers.transformer import Transformer

    card = read_card(name, options.max_length, options.trust_remote_code)
    if card.naming_fault and not classes:
        raise InputError(
            f"{card.naming_fault}, so it is unclear which output is which class. Correct its "
            "config.json, or name the outputs in order with 'classes=[...]'."
        )
    model = Transformer(card, options.precision, options.batch_tokens, head)
    if card.has_undescribed_head and not head:
        if doubts := refusing([_ADAPTER_HEAD], as_given):
            raise InputError(refusal(doubts))
        model.caution = " ".join(
            filter(None, [model.caution, as_warning(_ADAPTER_HEAD, as_given).message])
        )
    return model
