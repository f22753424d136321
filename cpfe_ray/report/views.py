"""CPFEReport: a result that can also be loaded, saved and shown."""

import html
import os

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.redaction import redact
from cpfe_ray.report.html import render_report
from cpfe_ray.report.publish import publish, render
from cpfe_ray.result import migrations
from cpfe_ray.result.accessors import Result
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location


class CPFEReport(Result):
    """The result of an audit, from `CPFEProtocol.run()` or `CPFEReport.load()`.

    Per-class values are dicts keyed by class index; `classes` has the names.
    """

    @classmethod
    def load(cls, uri: str | os.PathLike[str]) -> "CPFEReport":
        """Open one run's folder, or an output's latest complete run."""
        place = Location.parse(uri)
        try:
            data, file = runs.read_run_file(place, "report.json")
        except OSError as error:
            raise InputError(redact(f"{place} cannot be read: {first_line(error)}")) from None
        return cls(migrations.parse(data, str(file)))

    def save(self, output: str | os.PathLike[str]) -> str:
        """Write a new run under `output`, as the job does, and return the run's folder."""
        folder = Location.parse(output)
        runs.check_writable(folder, "output")
        return str(publish(render(self._document), folder))

    def __repr__(self) -> str:
        return "\n".join(["CPFEReport", *self._document.findings, self._document.notice])

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        page = html.escape(render_report(self._document))
        return f'<iframe srcdoc="{page}" style="width:100%;height:44em;border:0"></iframe>'
