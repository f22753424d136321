"""Texts, plain transformers code to compare with, and altered models."""

import json
import shutil
from functools import cache

import torch
import transformers

from cpfe_ray.model.transformers.describe import read_card
from testkit.started import Started

TEXTS = ["good", "a very very good film", "not bad at all , she said , and left early", "so so"]
TEXTS += [f"day {index} was {'quite ' * (index % 5)}fine" for index in range(12)]


tokenizer_of = cache(transformers.AutoTokenizer.from_pretrained)


def plain(folder, dtype=torch.float32):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype=dtype)
    return model.eval(), tokenizer_of(folder)


def started(folder, precision="float32", **options):
    return Started(read_card(str(folder), **options), precision)


def one_at_a_time(folder, texts, **options):
    model, tokenizer = plain(folder)
    with torch.no_grad():
        logits = [model(**tokenizer(t, return_tensors="pt", **options)).logits[0] for t in texts]
    return torch.stack(logits).numpy()


def edited(source, folder, **changes):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return str(folder)


def tiny_perceiver():
    sizes = {"num_latents": 4, "d_latents": 8, "d_model": 8, "num_self_attends_per_block": 1}
    return transformers.PerceiverForSequenceClassification(transformers.PerceiverConfig(**sizes))
