"""Judges a *monitored* platform: one without labels, which can only be watched for drift."""

from collections.abc import Sequence
from dataclasses import dataclass

from cpfe_ray.judge.axes.drift import Drift
from cpfe_ray.judge.drift import Survey
from cpfe_ray.notice import Notice
from cpfe_ray.runs import schema


@dataclass(frozen=True)
class Monitored:
    """All that is known of a platform without labels, before any verdict."""

    survey: Survey
    threshold: float | None
    notices: Sequence[Notice] = ()
    as_given: Sequence[str] = ()
    intake: schema.Intake | None = None


def monitored_status(drift: schema.Status, gates: Sequence[str]) -> schema.Status:
    """Return the status of a platform without labels, where only drift can be settled."""
    is_gate = Drift.name in gates
    return drift if is_gate and (drift == "fail" or len(gates) == 1) else "inconclusive"
