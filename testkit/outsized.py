"""Files that would swamp a reader, and the command on one of them under a cap on its memory."""

import io
import json
import resource
import subprocess
import sys
import time
import zipfile
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

CHUNK = 1 << 20
LONG, WIDE, EXPANDS = "16,000,000 characters", "100,002 columns", "200 times its size"


def endless(start, filler=b"a"):
    def write(path, size):
        codec = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}.get(path.suffix)
        head, chunk = (
            pa.compress(each, codec, asbytes=True) if codec else each
            for each in (start, filler * CHUNK)
        )
        with path.open("wb") as file:
            file.writelines([head, *[chunk] * (size // CHUNK)])

    return write


def huge_cell(save):
    def write(path, size):
        size = min(size, 1 << 30)  # a Parquet page ends at 2 GB
        offsets = pa.py_buffer(np.array([0, size], np.int32))
        text = pa.StringArray.from_buffers(1, offsets, pa.py_buffer(b"a" * size))
        save(pa.table({"text": text, "label": [1], "prob": [0.5]}), path)

    return write


def parquet(codec):
    return partial(pq.write_table, compression=codec, use_dictionary=False, write_statistics=False)


def arrow(new, compression="zstd"):
    def save(table, path):
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with pa.output_stream(path) as file, new(file, table.schema, options=options) as writer:
            writer.write_table(table)

    return save


def workbook(path, size):
    small = io.BytesIO()
    pd.DataFrame({"text": ["CELL"], "label": [1], "prob": [0.5]}).to_excel(small, engine="openpyxl")
    with zipfile.ZipFile(small) as parts, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        for name in parts.namelist():
            before, found, after = parts.read(name).partition(b"CELL")
            with out.open(name, "w", force_zip64=True) as part:
                part.writelines([before, *[b"a" * CHUNK] * (size // CHUNK if found else 0), after])


def wide(save):
    record = {"label": 1, "prob": 0.5} | {f"key_{index}": 0 for index in range(100_000)}
    return lambda path, _: save(record, path)


def as_csv(record, path):
    path.write_text(f"{','.join(record)}\n{','.join(map(str, record.values()))}\n")


def as_table(save):
    return lambda record, path: save(pa.Table.from_pylist([record]), path)


FILES = {
    "line.csv": (endless(b"label,prob\n1,"), LONG),
    "line.csv.gz": (endless(b"label,prob\n1,"), LONG),
    "commas.tsv.zst": (endless(b"label,", b","), LONG),
    "line.jsonl.gz": (endless(b'{"text": "'), LONG),
    "array.json.gz": (endless(b'[{"label": 1, "prob": 0.5}, {"text": "'), LONG),
    "blanks.json.gz": (endless(b"[", b" "), LONG),
    "cell.parquet": (huge_cell(parquet("zstd")), EXPANDS),
    "snappy.parquet": (huge_cell(parquet("snappy")), "20 times its size"),
    "packed.parquet.gz": (endless(b"PAR1"), EXPANDS),
    "cell.feather": (huge_cell(arrow(pa.ipc.new_file)), EXPANDS),
    "cell.arrow": (huge_cell(arrow(pa.ipc.new_stream, "lz4")), EXPANDS),
    "packed.arrow.zst": (huge_cell(arrow(pa.ipc.new_stream, None)), EXPANDS),
    "cell.xlsx": (workbook, EXPANDS),
    "keys.jsonl": (wide(lambda record, path: path.write_text(json.dumps(record))), WIDE),
    "keys.json": (wide(lambda record, path: path.write_text(json.dumps([record]))), WIDE),
    "keys.csv": (wide(as_csv), WIDE),
    "keys.parquet": (wide(as_table(pq.write_table)), WIDE),
    "keys.arrow": (wide(as_table(arrow(pa.ipc.new_file, None))), WIDE),
}


def written(folder, name, size):
    FILES[name][0](folder / name, size)
    return folder / name


class Run(NamedTuple):
    code: int
    text: str
    seconds: float
    megabytes: float


# The peak in `getrusage` would start from that of the process that forked this one.
_MEASURED = """
import re, sys
from cpfe_ray import run
code = run.main()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
sys.exit(code)
"""


def dry_run(*files):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))

    folder, names = files[0].parent, ",".join(f"{file}" for file in files)
    (folder / "fine.csv").write_text("label,prob\n1,0.5\n0,0.25\n")
    arguments = "reference=fine.csv", f"platform=[{names}]", "dry_run=true"
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _MEASURED, *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=cap,
    )
    seconds, peak = time.perf_counter() - started, done.stdout.split()[-1:]
    return Run(done.returncode, done.stderr, seconds, int(peak[0]) * 1024 / 1e6 if peak else 0)
