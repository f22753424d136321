"""Half precision halves the body, and neither the head nor any check."""

import pytest
import torch

from benchmarks.started import Started
from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers.card import read_card
from cpfe_ray.model.transformers.precision import halve_body
from cpfe_ray.model.transformers.scorer import Scorer
from tests.model.support import TEXTS, one_at_a_time, started, tiny_perceiver
from tests.models import FAMILIES


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_keeps_a_float32_head_and_saliency_at_extreme_logits(tiny_model, precision):
    card = read_card(str(tiny_model()))
    results = []
    for scorer in (Started(card), Started(card, precision)):
        scorer.model.classifier.bias += torch.tensor([-10.0, 10.0])
        results.append(scorer.score(TEXTS, {2: 1}))
    full, half = results
    assert half.logits == pytest.approx(full.logits, abs=0.15)
    assert (
        torch.tensor(half.logits).to(getattr(torch, precision)).float().numpy() != half.logits
    ).any()
    assert 0 < half.saliency[2].mean < 1e-5
    assert half.saliency[2].relative == pytest.approx(full.saliency[2].relative, abs=0.2)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_cpu_without_half_precision_multiplies_in_float32(tiny_model, family, monkeypatch):
    card, results, types = read_card(str(tiny_model(family))), [], []
    for found in ({"avx512_fp16": True}, {}):
        monkeypatch.setattr(torch.cpu, "get_capabilities", found.copy)
        scorer = Started(card, "float16")
        with torch.profiler.profile(record_shapes=True) as profile:
            results.append(scorer.score(TEXTS, {2: 1}))
        products = (e for e in profile.events() if e.name in ("aten::mm", "aten::addmm"))
        types.append({event.input_dtypes[0] for event in products})
    assert types == [{"float", "c10::Half"}, {"float"}]
    native, widened = results
    assert widened.logits == pytest.approx(native.logits, abs=0.02)
    assert widened.saliency[2].relative == pytest.approx(native.saliency[2].relative, abs=0.02)


@pytest.mark.parametrize("family", ["bloom", "deberta-v2", "gpt_neo"])
def test_that_holds_however_a_model_writes_its_products(tiny_model, family, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    extra = {"attention_types": ((("global",), 2),)} if family == "gpt_neo" else {}
    folder = tiny_model(family, **extra)
    scorer = started(folder, "float16")
    with torch.profiler.profile(record_shapes=True) as profile:
        logits = scorer.score(TEXTS, {2: 1}).logits
    products = [event for event in profile.events() if event.name.endswith("mm")]
    assert {event.input_dtypes[0] for event in products} == {"float"}
    assert logits == pytest.approx(one_at_a_time(folder, TEXTS), abs=0.05)


def test_half_precision_does_not_hide_that_padding_changes_a_model(tiny_model):
    folder = tiny_model("convbert", embedding_size=16)  # its convolutions read the padding
    logits = started(folder, "float16").score(TEXTS).logits
    assert logits == pytest.approx(one_at_a_time(folder, TEXTS), abs=0.01)


def test_a_device_fault_is_not_blamed_on_the_precision(tiny_model, monkeypatch):
    def busy_device(*_arguments):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    monkeypatch.setattr(Scorer, "_to_device", busy_device)
    with pytest.raises(RuntimeError, match="CUBLAS"):
        started(tiny_model(), "bfloat16")


def test_a_head_inside_the_body_is_never_halved():
    with pytest.raises(InputError, match="precision=float32"):
        halve_body(tiny_perceiver(), torch.bfloat16)
