"""Warnings about input that is valid but suspect, and the doubts that refuse a platform.

Whatever finds input that is probably not what it seems adds a `DoubtfulInput` to the platform's
notices. The functions here decide, from those notices and `as_given`, what becomes of the platform.
"""

from collections.abc import Collection, Iterable
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict

from cpfe_ray.config import DoubtKind


class Notice(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: str
    severity: Literal["warning", "grave"] = "warning"  # only formats 1 and 2 have grave ones
    platform: str | None = None  # None where it is about the whole run
    message: str

    def about(self, platform: str) -> Self:
        return self.model_copy(update={"platform": platform})

    def __str__(self) -> str:
        return self.message if self.platform is None else f"{self.platform}: {self.message}"


class DoubtfulInput(Notice):
    """A reason to refuse a platform. Its message gives the evidence."""

    fix: str

    @property
    def remedies(self) -> str:
        """The fix, followed by the override if this kind has one."""
        override = f" To go on all the same, set 'as_given=[{self.kind}]'."
        return self.fix + (override if self.kind in get_args(DoubtKind) else "")


class NoPass(DoubtfulInput):
    """A lesser doubt: the platform is evaluated and can fail, but it cannot pass."""

    cause: str  # completes "It cannot be judged: ..."
    action: Literal["check", "label"] = "check"


def refusing(notices: Iterable[Notice], as_given: Collection[str]) -> list[DoubtfulInput]:
    return [each for each in _standing(notices, as_given) if not isinstance(each, NoPass)]


def blocking(notices: Iterable[Notice], as_given: Collection[str]) -> list[NoPass]:
    return [each for each in _standing(notices, as_given) if isinstance(each, NoPass)]


def refusal(doubts: Iterable[DoubtfulInput]) -> str:
    """Return the evidence, the fix and the override of each doubt, as one message."""
    return " ".join(f"{each.message} {each.remedies}" for each in doubts)


def overridden(notices: Iterable[Notice], as_given: Collection[str]) -> list[str]:
    """Return those kinds in `as_given` that some notice needed."""
    return sorted({n.kind for n in notices if isinstance(n, DoubtfulInput) and n.kind in as_given})


def as_warning(notice: Notice, as_given: Collection[str]) -> Notice:
    """Return a notice in the form that a report stores."""
    if not isinstance(notice, DoubtfulInput):
        return notice
    allowed = f"It was evaluated as it is, because as_given has {notice.kind}."
    then = allowed if notice.kind in as_given else notice.remedies
    return Notice(kind=notice.kind, platform=notice.platform, message=f"{notice.message} {then}")


def _standing(notices: Iterable[Notice], as_given: Collection[str]) -> list[DoubtfulInput]:
    return [n for n in notices if isinstance(n, DoubtfulInput) and n.kind not in as_given]
