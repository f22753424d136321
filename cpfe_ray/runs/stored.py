"""A finished run, opened from its folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact
from cpfe_ray.runs import migrations, rows
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.traffic import TRAFFIC_FILE
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

File = Callable[[], bytes]  # reads one file when it is called
RowFiles = Sequence[File]


@dataclass(frozen=True)
class StoredRun:
    """A run's document, and its files of rows and traffic, which are read only when needed."""

    document: Document
    files: Mapping[str, File]  # by name in the run's folder

    @property
    def row_files(self) -> RowFiles:
        return [self.files[name] for name in sorted(self.files) if name.startswith(rows.FOLDER)]

    @classmethod
    def open(cls, place: Location) -> "StoredRun":
        """Open one run's folder, or an output's latest complete run."""
        try:
            run, checksums = runs.find_run(place)
        except OSError as error:
            raise InputError(redact(f"{place} cannot be read: {first_line(error)}")) from None
        data = runs.read_file(run, "report.json", checksums.get("report.json"))
        names = (name for name in checksums if name.startswith((rows.FOLDER, TRAFFIC_FILE)))
        files = {name: partial(runs.read_file, run, name, checksums[name]) for name in names}
        return cls(migrations.parse(data, str(run / "report.json")), files)
