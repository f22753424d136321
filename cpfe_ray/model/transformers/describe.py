"""Reads and checks what can be known about a model without loading its weights."""

import warnings
from functools import partial
from typing import Any

import torch
import transformers
from huggingface_hub.utils import disable_progress_bars

from cpfe_ray.errors import InputError, JobError, first_line, listed, quoted
from cpfe_ray.model.predictor import as_a_function
from cpfe_ray.model.transformers.adapter import adapter_config, base_of, head_size
from cpfe_ray.model.transformers.card import ModelCard
from cpfe_ray.model.transformers.checkpoint import (
    ADAPTER_CONFIG,
    Checkpoint,
    was_down,
    with_retries,
)
from cpfe_ray.model.transformers.state import default_torch_state
from cpfe_ray.model.transformers.tokenising import PlainTokenizer, fingerprint

_LENGTH_WHEN_UNSTATED = 512
# A config may name another kind of attention or experts, which transformers fetches from the hub.
_BUILT_IN = (None, "eager", "sdpa", "grouped_mm", "batched_mm")
_FETCH_KERNELS = ("mra", "yoso")  # architectures that do so on a GPU, whatever they are told
_REMOTE_CODE = (
    "it needs to run code of its own. Read that code, then set inference.trust_remote_code=true."
)


def silence_libraries() -> None:
    """Turn off the logs, warnings and progress bars of transformers and the hub's client."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    disable_progress_bars()
    warnings.filterwarnings("ignore", module="transformers|huggingface_hub")


def read_card(
    name: str, max_length: int | None = None, trust_remote_code: bool = False
) -> ModelCard:
    """Describe and check the model `name`: a folder, a Hugging Face id, or `id@revision`."""
    silence_libraries()
    try:
        read = partial(_read_card, name, max_length, trust_remote_code)
        return with_retries(name, read)
    except (InputError, JobError):
        raise
    except Exception as error:  # the hub and the loaders raise many unrelated types
        if "trust_remote_code" in str(error):
            raise InputError(_REMOTE_CODE) from None
        raise InputError(
            f"it cannot be loaded: {first_line(error).rstrip('.')}. Give a Hugging Face id or "
            "a folder from save_pretrained. For a gated or private model, set HF_TOKEN."
        ) from None


def _read_card(name: str, max_length: int | None, trust_remote_code: bool) -> ModelCard:
    requested = Checkpoint.named(name)
    adapter = requested if requested.file(ADAPTER_CONFIG) else None
    base = base_of(adapter) if adapter else requested
    config_owner = requested if not adapter or requested.file("config.json") else base
    config, base_outputs = _config(config_owner, base, adapter, trust_remote_code)
    naming_fault = _naming_fault(config)
    tokenizer_owner = requested if not adapter or requested.file("tokenizer_config.json") else base
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        tokenizer_owner.source,
        config=config,
        trust_remote_code=trust_remote_code,
        **tokenizer_owner.options,
    )
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError("it has no tokenizer. Add one with tokenizer.save_pretrained(folder).")
    kinds = "attn_implementation", "experts_implementation"
    implementations = {kind: None for kind in kinds if getattr(config, f"_{kind}") not in _BUILT_IN}
    with default_torch_state(torch.device("cpu")), torch.device("meta"):
        skeleton = transformers.AutoModelForSequenceClassification.from_config(
            config, trust_remote_code=trust_remote_code, **implementations
        )
    usable = usable_length(skeleton, tokenizer)
    if usable and adapter:
        usable -= adapter_config(adapter).get("num_virtual_tokens") or 0
    if max_length and usable and max_length > usable:
        raise InputError(f"it reads at most {usable:,} tokens. Lower inference.max_length.")
    is_multi_label = config.problem_type == "multi_label_classification" and config.num_labels > 1
    has_own_config = config_owner == requested
    return ModelCard(
        name=name,
        base=base,
        adapter=adapter,
        tokenizer=tokenizer_owner,
        tokenizer_fingerprint=fingerprint(tokenizer),
        plain_tokenizer=PlainTokenizer.of(tokenizer),
        outputs=[
            f"LABEL_{index}" if naming_fault else str(config.id2label[index])
            for index in range(config.num_labels)
        ],
        is_multi_label=is_multi_label if is_multi_label or has_own_config else None,
        has_undescribed_head=not has_own_config and config.num_labels not in (1, base_outputs),
        naming_fault=naming_fault,
        max_length=max_length or usable or _LENGTH_WHEN_UNSTATED,
        parameters=sum(parameter.numel() for parameter in skeleton.parameters()),
        trust_remote_code=trust_remote_code,
        implementations=implementations,
        is_local_copy=was_down(),
    )


def _config(
    config_owner: Checkpoint, base: Checkpoint, adapter: Checkpoint | None, trust_remote_code: bool
) -> tuple[Any, int]:
    """Return the checked config from `config_owner`, and the number of outputs that it states.

    If the adapter has its own classification head, the returned config takes that head's size. The
    number is still the earlier one, or 0 if the config was not a classifier's.
    """
    options = {"trust_remote_code": trust_remote_code, **config_owner.options}
    stored, _ = transformers.PreTrainedConfig.get_config_dict(config_owner.source, **options)
    # Without its own code such a model would load as a built-in namesake and give other scores.
    own_code = "AutoModelForSequenceClassification" in stored.get("auto_map", {})
    if (own_code or stored.get("model_type") in _FETCH_KERNELS) and not trust_remote_code:
        raise InputError(_REMOTE_CODE)
    config = transformers.AutoConfig.from_pretrained(config_owner.source, **options)
    is_classifier = any("SequenceClassification" in each for each in config.architectures or ())
    outputs = config.num_labels
    size = head_size(adapter) if adapter else None
    if size:
        outputs = config.num_labels if is_classifier else 0
        config.num_labels = size  # the class names survive if their number is the same
    elif not own_code:
        _check_saved_as(config, base)
    if config.problem_type == "regression":
        raise InputError(
            "its head is for regression, and the audit needs one class for each text. Give a "
            "classifier, or precomputed scores."
        )
    return config, outputs


def _naming_fault(config: Any) -> str | None:
    if sorted(config.id2label) != list(range(config.num_labels)):
        keys = listed(sorted(config.id2label))
        return f"its id2label has the keys {keys}, where outputs count from 0"
    for name, index in (config.label2id or {}).items():
        if name in config.id2label.values() and str(config.id2label.get(int(index))) != name:
            return f"its label2id and its id2label give {quoted(name)} different numbers"
    return None


def text_config(model: Any) -> Any:
    """Return the model's config, or the text part of it if the model also reads images."""
    return getattr(model.config, "text_config", None) or model.config


def usable_length(model: Any, tokenizer: Any) -> int | None:
    """Return the most tokens that the model can read, or None if nothing states a limit."""
    positions = getattr(text_config(model), "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    reserved = getattr(table, "padding_idx", None)
    if positions and reserved is not None:  # RoBERTa counts positions from after its padding id
        positions -= reserved + 1
    if positions and getattr(model.config, "attention_type", None) == "block_sparse":
        positions -= positions % getattr(model.config, "block_size", 1)  # it pads to whole blocks
    limits = positions, tokenizer.model_max_length
    return min((each for each in limits if each and 0 < each < 1e9), default=None)


def _check_saved_as(config: Any, checkpoint: Checkpoint) -> None:
    saved_as = config.architectures or []
    if not saved_as or any("SequenceClassification" in each for each in saved_as):
        return
    if checkpoint.file("config_setfit.json", "model_head.pkl"):
        raise InputError(
            "it is a SetFit model, which is audited as an object. "
            + as_a_function(f"SetFitModel.from_pretrained({checkpoint.source!r})")
            + " Have it set the model's classes_ to its labels first."
        )
    raise InputError(
        f"it was saved as {listed(saved_as)} and has no trained classification head, so its "
        "scores would be random. Give a checkpoint fine-tuned for sequence classification."
    )
