"""Tables as databases, R, polars and retried jobs write them are read rightly, or refused."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cpfe_ray
from cpfe_ray import CPFEProtocol, InputError
from cpfe_ray.stats.scores import as_decimals
from testkit.support import numbers, score_frame, simulate, status_of, stored, warnings_of
from tests.data.support import refusal, rows_of, staged, warned

CLASSES = ["ham", "spam"]


def frame(n=400, seed=0):
    return score_frame(simulate(n, 2, 3, seed), CLASSES)


def audited(platform, **settings):
    return cpfe_ray.audit({"a": frame(2000, 9), "b": platform}, "a", n_boot=64, **settings)


# Of the 30 spam rows, 6 score 0.3, 14 score 0.7 and 10 score 0.9.
TIED = np.repeat([0.1, 0.3, 0.7, 0.9], [30, 6, 14, 10])
TIED_LABELS = np.repeat(CLASSES, 30)


def recall_of_spam(report):
    return stored(report, "b")["by_class"]["recall"][1]["value"]


def test_float32_scores_reach_a_threshold_in_any_form(tmp_path):
    rows = pd.DataFrame({"label": TIED_LABELS, "prob": np.float32(TIED)})
    rows.to_csv(tmp_path / "b.csv")
    rows.to_parquet(tmp_path / "b.parquet")
    rows.to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    named = pa.StructArray.from_arrays([np.float32(1 - TIED), np.float32(TIED)], CLASSES)
    frames = rows, rows.astype({"prob": "Float32"}), pa.table({"label": rows.label, "probs": named})
    for form in (*tmp_path.iterdir(), *frames):
        assert recall_of_spam(audited(form, positive="spam", threshold=0.7)) == pytest.approx(0.8)


def test_a_certified_threshold_is_above_the_float32_scores_that_it_spares():
    scores = np.repeat(np.float32([0.1, 0.7, 0.9]), 300)
    rows = pd.DataFrame({"label": np.where(scores > 0.8, "spam", "ham"), "prob": scores})
    assert audited(rows, positive="spam", fpr_max=0.05).policy["b"]["threshold"] == 0.700001


@pytest.mark.parametrize("convert", [np.asarray, list, torch.tensor, pd.DataFrame])
@pytest.mark.parametrize(("threshold", "recall"), [(0.7, 0.8), (np.float32(0.3).item(), 1)])
def test_a_float32_array_reaches_a_threshold_as_in_numpy(convert, threshold, recall):
    scores = TIED.astype(np.float32)
    assert (scores[30:] >= threshold).mean() == recall
    side = {"y_true": TIED_LABELS, "probs": convert(scores)}
    options = {"classes": CLASSES, "positive": "spam", "threshold": threshold, "n_boot": 64}
    report = CPFEProtocol({"a": side, "b": side}, "a", 2, **options).run()
    assert recall_of_spam(report) == pytest.approx(recall)


def test_so_do_a_models_own_float32_scores():
    class Tied:
        classes_ = CLASSES

        def predict_proba(self, texts):
            return np.float32([[1 - TIED[int(text)], TIED[int(text)]] for text in texts])

    rows = pd.DataFrame({"label": TIED_LABELS, "text": np.arange(60).astype(str)})
    report = cpfe_ray.audit({"a": rows, "b": rows}, "a", Tied(), positive="spam", threshold=0.7)
    assert recall_of_spam(report) == pytest.approx(0.8)


@given(st.floats(0, 1, width=32), st.integers(1, 999_999))
def test_any_threshold_of_six_decimals_flags_what_numpy_does(score, millionths):
    threshold = millionths / 10**6
    near = np.float32(threshold)
    scores = np.float32([score, near, np.nextafter(near, 0), np.nextafter(near, 1)])
    assert ((as_decimals(scores.astype(float)) >= threshold) == (scores >= threshold)).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["b.jsonl", "b.json", "b.jsonl.zst"])
@pytest.mark.parametrize("late", ["label", "language", "is_train"])
def test_a_json_key_counts_wherever_it_first_appears(tmp_path, name, late):
    rows = frame(4500).assign(language="en", is_train=late == "is_train").to_dict("records")
    for row in rows[:4200]:
        del row[late]

    def outcome(records):
        text = json.dumps(records) if name == "b.json" else "\n".join(map(json.dumps, records))
        with pa.output_stream(tmp_path / name) as file:
            file.write(text.encode())
        try:
            return numbers(audited(tmp_path / name, slices=["language"]))
        except InputError as error:
            return str(error)

    found = outcome(rows)
    assert found == outcome(rows[::-1])
    assert ("300 of 4,500 rows as training data" in found) == (late == "is_train")


def test_json_keys_over_the_limit_are_refused_though_no_row_has_many(saved):
    lines = (json.dumps({"label": 1, "text": "a", f"key_{row}": 1}) for row in range(21_000))
    assert "by row 19999 it has 20,001 columns" in refusal(saved("\n".join(lines), "p.jsonl"))


@pytest.mark.filterwarnings("ignore:.*Rows whose group")
@pytest.mark.parametrize("mark", ["\\N", "NULL", "NA", "#N/A", "None", "nan", "[deleted]"])
def test_rows_whose_author_is_missing_are_each_a_group(tmp_path, mark):
    rows = frame().assign(author=[f"u{row // 4}" if row < 100 else mark for row in range(400)])
    rows.to_csv(tmp_path / "b.csv")
    side = {"y_true": rows.label, "probs": rows[["prob_ham", "prob_spam"]], "groups": rows.author}
    for report in (
        audited(tmp_path / "b.csv"),
        audited(tmp_path / "b.csv", columns={"group": "author"}),
        CPFEProtocol({"a": side, "b": side}, "a", 2, classes=CLASSES).run(),
    ):
        assert stored(report, "b")["sampling"]["groups"] == 25 + 300
        assert {"missing_groups", "unnamed_groups"} & set(warnings_of(report, "b"))


@pytest.mark.parametrize("mark", ["\\N", "NULL", "NA", "#N/A", "<NA>", "NaN"])
def test_a_missing_label_is_no_class_unless_it_is_named_as_one(saved, mark):
    path = saved(f"text,label\na,spam\nb,other\nc,{mark}\n")
    (platform,) = staged(path, CLASSES, label_map={"*": "ham"})
    assert platform.tally.class_sizes == {0: 1, 1: 1}
    assert platform.tally.left_out == {"with an empty label": 1}
    assert rows_of(path, CLASSES, label_map={"*": "ham", mark: "spam"})[-1] == (1, "c")
    assert rows_of(path, [mark, "spam", "other"])[-1] == (0, "c")


def test_pythons_none_is_not_guessed_to_be_a_label_or_a_missing_one(saved):
    path = saved("text,label\na,spam\nb,none\nc,None\n")
    message = refusal(path, CLASSES, label_map={"*": "ham"})
    assert "row 4" in message and "None may be a missing label" in message
    assert rows_of(path, CLASSES, label_map={"none": "ham"}) == [(1, "a"), (0, "b"), (0, "c")]


@pytest.mark.parametrize(
    "retry",
    [
        lambda part, stem: part.to_parquet(f"{stem}.parquet"),
        lambda part, stem: part[::-1].to_parquet(f"{stem}.parquet", compression="zstd"),
        lambda part, stem: part.to_csv(f"{stem}.csv"),
    ],
    ids=["the same bytes", "another order", "another format"],
)
def test_the_parts_of_a_retried_export_cannot_pass(tmp_path, retry):
    parts = [frame(700, seed) for seed in range(3)]
    for index, part in enumerate(parts):
        part.to_parquet(tmp_path / f"part-{index}-c000.parquet")
    assert status_of(audited(tmp_path)) == "pass"
    for index, part in enumerate(parts):
        retry(part, tmp_path / f"part-{index}-f3a9")
    report = audited(tmp_path)
    assert (status_of(report), stored(report, "b")["doubts"]) == ("inconclusive", ["copied_files"])
    assert "part-0-c000.parquet = part-0-f3a9." in warnings_of(report, "b")["copied_files"]
    assert status_of(audited(tmp_path, as_given=["copied_files"])) == "pass"


def test_files_of_few_values_are_copies_only_if_their_order_agrees_too(tmp_path):
    (tmp_path / "p").mkdir()
    rows = pd.DataFrame({"prob": np.tile([0.1, 0.9], 100)})
    for seed in range(3):
        rows.sample(frac=1, random_state=seed).to_csv(tmp_path / f"p/{seed}.csv")
        rows.assign(prob=0.1).to_csv(tmp_path / f"p/quiet-{seed}.csv")
    assert not warned(*staged(tmp_path / "p", has_model=False, unlabelled=True))
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "p/again.csv")
    found = warned(*staged(tmp_path / "p", has_model=False, unlabelled=True))
    assert "(0.csv = again.csv)" in found["copied_files"]


@pytest.mark.parametrize("apart", [2, 2000])
@pytest.mark.parametrize("columns", ["text,prob", "prob,text", "id,text,prob"])
def test_stray_quotes_swallow_no_rows_where_there_are_no_labels(saved, columns, apart):
    rows = [{"id": f"p{row}", "text": f"post {row}", "prob": row / 3000} for row in range(3000)]
    rows[99]["text"], rows[99 + apart]["text"] = '"so it begins', 'a screen of 15"'
    lines = (",".join(str(row[name]) for name in columns.split(",")) for row in rows)
    path, options = saved("\n".join([columns, *lines])), {"has_model": False, "unlabelled": True}
    assert f"row 101): a quoted text spans {apart + 1} lines" in refusal(path, **options)
    assert len(rows_of(path, read={"quote": "none"}, **options)) == 3000


def test_nor_in_a_file_of_texts_alone_whose_paragraphs_still_stay_whole(saved):
    assert "row 2)" in refusal(saved('text\n"a\n' + "b\n" * 2000 + 'c"\n'), unlabelled=True)
    assert len(rows_of(saved('text\n"a\n' + "b\n" * 60 + 'c"\n'), unlabelled=True)) == 1
    path = saved('id,text,prob\n1,"Hi,\nit is late, help",0.5\n2,fine,0.25\n')
    assert len(rows_of(path, has_model=False, unlabelled=True)) == 2


def test_real_texts_with_line_breaks_are_read_without_their_labels(public_data, tmp_path):
    texts = pd.read_csv(public_data / "as_published/long_reviews.csv")[["text"]]
    for table in (texts, texts.assign(prob=0.5).reset_index()):
        table.to_csv(tmp_path / "p.csv", index=False)
        assert [text for _, text in rows_of(tmp_path / "p.csv", unlabelled=True)] == [*texts.text]


def test_a_databases_missing_text_is_an_empty_one(saved):
    (platform,) = staged(saved("text,label\n\\N,1\nNULL,0\nnull and void,1\n"))
    assert (platform.tally.rows, platform.tally.left_out) == (1, {"with an empty text": 2})


@pytest.mark.parametrize(
    "bands",
    [
        ["[18, 29]", "[30, 44]"],
        [[18, 29], [30, 44]],
        ["(0.5, 1.5)", "65+"],
        ["[1, 5]", "[]"],
        ["[0,9]", "[10,null]"],
    ],
)
def test_bands_that_look_like_lists_are_refused(bands):
    with pytest.raises(InputError, match=r'row 0.*"age".*one band or a list.*18-29'):
        audited(frame().assign(age=bands * 200), slices=["age"])


def test_lists_of_numbers_that_are_no_bands_stay_lists():
    report = audited(frame().assign(topic=["[1, 2]", "[2]"] * 200), slices=["topic"])
    assert dict(report.slices()[["value", "n"]].drop_duplicates().values) == {"1": 200, "2": 400}


def test_numeric_slices_raise_no_warning_under_any_pandas(recwarn):
    side = simulate(200, 2, 3) | {"slices": {"age": np.arange(200) % 2 * 1.5}}
    report = CPFEProtocol({"a": simulate(200, 2, 3, 1), "b": side}, "a", 2, n_boot=64).run()
    assert set(report.slices().value) == {"0.0", "1.5"}
    assert not [each for each in recwarn if each.category is FutureWarning]


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
def test_arrow_files_from_polars(tmp_path, write, compression):
    texts = ["short", "a text of over twelve bytes"]
    labels = pl.Series(["positive", "negative"], dtype=pl.Categorical)
    rows = pl.DataFrame({"text": texts, "label": labels})
    getattr(rows, write)(tmp_path / "p.arrow", compression=compression)
    assert rows_of(tmp_path / "p.arrow") == list(zip([1, 0], texts, strict=True))


def test_a_lazy_frame_is_to_be_collected():
    lazy = pl.from_pandas(frame()).lazy()
    with pytest.raises(InputError, match=r'"b".*LazyFrame. Call its collect\(\)'):
        audited(lazy)
    assert numbers(audited(lazy.collect())) == numbers(audited(frame()))


@pytest.mark.parametrize("cell", [None, "", "NULL"])
def test_a_missing_log_probability_is_to_be_written_as_minus_infinity(cell):
    rows = {"label": CLASSES, "logprob_ham": [-0.1, cell], "logprob_spam": [-2.4, 0.0]}
    with pytest.raises(InputError, match=r"row 1\).*Write -inf") as refused:
        audited(pd.DataFrame(rows))
    assert "remove" not in str(refused.value)


@pytest.mark.parametrize("offset", range(8))
def test_a_quoted_nul_is_kept_under_any_pyarrow(saved, offset):
    """pyarrow 23 misses a quotation mark just after one, but only far down a wide file."""
    texts = [*["x" * 40] * 3000, "x" * (16 + offset) + '\0"' + "y" * 24]
    others = "".join(f",another_column_{index}" for index in range(30))
    lines = ('"{}",1{}\n'.format(text.replace('"', '""'), others) for text in texts)
    assert rows_of(saved(f"text,label{others}\n" + "".join(lines)))[-1] == (1, texts[-1])
