"""Finds a PEFT adapter's base model, and combines the two into one classifier."""

import json
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.model.transformers.checkpoint import ADAPTER_CONFIG, Checkpoint, was_down

_HEADS = ".classifier", ".score", "classifier.out_proj", "head.out_proj"
_HEAD_WEIGHTS = tuple(f"{head}.weight" for head in _HEADS)


def adapter_config(adapter: Checkpoint) -> dict[str, Any]:
    return json.loads(Path(str(adapter.file(ADAPTER_CONFIG))).read_bytes())


def base_of(adapter: Checkpoint) -> Checkpoint:
    """Return the base model that the adapter's config names, as `peft` would.

    If that cannot be found, use any full weights in the adapter's own folder. They are a last
    resort, as the adapter may already be merged into them.
    """
    if not find_spec("peft"):
        raise InputError("it is a PEFT adapter, which needs peft. Run pip install peft.")
    settings = adapter_config(adapter)
    name, revision = settings.get("base_model_name_or_path"), settings.get("revision")
    try:
        if not name:
            raise InputError("the adapter names none")
        is_on_hub = revision and not Path(name).is_dir()
        return Checkpoint.named(f"{name}@{revision}" if is_on_hub else name)
    except Exception as error:  # the hub raises many unrelated types
        weights = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
        if adapter.is_folder and adapter.file(*weights) and not was_down():
            return adapter
        raise InputError(
            f"its base model {quoted(name, 200)} cannot be loaded: "
            f"{first_line(error).rstrip('.')}. Correct base_model_name_or_path in {ADAPTER_CONFIG}."
        ) from None


def head_size(adapter: Checkpoint) -> int | None:
    """Return how many outputs the adapter's own classification head has, or None without one."""
    shapes = {key: tensor.shape for key, tensor in _weights(adapter).items()}
    heads = [shape[0] for key, shape in shapes.items() if key.endswith(_HEAD_WEIGHTS)]
    return heads[0] if heads else None


@contextmanager
def without_adapter(base: Checkpoint) -> Iterator[Checkpoint]:
    """Yield the base checkpoint with any adapter files in its folder hidden.

    transformers would otherwise apply that adapter by itself, without our checks.
    """
    if not (base.is_folder and base.file(ADAPTER_CONFIG)):
        yield base
        return
    with tempfile.TemporaryDirectory(prefix="cpfe_ray-base-") as links:
        for file in Path(base.source).iterdir():
            if not file.name.startswith("adapter_"):
                Path(links, file.name).symlink_to(file)
        yield replace(base, source=links)


def apply_adapter(
    model: Any, adapter: Checkpoint, untrained: Collection[str]
) -> tuple[Any, list[str]]:
    """Apply an adapter to a loaded model, and return the result and the weights still missing.

    `untrained` names the weights that the base checkpoint lacks.
    """
    import peft

    stored = _weights(adapter)
    with warnings.catch_warnings(action="ignore"):
        adapted = peft.PeftModel.from_pretrained(model, _folder(adapter), torch_device="cpu")
        expected = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
        if lacking := sorted(set(expected) - set(stored)):
            raise InputError(
                f"the adapter lacks {listed(lacking, 2)}, so it does not fit a sequence classifier "
                "of its base model. Give one that was trained with task_type SEQ_CLS."
            )
        untrained = [key for key in untrained if not any(each.endswith(key) for each in stored)]
        # A merged model runs as fast as its base. A learned prompt has nothing to merge.
        is_prompt = adapted.active_peft_config.is_prompt_learning
        return adapted if is_prompt else adapted.merge_and_unload(), untrained


def _weights(adapter: Checkpoint) -> dict[str, Any]:
    import peft

    return peft.load_peft_weights(_folder(adapter), device="cpu")


def _folder(adapter: Checkpoint) -> str:
    """Return the local folder of the adapter's files, downloading them if need be.

    peft needs a folder: with a hub id, it asks the hub even when told to use the local copy.
    """
    weights = adapter.file("adapter_model.safetensors", "adapter_model.bin")
    if not (weights and adapter.file(ADAPTER_CONFIG)):
        raise InputError("it lacks adapter_model.safetensors. Save the adapter again.")
    return str(weights.parent)
