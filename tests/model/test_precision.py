"""Half precision halves the body, and neither the head nor any check."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers

from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers import load
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.precision import bodies_built_in, halve_body
from cpfe_ray.model.transformers.scorer import Scorer
from testkit.started import Started
from tests.model.support import TEXTS, one_at_a_time, plain, started, tiny_perceiver
from tests.models import FAMILIES

PAD_ID = {"modernbert": {"pad_token_id": 0}}  # its default is beyond the tokenizer's tokens


def input_types(profile, endings):
    """Return the types that went into the operations whose names end so."""
    events = profile.profiler.kineto_results.events()
    return {event.dtypes()[0] for event in events if event.name().endswith(endings)}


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
        types.append(input_types(profile, ("aten::mm", "aten::addmm")))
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
    assert input_types(profile, "mm") == {"float"}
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


@pytest.mark.parametrize("family", [*FAMILIES, "llama", "modernbert"])
def test_the_body_is_loaded_straight_into_half_precision(tiny_model, family, monkeypatch):
    folder, loaded = tiny_model(family, **PAD_ID.get(family, {})), []
    full = started(folder).transformer.scorer
    monkeypatch.setattr(load, "halve_body", lambda model, _: loaded.append(model.state_dict()))
    monkeypatch.setattr(Scorer, "_check_it_runs", lambda *_: None)
    half = started(folder, "bfloat16").transformer.scorer
    halve_body(full.model, torch.bfloat16)
    torch.testing.assert_close(loaded[0], full.model.state_dict(), rtol=0, atol=0)
    assert half._may_pad and full._may_pad


def test_another_threads_model_is_not_halved():
    config = transformers.BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=9)
    with bodies_built_in(torch.bfloat16), ThreadPoolExecutor() as pool:
        theirs = pool.submit(transformers.BertForSequenceClassification, config).result()
        ours = transformers.BertForSequenceClassification(config)
    assert (ours.bert.dtype, theirs.bert.dtype) == (torch.bfloat16, torch.float32)


@pytest.fixture(scope="module")
def flan_t5(tmp_path_factory):
    name, folder = "google/flan-t5-small", tmp_path_factory.mktemp("t5")
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_pretrained(name).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return folder


@pytest.mark.slow
def test_float16_spares_the_weights_that_transformers_does(flan_t5):
    def types(model):
        return {name: each.dtype for name, each in model.base_model.named_parameters()}

    scorer = started(flan_t5, "float16")
    assert types(scorer.model) == types(plain(flan_t5, torch.float16)[0])
    assert scorer.score(TEXTS).logits == pytest.approx(one_at_a_time(flan_t5, TEXTS), abs=0.002)


def torchs_switches():
    kernels = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul, torch.backends.cudnn.conv
    return [each.fp32_precision for each in kernels], torch.get_default_dtype()


@pytest.mark.parametrize(
    "coarsen",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
        lambda: torch.set_default_dtype(torch.bfloat16),
    ],
    ids=["medium", "allow_tf32", "fp32_precision", "default_dtype"],
)
def test_the_callers_coarser_arithmetic_changes_no_score_and_is_restored(tiny_model, coarsen):
    folder, seen = tiny_model(width=64), []
    expected = started(folder).score(TEXTS).logits
    try:
        coarsen()
        callers, scorer = torchs_switches(), started(folder)
        scorer.model.register_forward_pre_hook(lambda *_: seen.append(torchs_switches()))
        assert (scorer.score(TEXTS).logits == expected).all()
        assert torchs_switches() == callers
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.set_default_dtype(torch.float32)
    assert seen[0] == (["ieee"] * 3, torch.float32)  # not every CPU would show it in the scores
