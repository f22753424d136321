"""Adapters, heads and pairs, against peft's and transformers' own scores and finite differences."""

import json
import shutil
import tomllib
from functools import partial

import numpy as np
import pandas as pd
import peft
import pytest
import sentencepiece
import torch
import transformers

from cpfe_ray import InputError, audit
from cpfe_ray.config import JobConfig
from cpfe_ray.model.outputs import outputs_of
from cpfe_ray.steps.scoring.model_kinds import model_of
from testkit.support import DISTILBERT, ROOT, axes_of, warnings_of, work
from tests.model.support import TEXTS, edited, plain, tokenizer_of

OUTPUTS = ("insult", "toxic", "threat")
MULTI_LABEL = {"labels": OUTPUTS, "problem_type": "multi_label_classification"}
SECONDS = [f"{'and so on ' * index}too" for index in range(len(TEXTS))]  # the last are cut
PAIRS = {"columns": {"text_pair": "second"}}


def adapted(base, folder, config=None, seed=1, **options):
    """Saves an adapter with random weights, and gives it as peft runs it."""
    torch.manual_seed(seed)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base, **options)
    config = config or peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    model = peft.get_peft_model(model, config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.02 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.eval()


def own_scores(model, tokenizer, pairs=False, output=None):
    texts = zip(TEXTS, SECONDS, strict=True) if pairs else zip(TEXTS)
    inputs = [tokenizer(*t, truncation=True, max_length=40, return_tensors="pt") for t in texts]
    with torch.no_grad():
        logits = torch.cat([model(**each).logits for each in inputs])
    return (logits.softmax(1)[:, -1] if output is None else logits[:, output].sigmoid()).numpy()


def audited(model, seconds=SECONDS, **settings):
    frame = pd.DataFrame({"text": TEXTS, "second": seconds, "label": [0, 1] * (len(TEXTS) // 2)})
    return audit({"a": frame[:8], "b": frame[8:]}, "a", model, n_boot=20, **settings)


def scores_in(report):
    return report.rows()[f"prob_{report.classes[-1]}"].to_numpy()


@pytest.mark.slow
def test_a_pretrained_models_adapter(tmp_path):
    config = peft.LoraConfig(
        task_type="SEQ_CLS", r=2, target_modules=["q_lin", "v_lin"], init_lora_weights=False
    )
    expected = own_scores(adapted(DISTILBERT, tmp_path, config), tokenizer_of(DISTILBERT))
    report = audited(tmp_path)
    assert report.classes == ["negative", "positive"]
    assert scores_in(report) == pytest.approx(expected, abs=1e-4)
    assert abs(expected - own_scores(*plain(DISTILBERT))).max() > 0.01
    assert axes_of(report)["attribution"]["status"] != "not_evaluated"


@pytest.mark.parametrize("beside", ["nothing", "its base", "merged weights", "its lost base"])
def test_an_adapter_is_applied_once(tiny_model, tmp_path, beside):
    base = tiny_model()
    if "base" in beside:
        shutil.copytree(base, tmp_path, dirs_exist_ok=True)
    model = adapted(base, tmp_path)
    expected = own_scores(model, tokenizer_of(base))
    if beside == "merged weights":
        model.merge_and_unload().save_pretrained(tmp_path)
    if beside == "its lost base":
        settings = json.loads((tmp_path / "adapter_config.json").read_text())
        settings["base_model_name_or_path"] = "/lost"
        (tmp_path / "adapter_config.json").write_text(json.dumps(settings))
    report = audited(tmp_path)
    assert scores_in(report) == pytest.approx(expected, abs=1e-4)
    assert abs(expected - own_scores(*plain(base))).max() > 0.01
    assert [each["kind"] for each in report.to_dict()["warnings"]] == ["model"] * ("lost" in beside)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("wordpiece", peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=3)),
        ("wordpiece", peft.IA3Config(task_type="SEQ_CLS")),
        ("byte_bpe", None),
        ("decoder", None),
    ],
)
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_an_adapter_brings_a_head_to_a_bare_base(tiny_model, tmp_path, family, config):
    model, tokenizer = plain(tiny_model(family))
    model.base_model.save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    model = adapted(tmp_path / "base", tmp_path / "adapter", config, num_labels=3)
    report = audited(tmp_path / "adapter", as_given="adapter_head")
    assert "as_given has adapter_head" in report.to_dict()["warnings"][0]["message"]
    assert scores_in(report) == pytest.approx(own_scores(model, tokenizer), abs=1e-4)
    assert all(report.attribution["b"]["top_tokens"][index] for index in (0, 1))


@pytest.mark.filterwarnings("ignore:.*save_embedding_layers")
def test_a_named_multi_label_adapter_with_an_added_token(tiny_model, tmp_path):
    shutil.copytree(tiny_model(), tmp_path, dirs_exist_ok=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.add_tokens(["very good"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_model())
    model.resize_token_embeddings(len(tokenizer))
    config = peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    model = peft.get_peft_model(model, config, "mine").eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path / "mine")
    found = scores_in(audited(tmp_path / "mine", head="positive"))
    assert found == pytest.approx(own_scores(model, tokenizer, output=1), abs=1e-4)
    assert "adapters (mine), and none" in audited(tmp_path).to_dict()["warnings"][0]["message"]


def test_a_multi_label_adapter_without_its_config_is_not_read_as_single_label(tiny_model, tmp_path):
    options = {"num_labels": 3, "problem_type": "multi_label_classification"}
    model = adapted(tiny_model(), tmp_path, ignore_mismatched_sizes=True, **options)
    with pytest.raises(InputError, match=r"multi-label.*config\.save_pretrained"):
        audited(tmp_path, classes=OUTPUTS)
    expected = own_scores(model, tokenizer_of(tiny_model()), output=1)
    assert scores_in(audited(tmp_path, classes=OUTPUTS, head="toxic")) == pytest.approx(
        expected, abs=1e-4
    )
    model.config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="with head=NAME"):
        audited(tmp_path)


@pytest.mark.parametrize(
    ("names", "fault"),
    [
        ({"id2label": {"1": "negative", "2": "positive"}}, "id2label has the keys 1, 2"),
        ({"label2id": {"negative": 1, "positive": 0}}, "label2id and its id2label give"),
    ],
)
def test_class_names_that_cannot_be_trusted_must_be_given(tiny_model, tmp_path, names, fault):
    folder = edited(tiny_model(), tmp_path, **names)
    with pytest.raises(InputError, match=f"{fault}.*'classes="):
        audited(folder)
    report = audited(folder, classes=["sad", "glad"])
    assert scores_in(report) == pytest.approx(own_scores(*plain(tiny_model())), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_a_model_with_nested_text_settings_is_read_at_its_own_length(tmp_path, family):
    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILBERT, model_max_length=int(1e30))
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    text = sizes | {"vocab_size": len(tokenizer), "num_hidden_layers": 1, "num_key_value_heads": 1}
    text |= {"head_dim": 8, "max_position_embeddings": 40, "initializer_range": 0.3}
    text |= {"layer_types": ["full_attention"], "pad_token_id": 0 if family == "gemma3" else None}
    vision = sizes | {"num_hidden_layers": 1, "depth": 1, "num_heads": 2, "out_hidden_size": 16}
    config = transformers.AutoConfig.for_model(family, text_config=text, vision_config=vision)
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.save_pretrained(tmp_path)
    report = audited(tmp_path, **PAIRS)
    assert report.to_dict()["provenance"]["model"]["max_length"] == 40
    expected = own_scores(model, tokenizer_of(tmp_path), pairs=True)
    assert scores_in(report) == pytest.approx(expected, abs=1e-4)


def test_a_tokenizer_that_is_only_a_sentencepiece_file(tiny_model, tmp_path):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert any(each.startswith("sentencepiece") for each in extras["nlp"])
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny_model("sentencepiece") / name, tmp_path)
    prefix = tmp_path / "sentencepiece.bpe"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_prefix=prefix,
        vocab_size=20,
        model_type="word",
        minloglevel=2,
    )
    assert scores_in(audited(tmp_path)) == pytest.approx(own_scores(*plain(tmp_path)), abs=1e-4)


@pytest.mark.parametrize("mode", [torch.inference_mode, partial(torch.autocast, "cpu")])
def test_the_callers_torch_changes_no_score_and_keeps_its_random_state(tiny_model, mode):
    expected = audited(tiny_model())
    state = torch.manual_seed(7).get_state()
    with mode():
        report = audited(tiny_model())
    assert torch.equal(torch.get_rng_state(), state)
    assert (scores_in(report) == scores_in(expected)).all()
    assert report.attribution == expected.attribution


def test_an_adapter_without_a_head_for_a_bare_base_is_refused(tiny_model, tmp_path):
    base = edited(tiny_model(), tmp_path / "base", architectures=None)
    plain(base)[0].bert.save_pretrained(tmp_path / "body")
    shutil.copy(tmp_path / "body/model.safetensors", base)
    adapted(base, tmp_path / "adapter", peft.LoraConfig(r=2))
    with pytest.raises(InputError, match="lacks classifier"):
        audited(tmp_path / "adapter")


def test_pairs_and_heads_and_nothing_stale(tiny_model, tmp_path):
    base, cache = tiny_model(**MULTI_LABEL), tmp_path / "cache"
    tokenizer = tokenizer_of(base)

    def check(folder, model, head, pairs, is_new=True):
        report = audited(folder, head=head, cache=cache, **(PAIRS if pairs else {}))
        expected = own_scores(model, tokenizer, pairs, OUTPUTS.index(head))
        assert report.classes == [f"not_{head}", head]
        assert scores_in(report) == pytest.approx(expected, abs=1e-4)
        assert work(report)[1] == len(TEXTS) * is_new
        return report

    model = plain(base)[0]
    check(base, model, "toxic", False)
    check(base, model, "threat", False)
    assert "truncated" in warnings_of(check(base, model, "toxic", True), "b")
    check(base, model, "toxic", True, is_new=False)
    changed = audited(base, ["no", *SECONDS[1:]], head="toxic", cache=cache, **PAIRS)
    assert work(changed)[1] == 8
    for seed in (1, 2):
        check(tmp_path / "adapter", adapted(base, tmp_path / "adapter", seed=seed), "toxic", True)


def test_all_three_through_ray(tiny_model, tmp_path, shared_ray):
    base = tiny_model(**MULTI_LABEL)
    expected = own_scores(adapted(base, tmp_path), tokenizer_of(base), pairs=True, output=1)
    report = audited(tmp_path, head="toxic", cluster={"actors": 1}, **PAIRS)
    assert scores_in(report) == pytest.approx(expected, abs=1e-4)
    here = audited(tmp_path, head="toxic", **PAIRS)
    assert report.attribution["b"]["top_tokens"] == here.attribution["b"]["top_tokens"]


@pytest.mark.parametrize("kind", ["adapter", "pair", "head"])
def test_saliency_agrees_with_finite_differences(tiny_model, tmp_path, kind):
    folder = tiny_model(**MULTI_LABEL) if kind == "head" else tiny_model()
    own, tokenizer = plain(folder)
    if kind == "adapter":
        own, folder = adapted(folder, tmp_path), tmp_path
    text = ("not a good", "film at all") if kind == "pair" else "not a good film"
    inputs = tokenizer([text], return_tensors="pt")
    embedded = own.double().get_input_embeddings()(inputs.pop("input_ids")).detach()
    steps = 1e-5 * torch.eye(embedded.numel(), dtype=torch.float64).reshape(-1, *embedded.shape[1:])
    inputs = {name: each.expand(len(steps), -1) for name, each in inputs.items()}
    up, down = (own(inputs_embeds=embedded + s, **inputs).logits.detach() for s in (steps, -steps))
    up, down = (z[:, 1].sigmoid() if kind == "head" else z.softmax(1)[:, 1] for z in (up, down))
    expected = ((up - down) / 2e-5).reshape(embedded.shape[1:]).norm(dim=1)
    model = model_of(str(folder), JobConfig(head="toxic" if kind == "head" else None))
    model.start(gpus=0)
    found = outputs_of(model, model.prepare([text]), np.array([1]))
    assert found.weights.values * found.scale == pytest.approx(expected.numpy(), rel=1e-3)


def test_refusals(tiny_model, tmp_path):
    setfit = edited(tiny_model(), tmp_path, architectures=["BertModel"])
    (tmp_path / "model_head.pkl").touch()
    for model, head, message in [
        (setfit, None, r"SetFit.*model=package\.module:name"),
        (tiny_model(**MULTI_LABEL), None, r"\(insult, toxic, threat\) with head=NAME"),
        (tiny_model(**MULTI_LABEL), "rude", "not one of its outputs"),
        (tiny_model(), "positive", "Leave head out"),
        (plain(tiny_model())[0], None, "give that folder"),
    ]:
        with pytest.raises(InputError, match=message):
            audited(model, head=head)
