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
    if status != "pass":
        return ShownStatus(status, STATUS_WORDS[status])
    failing = [axis for axis in USUAL_GATES if row.get(f"{axis}_status") == "fail"]
    note = f"but past the limit on {some(failing)}" if failing else ""
    if list(gates) == ["regression"]:
        return ShownStatus("information", "no worse", note)
    return ShownStatus("information" if failing else status, STATUS_WORDS[status], note)
