"""`CPFEReport`: the result of an audit, which can be read, saved, loaded and shown."""

import hashlib
import html
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cpfe_ray.errors import InputError
from cpfe_ray.report.html import Example, render_report
from cpfe_ray.report.index import check_output
from cpfe_ray.report.terminal import as_text
from cpfe_ray.runs import flat, rows
from cpfe_ray.runs.baseline.choice import refuse_while_failing
from cpfe_ray.runs.manifest import history_in
from cpfe_ray.runs.measures import RATES
from cpfe_ray.runs.platform import Platform, Versus, WeakSpot
from cpfe_ray.runs.series import SERIES_FILE
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.runs.verdicts import Estimate
from cpfe_ray.steps.publish import publish
from cpfe_ray.storage import runs, unfinished
from cpfe_ray.storage.location import Location

if TYPE_CHECKING:
    import pandas as pd

_EQUITY = "disparate_impact", "equalized_odds", "fpr_gap", "disparate_impact_adjusted"
_VERDICT_KEYS = {"passed", "value", "threshold", "source", "reason", "status", "rows_needed"}


class CPFEReport:
    """The result of an audit, from `audit`, `CPFEProtocol.run()` or `CPFEReport.load()`.

    Per-class values are dicts keyed by class index; `classes` has the names.
    """

    def __init__(
        self, _stored: StoredRun, _examples: Mapping[str, Sequence[Example]] | None = None
    ) -> None:
        self._stored, self._document, self._examples = _stored, _stored.document, _examples

    @classmethod
    def load(cls, uri: str | os.PathLike[str]) -> "CPFEReport":
        """Open one run's folder, or an output's latest complete run."""
        return cls(StoredRun.open(Location.parse(uri)))

    def rows(self) -> "pd.DataFrame":
        """Return a data frame of each evaluated row's platform, id, label and scores."""
        if not self._stored.row_files:
            raise InputError("this run was stored without rows. Run it again with rows=true.")
        return rows.to_frame(read() for read in self._stored.row_files.values())

    def save(self, output: str | os.PathLike[str]) -> str:
        """Write a new run under `output`, as the job does, and return the run's folder."""
        folder = Location.parse(output)
        check_output(folder)
        refuse_while_failing(self._document.model_name, history_in(folder))
        with runs.new_run(folder) as run:
            unfinished.mark_unfinished(run)
            files = {name: r for name, r in self._stored.files.items() if name != SERIES_FILE}
            checksums = {name: runs.write_file(run, name, read()) for name, read in files.items()}
            publish(self._document, run, checksums, self._examples)
        return str(run)

    def __repr__(self) -> str:
        return f"CPFEReport\n{as_text(self._document)}\n{self._document.notice}"

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        page = html.escape(render_report(self._document, self._examples))
        return f'<iframe srcdoc="{page}" style="width:100%;height:44em;border:0"></iframe>'

    @property
    def reference(self) -> str:
        return self._document.reference

    @property
    def classes(self) -> list[str]:
        return list(self._document.classes)

    @property
    def performance(self) -> dict[str, dict[str, Any]]:
        return {
            p.name: flat.headline(p) | {f"class_{k}": self._by_class(p, k) for k in ("auc", "f1")}
            for p in self._document.all_platforms
        }

    @property
    def significance(self) -> dict[str, dict[str, Any]]:
        tests = ((p.name, p.significance) for p in self._document.platforms)
        return {name: test.model_dump(exclude={"reason"}) for name, test in tests if test}

    @property
    def equity(self) -> dict[str, dict[str, dict[int, float | None]]]:
        compared = self._document.all_platforms[1:]
        return {p.name: {key: self._by_class(p, key) for key in _EQUITY} for p in compared}

    @property
    def attribution(self) -> dict[str, dict[str, dict[int, Any]]]:
        """Return each platform's top tokens and their overlap, if a model with saliency was run."""
        keys = ("top_tokens", "jaccard", "baseline", "p_value")
        return {
            p.name: {
                key: dict(enumerate(each.model_dump()[key] for each in p.attribution))
                for key in (keys[:1] if p.role == "reference" else keys)
            }
            for p in self._document.platforms
            if p.attribution
        }

    @property
    def fixes(self) -> dict[str, dict[str, Any]]:
        """Return each platform's temperature and bias, with their results on held-out folds."""
        unused, platforms = {"threshold", "recalls"}, self._document.platforms
        return {p.name: p.fix.model_dump(exclude=unused) for p in platforms if p.fix}

    @property
    def versus(self) -> dict[str, dict[str, Any]]:
        """Return each platform's comparison with the baseline as a dict, if both runs have it."""
        return {p.name: _versus(p, p.versus) for p in self._document.platforms if p.versus}

    @property
    def policy(self) -> dict[str, dict[str, Any]]:
        """Return each platform's threshold for `fpr_max`, with what it finds and wrongly flags."""
        return {p.name: flat.record(p.policy) for p in self._document.platforms if p.policy}

    @property
    def drift(self) -> dict[str, dict[str, Any]]:
        """Return how each platform's traffic has changed since its origin in the series."""
        found = {}
        for platform in self._document.all_platforms:
            if platform.drift:
                row = flat.record(platform.drift) | _status_and_reason(platform, "drift")
                before = row.pop("shares_before") or [None] * len(self.classes)
                shares = zip(self.classes, platform.by_class["share"], before, strict=True)
                row["shares"] = {c: {"now": now.value, "before": then} for c, now, then in shares}
                if distance := platform.estimates.get("distance_from_reference"):
                    row["distance_from_reference"] = distance.value
                found[platform.name] = row
        return found

    def metrics(self) -> dict[str, float]:
        """Return every defined headline number as `<platform>/<name>`, for `mlflow.log_metrics`."""
        found: dict[str, float] = {}
        for platform in self._document.all_platforms:
            row = flat.figures(platform, self._document.positive)
            for rate in RATES:
                keys = (f"{rate}/{_metric_key(name)}" for name in self.classes)
                row |= zip(keys, self._by_class(platform, rate).values(), strict=True)
            if platform.role == "labelled":
                row |= {f"status_{s}": platform.status == s for s in ("pass", "fail")}
            name = _metric_key(platform.name)
            found |= {f"{name}/{key}": float(v) for key, v in row.items() if v is not None}
        return found

    def deployment_readiness(self) -> dict[str, dict[str, Any]]:
        """Return each platform's verdicts, which are a screening diagnostic and not a decision.

        So that no failure goes unseen, it has the refused platforms, and the reference if it fails.
        """
        keys: Any = {"ready": True, "status": True, "axes": {"__all__": _VERDICT_KEYS}}
        reference, *others = self._document.all_platforms
        platforms = [*others, *[reference] * (reference.status == "fail")]
        found = {p.name: p.model_dump(include=keys) for p in platforms}
        statuses = {each.name: "inconclusive" for each in self._document.failed}
        statuses |= {each.platform: "fail" for each in self._document.open_failures}
        absent = {k: {"ready": False, "status": v, "axes": {}} for k, v in statuses.items()}
        return found | absent | found

    def to_dataframe(self) -> "pd.DataFrame":
        both = zip(self._document.all_platforms, self.performance.values(), strict=True)
        rows = [{"platform": p.name} | row | flat.statuses(p) for p, row in both]
        return _frame(rows).drop(columns="ready")

    def checks(self) -> "pd.DataFrame":
        """Return a data frame with a row for each check. A run of an earlier format has none."""
        rows = flat.check_rows(self._document)
        return _frame(rows, flat.CHECK_COLUMNS, flat.CHECK_FIGURES)

    def slices(self) -> "pd.DataFrame":
        """Return a data frame with a row for each platform, slice and class."""
        return _frame(flat.slice_rows(self._document), flat.SLICE_COLUMNS, flat.SLICE_FIGURES)

    def weak_spots(self) -> "pd.DataFrame":
        """Return a data frame of the words and traits that go with errors, the strongest first."""
        rows = [
            {"platform": platform.name} | spot.model_dump()
            for platform in self._document.platforms
            for spot in (platform.weak_spots.found if platform.weak_spots else ())
        ]
        rows.sort(key=lambda row: row["p_adjusted"])
        return _frame(rows, ["platform", *WeakSpot.model_fields])

    def to_dict(self) -> dict[str, Any]:
        """Return all of report.json: intervals, reasons, slices, warnings and provenance."""
        return self._document.model_dump(mode="json")

    def _by_class(self, platform: Platform, measure: str) -> dict[int, float | None]:
        estimates = platform.by_class.get(measure) or [Estimate()] * len(self.classes)
        return {index: each.value for index, each in enumerate(estimates)}


def _versus(platform: Platform, versus: Versus) -> dict[str, Any]:
    def deltas(changes: dict[str, Estimate]) -> dict[str, Any]:
        return {
            key: {"delta": each.value, "se": each.se, "low": each.low, "high": each.high}
            for key, each in changes.items()
        }

    return {
        **_status_and_reason(platform, "regression"),
        **versus.model_dump(exclude={"changes", "has_new_rows", "run_id"}),
        **deltas(versus.changes),
        "classes": {name: deltas(changes) for name, changes in versus.classes.items()},
        "anchor": versus.anchor and _versus(platform, versus.anchor),
    }


def _status_and_reason(platform: Platform, axis: str) -> dict[str, Any]:
    return platform.axes[axis].model_dump(include={"status", "reason"})


def _frame(
    rows: list[dict[str, Any]], columns: list[str] | None = None, numbers: Sequence[str] = ()
) -> "pd.DataFrame":
    """Return rows as a data frame, in which the columns `numbers` hold NaN and never None."""
    import pandas as pd  # slow to import

    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(numbers, float))


def _metric_key(name: str) -> str:
    """Return a name that MLflow accepts. An altered one ends in a hash, to stay distinct."""
    safe = re.sub(r"[^\w -]", "_", name, flags=re.ASCII)[:80]
    if name and safe == name:
        return name
    return f"{safe}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"
