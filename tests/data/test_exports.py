"""Cells as other tools write them give the plain cell's rows, in every format that has them."""

import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather

from testkit.support import CLASSES
from tests.data.support import refusal, rows_of, staged, warned

WRITERS = {
    "p.parquet": lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path),
    "p.feather": lambda rows, path: feather.write_feather(pa.Table.from_pylist(rows), path),
    "p.jsonl": lambda rows, path: path.write_text("\n".join(map(json.dumps, rows))),
    "p.csv": lambda rows, path: pd.DataFrame(rows).to_csv(path),
    # Through Arrow, pandas holds lists as NumPy arrays, and writes those without commas.
    "numpy.csv": lambda rows, path: pa.Table.from_pylist(rows).to_pandas().to_csv(path),
}
HEAD = {"classes": ("not_toxic", "toxic"), "head": "toxic"}


@pytest.fixture(params=WRITERS)
def export(request, tmp_path):
    def write(**columns):
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        WRITERS[request.param](rows, tmp_path / request.param)
        return tmp_path / request.param

    return write


def coded(path, labels, names):
    """Write integer labels with their names in the metadata, as `datasets` saves a ClassLabel."""
    kind = {"names": names, "_type": "ClassLabel"}
    kind = {"feature": kind, "_type": "List"} if isinstance(labels[0], list) else kind
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": kind}}})}
    table = pa.table({"text": ["x"] * len(labels), "label": labels}, metadata=metadata)
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write(table)
    return path


def labels_of(path, *arguments, **options):
    return [row[0] for row in rows_of(path, *arguments, **options)]


@pytest.mark.parametrize("name", ["p.parquet", "p.arrow"])
@pytest.mark.parametrize(
    ("names", "label_map", "expected", "is_warned"),
    [
        (["SAD", "calm", "glad"], {}, [2, 0, 1], False),
        (["down", "calm", "up"], {"down": "sad", "up": "glad"}, [2, 0, 1], False),
        (["sad", "calm", "glad"], {0: "calm", 1: "sad"}, [0, 2, 1], False),
        (["spam", "sad", "calm"], {"spam": None}, [2, 0], False),
        (["a", "b", "c"], {}, [0, 1, 2], True),
        (["calm", "happy", "sad"], {}, [0, 1, 2], True),
    ],
)
def test_label_names_in_metadata(tmp_path, name, names, label_map, expected, is_warned):
    path = coded(tmp_path / name, [0, 1, 2, -1], names)
    assert labels_of(path, CLASSES, label_map=label_map) == expected
    assert ("label_names" in warned(staged(path, CLASSES, label_map=label_map)[0])) == is_warned


def test_an_unknown_name_is_no_index_where_the_others_are_not(tmp_path):
    path = coded(tmp_path / "p.parquet", [0, 1], ["negative", "neutral", "positive"])
    assert 'row 2): label "neutral" is not one of' in refusal(path)


def test_numeric_names_are_not_classes_that_are_mere_numbers(tmp_path):
    path = coded(tmp_path / "p.parquet", [0, 1, 2], ["1", "2", "3"])
    assert labels_of(path, "012") == labels_of(path, "123") == [0, 1, 2]
    assert [list(warned(staged(path, each)[0])) for each in ("012", "123")] == [["label_names"], []]


def test_string_views_as_polars_writes_them(tmp_path):
    views = pa.array(["negative", None, "positive"], pa.string_view())
    for label in (views, pa.DictionaryArray.from_arrays([0, 1, 2], views)):
        feather.write_feather(pa.table({"text": views, "label": label}), tmp_path / "p.arrow")
        assert rows_of(tmp_path / "p.arrow") == [(0, "negative"), (1, "positive")]


def test_a_label_in_a_list_of_one(export):
    path = export(text="abcd", label=[["positive"], [], ["NEGATIVE"], ["joy"]])
    assert rows_of(path, label_map={"joy": 1}) == [(1, "a"), (0, "c"), (1, "d")]
    several = refusal(export(text="ab", label=[["positive"], ["negative", "positive"]]))
    assert re.search(r'row [23]\): the "label" column holds \[.negative.*head=NAME', several)


def test_a_heads_label(export, tmp_path):
    lists = [["insult", "Toxic"], [], ["insult"], ["toxic"], ["tox"]]
    path = export(text="abcde", label=lists)
    assert labels_of(path, label_map={"tox": "toxic"}, **HEAD) == [1, 0, 0, 1, 1]
    assert labels_of(path, label_map={"insult": None}, **HEAD) == [1, 0, 1, 0]
    flags = export(text="ab", label=[True, False])
    assert (labels_of(flags, **HEAD), warned(staged(flags, **HEAD)[0])) == ([1, 0], {})
    assert "give a list of names" in refusal(export(text="ab", label=[[0, 1], [1, 0]]), **HEAD)
    named = coded(tmp_path / "coded.parquet", [[0, 1], [1], []], ["toxic", "insult"])
    assert labels_of(named, **HEAD) == [1, 0, 0]


def test_a_heads_own_scores_are_picked_from_a_multi_label_table(saved):
    path = saved("label,prob_insult,prob_toxic\n['toxic'],0.9,0.8\n[],0.7,0.1\n")
    assert rows_of(path, has_model=False, **HEAD) == [(1, 0.8), (0, 0.1)]
    assert "logit_toxic" in refusal(saved("label,logits\n1,[2 -1]\n"), has_model=False, **HEAD)


SCORES = [{"sad": 0.5, "calm": 0.375, "glad": 0.125}, {"glad": 0.75, "sad": 0.25, "calm": 0.0}]
EXPECTED = [(2, 0.375, 0.125, 0.5), (1, 0.0, 0.75, 0.25)]


def listed(scores, name=str.upper):
    return [{"label": name(key), "score": value} for key, value in scores.items()]


@pytest.mark.parametrize(
    "form",
    [dict, listed, lambda each: listed(each, lambda name: f"LABEL_{CLASSES.index(name)}")],
    ids=["object", "pipeline", "unnamed"],
)
def test_scores_that_name_their_classes(export, form):
    path = export(label=[2, 1], probs=[form(each) for each in SCORES])
    assert rows_of(path, CLASSES, False) == EXPECTED


def test_sorted_scores_beside_their_classes(export):
    lists = {"labels": [list(s) for s in SCORES], "probs": [list(s.values()) for s in SCORES]}
    path = export(label=["sad", "glad"], **lists)
    assert rows_of(path, CLASSES, False) == rows_of(path, None, False) == EXPECTED
    assert "column_order" in warned(staged(export(label=[2, 1], **lists), None, False)[0])


@pytest.mark.slow
@given(st.lists(st.permutations(range(3)), min_size=1, max_size=8), st.booleans())
def test_no_order_of_named_scores_changes_a_row(tmp_path, orders, is_beside):
    rows = []
    for order in orders:
        scores = {CLASSES[index]: (0.5, 0.375, 0.125)[index] for index in order}
        beside = {"classes": list(scores), "probs": list(scores.values())}
        rows.append({"label": "sad"} | (beside if is_beside else {"probs": [listed(scores)]}))
    WRITERS["p.jsonl"](rows, tmp_path / "p.jsonl")
    assert rows_of(tmp_path / "p.jsonl", CLASSES, False) == [(2, 0.5, 0.375, 0.125)] * len(rows)


def test_a_list_of_classes_that_never_varies_names_them(export):
    path = export(label=["sad"] * 2, labels=[["sad", "calm"]] * 2, probs=[[0.75, 0.25]] * 2)
    assert rows_of(path, None, False) == [(0, 0.75, 0.25)] * 2


def test_answers_or_a_one_hot_column_are_no_list_of_classes(export):
    answers = [["positive", "negative"], ["positive", "positive"]]
    path = export(label=[0, 1], labels=answers, probs=[[0.75, 0.25]] * 2)
    assert (
        rows_of(path, has_model=False)
        == rows_of(path, None, False)
        == [(0, 0.75, 0.25), (1, 0.75, 0.25)]
    )
    path = export(label=[0, 1], labels=[[1, 0], [0, 1]], probs=[[0.75, 0.25]] * 2)
    assert rows_of(path, None, False) == [(0, 0.75, 0.25), (1, 0.75, 0.25)]


def test_lists_that_all_descend_are_in_doubt(export):
    def ending_with(last):
        return export(label=[0, 1] * 15, probs=[[0.75, 0.25]] * 29 + [last])

    assert "as_given=[sorted_scores]" in refusal(ending_with([0.5, 0.5]), None, False)
    assert not staged(ending_with([0.25, 0.75]), None, False)[0].notices


def test_only_the_top_score_is_refused(export):
    path = export(label=[2, 1], probs=[listed(each)[:1] for each in SCORES])
    assert "top_k=None" in refusal(path, CLASSES, False)


@pytest.mark.parametrize(
    ("column", "cell", "shown"),
    [
        ("probs", {"type": 1, "values": [0.25, 0.75]}, "'type': 1"),
        ("probs", "tensor([0.25, 0.75])", r"tensor\(\[0.25"),
        ("prob", "np.float32(0.75)", r"np.float32\(0.75\)"),
        ("label", [{"choice": "yes", "on": "my own private words"}], r"'yes', 'on': \(a text\)"),
    ],
)
def test_a_column_in_another_form_is_named_and_shown(export, column, cell, shown):
    columns = {"label": [0, 1]} | ({"prob": [0.5, 0.5]} if column == "label" else {})
    message = refusal(export(**columns | {column: [cell] * 2}), has_model=False)
    assert re.search(rf'the "{column}" column holds .*{shown}.*\. Give ', message)
    assert "private" not in message
    assert "remove the row" not in message


@pytest.mark.parametrize("name", ["p.parquet", "p.jsonl"])
def test_a_model_is_not_given_a_lists_brackets(tmp_path, name):
    WRITERS[name]([{"text": ["a", "b"], "label": 0}], tmp_path / name)
    assert """the "text" column holds [(a text), (a text)]""" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("column", "cells", "kind", "phrase"),
    [
        ("Answer", ["accept", "reject", "ignore"], "rejected_rows", '"Answer" column marks 2 of 3'),
        ("split", ["train", "test", "test"], "training_rows", "marks 1 of 3"),
        ("text_pair", ["x", "y", "z"], "unread_pair", "second text of a pair"),
        ("is_train", [True, False, True], "training_rows", "marks 2 of 3"),
        ("answer", ["Paris", "reject it", "42"], None, None),
        ("answer", [["reject"]] * 3, None, None),
        ("status", ["approved", "rejected", "rejected"], None, None),
        ("split", ["train"] * 3, None, None),
    ],
)
def test_a_column_that_no_setting_names_may_refuse_a_platform(export, column, cells, kind, phrase):
    path = export(text="abc", label=[0, 1, 0], **{column: cells})
    if kind:
        assert f"as_given=[{kind}]" in refusal(path)
    found = warned(staged(path, as_given=[kind] if kind else [])[0])
    assert [(each, phrase in found[each]) for each in found] == ([(kind, True)] if kind else [])


def test_probabilities_a_hair_outside_are_taken_as_given(saved):
    path = saved("label,prob_0,prob_1\n1,-0.00001,1.00001\n")
    assert rows_of(path, None, False) == [(1, -0.00001, 1.00001)]


def test_shares_of_raters_and_row_names_are_refused_as_such(saved):
    assert "shares of raters" in refusal(saved("text,label\na,1\nb,0.5\nc,0\n"))
    assert "row names" in refusal(saved('"text"\t"label"\n1\t"a"\t0\n2\t"b"\t1\n\n', "p.tsv"))


def test_a_pickled_cell_is_never_loaded(tmp_path):
    class Pickled(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.binary(), "tests.pickled")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, *_):
            return cls()

        def __arrow_ext_scalar_class__(self):
            return Loading

    class Loading(pa.ExtensionScalar):
        def as_py(self, **_):
            pytest.fail("a data file chose the code that reads it")

    cells = pa.ListArray.from_arrays(np.array([0, 1]), Pickled().wrap_array(pa.array([b"x"])))
    pq.write_table(pa.table({"text": ["a"], "label": cells}), tmp_path / "p.parquet")
    pa.register_extension_type(Pickled())
    try:
        assert "Save it as plain values" in refusal(tmp_path / "p.parquet")
    finally:
        pa.unregister_extension_type("tests.pickled")
