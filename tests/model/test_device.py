"""What can be shown of the GPU path without a GPU."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from cpfe_ray.errors import InputError, JobError
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.device import device_name
from testkit.started import Started
from testkit.support import ROOT
from testkit.word_models import Words
from tests.model.support import TEXTS, started

without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


def pretend_a_gpu(monkeypatch, has_bfloat16):
    monkeypatch.setattr(
        "cpfe_ray.model.transformers.scorer.device_for", lambda _: torch.device("cuda")
    )
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "A card")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)


def torchs_reason():
    with pytest.raises((AssertionError, RuntimeError)) as raised:
        torch.cuda.init()
    return str(raised.value).splitlines()[0].rstrip(".")


@without_a_gpu
def test_a_promised_gpu_never_gives_way_to_the_cpu(tiny_model):
    card = read_card(str(tiny_model()))
    assert Started(card, gpus=None).device_name == "cpu"
    with pytest.raises(InputError, match="gpus_per_actor=0") as refusal:
        Started(card, gpus=0.5)
    assert torchs_reason() in str(refusal.value)


def test_half_precision_sends_only_halved_weights_to_the_device(tiny_model, monkeypatch):
    sent = []

    def send(model, _device):
        sent.append({weight.dtype for weight in model.base_model.parameters()})

    monkeypatch.setattr(torch.nn.Module, "to", send)
    started(tiny_model(), "bfloat16")
    assert sent == [{torch.bfloat16}]


@pytest.mark.parametrize("family", ["wordpiece", "byte_bpe", "distilbert"])
@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:1]], ids=["padded", "unpadded"])
def test_a_batch_asks_the_device_nothing(tiny_model, monkeypatch, family, texts):
    """Tensors on the meta device have no values, so to read one raises."""
    model = started(tiny_model(family))
    scorer, rows = model.transformer.scorer, np.arange(len(texts))
    scorer.model.to("meta")
    monkeypatch.setattr(scorer, "_to_device", lambda array: torch.from_numpy(array).to("meta"))
    for targets in (None, np.zeros(len(texts), int)):
        logits, *_ = scorer._run_batch(model.transformer.prepare(texts), rows, targets)
        assert logits.shape == (len(texts), 2)


@pytest.mark.parametrize(
    ("gpus", "precision", "targets", "named"),
    [
        (1, "float32", {}, {"max_length", "precision"}),
        (1, "bfloat16", {0: 1}, {"max_length", "attribution.enabled"}),
        (0.5, "bfloat16", {}, {"max_length", "gpus_per_actor"}),
    ],
)
def test_a_full_device_names_only_settings_that_can_help(
    tiny_model, monkeypatch, gpus, precision, targets, named
):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(
        "cpfe_ray.model.transformers.scorer.device_for", lambda _: torch.device("cpu")
    )
    model = Started(read_card(str(tiny_model())), precision, gpus)
    model.model.register_forward_pre_hook(full)
    with pytest.raises(JobError) as raised:
        model.score(["good"], targets)
    settings = "max_length", "precision", "attribution.enabled", "gpus_per_actor"
    assert {name for name in settings if name in str(raised.value)} == named


def test_weights_go_straight_to_the_device_and_a_full_one_is_no_fault_of_the_files(
    tiny_model, monkeypatch
):
    def full(*_, device_map, **__):
        assert device_map == torch.device("cuda")
        raise torch.OutOfMemoryError

    card = read_card(str(tiny_model()))
    pretend_a_gpu(monkeypatch, has_bfloat16=False)
    monkeypatch.setattr(transformers.AutoModelForSequenceClassification, "from_pretrained", full)
    with pytest.raises(JobError, match=r"weights do not fit.*precision=float16"):
        Started(card, gpus=1)


@pytest.mark.parametrize(
    ("has_bfloat16", "precision", "is_advised"),
    [(False, "bfloat16", True), (True, "bfloat16", False), (False, "float16", False)],
)
def test_float16_is_recommended_on_a_gpu_without_bfloat16(
    run_job, text_files, monkeypatch, has_bfloat16, precision, is_advised
):
    class OnGpu(Words):
        def start(self, gpus):
            return device_name(torch.device("cuda"), precision)

    pretend_a_gpu(monkeypatch, has_bfloat16)
    warnings = run_job(OnGpu()).to_dict()["warnings"]
    assert any("precision=float16" in each["message"] for each in warnings) == is_advised


@pytest.mark.slow
@without_a_gpu
def test_gpu_check_needs_only_torch_and_transformers_and_fails_without_a_gpu(tmp_path):
    absent = "ray hydra pyarrow pandas pydantic numba scipy sklearn peft"
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))"
    )
    command = ["make", "gpu-check", f"PYTHON=PYTHONPATH={tmp_path} {sys.executable}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert torchs_reason() in done.stderr
    assert "Qwen3-0.6B: " in done.stdout
    assert "benchmarks.whole_command was not run" in done.stdout
