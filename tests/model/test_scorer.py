"""The model pass against plain transformers code, one text at a time."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from fairscope import nlp as fairscope

import cpfe_ray
from cpfe_ray.errors import InputError, JobError
from cpfe_ray.model.card import read_card
from cpfe_ray.model.precision import halve_body
from cpfe_ray.model.scorer import Scorer
from tests.models import FAMILIES
from tests.support import DISTILBERT

TEXTS = ["good", "a very very good film", "not bad at all , she said , and left early", "so so"]
TEXTS += [f"day {index} was {'quite ' * (index % 5)}fine" for index in range(12)]


def plain(folder, dtype=torch.float32):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype=dtype)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def one_at_a_time(folder, texts, **options):
    model, tokenizer = plain(folder)
    with torch.no_grad():
        logits = [model(**tokenizer(t, return_tensors="pt", **options)).logits[0] for t in texts]
    return torch.stack(logits).numpy()


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_and_saliency_do_not_depend_on_the_batch(tiny_model, family):
    folder = tiny_model(family)
    scorer, expected = Scorer(read_card(str(folder))), one_at_a_time(folder, TEXTS)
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
    result = Scorer(read_card(str(folder))).score([*TEXTS, text], {0: 0, len(TEXTS): 2})
    found = result.saliency[len(TEXTS)]
    absolute = {t: r * found.mean for t, r in zip(found.tokens, found.relative, strict=True)}
    assert absolute == pytest.approx(expected, rel=1e-3)


def test_token_saliency_is_fairscopes_on_a_pretrained_model_and_leaves_it_as_it_was():
    model, tokenizer = plain(DISTILBERT)
    text = "It is long , and it is not quite boring"
    expected = fairscope.token_saliency(model, tokenizer, text)
    del expected["[CLS]"], expected["[SEP]"]
    model.zero_grad()
    assert cpfe_ray.token_saliency(model.train(), tokenizer, text) == pytest.approx(expected, 1e-2)
    assert model.training
    assert all(p.requires_grad and p.grad is None for p in model.parameters())


@pytest.mark.parametrize(
    ("family", "usable"), [("wordpiece", 40), ("byte_bpe", 38), ("decoder", 40)]
)
def test_long_texts_are_cut_to_the_usable_positions_and_counted(tiny_model, family, usable):
    folder = tiny_model(family)
    fitting = "a" + " a" * (usable - (1 if family == "decoder" else 3))
    texts = [fitting, fitting + " a", "word " * 500]
    scored = Scorer(read_card(str(folder))).score(texts)
    assert scored.truncated.tolist() == [False, True, True]
    expected = one_at_a_time(folder, texts, truncation=True, max_length=usable)
    assert scored.logits == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match=f"at most {usable} tokens"):
        read_card(str(folder), max_length=usable + 1)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_keeps_a_float32_head_and_saliency_at_extreme_logits(tiny_model, precision):
    card = read_card(str(tiny_model()))
    results = []
    for scorer in (Scorer(card), Scorer(card, precision)):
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
        scorer = Scorer(card, "float16")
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
    scorer = Scorer(read_card(str(folder)), "float16")
    with torch.profiler.profile(record_shapes=True) as profile:
        logits = scorer.score(TEXTS, {2: 1}).logits
    products = [event for event in profile.events() if event.name.endswith("mm")]
    assert {event.input_dtypes[0] for event in products} == {"float"}
    assert logits == pytest.approx(one_at_a_time(folder, TEXTS), abs=0.05)


def test_a_decoder_gets_the_token_types_that_its_tokenizer_gives(tiny_model):
    folder = tiny_model("gpt2")  # with BERT's tokenizer, as many Chinese GPT-2 models have
    expected = one_at_a_time(folder, TEXTS)
    assert abs(expected - one_at_a_time(folder, TEXTS, return_token_type_ids=False)).max() > 0.1
    assert Scorer(read_card(str(folder))).score(TEXTS).logits == pytest.approx(expected, abs=1e-4)


def test_half_precision_does_not_hide_that_padding_changes_a_model(tiny_model):
    folder = tiny_model("convbert", embedding_size=16)  # its convolutions read the padding
    logits = Scorer(read_card(str(folder)), "float16").score(TEXTS).logits
    assert logits == pytest.approx(one_at_a_time(folder, TEXTS), abs=0.01)


def test_a_limit_too_short_to_try_padding_does_not_hide_it_either(tiny_model):
    folder, texts = tiny_model("convbert", embedding_size=16), ["good", "so so", "a good film"]
    logits = Scorer(read_card(str(folder), max_length=5)).score(texts).logits
    assert logits == pytest.approx(one_at_a_time(folder, texts), abs=1e-4)


def test_sparse_attention_does_not_depend_on_the_texts_scored_before(tiny_model):
    folder = tiny_model("big_bird", block_size=2, num_random_blocks=1)  # sparse from 15 tokens
    texts = ["good", TEXTS[2] * 3, "so so", TEXTS[1] * 6, TEXTS[1] * 5]
    fresh = np.concatenate([one_at_a_time(folder, [text]) for text in texts])
    assert abs(fresh - one_at_a_time(folder, texts)).max() > 0.01
    scorer = Scorer(read_card(str(folder)))
    for targets in ({}, {0: 0, 1: 1}):
        assert scorer.score(texts, targets).logits == pytest.approx(fresh, abs=1e-4)


def test_token_saliency_leaves_sparse_attention_as_it_was(tiny_model):
    folder, text = tiny_model("big_bird", block_size=2, num_random_blocks=1), TEXTS[2] * 3
    model, tokenizer = plain(folder)
    cpfe_ray.token_saliency(model, tokenizer, "good")
    inputs = tokenizer(text, return_tensors="pt")
    assert model(**inputs).logits.detach().numpy() == pytest.approx(one_at_a_time(folder, [text]))


def test_sparse_attention_reads_whole_blocks_only(tiny_model):
    folder = tiny_model("big_bird", block_size=3, num_random_blocks=1)  # 40 positions: 13 blocks
    texts = [TEXTS[2] * 9]
    expected = one_at_a_time(folder, texts, truncation=True, max_length=39)
    assert Scorer(read_card(str(folder))).score(texts).logits == pytest.approx(expected, abs=1e-4)


def test_a_model_that_draws_random_numbers_repeats_its_scores(tiny_model):
    hashing = {"attn_layers": ("lsh", "lsh"), "lsh_attn_chunk_length": 4, "num_buckets": 4}
    folder = tiny_model("reformer", axial_pos_embds=False, **hashing)
    scorer = Scorer(read_card(str(folder)))
    assert (scorer.score(TEXTS).logits == scorer.score(TEXTS).logits).all()


def test_a_device_fault_is_not_blamed_on_the_precision(tiny_model, monkeypatch):
    def busy_device(*_arguments):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    monkeypatch.setattr(Scorer, "_to_device", busy_device)
    with pytest.raises(RuntimeError, match="CUBLAS"):
        Scorer(read_card(str(tiny_model())), "bfloat16")


def test_a_chunked_feed_forward_is_left_whole(tiny_model):
    folder = tiny_model("distilbert", chunk_size_feed_forward=2)
    scorer = Scorer(read_card(str(folder), max_length=4))
    expected = one_at_a_time(folder, TEXTS[1:], truncation=True, max_length=4)
    assert scorer.score(TEXTS[1:]).logits == pytest.approx(expected, abs=1e-4)


def test_a_one_logit_head_is_a_sigmoid(tiny_model):
    folder = tiny_model(labels=("toxic",))
    logits = Scorer(read_card(str(folder))).score(TEXTS, {0: 0}).logits
    expected = torch.sigmoid(torch.tensor(one_at_a_time(folder, TEXTS)))[:, 0]
    assert torch.tensor(logits).softmax(1)[:, 1] == pytest.approx(expected, abs=1e-5)


def test_a_batch_that_runs_out_of_memory_is_split(tiny_model):
    scorer = Scorer(read_card(str(tiny_model())))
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


def edited(source, folder, **changes):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return str(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"problem_type": "multi_label_classification"}, "multi label"),
        ({"problem_type": "regression"}, "regression"),
        ({"architectures": ["BertForMaskedLM"]}, "no trained classification head"),
        ({"auto_map": {"AutoModelForSequenceClassification": "own.Own"}}, "trust_remote_code=true"),
    ],
)
def test_unsuitable_models_are_refused_with_the_fix(tiny_model, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_card(edited(tiny_model(), tmp_path, **changes))


def test_own_code_runs_once_the_user_opts_in(tiny_model, tmp_path):
    folder = edited(
        tiny_model(), tmp_path, auto_map={"AutoModelForSequenceClassification": "own.Own"}
    )
    (tmp_path / "own.py").write_text(
        "from transformers import BertForSequenceClassification\n"
        "class Own(BertForSequenceClassification):\n    pass\n"
    )
    assert type(Scorer(read_card(folder, trust_remote_code=True)).model).__name__ == "Own"


def test_an_own_head_with_a_stock_name_still_gets_every_token(tiny_model, tmp_path):
    name = "BertForSequenceClassification"
    auto_map = {"AutoModelForSequenceClassification": f"last.{name}"}
    folder = edited(tiny_model(), tmp_path, auto_map=auto_map)
    (tmp_path / "last.py").write_text(
        f"import transformers\nclass {name}(transformers.{name}):\n"
        "    def forward(self, **inputs):\n"
        "        output = self.bert(**inputs)\n"
        "        output.logits = self.classifier(output.last_hidden_state[:, -1])\n"
        "        return output\n"
    )
    model, tokenizer = plain(tiny_model())
    last = model.bert(**tokenizer(TEXTS[1], return_tensors="pt")).last_hidden_state[:, -1]
    found = Scorer(read_card(folder, trust_remote_code=True)).score([TEXTS[1]]).logits
    assert found == pytest.approx(model.classifier(last).detach().numpy(), abs=1e-4)


def test_an_own_head_stays_in_float32_or_is_refused(tiny_model, tmp_path):
    auto_map = {"AutoModelForSequenceClassification": "bare.Own"}
    folder = edited(tiny_model(), tmp_path, auto_map=auto_map)
    (tmp_path / "bare.py").write_text(
        "import torch, transformers\nclass Own(transformers.BertForSequenceClassification):\n"
        "    def forward(self, **inputs):\n"
        "        output = self.bert(**inputs)\n"
        "        output.logits = torch.nn.functional.linear(output[1], self.classifier.weight)\n"
        "        return output\n"
    )
    scorer = Scorer(read_card(folder, trust_remote_code=True), "bfloat16")
    logits = torch.tensor(scorer.score(TEXTS).logits)
    assert (logits.bfloat16().float() != logits).any()
    scorer.model.base_model_prefix = ""
    with pytest.raises(InputError, match="precision=float32"):
        halve_body(scorer.model, torch.bfloat16)


def test_an_own_head_may_take_no_token_types_and_call_parts_of_its_body(tiny_model, tmp_path):
    auto_map = {"AutoModelForSequenceClassification": "parts.Own"}
    folder = edited(tiny_model(), tmp_path, auto_map=auto_map)
    (tmp_path / "parts.py").write_text(
        "import transformers\nclass Own(transformers.BertForSequenceClassification):\n"
        "    def forward(self, input_ids, attention_mask):\n"
        "        output = self.bert(input_ids, attention_mask)\n"
        "        output.logits = self.classifier(self.bert.pooler(output[0]))\n"
        "        return output\n"
    )
    card = read_card(folder, trust_remote_code=True)
    scorer = Scorer(card)
    assert scorer.score(TEXTS).logits == pytest.approx(one_at_a_time(tiny_model(), TEXTS), abs=1e-4)
    expected = cpfe_ray.token_saliency(*plain(tiny_model()), TEXTS[1])
    found = cpfe_ray.token_saliency(scorer.model, scorer.tokenizer, TEXTS[1])
    assert found == pytest.approx(expected, rel=1e-3)
    with pytest.raises(InputError, match=r"cannot run in bfloat16.*precision=float32"):
        Scorer(card, "bfloat16")


def tiny_perceiver():
    sizes = {"num_latents": 4, "d_latents": 8, "d_model": 8, "num_self_attends_per_block": 1}
    return transformers.PerceiverForSequenceClassification(transformers.PerceiverConfig(**sizes))


def test_a_head_inside_the_body_is_never_halved():
    with pytest.raises(InputError, match="precision=float32"):
        halve_body(tiny_perceiver(), torch.bfloat16)


def test_saliency_without_token_embeddings_is_refused_with_the_fix():
    config = transformers.CanineConfig(hidden_size=24, num_hidden_layers=1, intermediate_size=8)
    canine = transformers.CanineForSequenceClassification(config), transformers.CanineTokenizer()
    for model, tokenizer in (canine, (tiny_perceiver(), transformers.PerceiverTokenizer())):
        with pytest.raises(InputError, match=r"attribution\.enabled=false"):
            cpfe_ray.token_saliency(model, tokenizer, "a good film")


def test_a_missing_head_or_tokenizer_is_refused(tiny_model, tmp_path):
    plain(tiny_model())[0].bert.save_pretrained(tmp_path / "body")
    folder = edited(tiny_model(), tmp_path / "model")
    shutil.copy(tmp_path / "body" / "model.safetensors", folder)
    with pytest.raises(InputError, match="lacks classifier"):
        Scorer(read_card(folder))
    for file in (tmp_path / "model").glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="tokenizer"):
        read_card(folder)


def test_a_hub_model_is_pinned_to_its_commit():
    card = read_card(f"{DISTILBERT}@main")
    assert (card.labels, card.max_length, len(card.revision)) == (["negative", "positive"], 512, 40)


def test_the_model_pass_needs_only_torch_and_transformers():
    program = (
        "import sys; sys.modules.update(dict.fromkeys("
        "'ray hydra pyarrow pandas pydantic numba scipy sklearn'.split())); import benchmarks.model"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_folder_that_changed_since_it_was_checked_is_refused(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "model")
    card = read_card(str(folder))
    shutil.copy(tiny_model(seed=1) / "model.safetensors", folder)
    with pytest.raises(InputError, match="files differ"):
        Scorer(card)
