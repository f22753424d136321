"""What can be known and checked about a model without loading its weights."""

import re
import warnings
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import transformers
from huggingface_hub.utils import disable_progress_bars

from cpfe_ray.errors import InputError, JobError, first_line, listed, quoted
from cpfe_ray.model.predictor import as_a_function
from cpfe_ray.model.protocol import uncapitalised
from cpfe_ray.model.transformers import hub
from cpfe_ray.model.transformers.adapter import base_of, head_size, settings_of
from cpfe_ray.model.transformers.checkpoint import ADAPTER_CONFIG, Checkpoint
from cpfe_ray.model.transformers.tokenising import fingerprint

_LENGTH_WHEN_UNSTATED = 512
_REMOTE_CODE = (
    "it needs to run code of its own. Read that code, then set inference.trust_remote_code=true."
)


@dataclass(frozen=True)
class ModelCard:
    name: str
    base: Checkpoint
    adapter: Checkpoint | None
    tokenizer: Checkpoint
    tokenizer_fingerprint: str
    outputs: list[str] = field(hash=False)  # their names, in the order of the logits
    is_multi_label: bool | None  # None for an adapter that was saved with no word on it
    has_undescribed_head: bool  # an adapter's, which no config.json says anything about
    naming_fault: str | None  # why the outputs are only numbered, although its config names them
    max_length: int
    parameters: int
    trust_remote_code: bool
    is_local_copy: bool  # of a model on the hub, which was down

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return list(dict.fromkeys(filter(None, (self.adapter, self.base))))

    @property
    def revision(self) -> str:
        return " on ".join(each.revision for each in self.checkpoints)

    @property
    def classes(self) -> list[str]:
        """Numbers where the model does not name them."""
        labels = self.outputs
        if len(labels) == 1 or all(re.fullmatch(r"LABEL_\d+", label) for label in labels):
            return [str(index) for index in range(max(len(labels), 2))]
        return uncapitalised(labels)


def quieten() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    disable_progress_bars()
    warnings.filterwarnings("ignore", module="transformers|huggingface_hub")


def read_card(
    name: str, max_length: int | None = None, trust_remote_code: bool = False
) -> ModelCard:
    """`name` is a folder, a Hugging Face id, or `id@revision`."""
    quieten()
    try:
        return hub.patiently(name, partial(_read_card, name, max_length, trust_remote_code))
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
    given = Checkpoint.named(name)
    adapter = given if given.file(ADAPTER_CONFIG) else None
    base = base_of(adapter) if adapter else given
    described = given if not adapter or given.file("config.json") else base
    config, base_outputs = _config(described, base, adapter, trust_remote_code)
    naming_fault = _naming_fault(config)
    reader = given if not adapter or given.file("tokenizer_config.json") else base
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        reader.source, config=config, trust_remote_code=trust_remote_code, **reader.options
    )
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError("it has no tokenizer. Add one with tokenizer.save_pretrained(folder).")
    with torch.device("meta"):
        skeleton = transformers.AutoModelForSequenceClassification.from_config(
            config, trust_remote_code=trust_remote_code
        )
    usable = usable_length(skeleton, tokenizer)
    if usable and adapter:
        usable -= settings_of(adapter).get("num_virtual_tokens") or 0
    if max_length and usable and max_length > usable:
        raise InputError(f"it reads at most {usable:,} tokens. Lower inference.max_length.")
    is_multi_label = config.problem_type == "multi_label_classification" and config.num_labels > 1
    return ModelCard(
        name=name,
        base=base,
        adapter=adapter,
        tokenizer=reader,
        tokenizer_fingerprint=fingerprint(tokenizer),
        outputs=[
            f"LABEL_{index}" if naming_fault else str(config.id2label[index])
            for index in range(config.num_labels)
        ],
        is_multi_label=is_multi_label if is_multi_label or described == given else None,
        has_undescribed_head=described != given and config.num_labels not in (1, base_outputs),
        naming_fault=naming_fault,
        max_length=max_length or usable or _LENGTH_WHEN_UNSTATED,
        parameters=sum(parameter.numel() for parameter in skeleton.parameters()),
        trust_remote_code=trust_remote_code,
        is_local_copy=hub.was_down(),
    )


def _config(
    described: Checkpoint, base: Checkpoint, adapter: Checkpoint | None, trust_remote_code: bool
) -> tuple[Any, int]:
    """Return the config, and how many outputs it had as a classifier before any adapter's head."""
    options = {"trust_remote_code": trust_remote_code, **described.options}
    stored, _ = transformers.PreTrainedConfig.get_config_dict(described.source, **options)
    # Without its own code such a model would load as a built-in namesake and give other scores.
    own_code = "AutoModelForSequenceClassification" in stored.get("auto_map", {})
    if own_code and not trust_remote_code:
        raise InputError(_REMOTE_CODE)
    config = transformers.AutoConfig.from_pretrained(described.source, **options)
    is_classifier = any("SequenceClassification" in each for each in config.architectures or ())
    outputs = config.num_labels
    if size := adapter and head_size(adapter):
        outputs *= is_classifier
        config.num_labels = size  # keeps the names if they are as many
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


def text_settings(model: Any) -> Any:
    """Return the model's config or, where it reads images too, the part of that for texts."""
    return getattr(model.config, "text_config", None) or model.config


def usable_length(model: Any, tokenizer: Any) -> int | None:
    positions = getattr(text_settings(model), "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    reserved = getattr(table, "padding_idx", None)
    if positions and reserved is not None:  # RoBERTa counts positions from after its padding id
        positions -= reserved + 1
    if positions and getattr(model.config, "attention_type", None) == "block_sparse":
        positions -= positions % getattr(model.config, "block_size", 1)  # it pads to whole blocks
    return min(
        (n for n in (positions, tokenizer.model_max_length) if n and 0 < n < 1e9), default=None
    )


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
