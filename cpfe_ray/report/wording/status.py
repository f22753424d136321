"""How a platform's status is shown, so that a pass on a few gates never looks like a full one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cpfe_ray.report.wording.phrases import STATUS_WORDS, some

USUAL_GATES = "discrimination", "calibration", "equity", "slices"


class ShownStatus(NamedTuple):
    """A status as a reader sees it."""

    style: str  # a status, or "information" for one that gets no colour
    word: str
    note: str = ""  # on a failure that the status itself does not show


def shown_status(row: Mapping[str, Any], gates: Sequence[str]) -> ShownStatus:
    """Return how to show a platform, given its row of statuses and the gates of its run."""
    status = row["status"]
    if status == "reference" and row.get("versus_status") == "fail":
        return ShownStatus(status, STATUS_WORDS[status], "but worse than its baseline")
    if status == "reference" and row.get("slices_status") == "fail":
        return ShownStatus(status, STATUS_WORDS[status], "but a slice fails")
    if row.get("monitored"):
        return _of_drift(row["drift_status"], status)._replace(note="(no labels)")
    is_of_drift = list(gates) == ["drift"] and "drift_status" in row
    if status != "pass" and not is_of_drift:
        return ShownStatus(status, STATUS_WORDS[status])
    failing = [axis for axis in USUAL_GATES if row.get(f"{axis}_status") == "fail"]
    note = f"but past the limit on {some(failing)}" if failing else ""
    if is_of_drift:
        return _of_drift(status, status)._replace(note=note)
    if list(gates) == ["regression"]:
        return ShownStatus("information", "no worse", note)
    return ShownStatus("information" if failing else status, STATUS_WORDS[status], note)


def _of_drift(drift: str, overall: str) -> ShownStatus:
    """Return how to show a status on the drift axis. Steady traffic is not coloured as a pass."""
    if drift == overall == "fail":
        return ShownStatus(drift, "DRIFTED")
    if drift == "inconclusive":
        return ShownStatus(drift, STATUS_WORDS[drift])
    words = {"fail": "drifted", "pass": "steady", "not_evaluated": "not compared"}
    return ShownStatus("information", words[drift])
