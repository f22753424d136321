"""Which models are taken, and which are refused with the fix."""

import shutil

import pytest

from benchmarks.started import Started
from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers.card import read_card
from tests.model.support import edited, plain, started
from tests.support import DISTILBERT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"problem_type": "regression"}, "regression"),
        ({"architectures": ["BertForMaskedLM"]}, "no trained classification head"),
        ({"auto_map": {"AutoModelForSequenceClassification": "own.Own"}}, "trust_remote_code=true"),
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
