"""Speeds up an encoder by skipping the part of its last layer that its head never reads."""

from typing import Any

# For classifiers whose head reads only the first token: the stack of layers, and the parts of a
# layer that follow attention and treat each token alone.
_BERT = "encoder.layer", ("attention.output.dense", "intermediate")
_LAYOUTS = {
    "BertForSequenceClassification": _BERT,
    "RobertaForSequenceClassification": _BERT,
    "XLMRobertaForSequenceClassification": _BERT,
    "DistilBertForSequenceClassification": ("transformer.layer", ("attention.out_lin", "ffn")),
}


def is_stock_encoder(model: Any) -> bool:
    """Return whether the model is one of transformers' own classifiers that `_LAYOUTS` lists."""
    kind = type(model)
    is_stock = kind.__module__.startswith("transformers.models.")  # a user's head may read more
    return is_stock and kind.__name__ in _LAYOUTS


def first_token_parts(model: Any) -> list[Any]:
    """Return the modules of the last layer that need to run on the first token only."""
    if not is_stock_encoder(model) or model.config.chunk_size_feed_forward:
        return []
    layers, names = _LAYOUTS[type(model).__name__]
    return [model.base_model.get_submodule(layers)[-1].get_submodule(name) for name in names]


def skip_unread_tokens(model: Any) -> None:
    """Make the end of the model's last layer run on the first token only.

    Logits and gradients stay the same, as the residual sums broadcast that token back out.
    """
    for part in first_token_parts(model):
        part.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1].contiguous())
