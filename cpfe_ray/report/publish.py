"""Writes a report as a run, and refreshes the output's index."""

from collections.abc import Mapping, Sequence

from cpfe_ray.report import history
from cpfe_ray.report.html import Example, render_index, render_report
from cpfe_ray.report.markdown import render_markdown
from cpfe_ray.report.tables import metrics_csv, to_csv
from cpfe_ray.result.schema import Document
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location


def publish(
    document: Document,
    run: Location,
    written: Mapping[str, str],
    examples: Mapping[str, Sequence[Example]] | None = None,
) -> None:
    """`written` has the checksums of the files that are in the run's folder already."""
    document = document.model_copy(update={"run_id": run.name})
    files = {
        "report.json": document.model_dump_json(indent=1).encode(),
        "report.html": render_report(document, examples).encode(),
        "report.md": render_markdown(document).encode(),
        "metrics.csv": metrics_csv(document),
    }
    checksums = {name: runs.write_file(run, name, data) for name, data in files.items()}
    runs.finish_run(run, {**checksums, **written}, history.for_index(document))
    rebuild_index(run.parent.parent)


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
