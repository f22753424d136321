"""What a run stores of how it was made: its inputs, its model, its versions and its timings."""

import contextlib
import platform
from functools import cache
from importlib import metadata
from typing import Any, Literal

from pydantic import Field

from cpfe_ray import __version__
from cpfe_ray.data.tally import NO_LABEL
from cpfe_ray.progress import Timing
from cpfe_ray.runs.verdicts import Record

PRECOMPUTED = "precomputed scores"
NO_REVISION = "no stated revision"
_PACKAGES = ("numpy", "scipy", "numba", "pyarrow", "ray", "torch", "transformers", "peft")


class InputFile(Record):
    uri: str
    bytes: int


class Intake(Record):
    """A platform's files, and how many of their rows were read, unlabelled or left out."""

    files: list[InputFile]
    rows_read: int
    left_out: dict[str, int]
    label_classes: dict[str, str]
    unlabelled: int = 0
    has_drawn_labels: bool = False  # they came from the `labels` file, and not from its own
    truncated: int | None = None
    shared_with_reference: int | None = None
    repeated_texts: int | None = None

    @property
    def rows_offered(self) -> int:
        """Return how many rows were read, without those that only lacked a label."""
        return self.rows_read - self.left_out.get(NO_LABEL, 0)


class ProbeResult(Record):
    """How far half precision moved the scores of some of the run's texts from those in float32."""

    precision: str
    texts: int
    largest_move: float
    changed_answers: int

    def __str__(self) -> str:
        return (
            f"On {self.texts:,} of the texts, {self.precision} moved a probability by at most "
            f"{self.largest_move:.2g} from float32's, and changed {self.changed_answers:,} of the "
            "answers."
        )


class ModelUsed(Record):
    name: str
    revision: str
    max_length: int | None = None
    precision: str | None = None
    probe: ProbeResult | None = None
    devices: list[str] = []
    shards_scored: int = 0
    shards_reused: int = 0


@cache
def _versions() -> dict[str, str]:
    found = {"cpfe_ray": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


class Provenance(Record):
    versions: dict[str, str] = Field(default_factory=lambda: dict(_versions()))
    config: dict[str, Any] | None = None
    model: ModelUsed | None = None
    stages: list[Timing] = []
    executor: Literal["in_process", "embedded", "existing"] | None = None  # None in the library
    baseline_run: str | None = None  # its id, if it was stored
    continues_series: bool = False  # its baseline setting was its own name
    accepts_series: bool = False  # it had a series' name, and a run's folder as its baseline
    leftovers: dict[str, Any] = {}  # what an earlier format stored, and no field now holds
