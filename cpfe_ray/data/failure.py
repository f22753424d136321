"""Records why a platform cannot be evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cpfe_ray.errors import CodeError, InputError, RowError, quoted
from cpfe_ray.notice import DoubtfulInput, refusal
from cpfe_ray.redaction import redact


@dataclass(frozen=True)
class Failure:
    """The reason why a platform cannot be evaluated, with the file and row at fault."""

    name: str
    place: str  # the file, folder or data frame
    problem: str
    row: int | None = None
    is_about_format: bool = False  # a `read.*` or `columns.*` setting may solve it
    stored_problem: str | None = None  # replaces in reports a problem that may quote a text
    doubts: tuple[str, ...] = ()  # the kinds of doubtful input that caused it, if any

    @classmethod
    def of(cls, name: str, place: object, error: InputError) -> "Failure":
        if isinstance(error, RowError):
            return cls(name, str(place), redact(f"{error.problem}."), error.row)
        failure = cls(name, str(place), redact(str(error)))
        if isinstance(error, CodeError):
            return replace(failure, stored_problem=f"{error.problem}; the terminal gave the cause.")
        return failure

    @classmethod
    def from_doubts(cls, name: str, place: object, doubts: Sequence[DoubtfulInput]) -> "Failure":
        return cls(name, str(place), refusal(doubts), doubts=tuple(each.kind for each in doubts))

    @property
    def stored(self) -> str:
        """The failure's message for a report, with no credentials and no quoted input texts."""
        return redact(str(replace(self, problem=self.stored_problem or self.problem)))

    def __str__(self) -> str:
        row = "" if self.row is None else f", row {self.row}"
        return f"platform {quoted(self.name, 80)} ({self.place}{row}): {self.problem}"
