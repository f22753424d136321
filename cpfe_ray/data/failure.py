"""Why a platform cannot be evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cpfe_ray.errors import CodeError, InputError, RowError, quoted
from cpfe_ray.notice import DoubtfulInput, refusal
from cpfe_ray.redaction import redact


@dataclass(frozen=True)
class Failure:
    name: str
    place: str
    problem: str
    row: int | None = None
    is_about_form: bool = False  # the file's layout, which `read.*` and `columns.*` describe
    for_report: str | None = None  # in place of a problem that only the terminal may show
    doubts: tuple[str, ...] = ()  # the kinds for `as_given`, where the input was only doubted

    @classmethod
    def of(cls, name: str, place: object, error: InputError) -> "Failure":
        if isinstance(error, RowError):
            return cls(name, str(place), redact(f"{error.problem}."), error.row)
        brief = (
            f"{error.problem}; the terminal gave the cause."
            if isinstance(error, CodeError)
            else None
        )
        return cls(name, str(place), redact(str(error)), for_report=brief)

    @classmethod
    def doubting(cls, name: str, place: object, doubts: Sequence[DoubtfulInput]) -> "Failure":
        return cls(name, str(place), refusal(doubts), doubts=tuple(each.kind for each in doubts))

    @property
    def stored(self) -> str:
        return redact(str(replace(self, problem=self.for_report or self.problem)))

    def __str__(self) -> str:
        row = "" if self.row is None else f", row {self.row}"
        return f"platform {quoted(self.name, 80)} ({self.place}{row}): {self.problem}"
