"""What the readers' limits cost: files that must be refused, and files with many platforms.

The refused files have a line of 2 GB, plain or compressed; a cell of 1 GB in Parquet, Arrow or a
workbook; or 100,000 keys or columns. The many platforms are shuffled together in one file.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import median_seconds
from cpfe_ray.config import FileOptions
from cpfe_ray.data.discover.sources import Source
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.reading import Piece, read_piece, rows_read
from cpfe_ray.storage.location import Location
from testkit import outsized


def refusals(folder: Path) -> None:
    for name, (_, phrase) in outsized.FILES.items():
        file = outsized.written(folder, name, 2 << 30)
        runs = [outsized.dry_run(file) for _ in range(3)]
        assert all(run.code == 2 and phrase in run.text for run in runs), runs[0].text
        seconds, megabytes = np.median([(run.seconds, run.megabytes) for run in runs], axis=0)
        print(f"{name}, {file.stat().st_size:,} bytes: {seconds:.1f} s, {megabytes:.0f} MB")
        file.unlink()
    print("(targets 5 s and 500 MB, for the whole command)")


def reader(folder: Path, platforms: int, rows: int):
    rng, file = np.random.default_rng(0), folder / f"{platforms}-{rows}.csv"
    names = rng.permutation(rows) % platforms
    columns = {"platform": names, "label": rng.integers(0, 2, rows), "prob": rng.random(rows)}
    pd.DataFrame(columns).to_csv(file, index=False)
    source = Source("all", Location.parse(file), FileOptions.checked({}))

    def read() -> None:
        piece = Piece.of_file(source.listing().files[0], source.options)
        parts = read_piece(
            source, piece, ReadSettings(["0", "1"], False, []), Location.parse(folder)
        )
        assert (len(parts), rows_read(parts)) == (platforms, rows)

    return read


def many_platforms(folder: Path) -> None:
    for what, rows in (("100 rows each", 100), ("1,000 rows each", 1000), ("500,000 rows", 0)):
        readers = {n: reader(folder, n, n * rows or 500_000) for n in (100, 500, 1000, 5000)}
        seconds = median_seconds(readers, 3)
        print(
            f"{what}: {', '.join(f'{n:,} platforms {s:.2f} s' for n, s in seconds.items())}; ten "
            f"times the platforms cost {seconds[1000] / seconds[100]:.1f} and "
            f"{seconds[5000] / seconds[500]:.1f} times the time (target 12)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        many_platforms(Path(scratch))
        refusals(Path(scratch))
