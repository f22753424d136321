"""The pass of newer architectures in float16, with their layers compiled and without.

They have random weights at full size. Without a GPU they are tiny, only to show that this works.
An argument names DistilBERT's folder, for its tokenizer.
"""

import tempfile
from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.common import timed
from benchmarks.model import MODEL, ON_GPU, load_texts
from cpfe_ray.model.transformers.describe import read_card, silence_libraries
from cpfe_ray.model.transformers.transformer import Transformer

TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
QWEN = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28}
MODELS = {
    "ModernBERT-base": ("modernbert", {}),
    "Qwen3-0.6B": ("qwen3", QWEN | {"num_attention_heads": 16, "num_key_value_heads": 8}),
}


def save_random_model(family: str, sizes: dict[str, int], folder: str) -> None:
    silence_libraries()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    if not ON_GPU:
        sizes = TINY | {"intermediate_size": 64, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=0, **sizes
    )
    torch.manual_seed(0)
    with torch.device("cuda" if ON_GPU else "cpu"):
        transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def measure(name: str, folder: str) -> None:
    model = Transformer(read_card(folder), "float16" if ON_GPU else "float32")
    model.start(None)
    inputs = model.prepare(load_texts()[0] * 2 if ON_GPU else load_texts()[0][:200])
    tokens, score = len(inputs["input_ids"].values), partial(model.score, inputs)
    plain_seconds, plain = timed(score, 3)
    model.scorer.compile_layers()
    first_seconds, _ = timed(score)
    seconds, compiled = timed(score, 3)
    assert model.scorer.is_compiled
    print(
        f"{name}: {tokens / seconds:,.0f} tokens/s compiled, {plain_seconds / seconds:.1f}x the "
        f"{tokens / plain_seconds:,.0f} without (target 2x). Compiling took "
        f"{first_seconds - seconds:.0f} s. A logit moved by {np.abs(compiled - plain).max():.1g}"
    )


def main() -> None:
    for name, (family, sizes) in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            save_random_model(family, sizes, folder)
            measure(name, folder)


if __name__ == "__main__":
    main()
