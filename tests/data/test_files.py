"""Files as people save them give the clean file's rows, or a message that names the cause."""

import csv
import gzip
import io
import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray.data.failure import Failure
from testkit.support import CLASSES
from tests.data.support import refusal, rows_of, staged, warned

TEXTS = ['He said "no"; twice', "NA", "null", "None", "007", "one,\ntwo", "café, thé", " padded "]
LABELS = [0, 1, 0, 1, 1, 0, 1, 0]
SCORES = "label,prob_calm,prob_glad,prob_sad\ncalm,0.7,0.2,0.1\nsad,0.125,0.375,0.5\n"


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        SCORES,
        "\ufeff" + SCORES,
        SCORES.replace("\n", "\r\n"),
        SCORES.replace("\n", "\r"),
        SCORES.replace("\n", "\r\n", 1).rstrip(),
        SCORES.replace(",", ";").replace(".", ","),
        "sep=;\n" + SCORES.replace(",", ";"),
        SCORES.replace(",", "\t"),
        SCORES.replace(",", "|"),
        SCORES.replace(",", ", "),
        SCORES.upper(),
        SCORES.replace("prob_calm", "Prob Calm"),
        "Weekly export, by label\n\n" + SCORES,
        "Weekly export,,,\n,,,\n" + SCORES.replace("\nsad", "\n,,,\n \n\nsad") + ",,,\n",
        SCORES.replace("\n", ",\n"),
        SCORES.replace("0.125", "12.5%").replace("0.7", "7E-01").replace("0.5", " .5 "),
        SCORES.replace("\ncalm", "\n0.0").replace("\nsad", "\n2E+00"),
        delimited(csv.reader(SCORES.splitlines()), quoting=csv.QUOTE_ALL),
    ],
)
def test_a_scores_file_saved_again(saved, content):
    assert rows_of(saved(content), None, False) == [(0, 0.7, 0.2, 0.1), (2, 0.125, 0.375, 0.5)]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("p.csv", lambda frame, path: frame.to_csv(path)),
        ("p.csv.gz", lambda frame, path: frame.to_csv(path, sep=";", index=False)),
        ("p.TSV", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
        ("p.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("p.jsonl.gz", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("p.json", lambda frame, path: frame.to_json(path, orient="records", indent=2)),
        ("p.parquet", lambda frame, path: frame.astype({"label": "category"}).to_parquet(path)),
        ("p.xlsx", lambda frame, path: frame.to_excel(path, index=False, startrow=2)),
    ],
)
def test_texts_are_kept_as_typed_in_every_format(tmp_path, name, write):
    write(pd.DataFrame({"text": TEXTS, "label": LABELS}), tmp_path / name)
    assert rows_of(tmp_path / name) == list(zip(LABELS, TEXTS, strict=True))


@pytest.mark.slow
@given(
    st.lists(st.text("ab \"',;\t|\n\ré1", min_size=1).filter(str.strip), min_size=1, max_size=20),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_wrote_comes_back_or_is_called_ambiguous(tmp_path, texts, separator):
    rows = [("text", "label"), *((text, "positive") for text in texts)]
    path = tmp_path / "p.csv"
    path.write_bytes(delimited(rows, delimiter=separator).encode())
    is_ambiguous = isinstance(staged(path)[0], Failure)
    assert not is_ambiguous or "read.quote=double" in refusal(path)
    options = {"quote": "double"} if is_ambiguous else {}
    assert rows_of(path, read=options) == [(1, text) for text in texts]


def test_scores_as_a_list_or_one_column(saved, tmp_path):
    expected = [(1, 0.25, 0.75)]
    pd.DataFrame({"label": [1], "probs": [[0.25, 0.75]]}).to_parquet(tmp_path / "p.parquet")
    assert rows_of(tmp_path / "p.parquet", None, False) == expected
    assert rows_of(saved('{"label": 1, "probs": [0.25, 0.75]}', "p.jsonl"), None, False) == expected
    assert rows_of(saved("label,probs\n1,[0.25 0.75]"), None, False) == expected
    assert rows_of(saved("label,prob\ntrue,0.75"), None, False) == [(1, 0.75)]
    both = "label,logit_0,logit_1,prob_1,prob_0\n1,5,-5,0.75,0.25"
    assert rows_of(saved(both), None, False) == expected


def test_score_columns_are_matched_by_name_and_numbered_labels_are_flagged(saved):
    path = saved("prob_sad,prob_calm,prob_glad,label\n0.1,0.7,0.2,0\n")
    assert rows_of(path, CLASSES, False) == [(0, 0.7, 0.2, 0.1)]
    assert "column_order" in warned(staged(path, CLASSES, False)[0])


def test_every_row_is_accounted_for(saved):
    path = saved("text,label\nfine,joy\n,joy\nok,\n  ,anger\nspam,other\nugh,ANGER\nyay,1\n")
    label_map = {"joy": "positive", "anger": 0, "other": None}
    (platform,) = staged(path, label_map=label_map)
    assert (platform.tally.rows_read, platform.tally.class_sizes) == (7, {0: 1, 1: 2})
    assert platform.tally.left_out == {
        "with an empty label": 1,
        "dropped by label_map": 1,
        "with an empty text": 2,
    }
    assert rows_of(path, label_map={"joy": 1, "*": None}) == [(1, "fine")]


@pytest.mark.parametrize(
    ("content", "message", "options", "rows"),
    [
        ("fine\t1\nbad\t0\n", "'read.names=[text,label]'", {"names": ["text", "label"]}, 2),
        ('text\tlabel\n"Oh\t1\nno "way" out\t0\n', "line 2", {"quote": "none"}, 2),
        ('text\tlabel\n"Oh\t1\nso\t1\nno"\t0\n', "read.quote=none", {"quote": "none"}, 3),
        ('text,label\n"Oh,1\nno",0\nso,1\n', "read.quote=none", {"quote": "none"}, 3),
        ('text,label\n"a \\"b\\", c",1\n', "read.escape=backslash", {"escape": "backslash"}, 1),
        ('text,label\n"Oh,1\nhm,7\nso,1\nno",0\nso,1\n', "3 lines", {"quote": "double"}, 2),
        ("text:label\nfine:1\n", "read.separator", {"separator": ":"}, 1),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(saved, content, message, options, rows):
    assert message in refusal(saved(content))
    assert len(rows_of(saved(content), read=options)) == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding(saved, encoding):
    path = saved("text,label\ncafé – 5 €,1\n", encoding=encoding)
    assert "read.encoding" in refusal(path)
    assert rows_of(path, read={"encoding": encoding}) == [(1, "café – 5 €")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("text,label\n", "no rows"),
        ("text,label\nfine,1\n\nwell, well,1\n", r"row 4.*3 fields where 2"),
        ("text,label\nfine,1\nmeh,neutral\n", r'row 3.*"neutral".*negative, positive.*label_map'),
        ("text,label\nfine,1\nbad,2\n", r"label_map={1:negative,2:positive}"),
        ("text,label\nfine,pos\n", r"label_map={pos:positive}"),
        ("text,label\nfine,joy\n", r"label_map={joy:CLASS}"),
        ("text,label\n1,my own private words\n", r"row 2\): label \(a text\) is not"),
        ("platform,text,label\nx,a,1\n,b,1\n", "row 3.*names no platform"),
        ("body,label\nfine,1\n", r"body, label.*columns\.text"),
        ("text,label,Label\nfine,1,0\n", '2 columns are called "label"'),
        ("text,label\n" + "x" * 1_000_001 + ",1\n", "1,000,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_file_the_row_and_the_fix(saved, content, message):
    assert re.search(r'platform "p" \(.*p\.csv.*' + message, refusal(saved(content)))


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "1.5", "0.9"])
def test_a_bad_score_names_its_row(saved, cell):
    assert "p.csv, row 3" in refusal(saved(SCORES.replace("0.125", cell)), CLASSES, False)


def test_damaged_files_are_refused(tmp_path):
    for name in ("p.csv.gz", "p.parquet", "p.xlsx"):
        (tmp_path / name).write_bytes(gzip.compress(b"text,label\n" + b"fine,1\n" * 9999)[:-20])
        assert "cannot be read" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a", "label": 1}\n{"text": "b", "label": 1, "label": 0}', "row 2.*two values"),
        ('{"text": "a", "label": 1, "Label": 0}', "row 1.*two values"),
        ('{"text": {"0": "a"}, "label": {"0": 1}}', 'orient="records"'),
        ('{"text": "a", "label": 1' + "0" * 5000 + "}", "line 1 is not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_json_that_is_not_one_value_for_each_row_and_column(saved, content, message):
    assert re.search(message, refusal(saved(content, "p.json")))


def test_columns_of_an_unusable_type_are_refused(tmp_path):
    path = tmp_path / "p.parquet"
    pd.DataFrame({"text": [b"\xff"], "label": [1]}).to_parquet(path)
    assert "not UTF-8 text" in refusal(path)
    pd.DataFrame({"prob": [pd.Timestamp(0)], "label": [1]}).to_parquet(path)
    assert "not a number" in refusal(path, has_model=False)


def test_booleans_matched_only_by_the_order_of_the_classes_are_flagged(saved):
    path = saved("text,label\nfine,true\n")
    assert "second class, neg" in warned(staged(path, ("pos", "neg"))[0])["booleans"]
    assert not warned(staged(path, ("neg", "pos"))[0])
    assert not warned(staged(path, ("pos", "neg"), label_map={"true": "pos"})[0])


def test_labels_caught_by_the_wildcard_are_not_recorded(saved):
    path = saved("text,label\na,joy\nb,my own private words\n")
    (platform,) = staged(path, label_map={"joy": 1, "*": 0})
    assert platform.tally.label_classes == {"*": "negative", "joy": "positive"}


def test_two_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "p.xlsx") as book:
        for name in ("May", "June"):
            pd.DataFrame({"text": [name], "label": [1]}).to_excel(book, sheet_name=name)
    assert "read.sheet" in refusal(tmp_path / "p.xlsx")
    assert rows_of(tmp_path / "p.xlsx", read={"sheet": "June"}) == [(1, "June")]


def test_a_folder_of_shards(tmp_path, saved):
    (tmp_path / "p" / "day=2").mkdir(parents=True)
    saved("text,label\none,0\n", "p/a.csv")
    saved(json.dumps({"label": 1, "text": "two"}), "p/day=2/b.jsonl")
    saved("", "p/_SUCCESS")
    saved("text,label\nthree,0\n", "p/part-0")
    assert rows_of(tmp_path / "p") == [(0, "one"), (1, "two")]
    assert "part-0" in warned(staged(tmp_path / "p")[0])["unread_files"]


def test_a_file_saved_twice_in_a_folder_is_warned_of(tmp_path, saved):
    for day in ("1", "2"):
        (tmp_path / "p" / day).mkdir(parents=True)
        saved("text,label\none,0\n", f"p/{day}/posts.csv")
    assert not warned(staged(tmp_path / "p")[0])
    saved("text\tlabel\none\t0\n", "p/1/posts.tsv")
    assert "1/posts.csv, 1/posts.tsv" in warned(staged(tmp_path / "p")[0])["copied_files"]


def test_a_suites_entry_that_a_table_lacks_says_what_is_evaluated(saved):
    path = saved("platform,text,label\nx,a,1\ny,b,0\n")
    x, y = staged(path, filter_by_name="if_present")
    assert (x.name, y.name) == ("x", "y")
    assert "only x, y, so all its rows were read, as x, y" in warned(x)["other_name"]


def test_a_platform_column_supplies_many_and_one_bad_one_fails_alone(saved):
    path = saved("platform,text,label\nx,a,1\ny,b,0\nX ,c,0\nz,d,maybe\n")
    x, y, z = staged(path)
    assert [(p.name, p.tally.class_sizes) for p in (x, y)] == [("x", {0: 1, 1: 1}), ("y", {0: 1})]
    assert re.match(r'platform "z" .*row 5', str(z))
    assert len(rows_of(path, columns={"platform": False}, label_map={"maybe": 1})) == 4


@pytest.mark.slow
def test_a_large_file_with_line_breaks_is_split_into_shards_that_outlast_an_append(saved):
    texts = [f"review {i},\nwith a second line " + "and more " * (i % 40) for i in range(30_000)]
    rows = [("text", "label"), *((text, 1) for text in texts)]
    path = saved(delimited(rows))
    assert [text for _, text in rows_of(path)] == texts
    before = [shard.texts_digest for shard in staged(path)[0].shards]
    after = [
        shard.texts_digest for shard in staged(saved(delimited([*rows, ("new", 0)])))[0].shards
    ]
    assert len(before) > 16
    assert after[: len(before) - 1] == before[:-1]


@pytest.mark.parametrize(
    ("name", "rows", "names", "quote", "label_map"),
    [
        ("imdb_labelled.txt", 1000, ["text", "label"], "none", {}),
        ("nytEditorialSnippets_GroundTruth.txt", 5190, ["id", "label", "text"], "none", {"*": 1}),
        ("goemotions_test.tsv", 5427, ["text", "label", "id"], None, {"*": 1}),
        ("long_reviews.csv", 400, None, None, {"neg": 0, "pos": 1}),
    ],
)
def test_files_as_published(public_data, tmp_path, name, rows, names, quote, label_map):
    path = tmp_path / name
    path.symlink_to(public_data / "as_published" / name)
    assert re.search(r"read\.names|read\.quote|label_map", refusal(path))
    if quote:
        assert "read.quote=none" in refusal(path, read={"names": names}, label_map=label_map)
    expected = pd.read_csv(
        path,
        sep="\t" if names else ",",
        names=names,
        quoting=csv.QUOTE_NONE if quote else csv.QUOTE_MINIMAL,
        na_filter=False,
    )
    found = rows_of(path, read={"names": names, "quote": quote}, label_map=label_map)
    assert len(found) == rows
    assert [text for _, text in found] == expected["text"].tolist()
