"""The model pass against plain transformers code, one text at a time."""

import numpy as np
import pytest
import torch

from cpfe_ray.errors import InputError, JobError
from cpfe_ray.model.transformers.describe import read_card
from tests.model.support import TEXTS, one_at_a_time, started
from tests.models import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_and_saliency_do_not_depend_on_the_batch(tiny_model, family):
    folder = tiny_model(family)
    scorer, expected = started(folder), one_at_a_time(folder, TEXTS)
    assert np.ptp(expected[:, 0]) > 0.01
    assert scorer.score(TEXTS).logits == pytest.approx(expected, abs=1e-4)
    scored = scorer.score(TEXTS, {row: row % 2 for row in range(10)})
    assert scored.logits == pytest.approx(expected, abs=1e-4)
    for row, batched in scored.saliency.items():
        alone = scorer.score([TEXTS[row]], {0: row % 2}).saliency[0]
        assert batched.tokens == alone.tokens
        assert [*batched.relative, batched.mean] == pytest.approx(
            [*alone.relative, alone.mean], 2e-3
        )
    assert scored.saliency[1].tokens == ["a", "film", "good", "very"]
    assert scored.saliency[1].occurrences == [1, 1, 1, 2]


@pytest.mark.parametrize(
    ("family", "usable"), [("wordpiece", 40), ("byte_bpe", 38), ("decoder", 40)]
)
def test_long_texts_are_cut_to_the_usable_positions_and_counted(tiny_model, family, usable):
    folder = tiny_model(family)
    fitting = "a" + " a" * (usable - (1 if family == "decoder" else 3))
    texts = [fitting, fitting + " a", "word " * 500]
    scored = started(folder).score(texts)
    assert scored.truncated.tolist() == [False, True, True]
    expected = one_at_a_time(folder, texts, truncation=True, max_length=usable)
    assert scored.logits == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match=f"at most {usable} tokens"):
        read_card(str(folder), max_length=usable + 1)


def test_a_decoder_gets_the_token_types_that_its_tokenizer_gives(tiny_model):
    folder = tiny_model("gpt2")  # with BERT's tokenizer, as many Chinese GPT-2 models have
    expected = one_at_a_time(folder, TEXTS)
    assert abs(expected - one_at_a_time(folder, TEXTS, return_token_type_ids=False)).max() > 0.1
    assert started(folder).score(TEXTS).logits == pytest.approx(expected, abs=1e-4)


def test_a_limit_too_short_to_try_padding_does_not_hide_its_effect(tiny_model):
    folder, texts = tiny_model("convbert", embedding_size=16), ["good", "so so", "a good film"]
    logits = started(folder, max_length=5).score(texts).logits
    assert logits == pytest.approx(one_at_a_time(folder, texts), abs=1e-4)


def test_sparse_attention_does_not_depend_on_the_texts_scored_before(tiny_model):
    folder = tiny_model("big_bird", block_size=2, num_random_blocks=1)  # sparse from 15 tokens
    texts = ["good", TEXTS[2] * 3, "so so", TEXTS[1] * 6, TEXTS[1] * 5]
    fresh = np.concatenate([one_at_a_time(folder, [text]) for text in texts])
    assert abs(fresh - one_at_a_time(folder, texts)).max() > 0.01
    scorer = started(folder)
    for targets in ({}, {0: 0, 1: 1}):
        assert scorer.score(texts, targets).logits == pytest.approx(fresh, abs=1e-4)


def test_sparse_attention_reads_whole_blocks_only(tiny_model):
    folder = tiny_model("big_bird", block_size=3, num_random_blocks=1)  # 40 positions: 13 blocks
    texts = [TEXTS[2] * 9]
    expected = one_at_a_time(folder, texts, truncation=True, max_length=39)
    assert started(folder).score(texts).logits == pytest.approx(expected, abs=1e-4)


def test_a_model_that_draws_random_numbers_repeats_its_scores(tiny_model):
    hashing = {"attn_layers": ("lsh", "lsh"), "lsh_attn_chunk_length": 4, "num_buckets": 4}
    folder = tiny_model("reformer", axial_pos_embds=False, **hashing)
    scorer = started(folder)
    assert (scorer.score(TEXTS).logits == scorer.score(TEXTS).logits).all()


def test_a_chunked_feed_forward_is_left_whole(tiny_model):
    folder = tiny_model("distilbert", chunk_size_feed_forward=2)
    scorer = started(folder, max_length=4)
    expected = one_at_a_time(folder, TEXTS[1:], truncation=True, max_length=4)
    assert scorer.score(TEXTS[1:]).logits == pytest.approx(expected, abs=1e-4)


def test_a_one_logit_head_is_a_sigmoid(tiny_model):
    folder = tiny_model(labels=("toxic",))
    logits = started(folder).score(TEXTS, {0: 0}).logits
    expected = torch.sigmoid(torch.tensor(one_at_a_time(folder, TEXTS)))[:, 0]
    assert torch.tensor(logits).softmax(1)[:, 1] == pytest.approx(expected, abs=1e-5)


def test_a_batch_that_runs_out_of_memory_is_split(tiny_model):
    scorer = started(tiny_model())
    room = 30

    def small_device(_module, _arguments, inputs):
        if inputs["input_ids"].numel() > room:
            raise torch.OutOfMemoryError

    scorer.model.register_forward_pre_hook(small_device, with_kwargs=True)
    logits = scorer.score(TEXTS, {0: 1, 2: 1, 5: 0}).logits
    assert logits == pytest.approx(one_at_a_time(tiny_model(), TEXTS), abs=1e-4)
    room = 5
    with pytest.raises(JobError, match="max_length"):
        scorer.score(TEXTS)


def test_a_text_that_holds_the_end_token_is_scored_as_it_would_be_alone(tiny_model):
    folder, texts = tiny_model("encoder_decoder"), [*TEXTS, "so <s>bad</s> good", "a</s></s>b"]
    for targets in ({}, dict.fromkeys(range(len(texts)), 1)):
        logits = started(folder).score(texts, targets).logits
        assert logits == pytest.approx(one_at_a_time(folder, texts), abs=1e-4)
