"""Writes a report as a run, and refreshes the output's index."""

from typing import Any, NamedTuple

from cpfe_ray.report import history
from cpfe_ray.report.html import render_index, render_report
from cpfe_ray.report.tables import metrics_csv, to_csv
from cpfe_ray.result.schema import Document
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location


class Rendered(NamedTuple):
    run_id: str
    files: dict[str, bytes]
    for_index: dict[str, Any]


def render(document: Document) -> Rendered:
    run_id = runs.new_run_id()
    document = document.model_copy(update={"run_id": run_id})
    files = {
        "report.json": document.model_dump_json(indent=1).encode(),
        "report.html": render_report(document).encode(),
        "metrics.csv": metrics_csv(document),
    }
    return Rendered(run_id, files, history.for_index(document))


def publish(rendered: Rendered, output: Location) -> Location:
    run = runs.write_run(output, *rendered)
    rebuild_index(output)
    return run


def rebuild_index(output: Location) -> None:
    indexed = None
    # Storage offers no lock, so look again afterwards: another run may have finished meanwhile.
    while True:
        found = history.runs_of(
            [
                (run.name, manifest)
                for run, manifest in runs.complete_runs(output)
                if manifest["schema_version"] <= runs.MANIFEST_VERSION
            ]
        )
        if found == indexed:
            return
        (output / "index.html").write(render_index(history.families(found)).encode())
        (output / "index.csv").write(to_csv(history.index_rows(found)))
        indexed = found
