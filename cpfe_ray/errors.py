"""What can go wrong, and the helpers that word it."""

from collections.abc import Iterable
from enum import IntEnum

from cpfe_ray.escapes import visible
from cpfe_ray.redaction import redact


class ExitCode(IntEnum):
    OK = 0
    BROKE = 1
    BAD_INPUT = 2
    GATED = 3
    INCOMPLETE = 4
    INTERRUPTED = 130


class InputError(ValueError):
    """Bad configuration or input. Each argument is a problem, with its place and its fix."""

    def __str__(self) -> str:
        return "\n".join(visible(str(problem)) for problem in self.args)


class RowError(InputError):
    """A fault in one row, raised by code that does not know which file the row came from."""

    def __init__(self, problem: str, row: int) -> None:
        super().__init__(problem, row)
        self.problem = problem
        self.row = row

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}."


class CodeError(InputError):
    """The user's own code raised. The cause may quote a text, so it is shown but never stored."""

    def __init__(self, problem: str, cause: str) -> None:
        super().__init__(problem, cause)
        self.problem = problem

    def __str__(self) -> str:
        return "{}: {}.".format(*self.args)


class JobError(RuntimeError):
    """The job broke for a reason other than its input."""


class Lost(JobError):
    """Some of the job's own work is gone or damaged, and can be done again."""


def quoted(value: object, limit: int = 40) -> str:
    text = redact(str(value))  # first: a secret that was cut would no longer be recognised
    text = text.replace("\n", r"\n")
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def listed(values: Iterable[object], limit: int = 12, separator: str = ", ") -> str:
    items = [str(value) for value in values]
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def first_line(error: BaseException) -> str:
    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    return next(iter(text.strip().splitlines()), type(error).__name__)
