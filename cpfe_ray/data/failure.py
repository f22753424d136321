"""Why a platform cannot be evaluated."""

from dataclasses import dataclass

from cpfe_ray.errors import InputError, RowError, quoted
from cpfe_ray.redaction import redact
from cpfe_ray.storage.location import Location


@dataclass(frozen=True)
class Failure:
    name: str
    place: str
    problem: str
    is_about_form: bool = False  # the file's layout, which `read.*` and `columns.*` describe

    @classmethod
    def of(cls, name: str, file: Location, error: InputError) -> "Failure":
        if isinstance(error, RowError):
            return cls(name, f"{file}, row {error.row}", f"{error.problem}.")
        return cls(name, str(file), redact(str(error)))

    def __str__(self) -> str:
        return f"platform {quoted(self.name, 80)} ({self.place}): {self.problem}"
