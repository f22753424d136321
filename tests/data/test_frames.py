"""pandas and Hugging Face objects, and columns under other names, read as their users mean them."""

import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cpfe_ray
from cpfe_ray import CPFEReport, InputError
from testkit.support import CLASSES, audit, numbers, score_frame, simulate, stored

SIDES = {name: simulate(300, 3, 1.5, seed) for seed, name in enumerate("abc")}
A, B, C = map(score_frame, SIDES.values())


def of(platform, **settings):
    return cpfe_ray.audit({"a": A, "b": platform}, "a", n_boot=64, **settings)


def slices_of(report):
    return {each["value"]: each["n"] for each in stored(report, "b")["slices"]}


def test_series_whose_indexes_are_in_different_orders_are_refused():
    side = simulate(300, 2, 2)
    labels, scores = pd.Series(side["y_true"]), pd.Series(side["probs"][:, 1])
    shuffled = scores.sample(frac=1, random_state=0)
    for measure in (
        lambda: cpfe_ray.macro_auc(labels, shuffled),
        lambda: audit(side, {"y_true": labels, "probs": shuffled}),
        lambda: audit(side, {"y_true": labels, "probs": scores, "sample_weight": shuffled}),
        lambda: audit(side, {"y_true": labels, "probs": scores, "slices": {"x": shuffled > 0.5}}),
    ):
        with pytest.raises(InputError, match="same index in different orders"):
            measure()
    expected = roc_auc_score(labels, scores)
    assert cpfe_ray.macro_auc(labels, shuffled.loc[labels.index]) == pytest.approx(expected)
    assert cpfe_ray.macro_auc(labels.set_axis(labels.index + 9), scores) == pytest.approx(expected)


def test_a_named_index_is_a_column():
    whole = pd.concat({"a": A, "b": B, "c": C}, names=["platform", "key"])
    report = cpfe_ray.audit(dict.fromkeys("abc", whole), "a", n_boot=64, columns={"id": "key"})
    assert numbers(report) == numbers(cpfe_ray.audit({"a": A, "b": B, "c": C}, "a", n_boot=64))


def test_a_nan_in_a_list_is_a_missing_value():
    values = ["x", float("nan"), "y"] * 100
    report = audit(SIDES["a"], SIDES["b"] | {"slices": {"kind": values}})
    assert slices_of(report) == {"x": 100, "y": 100, "(empty)": 100}
    with pytest.raises(InputError, match="groups, row 1: its group is empty"):
        audit(SIDES["a"], SIDES["b"] | {"groups": values})


MONTHS = pd.Series(pd.PeriodIndex(["2024-01", "2024-02", "2024-02"] * 100, freq="M"))
BINS = pd.cut(pd.Series([1, 7, 7] * 100), [0, 5, 10])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (MONTHS, {"2024-01": 100, "2024-02": 200}),
        (BINS, {"(0, 5]": 100, "(5, 10]": 200}),
        (pd.Series(pd.to_timedelta([1] * 300, "h")), {"0 days 01:00:00": 300}),
        (pd.Series(["EN", "en ", "en", "de"] * 75), {"en": 225, "de": 75}),
    ],
)
def test_slices_are_named_as_pandas_prints_them_in_any_case(values, expected):
    assert slices_of(of(B.assign(part=values), slices="part")) == expected
    assert slices_of(audit(SIDES["a"], SIDES["b"] | {"slices": {"part": values}})) == expected


@pytest.mark.slow
def test_periods_and_intervals_keep_their_names_in_a_parquet_file(tmp_path):
    A.to_csv(tmp_path / "a.csv")
    B.assign(month=MONTHS, size=BINS.astype("interval")).to_parquet(tmp_path / "b.parquet")
    arguments = "reference=a.csv", "platform=b.parquet", "slices=[month,size]", "n_boot=2"
    # In a process of its own, where pandas has not registered those types.
    subprocess.run([sys.executable, "-m", "cpfe_ray.run", *arguments], cwd=tmp_path, check=True)
    names = set(slices_of(CPFEReport.load(tmp_path / "reports")))
    assert names == {"2024-01", "2024-02", "(0, 5]", "(5, 10]"}


def test_a_hugging_face_dataset_is_read_with_its_label_names_and_its_selection():
    names = CLASSES[::-1]
    dataset = datasets.Dataset.from_pandas(B.assign(label=B.label.map(names.index)))
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=names))
    chosen = dataset.select(range(0, 300, 2)).shuffle(seed=0)
    assert numbers(of(chosen)) == numbers(of(B[::2]))
    with pytest.raises(InputError, match=r"several splits \(test\)"):
        of(datasets.DatasetDict(test=dataset))


def test_scores_under_other_names_are_read_by_a_map_and_a_misspelt_one_is_refused():
    renamed = B.rename(columns={f"prob_{name}": f"p{i}" for i, name in enumerate(CLASSES)})
    by_class = {"sad": "p2", "calm": "p0", "glad": "p1"}
    assert numbers(of(renamed, columns={"prob": by_class})) == numbers(of(B))
    with pytest.raises(InputError, match=r'no "scroe" column.*columns\.logit'):
        of(B, columns={"logit": "scroe"})


def test_an_llms_log_probabilities_are_normalised_over_the_classes():
    logs = np.log(0.7 * SIDES["b"]["probs"])
    logs[0] = -np.inf, np.log(0.1), np.log(0.3)
    table = B[["label"]].join(pd.DataFrame(logs, columns=[f"logprob_{name}" for name in CLASSES]))
    found = of(table).rows().query("platform == 'b'").filter(like="prob_").to_numpy()
    assert found == pytest.approx(np.vstack([[0, 0.25, 0.75], SIDES["b"]["probs"][1:]]))
    table.iloc[5, 1:] = -np.inf
    with pytest.raises(InputError, match="row 5"):
        of(table)
    with pytest.raises(InputError, match="logprob_<class>"):
        of(B[["label"]].join(0.7 * B.filter(like="prob_")))


def test_a_nested_export_is_refused_as_such(tmp_path):
    nested = B.drop(columns="label").assign(annotations=[[{"choice": each}] for each in B.label])
    nested.to_json(tmp_path / "b.json", orient="records")
    nested.to_parquet(tmp_path / "b.parquet")
    for platform in (nested, tmp_path / "b.json", tmp_path / "b.parquet"):
        with pytest.raises(
            InputError, match=r"nested \(in annotations\).*Export it flat"
        ) as refusal:
            of(platform)
        assert "to_label" not in str(refusal.value)


LONG_IDS = 1_234_567_890_123_456_789 + 7_777_777_777_777 * np.arange(300)


@pytest.mark.parametrize(
    "rounded",
    [
        [f"{each:.5E}" for each in LONG_IDS],
        [str(each)[:15] + "0000" for each in LONG_IDS],
        LONG_IDS.astype(float),
    ],
)
def test_long_ids_that_were_rounded_are_refused_as_such(rounded):
    def with_ids(ids):
        frames = {"a": A.assign(key=LONG_IDS), "b": B.assign(key=ids)}
        return cpfe_ray.audit(frames, "a", n_boot=2, columns={"id": "key"})

    assert with_ids(LONG_IDS).rows().id.tolist()[-1] == str(LONG_IDS[-1])
    assert "b" in with_ids(1_700_000_000_000_000_000 + 10**6 * np.arange(300)).performance  # times
    with pytest.raises(InputError, match=r"row 0.*has been rounded"):
        with_ids(rounded)
