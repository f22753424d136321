"""What can be known and checked about a model without loading its weights."""

import hashlib
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.utils import disable_progress_bars

from cpfe_ray.errors import InputError, first_line, listed, quoted

_LENGTH_WHEN_UNSTATED = 512
_WEIGHTS = (".safetensors", ".bin")
_MODEL_FILES = (*_WEIGHTS, ".json", ".txt", ".model", ".spm", ".codes", ".py", ".tiktoken")


@dataclass(frozen=True)
class ModelCard:
    name: str
    source: str  # a hub id or an absolute folder
    is_folder: bool
    revision: str  # the hub's commit, or a hash of the folder's files
    classes: list[str] = field(hash=False)
    max_length: int
    parameters: int
    trust_remote_code: bool

    @property
    def load_options(self) -> dict[str, Any]:
        pinned = {} if self.is_folder else {"revision": self.revision}
        return {"trust_remote_code": self.trust_remote_code, **pinned}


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
        return _read_card(name, max_length, trust_remote_code)
    except InputError as error:
        raise InputError(f"model {quoted(name, 200)}: {error}") from None
    except Exception as error:  # the hub and the loaders raise many unrelated types
        if "trust_remote_code" in str(error):
            problem = _REMOTE_CODE
        else:
            problem = (
                f"it cannot be loaded: {first_line(error).rstrip('.')}. Give a Hugging Face id or "
                "a folder from save_pretrained; check the spelling, the network and your access."
            )
        raise InputError(f"model {quoted(name, 200)}: {problem}") from None


_REMOTE_CODE = (
    "it needs to run code of its own. Read that code, then set inference.trust_remote_code=true."
)


def _read_card(name: str, max_length: int | None, trust_remote_code: bool) -> ModelCard:
    folder = Path(name).expanduser()
    options: dict[str, Any] = {"trust_remote_code": trust_remote_code}
    if folder.is_dir():
        source, revision = str(folder.resolve()), folder_hash(folder)
    elif "://" in name or name.startswith((".", "/", "~")):
        raise InputError("there is no such folder. Give a local folder or a Hugging Face id.")
    else:
        source, _, wanted = name.partition("@")
        snapshot = Path(hf_hub_download(source, "config.json", revision=wanted or None)).parent
        revision = options["revision"] = snapshot.name
    stored, _ = transformers.PreTrainedConfig.get_config_dict(source, **options)
    # Without its own code such a model would load as a built-in namesake and give other scores.
    own_code = "AutoModelForSequenceClassification" in stored.get("auto_map", {})
    if own_code and not trust_remote_code:
        raise InputError(_REMOTE_CODE)
    config = transformers.AutoConfig.from_pretrained(source, **options)
    _check_head(config, own_code)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError("it has no tokenizer. Add one with tokenizer.save_pretrained(folder).")
    with torch.device("meta"):
        skeleton = transformers.AutoModelForSequenceClassification.from_config(
            config, trust_remote_code=trust_remote_code
        )
    usable = usable_length(skeleton, tokenizer)
    if max_length and usable and max_length > usable:
        raise InputError(f"it reads at most {usable:,} tokens. Lower inference.max_length.")
    return ModelCard(
        name=name,
        source=source,
        is_folder=folder.is_dir(),
        revision=revision,
        classes=_classes(config),
        max_length=max_length or usable or _LENGTH_WHEN_UNSTATED,
        parameters=sum(parameter.numel() for parameter in skeleton.parameters()),
        trust_remote_code=trust_remote_code,
    )


def usable_length(model: Any, tokenizer: Any) -> int | None:
    positions = getattr(model.config, "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    reserved = getattr(table, "padding_idx", None)
    if positions and reserved is not None:  # RoBERTa counts positions from after its padding id
        positions -= reserved + 1
    if positions and getattr(model.config, "attention_type", None) == "block_sparse":
        positions -= positions % getattr(model.config, "block_size", 1)  # it pads to whole blocks
    return min(
        (n for n in (positions, tokenizer.model_max_length) if n and 0 < n < 1e9), default=None
    )


def _check_head(config: Any, own_code: bool) -> None:
    saved_as = config.architectures or []
    if saved_as and not own_code and not any("SequenceClassification" in a for a in saved_as):
        raise InputError(
            f"it was saved as {listed(saved_as)} and has no trained classification head, so its "
            "scores would be random. Give a checkpoint fine-tuned for sequence classification."
        )
    is_multi_label = config.problem_type == "multi_label_classification" and config.num_labels > 1
    if is_multi_label or config.problem_type == "regression":
        raise InputError(
            f"its head is for {config.problem_type.replace('_', ' ')}, and the audit needs one "
            "class for each text. Give a single-label classifier, or precomputed scores."
        )


def _classes(config: Any) -> list[str]:
    """The classes in the order of the logits; numbers where the model does not name them."""
    labels = [str(config.id2label[index]) for index in range(config.num_labels)]
    if len(labels) == 1 or all(re.fullmatch(r"LABEL_\d+", label) for label in labels):
        return [str(index) for index in range(max(len(labels), 2))]
    return [label.lower() for label in labels] if all(map(str.isupper, labels)) else labels


def folder_hash(folder: Path) -> str:
    files = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES)
    if not any(path.suffix in _WEIGHTS for path in files):
        raise InputError("the folder holds no weights. Give the folder that save_pretrained wrote.")
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as stream:
            digest.update(path.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"
