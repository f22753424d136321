"""CPFEReport: one result, several views."""

import html
import os
from typing import Any

import pandas as pd

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact
from cpfe_ray.report import schema
from cpfe_ray.report.html import render_report
from cpfe_ray.report.publish import publish
from cpfe_ray.report.tables import headline_row
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location


class CPFEReport:
    """The result of an audit, from `CPFEProtocol.run()` or `CPFEReport.load()`.

    Per-class values are dicts keyed by class index; `classes` has the names.
    """

    def __init__(self, _document: schema.Document) -> None:
        self._document = _document

    @classmethod
    def load(cls, uri: str | os.PathLike[str]) -> "CPFEReport":
        """Open one run's folder, or an output's latest complete run."""
        place = Location.parse(uri)
        try:
            data, file = runs.read_run_file(place, "report.json")
        except OSError as error:
            raise InputError(redact(f"{place} cannot be read: {first_line(error)}")) from None
        return cls(schema.parse(data, str(file)))

    def save(self, output: str | os.PathLike[str]) -> str:
        """Write a new run under `output`, as the job does, and return the run's folder."""
        folder = Location.parse(output)
        runs.check_writable(folder, "output")
        return str(publish(self._document, folder))

    @property
    def reference(self) -> str:
        return self._document.reference

    @property
    def classes(self) -> list[str]:
        return list(self._document.classes)

    @property
    def performance(self) -> dict[str, dict[str, Any]]:
        return {
            p.name: {key: value for key, value in headline_row(p).items() if key != "platform"}
            | {
                "class_auc": dict(enumerate(each.value for each in p.performance.class_auc)),
                "class_f1": dict(enumerate(each.value for each in p.performance.class_f1)),
            }
            for p in self._document.platforms
        }

    @property
    def significance(self) -> dict[str, dict[str, Any]]:
        return {
            platform.name: comparison.significance.model_dump(exclude={"reason"})
            for platform, comparison in self._document.compared
        }

    @property
    def equity(self) -> dict[str, dict[str, dict[int, float | None]]]:
        return {
            platform.name: {
                metric: dict(enumerate(getattr(each, metric).value for each in comparison.equity))
                for metric in schema.ClassEquity.model_fields
            }
            for platform, comparison in self._document.compared
        }

    @property
    def attribution(self) -> dict[str, dict[str, dict[int, Any]]]:
        """Empty unless a model was run."""
        keys = ("top_tokens", "jaccard", "baseline", "p_value")
        return {
            p.name: {
                key: dict(enumerate(each.model_dump()[key] for each in p.attribution))
                for key in (keys if p.comparison else keys[:1])
            }
            for p in self._document.platforms
            if p.attribution
        }

    def deployment_readiness(self) -> dict[str, dict[str, Any]]:
        """Each platform's verdicts: a screening diagnostic, not a deployment decision."""
        return {
            platform.name: comparison.model_dump(include={"ready", "status", "axes"})
            for platform, comparison in self._document.compared
        }

    def to_dataframe(self) -> pd.DataFrame:
        return pd.DataFrame([{"platform": name} | row for name, row in self.performance.items()])

    def to_dict(self) -> dict[str, Any]:
        """All of report.json: intervals, reasons, slices, warnings, findings and provenance."""
        return self._document.model_dump(mode="json")

    def __repr__(self) -> str:
        return "\n".join(["CPFEReport", *self._document.findings, self._document.notice])

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        page = html.escape(render_report(self._document))
        return f'<iframe srcdoc="{page}" style="width:100%;height:44em;border:0"></iframe>'
