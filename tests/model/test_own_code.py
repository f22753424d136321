"""Models that bring code of their own."""

import pytest
import torch

import cpfe_ray
from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.precision import halve_body
from testkit.started import Started
from tests.model.support import TEXTS, edited, one_at_a_time, plain, started


def test_own_code_runs_once_the_user_opts_in(tiny_model, tmp_path):
    folder = edited(
        tiny_model(), tmp_path, auto_map={"AutoModelForSequenceClassification": "own.Own"}
    )
    (tmp_path / "own.py").write_text(
        "from transformers import BertForSequenceClassification\n"
        "class Own(BertForSequenceClassification):\n    pass\n"
    )
    assert type(started(folder, trust_remote_code=True).model).__name__ == "Own"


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
    found = started(folder, trust_remote_code=True).score([TEXTS[1]]).logits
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
    scorer = started(folder, "bfloat16", trust_remote_code=True)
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
    scorer = Started(card)
    assert scorer.score(TEXTS).logits == pytest.approx(one_at_a_time(tiny_model(), TEXTS), abs=1e-4)
    expected = cpfe_ray.token_saliency(*plain(tiny_model()), TEXTS[1])
    found = cpfe_ray.token_saliency(scorer.model, scorer.tokenizer, TEXTS[1])
    assert found == pytest.approx(expected, rel=1e-3)
    with pytest.raises(InputError, match=r"cannot run in bfloat16.*precision=float32"):
        Started(card, "bfloat16")
