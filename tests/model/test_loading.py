"""Which models are taken, and which are refused with the fix."""

import os
import re
import shutil
import sys

import pytest

from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers.describe import read_card
from testkit.started import Started
from testkit.support import DISTILBERT, run_command
from tests.model.support import edited, plain, started


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"problem_type": "regression"}, "regression"),
        ({"architectures": ["BertForMaskedLM"]}, "no trained classification head"),
        ({"auto_map": {"AutoModelForSequenceClassification": "own.Own"}}, "trust_remote_code=true"),
        ({"model_type": "yoso"}, "trust_remote_code=true"),
    ],
)
def test_unsuitable_models_are_refused_with_the_fix(tiny_model, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_card(edited(tiny_model(), tmp_path, **changes))


def test_a_missing_head_or_tokenizer_is_refused(tiny_model, tmp_path):
    plain(tiny_model())[0].bert.save_pretrained(tmp_path / "body")
    folder = edited(tiny_model(), tmp_path / "model")
    shutil.copy(tmp_path / "body" / "model.safetensors", folder)
    with pytest.raises(InputError, match="lacks classifier"):
        started(folder)
    for file in (tmp_path / "model").glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="tokenizer"):
        read_card(folder)


@pytest.mark.slow
def test_a_hub_model_is_pinned_to_its_commit():
    card = read_card(f"{DISTILBERT}@main")
    assert (card.classes, card.max_length, len(card.revision)) == (
        ["negative", "positive"],
        512,
        40,
    )


def test_a_folder_that_changed_since_it_was_checked_is_refused(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "model")
    card = read_card(str(folder))
    shutil.copy(tiny_model(seed=1) / "model.safetensors", folder)
    with pytest.raises(InputError, match="files differ"):
        Started(card)


@pytest.mark.parametrize("given", ["", "model.onnx"])
def test_an_onnx_model_is_pointed_to_a_function(cli, text_files, tmp_path, given):
    (tmp_path / "exported").mkdir()
    (tmp_path / "exported/model.onnx").write_bytes(b"\x08\x08")
    cli(*text_files, f"model=exported/{given}").assert_refused("ONNX", "model=mine:load")


WATCHED_AUDIT = """
import sys
from transformers import PreTrainedModel
from transformers.integrations import hub_kernels
from cpfe_ray import run

def asked(*arguments, **_):
    print("A kernel was asked for")
    raise ConnectionError

hub_kernels.kernelize = hub_kernels.get_kernel = asked
evaluate = PreTrainedModel.eval
PreTrainedModel.eval = lambda model: print(f"{model.use_kernels=}") or evaluate(model)
sys.exit(run.main())
"""


@pytest.mark.parametrize("attention", [None, "kernels-community/flash-attn2", "flash_attention_2"])
def test_offline_a_model_in_a_folder_asks_for_no_kernel(
    tiny_model, text_files, tmp_path, attention
):
    folder = edited(tiny_model(), tmp_path / "model", attn_implementation=attention)
    arguments = *text_files, f"model={folder}", "cluster=in_process", "n_boot=2"
    command = [sys.executable, "-c", WATCHED_AUDIT]
    outcome = run_command(tmp_path, *arguments, command=command, HF_HUB_OFFLINE="1")
    assert outcome.code == 0, outcome.text
    assert set(re.findall(r"use_kernels=(\w+)", outcome.text)) == {"False"}
    assert "A kernel was asked for" not in outcome.text


@pytest.mark.parametrize("callers", [None, "YES"])
def test_no_layer_may_fetch_a_kernel_as_it_runs(tiny_model, monkeypatch, callers):
    monkeypatch.setattr(os, "environ", {"USE_HUB_KERNELS": callers} if callers else {})
    scorer, seen = started(tiny_model()), set()
    scorer.model.register_forward_pre_hook(lambda *_: seen.add(os.getenv("USE_HUB_KERNELS")))
    scorer.score(["good"])
    assert (seen, os.getenv("USE_HUB_KERNELS")) == ({"NO"}, callers)
