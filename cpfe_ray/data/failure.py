"""Why a platform cannot be evaluated."""

from dataclasses import dataclass

from cpfe_ray.errors import InputError, RowError, quoted
from cpfe_ray.redaction import redact


@dataclass(frozen=True)
class Failure:
    name: str
    place: str
    problem: str
    row: int | None = None
    is_about_form: bool = False  # the file's layout, which `read.*` and `columns.*` describe

    @classmethod
    def of(cls, name: str, place: object, error: InputError) -> "Failure":
        if isinstance(error, RowError):
            return cls(name, str(place), redact(f"{error.problem}."), error.row)
        return cls(name, str(place), redact(str(error)))

    def __str__(self) -> str:
        row = "" if self.row is None else f", row {self.row}"
        return f"platform {quoted(self.name, 80)} ({self.place}{row}): {self.problem}"
