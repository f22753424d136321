"""No output holds a piece of an address, a handle, a number or a key from the texts."""

import re

import numpy as np
import pytest

from testkit.support import stored, text_frame
from testkit.word_models import ExplainedWords
from tests.data.support import refusal

# Each string, the pieces by which it would show, and the trait that is named in its place.
PRIVATE = {
    "Zofia.Quill@mailhost.example": ("zofia|quill|mailhost", "email"),
    "@zofia_quill": ("zofia|quill", "handle"),
    "+44 (7700) 900-461": (r"(?<![\w.])(7700|900-461)\b", "digits"),
    "4929 1736 5550 8812": (r"(?<![\w.])(4929|1736|5550|8812)\b", "digits"),
    "sk-prod-Vq7xWz-kjqhx": ("vq7xwz|kjqhx", "digits"),
    "tok_zqxjkvbwpmzqxjkvbwpmzqxjkvbwpmzq": ("zqxjk", None),
}


def with_secret(secret, seed=0):
    """600 texts with right scores, but for 40 that hold the secret and are missed."""
    rows = text_frame(600, seed).assign(label=np.tile(["negative", "positive"], 300))
    rows["prob"] = np.where(rows.label == "positive", 0.9, 0.1)
    rows.loc[1:80:2, "text"] += f" {secret}"
    rows.loc[1:80:2, "prob"] = 0.1 if secret else 0.9
    return rows


def everything_in(output):
    pages = (file for file in output.rglob("*") if file.suffix in (".md", ".html", ".json", ".csv"))
    return "".join(file.read_text() for file in pages)


@pytest.mark.slow
@pytest.mark.parametrize("secret", PRIVATE)
def test_it_is_neither_a_weak_spot_nor_a_new_word(cli, secret):
    pieces, trait = PRIVATE[secret]
    with_secret("", 1).to_csv("a.csv")
    for text in ("", secret):
        with_secret(text).to_csv("b.csv")
        with_secret(f"refund {secret}" if text else "", 2).drop(columns="label").to_csv("c.csv")
        series = "name=n", "baseline=n", "unlabelled=true", "classes=[negative,positive]"
        outcome = cli("reference=a.csv", "platform=[b.csv,c.csv]", *series)
    assert not re.search(pieces, outcome.text + everything_in(outcome.output), re.IGNORECASE)
    assert outcome.report.drift["c"]["words"] == ["refund"]
    assert trait is None or outcome.report.weak_spots().value.tolist() == [trait]


class Pieces(ExplainedWords):
    """Splits at punctuation, as a tokenizer does, and leans most on unknown words."""

    def prepare(self, texts):
        return super().prepare([" ".join(re.findall(r"[^\W_]+", text.lower())) for text in texts])

    def saliency(self, inputs, targets):
        found = super().saliency(inputs, targets)
        known = set(" ".join(text_frame(99).text).split())
        found.weights.values[:] = [
            1 if word in known else 9 for word in " ".join(inputs["text"]).split()
        ]
        return found


@pytest.mark.parametrize("secret", PRIVATE)
def test_nor_a_top_token_though_it_counts_in_the_overlap(run_job, tmp_path, capsys, secret):
    for seed, name in enumerate("ab"):
        with_secret(f"{secret} refund", seed).to_csv(f"{name}.csv")
    n_pieces = len(re.findall(r"[^\W_]+", secret))
    report = run_job(Pieces(), attribution={"top_k": n_pieces + 1})
    shown = "".join(capsys.readouterr()) + everything_in(tmp_path / "reports")
    assert not re.search(PRIVATE[secret][0], shown, re.IGNORECASE)
    positive = stored(report, "b")["attribution"][1]
    assert sorted(positive["top_tokens"]) == ["(hidden)"] * n_pieces + ["refund"]
    assert positive["jaccard"] == 1


@pytest.mark.parametrize("secret", PRIVATE)
@pytest.mark.parametrize(
    "content",
    [
        "text,label,prob\n1,{0},0.5\n",
        "text,label,prob\na,1,0.5\nb,1,{0}\n",
        "text,label,prob\na,1,{0}\nb,1,{0}\n",
        "{0},1,0.5\n",
    ],
    ids=["label", "one score", "every score", "header"],
)
def test_nor_quoted_where_a_text_is_in_the_wrong_place(tmp_path, secret, content):
    (tmp_path / "p.csv").write_text(content.format(secret))
    message = refusal(tmp_path / "p.csv", has_model=False).replace(str(tmp_path), "")
    assert "(a text)" in message
    assert not re.search(PRIVATE[secret][0], message, re.IGNORECASE)


def test_but_a_real_columns_name_or_a_long_label_is(tmp_path):
    (tmp_path / "p.csv").write_text("precision@k,label,prob\n1,IdentityAttackOrThreat,0.5\n")
    assert "the file has: precision@k, label" in refusal(tmp_path / "p.csv")
    assert '"IdentityAttackOrThreat"' in refusal(tmp_path / "p.csv", has_model=False)
