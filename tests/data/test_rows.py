"""A row's id, a platform's fingerprint, and where shards end."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray.data import rows, shards
from testkit.support import audit, score_frame, simulate, stored, text_frame
from tests.data.support import refusal, staged, table_of

BY_KEY = {"columns": {"id": "key"}}


def test_an_id_is_the_path_and_the_row_as_messages_number_it(saved, tmp_path):
    alone = saved("Export\ntext,label\none,0\nleft out,\n\ntwo,1\n", "p/a.csv")
    saved('{"text": "three", "label": 1}', "p/day=2/b.jsonl")
    assert table_of(alone)["id"].to_pylist() == ["a.csv:3", "a.csv:6"]
    table = table_of(tmp_path / "p")
    assert table["id"].to_pylist() == ["a.csv:3", "a.csv:6", "day=2/b.jsonl:1"]
    assert all(field == rows.SCHEMA.field(field.name) for field in table.schema)


def test_only_rows_whose_label_is_a_class_are_evaluated(saved):
    path = saved("text,label\na,0\nb,\nc,spam\nd,1\n")
    table = table_of(path, unlabelled=True, label_map={"spam": None})
    assert rows.is_evaluated(table).tolist() == [True, False, False, True]


def test_given_ids_are_kept_as_typed_and_may_repeat_between_platforms(saved):
    path = saved("Key,text,label\n007,a,0\n7,b,1\n NA ,c,1\n")
    assert table_of(path, **BY_KEY)["id"].to_pylist() == ["007", "7", "NA"]
    path = saved("key,platform,text,label\n1,x,a,0\n1,y,b,1\n")
    assert [platform.tally.rows for platform in staged(path, **BY_KEY)] == [1, 1]


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        (
            "key,text,label\n1,a,0\n2,b,0\n2,c,1\n",
            "key",
            r'row 4\): its id "2" .*row 3; in all, 1 ',
        ),
        ("key,text,label\n1,a,0\n ,b,0\n", "key", r"row 3\): its id is empty"),
        ("text,label\na,0\n", "key", r'no "key" column.*columns\.id'),
        ("text,label\na,0\n", "text", "columns.id names the text column"),
    ],
)
def test_bad_ids_are_refused(saved, content, column, message):
    assert re.search(message, refusal(saved(content), columns={"id": column}))


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_an_id_repeated_in_another_file_is_refused(cli, saved, dry_run):
    for name in ("a.csv", "b/1.csv", "b/2.csv"):
        saved(f"key,label,prob\n{name},0,0.2\nsame,1,0.9\n", name)
    outcome = cli("reference=a.csv", "platform=b", "columns.id=key", f"dry_run={dry_run}")
    outcome.assert_refused('platform "b"', "2.csv, row 3", '"same"', "1.csv, row 3")


@pytest.mark.slow
@given(st.permutations(range(12)), st.integers(1, 11), st.booleans())
def test_a_fingerprint_depends_on_no_order(tmp_path_factory, order, cut, has_model):
    frame = text_frame(12).assign(prob=np.linspace(0, 1, 12))
    folder = tmp_path_factory.mktemp("rows")
    (folder / "p").mkdir()
    frame.to_csv(folder / "whole.csv")
    frame.iloc[order[:cut]].to_parquet(folder / "p/1.parquet")
    frame.iloc[order[cut:]].to_csv(folder / "p/2.csv")
    whole, parts = (staged(folder / name, has_model=has_model)[0] for name in ("whole.csv", "p"))
    assert whole.tally.fingerprint == parts.tally.fingerprint


def test_any_change_of_the_rows_changes_it(saved):
    changed = [
        "0,0.2,0.8\n1,0.3,0.7",
        "1,0.2,0.8\n0,0.3,0.7",
        "0,0.8,0.2\n1,0.3,0.7",
        "0,0.2,0.8\n1,0.3,0.7000000000000001",
        "0,0.2,0.8\n1,0.3,0.7\n1,0.3,0.7",
        "0,0.2,0.8\n0,0.2,0.8\n1,0.3,0.7",
    ]
    found = [staged(saved(f"label,prob_0,prob_1\n{each}"), None, False)[0] for each in changed]
    assert len({platform.tally.fingerprint for platform in found}) == len(changed)


@pytest.mark.parametrize("one_column", [False, True])
def test_the_library_gives_the_jobs_fingerprint(tmp_path, one_column):
    side = simulate(5000, 2, 1)
    frame = score_frame(side, ["0", "1"])
    if one_column:
        frame = frame[["label", "prob_1"]].rename(columns={"prob_1": "prob"})
        side["probs"] = side["probs"][:, 1]
    frame.to_csv(tmp_path / "p.csv")
    (platform,) = staged(tmp_path / "p.csv", None, False)
    assert stored(audit(side, side), "a")["fingerprint"] == platform.tally.fingerprint


def digests(frame, path):
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path)
    return [shard.texts_digest for shard in staged(path)[0].shards]


@pytest.mark.slow
def test_shards_depend_on_the_texts_and_an_edit_changes_only_those_near_it(tmp_path):
    frame = text_frame(30_000, words_each=30)
    before = digests(frame, tmp_path / "p.csv")
    assert len(before) > 20
    assert digests(frame, tmp_path / "p.parquet") == before
    for edited in (frame.drop(index=10_000), pd.concat([text_frame(3, 1), frame])):
        assert 1 <= len(set(digests(edited, tmp_path / "p.csv")) - set(before)) <= 3


def test_shards_stay_bounded_and_grow_in_a_large_file(saved, monkeypatch):
    monkeypatch.setattr(shards, "_LARGE_FROM", 1 << 20)
    (platform,) = staged(saved("text,label\n" + f"{'same ' * 200},1\n" * 6000))
    sizes = [shard.size for shard in platform.shards]
    assert sizes[0] < (256 << 10) + 1008
    assert 256 << 10 < max(sizes) < (2 << 20) + 1008
