"""Defines the exceptions and exit codes, and the helpers that format error messages."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from cpfe_ray.escapes import visible
from cpfe_ray.redaction import redact

_PRIVATE = re.compile(
    r"@\w|://|www\.|\.[a-z]{2,}/"  # an address, a handle or a link
    r"|(?<!\d)(?<!\d[.,])(\d[ ()/-]{0,2}){6}|\d\.\d+\.\d"  # a long number that is no fraction
    r"|(?=[\w-]{16})[\w-]{0,40}[a-zA-Z_]\d+[a-zA-Z]|[a-zA-Z]{30}"  # a key
)


class ExitCode(IntEnum):
    """The command's exit codes, which docs/reference/operations.md explains."""

    OK = 0
    BROKE = 1
    BAD_INPUT = 2
    GATED = 3
    INCOMPLETE = 4
    INTERRUPTED = 130


def worst(codes: Iterable[ExitCode]) -> ExitCode:
    """Return the exit code of several runs together."""
    order = ExitCode.BROKE, ExitCode.BAD_INPUT, ExitCode.INCOMPLETE, ExitCode.GATED, ExitCode.OK
    return min(codes, key=order.index, default=ExitCode.OK)


class InputError(ValueError):
    """The settings or input are wrong. Each argument states a problem, its place and its fix."""

    starts_with_place = False

    def __str__(self) -> str:
        return "\n".join(visible(str(problem)) for problem in self.args)


class RowError(InputError):
    """One row is faulty. The code that raises this does not know the file; a caller adds it."""

    starts_with_place = True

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


class LostWork(JobError):
    """A file that the job wrote is gone or damaged, so the job can start again and remake it."""


@contextmanager
def faults_in(place: str) -> Iterator[None]:
    """Put a place, such as a platform, before the message of an InputError from the block."""
    try:
        yield
    except InputError as error:
        placed = InputError(f"{place}{',' if error.starts_with_place else ':'} {error}")
        placed.starts_with_place = True
        raise placed from error.__cause__


def quoted(value: object, limit: int = 40) -> str:
    """Return a value in quotation marks for a message, without secrets and cut to `limit`."""
    text = redact(str(value))  # before cutting, as a cut secret would not be recognised
    text = text.replace("\n", r"\n")
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def may_be_a_text(cell: object, most_words: int = 3) -> bool:
    """Return whether a misplaced cell may be somebody's text, address, key or number.

    No message shows such a cell, since reports store messages.
    """
    return len(str(cell).split()) > most_words or bool(_PRIVATE.search(str(cell)))


def quoted_cell(cell: object, limit: int = 40) -> str:
    """Return a faulty cell in quotation marks for a message, unless it may be a text."""
    return "(a text)" if may_be_a_text(cell) else quoted(cell, limit)


def listed(values: Iterable[object], limit: int = 12, separator: str = ", ") -> str:
    """Join up to `limit` values for a message, and say how many more there are."""
    items = [str(value) for value in values]
    joiner = " " if separator == ", " else separator
    rest = f"{joiner}and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def texts_of(name: str) -> str:
    """Return "toxic texts" for a class with a name, and "class 1 texts" for a numbered one."""
    return f"class {name} texts" if name.isdecimal() else f"{name} texts"


def decimals_apart(value: float, *others: float, least: int = 0) -> int:
    """Return the decimals, from `least` up, at which a value reads unlike each of the others.

    Those that equal it, but for the last digits of a float, are left out.
    """
    differing = [each for each in others if abs(each - value) > 1e-9]
    return next(
        decimals
        for decimals in range(least, 12)
        if all(f"{value:.{decimals}f}" != f"{each:.{decimals}f}" for each in differing)
    )


def first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, or its type's name if it has no message."""
    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    return next(iter(text.strip().splitlines()), type(error).__name__)
