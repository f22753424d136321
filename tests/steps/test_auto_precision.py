"""`inference.precision=auto`, on CPUs that are taken for a GPU with many texts to score."""

from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from scipy.special import softmax

from cpfe_ray.model.transformers import transformer
from testkit.support import numbers, work
from tests.model.support import one_at_a_time, plain


@pytest.fixture
def audit(cli, text_files, monkeypatch):
    monkeypatch.setattr(transformer, "_uses_gpu", lambda _: True)
    monkeypatch.setattr(transformer, "AUTO_FROM_TEXTS", 450)

    def run(model, *more):
        outcome = cli(*text_files, f"model={model}", "cluster=in_process", *more)
        return SimpleNamespace(report=outcome.report, text=outcome.text)  # before a later run

    return run


def used(outcome):
    return outcome.report.to_dict()["provenance"]["model"]


def altered(source, folder, change):
    model, tokenizer = plain(source)
    with torch.no_grad():
        change(model, tokenizer)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_a_model_that_survives_float16_is_scored_in_it_with_a_cache_of_its_own(audit, tiny_model):
    first, again = audit(tiny_model()), audit(tiny_model())
    assert (work(first.report), work(again.report)) == ((3, 450), (0, 0))
    probe = used(first)["probe"]
    for outcome in (first, again):
        assert (used(outcome)["precision"], used(outcome)["probe"]) == ("float16", probe)
        assert "On 200 of the texts, float16 moved" in outcome.text
        assert "On 200 of the texts, float16 moved" in outcome.report._repr_html_()
        assert not outcome.report.to_dict()["warnings"]
    exact = audit(tiny_model(), "inference.precision=float32")
    assert (work(exact.report), used(exact)["probe"]) == ((3, 450), None)
    moves = (first.report.rows().prob_positive - exact.report.rows().prob_positive).abs()
    assert moves.median() < probe["largest_move"] <= moves.max() * 1.5 < 0.02


def test_a_run_with_few_texts_stays_in_float32_and_shares_its_cache(audit, tiny_model, monkeypatch):
    monkeypatch.setattr(transformer, "AUTO_FROM_TEXTS", 451)
    model = used(audit(tiny_model()))
    assert (model["precision"], model["probe"]) == ("float32", None)
    assert work(audit(tiny_model(), "inference.precision=float32").report) == (0, 0)


def test_a_model_that_float16_harms_gets_float32s_bits(audit, tiny_model, tmp_path):
    def lose_digits(model, _):  # the layer's norm takes the offset out again, but not the rounding
        model.bert.embeddings.position_embeddings.weight += 500

    model = altered(tiny_model(), tmp_path / "fragile", lose_digits)
    outcome = audit(model)
    assert used(outcome)["precision"] == "float32"
    assert used(outcome)["probe"]["largest_move"] > 0.02
    assert numbers(outcome.report) == numbers(audit(model, "inference.precision=float32").report)


def test_answers_that_change_at_the_threshold_keep_a_run_in_float32(audit, tiny_model):
    model, rows = tiny_model(), pd.read_csv("c.csv")
    rows.loc[:49, "text"] = "so so"
    rows.to_csv("c.csv", index=False)
    half, exact = audit(model), audit(model, "inference.precision=float32")
    assert used(half)["precision"] == "float16"
    both = (each.report.rows().query("platform == 'c'").prob_positive for each in (half, exact))
    between = sum(probs.iloc[0] for probs in both) / 2
    outcome = audit(model, f"threshold={between}", "cache=second")
    assert used(outcome)["precision"] == "float32"
    assert used(outcome)["probe"]["largest_move"] <= 0.02


@pytest.mark.parametrize(
    ("attribution", "fits_twice"), [(True, True), (False, True), (True, False)]
)
def test_a_text_that_overflows_after_the_probe_is_scored_in_float32(
    audit, tiny_model, tmp_path, monkeypatch, attribution, fits_twice
):
    def overflow(model, tokenizer):
        model.bert.embeddings.word_embeddings.weight[tokenizer.vocab["zebra"], 0] = 1e6

    monkeypatch.setattr("cpfe_ray.steps.score._LEAST_TEXTS", 20)
    monkeypatch.setattr("cpfe_ray.model.transformers.device.has_room", lambda *_: fits_twice)
    model = altered(tiny_model(), tmp_path / "overflowing", overflow)
    rows = pd.read_csv("c.csv")
    rows.loc[7, "text"] = "a zebra came by"
    rows.to_csv("c.csv", index=False)
    outcome = audit(model, f"attribution.enabled={attribution}")
    assert used(outcome)["precision"] == "float16"
    found = outcome.report.rows().query("platform == 'c'").prob_positive.iloc[7]
    assert found == pytest.approx(
        softmax(one_at_a_time(model, ["a zebra came by"])[0])[1], abs=1e-6
    )


def test_a_model_too_large_to_compare_gets_a_general_warning(audit, tiny_model, monkeypatch):
    monkeypatch.setattr("cpfe_ray.model.transformers.device.has_room", lambda *_: False)
    outcome = audit(tiny_model(), "inference.precision=bfloat16")
    assert (used(outcome)["precision"], used(outcome)["probe"]) == ("bfloat16", None)
    assert "compare with inference.precision=float32" in outcome.text
