"""Files at and beyond the readers' limits. benchmarks.limits times them, at gigabytes."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray.data import reading
from cpfe_ray.data.formats import json_records, size_limits
from cpfe_ray.errors import InputError
from testkit import outsized
from tests.data.support import refusal, rows_of, staged


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_outsized_files_are_refused_in_bounded_memory(tmp_path):
    files = [outsized.written(tmp_path, name, 300 << 20) for name in outsized.FILES]
    files = [file.rename(tmp_path / f"{index}-{file.name}") for index, file in enumerate(files)]
    run = outsized.dry_run(*files)
    for file in files:
        file.unlink()
    assert (run.code, "Traceback" in run.text) == (2, False)
    for file, (_, phrase) in zip(files, outsized.FILES.values(), strict=True):
        assert phrase in next(line for line in run.text.splitlines() if file.name in line)
    assert run.megabytes < 600  # all of them in one process


@pytest.mark.parametrize("form", ["csv", "jsonl", "json", "parquet", "feather"])
def test_what_users_really_bring_is_inside_the_limits(tmp_path, form):
    """The longest text, escaped where JSON does so, in an array of 18 MB; and an embedding."""
    texts, path = ["é" * 1_000_000] * 3, tmp_path / f"p.{form}"
    frame = pd.DataFrame(np.zeros((3, 4096))).add_prefix("e").assign(text=texts, label="positive")
    if form.startswith("json"):
        frame.to_json(path, orient="records", lines=form == "jsonl")
    else:
        getattr(frame, f"to_{form}")(path)
    assert rows_of(path) == [(1, text) for text in texts]


@pytest.mark.parametrize("is_dictionary", [False, True])
@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_an_arrow_batch_is_measured_as_unpacked(tmp_path, monkeypatch, codec, is_dictionary):
    """The batch holds a text of 1,800,000 bytes, and a few bytes besides."""
    text, path = pa.array(["é" * 900_000]), tmp_path / "p.arrow"
    table = pa.table({"text": text.dictionary_encode() if is_dictionary else text, "label": [1]})
    outsized.arrow(pa.ipc.new_file, codec)(table, path)
    monkeypatch.setattr(size_limits, "_ALWAYS_ALLOWED_BYTES", 1_800_100)
    assert len(rows_of(path)) == 1
    monkeypatch.setattr(size_limits, "_ALWAYS_ALLOWED_BYTES", 1_800_000)
    assert outsized.EXPANDS in refusal(path)


def array_items(text):
    return list(json_records._array_items(1, text[0], io.StringIO(text[1:]), json.JSONDecoder()))


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.text('a\\"é😀\n],', max_size=30),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), max_size=5),
    st.sampled_from([None, 1]),
    st.integers(1, 9),
    st.data(),
)
def test_an_array_read_in_pieces_is_what_json_reads_whole(items, indent, piece, data):
    text = json.dumps(items, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_records, "_CHUNK_CHARACTERS", piece)
        assert array_items(text + "\n") == items
        cut = text[: data.draw(st.integers(1, len(text) - 1))]
        for broken in (cut, f"{text}\n{text}"):
            with pytest.raises(InputError, match="not valid JSON"):
                array_items(broken)


def test_a_fault_far_down_an_array_has_its_line(saved, monkeypatch):
    monkeypatch.setattr(json_records, "_CHUNK_CHARACTERS", 50)
    lines = ["[", *['{"text": "a", "label": "positive"},'] * 40, '{"text" "b"},', "]"]
    (failure,) = staged(saved("\n".join(lines), "p.json"))
    assert "line 42 is not valid JSON" in str(failure)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_shuffled_platform_is_checked_once_and_not_once_a_batch(tmp_path, monkeypatch, form):
    names = np.random.default_rng(0).permutation(40_000) % 100
    frame = pd.DataFrame({"platform": names.astype(str), "text": np.arange(40_000).astype(str)})
    frame, path = frame.assign(label="positive"), tmp_path / f"p.{form}"
    if form == "csv":
        frame.to_csv(path)
    else:
        pq.write_table(pa.table(frame.astype({"platform": "category"})), path, row_group_size=5000)
    calls, check = [], reading.checked_rows
    monkeypatch.setattr(reading, "checked_rows", lambda *args: calls.append(1) or check(*args))
    platforms = staged(path)
    assert len(calls) == 100
    for platform in platforms:
        (shard,) = platform.shards
        assert shard.read(["text"])[0].to_pylist() == list(
            frame.text[frame.platform == platform.name]
        )
