"""In a series of runs: has what the model does on a platform changed by enough to matter?"""

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.check import Check
from cpfe_ray.judge.doubts import UnsettledDrift
from cpfe_ray.judge.pair import Pair


class Drift(Axis):
    """Fails if a platform's predictions or scores have clearly moved since its series began."""

    name = "drift"
    limits = ("drift_max",)
    counts_for_ready = False

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.baseline else "it needs a baseline that is the run's own name"

    def gates_by_default(self, settings: Settings) -> bool:
        return False  # it is one only for platforms without labels, which are judged apart

    def applies_to(self, pair: Pair) -> bool:
        is_gate = self.name in (pair.settings.gates or ())
        is_in_series = pair.drift is not None and pair.drift.survey.past is not None
        return super().applies_to(pair) and (is_in_series or is_gate)

    def assess(self, pair: Pair) -> Assessment:
        assert pair.drift
        status, limit = pair.drift.judgement.status, pair.drift.limit
        if status == "not_evaluated":
            return Assessment([], limit, why_not_evaluated="it has no origin", is_waived=True)
        doubts = [UnsettledDrift(growth=1.0)] if status == "inconclusive" else []
        return Assessment([Check(self.name, status != "fail", doubts, is_certain=True)], limit)
