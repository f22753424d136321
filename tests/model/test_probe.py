"""What a probe measures, and compiled layers."""

import numpy as np
import pytest
import torch

from cpfe_ray.model.probe import Probe, Tuning
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.transformer import Transformer
from tests.model.support import TEXTS, one_at_a_time, started

NONE = np.nan


def logits(*probs):
    return np.log([[1 - each, each] for each in probs])


def test_answers_are_counted_at_each_texts_own_threshold():
    exact, half = logits(0.49, 0.49, 0.095, 0.7), logits(0.51, 0.51, 0.105, 0.73)
    probe = Tuning(0, np.array([NONE, 0.1, 0.1, NONE]), 1).compare(exact, half, "float16")
    assert probe[1:4] == (4, pytest.approx(0.03), 2)  # the first and the third changed


def test_an_overflow_is_the_largest_move_and_a_text_without_tokens_is_none():
    exact = np.array([[0, 1], [0, 1], [NONE, NONE]])
    half = np.array([[0, 1], [0, np.inf], [NONE, NONE]])
    probe = Tuning(0, np.full(3, NONE), 1).compare(exact, half, "float16")
    assert (probe.texts, probe.largest_move) == (2, 1)


@pytest.mark.parametrize(
    ("move", "changed", "is_harmless"), [(0.02, 4, True), (0.021, 0, False), (0.001, 5, False)]
)
def test_the_limits_of_a_harmless_probe(move, changed, is_harmless):
    assert Probe("float16", 2000, move, changed).is_harmless == is_harmless


@pytest.mark.parametrize(
    ("precision", "gpus", "texts", "expected"),
    [
        ("auto", 1, 100_000, "auto"),
        ("auto", 0.5, 99_999, None),
        ("auto", 0, 10**9, None),
        ("float32", 1, 10**9, None),
        ("bfloat16", 0, 10, "bfloat16"),
    ],
)
def test_auto_tries_float16_only_for_many_texts_on_a_gpu(
    tiny_model, precision, gpus, texts, expected
):
    model = Transformer(read_card(str(tiny_model())), precision)
    assert model.precision_to_probe(gpus, texts) == expected


@pytest.fixture
def compiler(monkeypatch):
    """Put a backend that traces as usual, but builds no kernels, in the place of torch's own."""

    def backend(graph, _inputs):
        backend.graphs += 1
        if backend.fails:
            raise FileNotFoundError("no C compiler")
        return graph.forward

    backend.graphs, backend.fails, compile_module = 0, False, torch.nn.Module.compile
    monkeypatch.setattr(
        torch.nn.Module,
        "compile",
        lambda self, **more: compile_module(self, backend=backend, **more),
    )
    yield backend
    torch.compiler.reset()


@pytest.mark.parametrize("fails", [False, True])
def test_compiled_layers_give_the_same_scores_even_if_compiling_fails(tiny_model, compiler, fails):
    folder, compiler.fails = tiny_model("llama"), fails
    model, targets = started(folder), dict.fromkeys(range(len(TEXTS)), 1)
    before = model.score(TEXTS, targets)
    model.transformer.scorer.compile_layers()
    assert (model.score(TEXTS, targets).saliency, compiler.graphs) == (before.saliency, 0)
    assert model.score(TEXTS).logits == pytest.approx(one_at_a_time(folder, TEXTS), abs=1e-4)
    assert compiler.graphs and model.transformer.scorer.is_compiled != fails


@pytest.mark.parametrize(
    ("family", "text_bytes", "is_compiled"),
    [("llama", 1e12, True), ("llama", 1e6, False), ("wordpiece", 1e12, False)],
)
def test_only_a_long_run_of_a_newer_model_is_compiled_and_the_probe_covers_that(
    tiny_model, compiler, monkeypatch, family, text_bytes, is_compiled
):
    monkeypatch.setattr("cpfe_ray.model.transformers.transformer._uses_gpu", lambda _: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_fp16": True})
    model = Transformer(read_card(str(tiny_model(family))), "auto")
    model.start(0)
    probe = model.tune(Tuning(text_bytes, np.full(len(TEXTS), NONE), 1), model.prepare(TEXTS))
    assert (probe.is_used, bool(compiler.graphs)) == (True, is_compiled)
