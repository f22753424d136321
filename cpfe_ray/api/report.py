"""`CPFEReport`: the result of an audit, which can be read, saved, loaded and shown."""

import html
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from cpfe_ray.errors import InputError
from cpfe_ray.report.html import Example, render_report
from cpfe_ray.report.index import check_output
from cpfe_ray.report.terminal import as_text
from cpfe_ray.runs import rows
from cpfe_ray.runs.accessors import Result
from cpfe_ray.runs.baseline.choice import refuse_while_failing
from cpfe_ray.runs.manifest import history_in
from cpfe_ray.runs.series import SERIES_FILE
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.steps.publish import publish
from cpfe_ray.storage import runs, unfinished
from cpfe_ray.storage.location import Location

if TYPE_CHECKING:
    import pandas as pd


class CPFEReport(Result):
    """The result of an audit, from `audit`, `CPFEProtocol.run()` or `CPFEReport.load()`.

    Per-class values are dicts keyed by class index; `classes` has the names.
    """

    def __init__(
        self,
        _stored: StoredRun,
        _examples: Mapping[str, Sequence[Example]] | None = None,
    ) -> None:
        super().__init__(_stored.document)
        self._stored, self._examples = _stored, _examples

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
            files = (
                (name, read) for name, read in self._stored.files.items() if name != SERIES_FILE
            )
            checksums = {name: runs.write_file(run, name, read()) for name, read in files}
            publish(self._document, run, checksums, self._examples)
        return str(run)

    def __repr__(self) -> str:
        return f"CPFEReport\n{as_text(self._document)}\n{self._document.notice}"

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        page = html.escape(render_report(self._document, self._examples))
        return f'<iframe srcdoc="{page}" style="width:100%;height:44em;border:0"></iframe>'
