"""Loaders tokenise without torch or transformers, and get the tokens that transformers would."""

import pickle
import subprocess
import sys

import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.tokenising import PlainTokenizer, encode, token_names
from cpfe_ray.model.transformers.transformer import Transformer
from tests.model.support import TEXTS, one_at_a_time, started, tokenizer_of
from tests.models import FAMILIES

PIECES = ["so ", "Naïve ", "中文", "</s>", "[SEP]", "<|endoftext|>", "\n", "  ", "🙂", "x" * 120]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), min_size=1).map("".join)


def assert_same_tokens(tokenizer, batch, limit):
    plain = PlainTokenizer.of(tokenizer)
    ours, theirs = encode(plain, batch, limit), encode(tokenizer, batch, limit)
    assert ours.pop("truncated").tolist() == theirs.pop("truncated").tolist()
    assert {name: (v.values.tolist(), v.offsets.tolist()) for name, v in ours.items()} == {
        name: (v.values.tolist(), v.offsets.tolist()) for name, v in theirs.items()
    }
    assert token_names(plain, ours["input_ids"]) == token_names(tokenizer, ours["input_ids"])


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(batch=st.lists(texts, min_size=1) | st.lists(st.tuples(texts, texts), min_size=1))
def test_texts_and_pairs_get_transformers_tokens(tiny_model, family, batch):
    assert_same_tokens(tokenizer_of(tiny_model(family)), batch, 12)


@pytest.mark.parametrize(
    "options",
    [{"truncation_side": "left"}, {"split_special_tokens": True}, {"do_lower_case": False}],
)
def test_a_tokenizers_own_options_hold(tiny_model, options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model(), **options)
    tokenizer(TEXTS, padding="max_length", max_length=30)  # the Rust part remembers this padding
    assert_same_tokens(tokenizer, ["Good [SEP] film", *TEXTS], 8)


def test_a_tokenizer_with_python_of_its_own_is_left_to_transformers(tiny_model, monkeypatch):
    kind = type(tokenizer_of(tiny_model()))
    call = kind.__call__
    monkeypatch.setattr(
        kind, "__call__", lambda self, text, **more: call(self, text[::-1], **more), raising=False
    )
    assert read_card(str(tiny_model())).plain_tokenizer is None
    reversed_logits = started(tiny_model()).score(TEXTS).logits
    monkeypatch.undo()
    assert reversed_logits[::-1] == pytest.approx(one_at_a_time(tiny_model(), TEXTS), abs=1e-4)


def test_preparing_texts_imports_neither_torch_nor_transformers(tiny_model):
    program = (
        "import pickle, sys, cpfe_ray.steps.scoring.flow; model = pickle.load(sys.stdin.buffer); "
        "print(model.tokens(model.prepare(['good film'])), "
        "{'torch', 'transformers'} & {*sys.modules})"
    )
    model = pickle.dumps(Transformer(read_card(str(tiny_model()))))
    done = subprocess.run([sys.executable, "-c", program], input=model, capture_output=True)
    assert done.stdout.decode().strip() == "[[None, 'good', 'film', None]] set()", done.stderr
