"""Folders, compression and table formats: which files are read, and as what."""

import bz2
import re
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
from deltalake import DeltaTable, write_deltalake

from cpfe_ray.notice import NoPass
from testkit.support import numbers, score_frame, simulate, stored
from tests.data.support import refusal, rows_of, staged, warned

FRAME = pd.DataFrame({"text": ["one, two", "café"], "label": [0, 1]})
ROWS = [(0, "one, two"), (1, "café")]
CONTENTS = {
    "csv": FRAME.to_csv().encode(),
    "jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("form", CONTENTS)
@pytest.mark.parametrize(
    ("ending", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("ZST", "zstd"), ("lz4", "lz4")]
)
def test_compressed_files_whole_in_parts_and_cut_short(tmp_path, form, ending, codec):
    path, content = tmp_path / f"p.{form}.{ending}", CONTENTS[form]
    pack = bz2.compress if codec == "bz2" else lambda part: pa.compress(part, codec, True)
    path.write_bytes(pack(content[:9]) + pack(content[9:]))
    assert rows_of(path) == ROWS
    path.write_bytes(path.read_bytes()[:-5])
    assert "cannot be read" in refusal(path)


def test_a_parquet_file_named_after_its_inner_codec_beside_an_empty_part(saved):
    folder = saved("", "p/part-0.csv").parent
    FRAME.to_parquet(folder / "part-1.parquet.gzip", compression="gzip")
    assert rows_of(folder) == ROWS
    assert "part-0.csv" in warned(staged(folder)[0])["ignored_files"]


def test_an_archive_is_refused_alone_and_left_out_of_a_folder(saved):
    folder = saved("text,label\none,0\n", "p/a.csv").parent
    with zipfile.ZipFile(folder / "c.csv.zip", "w") as archive:
        archive.write(folder / "a.csv")
    assert "Unpack it" in refusal(folder / "c.csv.zip")
    assert rows_of(folder) == [(0, "one")]
    assert "c.csv.zip" in warned(staged(folder)[0])["unread_files"]


def test_files_that_differ_only_in_their_ending_are_all_read_but_cannot_pass(saved):
    folder = saved("text,label\none,0\n", "p/a.csv").parent
    for name in ("a.csv.bz2", "b.csv.bz2"):
        (folder / name).write_bytes(bz2.compress(f"text,label\n{name},1\n".encode()))
    FRAME.to_feather(folder / "a.feather")
    assert rows_of(folder) == [(0, "one"), (1, "a.csv.bz2"), *ROWS, (1, "b.csv.bz2")]
    (doubt,) = staged(folder)[0].notices
    assert (type(doubt), doubt.kind) == (NoPass, "copied_files")
    assert ": a.csv, a.csv.bz2, a.feather. " in doubt.message


def test_a_saved_datasets_bookkeeping_is_no_data(saved):
    for name in ("state.json", "dataset_info.json"):
        folder = saved('{\n"features": {}\n}', f"p/{name}").parent
    table = pa.table(FRAME)
    for name in ("data-00000-of-00001.arrow", "cache-5f3a.arrow"):
        with pa.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write(table)
    assert (rows_of(folder), warned(staged(folder)[0])) == (ROWS, {})


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("keys", [["platform", "label", "day"], ["day", "label", "platform"]])
def test_key_value_folders_are_columns(cli, tmp_path, form, keys):
    sizes = {"a": 60, "the/b": 40}
    frames = [score_frame(simulate(n, 3, 1, n)).assign(platform=p) for p, n in sizes.items()]
    whole = pd.concat(frames, ignore_index=True).assign(day=[1, 2] * 50)
    whole.to_parquet("whole.parquet")
    layout = {"format": form, "partitioning": keys, "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(pa.table(whole), "parts", **layout)
    Path("parts/_SUCCESS").touch()
    patterns = ["whole.parquet", "parts", *["parts/*"] * (keys[0] == "platform")]
    expected, *found = (
        cli("reference=a", f"platform={each}", "slices=[day]", "n_boot=20").report
        for each in patterns
    )
    for report in found:
        for name in sizes:
            assert numbers(report)[name] == numbers(expected)[name]
            assert stored(report, name)["n"] == sizes[name]


def test_a_files_own_column_beats_a_folder_and_no_folder_is_a_score(saved, tmp_path):
    saved("label,logit\n0,2.5\n", "p/label=1/prob=0.1/a.csv")
    assert rows_of(tmp_path / "p", None, False) == [(0, 2.5)]


def test_a_delta_table_is_its_files_only_while_all_are_live(tmp_path):
    table = tmp_path / "lake" / "p"
    for _ in range(2):
        write_deltalake(table, FRAME.assign(day=1), mode="append", partition_by="day")
    assert rows_of(table) == ROWS * 2
    removed = next(table.glob("day=1/*.parquet"))
    write_deltalake(table, FRAME.assign(day=1), mode="overwrite")
    for place in (table, table.parent, table / "day=1", removed):
        assert re.search("Delta format.*dataset:", refusal(place))
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert rows_of(table) == ROWS


@pytest.mark.parametrize(
    ("name", "log"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/1.commit")]
)
def test_other_table_formats_are_refused(saved, tmp_path, name, log):
    saved("{}", f"p/{log}")
    (tmp_path / "p/data").mkdir()
    FRAME.to_parquet(tmp_path / "p/data/1.parquet")
    for place in ("p", "p/data"):
        assert re.search(f"{name} format.*dataset:", refusal(tmp_path / place))


@pytest.mark.parametrize(
    ("training", "test"),
    [
        (["train.csv"], ["test.csv"]),
        (["train-0.csv", "validation-0.csv"], ["test-0.csv", "test-1.csv"]),
        (["split=train/0.csv"], ["split=dev/0.csv", "split=dev/1.csv"]),
    ],
)
def test_training_beside_test_files_shows_how_to_name_the_test_files(
    saved, tmp_path, training, test
):
    for name in (*training, *test):
        saved(f"text,label\n{name},0\n", f"p/{name}")
    message = refusal(tmp_path / "p")
    assert "as_given=[training_rows]" in message
    advised = tmp_path / "p" / message.rpartition("/p/")[2].partition(" instead")[0]
    assert rows_of(advised) == [(0, name) for name in test]


@pytest.mark.slow
@pytest.mark.parametrize("output", ["data/out", "data/out/week", "data"])
def test_the_output_is_no_input(cli, score_files, output):
    Path("data").mkdir()
    Path("b.csv").rename("data/b.csv")
    for platform in ("data/*", "data/*", "data", "data/**"):
        outcome = cli("reference=a.csv", f"platform={platform}", f"output={output}", "n_boot=20")
        assert outcome.code == 0, outcome.text
        assert "800 rows" in outcome.text


def test_two_files_with_one_stem_are_both_named(cli, score_files, saved):
    saved("", "other/b.jsonl")
    cli("reference=a.csv", "platform=[b.csv,other/b.jsonl]").assert_refused(
        "/b.csv, ", "other/b.jsonl"
    )
