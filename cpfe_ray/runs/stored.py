"""A finished run, opened from its folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact
from cpfe_ray.runs import migrations, rows
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.traffic import TRAFFIC_FILE, StoredTraffic, from_parquet
from cpfe_ray.runs.verdicts import Record
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

File = Callable[[], bytes]  # reads one file when it is called
RowFiles = Sequence[File]
_WITH_WORDS = "advice", "weak_spots", "attribution", "drift"  # no word outlives its own run


class Kept(Record):
    """One platform's figures in a run, and the files of that run that hold its rows."""

    run_id: str | None
    classes: list[str]
    figures: Platform
    files: dict[str, str]  # their checksums, by name


@dataclass(frozen=True)
class StoredRun:
    """A run's document, and its other files of data, which are read only when needed."""

    document: Document
    files: Mapping[str, File]  # by name in the run's folder
    checksums: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, place: Location) -> "StoredRun":
        """Open one run's folder, or an output's latest complete run."""
        try:
            run, checksums = runs.find_run(place)
        except OSError as error:
            raise InputError(redact(f"{place} cannot be read: {first_line(error)}")) from None
        data = runs.read_file(run, "report.json", checksums.get("report.json"))
        names = (name for name in checksums if name.endswith((".parquet", ".gz")))
        files = {name: partial(runs.read_file, run, name, checksums[name]) for name in names}
        return cls(migrations.parse(data, str(run / "report.json")), files, checksums)

    @property
    def row_files(self) -> dict[str, File]:
        return {n: self.files[n] for n in sorted(self.files) if n.startswith(rows.FOLDER)}

    def kept(self) -> dict[str, Kept]:
        """Return, for each platform with labels, what a later run needs to compare with it."""
        document, names = self.document, iter(self.row_files)
        return {
            platform.name: Kept(
                run_id=document.run_id,
                classes=document.classes,
                figures=platform.changed(axes={}, **dict.fromkeys(_WITH_WORDS)),
                files={n: self.checksums.get(n, "") for n in islice(names, platform.rows.files)},
            )
            for platform in document.platforms
        }

    def traffic(self) -> dict[str, StoredTraffic]:
        read, classes = self.files.get(TRAFFIC_FILE), self.document.classes
        return from_parquet(read(), classes, classes) if read else {}
