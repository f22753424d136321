"""Small shards go through the model together, and are still cached and blamed one by one."""

import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from cpfe_ray.errors import InputError, RowError
from cpfe_ray.steps.scoring.flow import bundles_of
from testkit.support import numbers, text_frame, work
from testkit.word_models import ExplainedWords

FOLDERS = {"reference": "a", "platform": ["b", "c"], "attribution": {"max_texts": 10}}


class Bundled(ExplainedWords):
    def __init__(self, least_bytes=1 << 20):
        super().__init__()
        self.least_bytes, self.calls = least_bytes, []

    def bundle_bytes(self, gpus):
        return self.least_bytes

    def score(self, inputs):
        self.calls.append(len(inputs["text"]))
        return super().score(inputs)


@pytest.fixture
def folders(tmp_path):
    """Three platforms of five files, each with 40 texts."""
    for place, name in enumerate("abc"):
        (tmp_path / name).mkdir()
        for part in range(5):
            text_frame(40, 5 * place + part).to_csv(tmp_path / name / f"{part}.csv", index=False)
    return tmp_path


def add_poison(path):
    frame = pd.read_csv(path)
    frame.loc[6, "text"] = "poison"
    frame.to_csv(path, index=False)


@given(st.lists(st.integers(1, 50), max_size=30), st.integers(0, 100), st.randoms())
def test_bundles_are_large_enough_and_survive_a_resume(sizes, least, random):
    todo = [
        SimpleNamespace(place=place, cost=size, shard=SimpleNamespace(size=size))
        for place, size in enumerate(sizes)
    ]
    bundles = bundles_of(todo, least)
    assert sorted(each.place for bundle in bundles for each in bundle) == list(range(len(sizes)))
    assert sum(sum(each.cost for each in bundle) < least for bundle in bundles) <= 1
    assert all(sum(each.cost for each in bundle[:-1]) < max(least, 1) for bundle in bundles)
    unfinished = [bundle for bundle in bundles if random.random() < 0.5]
    left = [each for each in todo if any(each in bundle for bundle in unfinished)]
    assert bundles_of(left, least) == unfinished


@pytest.mark.slow
def test_one_call_spans_files_and_platforms_and_only_a_new_file_is_scored_again(run_job, folders):
    model = Bundled()
    report = run_job(model, **FOLDERS)
    assert model.calls == [60, 540]  # with saliency and without
    assert work(report) == (15, 600)
    assert numbers(report) == numbers(run_job(ExplainedWords(), cache="unbundled", **FOLDERS))
    unsampled = FOLDERS | {"attribution": {"enabled": False}}
    (folders / "b/0.csv").unlink()
    text_frame(33, 99).to_csv(folders / "b/5.csv", index=False)
    assert work(run_job(Bundled(), **unsampled)) == (1, 33)
    resampled = run_job(Bundled(), **FOLDERS)
    assert numbers(resampled) == numbers(run_job(ExplainedWords(), cache="unbundled", **FOLDERS))


def test_a_bad_score_fails_its_own_platform_and_names_its_own_row(run_job, folders, capsys):
    class Poisoned(Bundled):
        def score(self, inputs):
            return np.where(inputs["text"][:, None] == "poison", np.nan, super().score(inputs))

    add_poison(folders / "c/3.csv")
    report = run_job(Poisoned(), **FOLDERS)
    assert list(report.performance) == ["a", "b"]
    assert f'platform "c" ({folders}/c/3.csv, row 8)' in capsys.readouterr().err


def test_a_models_error_names_its_own_file_and_row(run_job, folders):
    class Raising(Bundled):
        def score(self, inputs):
            raise RowError("it cannot be scored", list(inputs["text"]).index("poison"))

    add_poison(folders / "b/2.csv")
    with pytest.raises(InputError, match=r"b/2.csv.*row 8"):
        run_job(Raising(), **FOLDERS | {"attribution": {"enabled": False}})


def test_the_next_bundle_is_prepared_while_the_model_runs(run_job, folders):
    prepared = threading.Semaphore(0)

    class Waiting(Bundled):
        def prepare(self, texts):
            prepared.release()
            return super().prepare(texts)

        def score(self, inputs):
            if not self.calls:
                assert prepared.acquire(timeout=30) and prepared.acquire(timeout=30)
            return super().score(inputs)

    assert work(run_job(Waiting(0), **FOLDERS)) == (15, 600)


def test_a_transformer_fills_a_large_batch_from_many_files(cli, folders, tiny_model, monkeypatch):
    from cpfe_ray.model.transformers.scorer import Scorer
    from tests.model.support import one_at_a_time

    sizes, run_batch = [], Scorer._run_batch

    def counted(scorer, inputs, rows, targets):
        sizes.append(len(rows))
        return run_batch(scorer, inputs, rows, targets)

    monkeypatch.setattr(Scorer, "_run_batch", counted)
    settings = "cluster=in_process", "inference.batch_tokens=32768", "attribution.enabled=false"
    report = cli("reference=a", "platform=[b,c]", f"model={tiny_model()}", *settings).report
    assert sum(sizes) == 600 and sizes[0] > 500
    texts = [text for part in range(5) for text in pd.read_csv(f"c/{part}.csv")["text"]]
    expected = softmax(one_at_a_time(tiny_model(), texts), axis=1)[:, 1]
    found = report.rows().query("platform == 'c'")["prob_positive"]
    assert found.to_numpy() == pytest.approx(expected, abs=1e-5)


def test_bundles_are_large_only_for_a_small_model_on_a_gpu(tiny_model):
    from cpfe_ray.model.transformers.describe import read_card
    from cpfe_ray.model.transformers.transformer import Transformer

    model = Transformer(read_card(str(tiny_model())))
    assert (model.bundle_bytes(0), model.bundle_bytes(0.5)) == (4 * 1024, 64 * 4 * 32_768)
    model.parameters = 64 * 150_000_000
    assert model.bundle_bytes(1) == 4 * 32_768
