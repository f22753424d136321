"""A finished run, opened from its folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact
from cpfe_ray.result import migrations, rows
from cpfe_ray.result.schema import Document
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

RowFiles = Sequence[Callable[[], bytes]]  # each reads one Parquet file of rows when it is called


@dataclass(frozen=True)
class StoredRun:
    """A run's document, and its files of rows, which are read only when they are needed."""

    document: Document
    row_files: RowFiles = ()

    @classmethod
    def open(cls, place: Location) -> "StoredRun":
        """Open one run's folder, or an output's latest complete run."""
        try:
            run, checksums = runs.find_run(place)
        except OSError as error:
            raise InputError(redact(f"{place} cannot be read: {first_line(error)}")) from None
        data = runs.read_file(run, "report.json", checksums.get("report.json"))
        names = sorted(name for name in checksums if name.startswith(rows.FOLDER))
        row_files = [partial(runs.read_file, run, name, checksums[name]) for name in names]
        return cls(migrations.parse(data, str(run / "report.json")), row_files)
