"""How a platform's status is shown, so that a pass on a few gates never looks like a full one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cpfe_ray.report.wording.phrases import some
from cpfe_ray.runs import flat
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.verdicts import Verdict

_WORDS = {"fail": "FAIL", "not_evaluated": "not evaluated", "error": "ERROR"}
_WITHOUT_A_GATE = {"fail": "past its limit", "pass": "within its limit", "inconclusive": "unclear"}
_USUAL_GATES = "discrimination", "calibration", "equity", "slices"


class ShownStatus(NamedTuple):
    """A status as a reader sees it."""

    style: str  # a status, or "information" for one that gets no colour
    word: str
    note: str = ""  # on a failure that the status itself does not show


def status_of(document: Document, platform: Platform) -> ShownStatus:
    row = flat.statuses(platform) | {"versus_status": platform.status_on("regression")}
    return shown_status(row | {"is_better": platform.is_better}, document.gates)


def status_of_axis(axis: str, verdict: Verdict) -> ShownStatus:
    """Return how to show an axis's status. Only a gate is said to pass or fail."""
    word = _WORDS.get(verdict.status, verdict.status)
    if axis == "drift":
        return _of_drift(verdict.status, verdict.status if verdict.is_gate else "pass")
    if verdict.is_gate:
        return ShownStatus(verdict.status, word)
    return ShownStatus("information", _WITHOUT_A_GATE.get(verdict.status, word))


def shown_status(row: Mapping[str, Any], gates: Sequence[str]) -> ShownStatus:
    """Return how to show a platform, given its row of statuses and the gates of its run."""
    status = row["status"]
    word = _WORDS.get(status, status)
    if status == "reference" and row.get("versus_status") == "fail":
        return ShownStatus(status, word, "but worse than its baseline")
    if status == "reference" and row.get("slices_status") == "fail":
        return ShownStatus(status, word, "but a slice fails")
    if status == "reference" and row.get("discrimination_status") == "fail":
        return ShownStatus(status, word, "but past your limits")
    if row.get("monitored"):
        if status == "fail" and row["drift_status"] != "fail":
            return ShownStatus(status, word, "(no labels)")
        return _of_drift(row["drift_status"], status)._replace(note="(no labels)")
    is_of_drift = list(gates) == ["drift"] and row.get("drift_status") == status
    if status != "pass" and not is_of_drift:
        return ShownStatus(status, word)
    failing = [axis for axis in _USUAL_GATES if row.get(f"{axis}_status") == "fail"]
    note = f"but past the limit on {some(failing)}" if failing else ""
    if is_of_drift:
        return _of_drift(status, status)._replace(note=note)
    if list(gates) == ["regression"]:
        return ShownStatus("information", "better" if row.get("is_better") else "no worse", note)
    return ShownStatus("information" if failing else status, word, note)


def _of_drift(drift: str, overall: str) -> ShownStatus:
    """Return how to show a status on the drift axis. Steady traffic is not coloured as a pass."""
    if drift == overall == "fail":
        return ShownStatus(drift, "DRIFTED")
    if drift == "inconclusive":
        return ShownStatus(drift, drift)
    words = {"fail": "drifted", "pass": "steady", "not_evaluated": "not compared"}
    return ShownStatus("information", words[drift])
