"""Saliency against finite differences and fairscope."""

import numpy as np
import pytest
import torch
import transformers
from fairscope import nlp as fairscope

import cpfe_ray
from cpfe_ray.errors import InputError
from testkit.support import DISTILBERT
from tests.model.support import TEXTS, one_at_a_time, plain, started, tiny_perceiver


@pytest.mark.parametrize("family", ["wordpiece", "sentencepiece", "decoder"])
def test_saliency_agrees_with_finite_differences(tiny_model, family):
    folder, text = tiny_model(family, labels=("x", "y", "z")), "not a good film"
    model, tokenizer = plain(folder, torch.float64)
    inputs = tokenizer(text, return_tensors="pt")
    table = model.get_input_embeddings().weight.data
    expected = {}
    for token in set(inputs["input_ids"][0].tolist()) - set(tokenizer.all_special_ids):
        slopes = []
        for axis in range(table.shape[1]):
            ends = []
            for step in (1e-5, -2e-5):
                table[token, axis] += step
                ends.append(model(**inputs).logits.softmax(1)[0, 2].item())
            table[token, axis] += 1e-5
            slopes.append((ends[0] - ends[1]) / 2e-5)
        expected[tokenizer.decode(token).strip()] = np.linalg.norm(slopes)
    assert cpfe_ray.token_saliency(*plain(folder), text, 2) == pytest.approx(expected, rel=1e-3)
    result = started(folder).score([*TEXTS, text], {0: 0, len(TEXTS): 2})
    found = result.saliency[len(TEXTS)]
    absolute = {t: r * found.mean for t, r in zip(found.tokens, found.relative, strict=True)}
    assert absolute == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_token_saliency_is_fairscopes_on_a_pretrained_model_and_leaves_it_as_it_was():
    model, tokenizer = plain(DISTILBERT)
    text = "It is long , and it is not quite boring"
    expected = fairscope.token_saliency(model, tokenizer, text)
    del expected["[CLS]"], expected["[SEP]"]
    model.zero_grad()
    assert cpfe_ray.token_saliency(model.train(), tokenizer, text) == pytest.approx(expected, 1e-2)
    assert model.training
    assert all(p.requires_grad and p.grad is None for p in model.parameters())


def test_token_saliency_leaves_sparse_attention_as_it_was(tiny_model):
    folder, text = tiny_model("big_bird", block_size=2, num_random_blocks=1), TEXTS[2] * 3
    model, tokenizer = plain(folder)
    cpfe_ray.token_saliency(model, tokenizer, "good")
    inputs = tokenizer(text, return_tensors="pt")
    assert model(**inputs).logits.detach().numpy() == pytest.approx(one_at_a_time(folder, [text]))


@pytest.mark.slow
def test_saliency_without_token_embeddings_is_refused_with_the_fix():
    config = transformers.CanineConfig(hidden_size=24, num_hidden_layers=1, intermediate_size=8)
    canine = transformers.CanineForSequenceClassification(config), transformers.CanineTokenizer()
    for model, tokenizer in (canine, (tiny_perceiver(), transformers.PerceiverTokenizer())):
        with pytest.raises(InputError, match=r"attribution\.enabled=false"):
            cpfe_ray.token_saliency(model, tokenizer, "a good film")
