"""Writes a report as a run, and refreshes the output's index."""

from collections.abc import Mapping, Sequence

from cpfe_ray import console
from cpfe_ray.errors import InputError, first_line
from cpfe_ray.escapes import visible_json
from cpfe_ray.report.csv_files import metrics_csv, slices_csv
from cpfe_ray.report.html import Example, render_report
from cpfe_ray.report.index import refresh_index
from cpfe_ray.report.markdown import render_markdown
from cpfe_ray.runs import manifest
from cpfe_ray.runs.document import Document
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location


def publish(
    document: Document,
    run: Location,
    written: Mapping[str, str],
    examples: Mapping[str, Sequence[Example]] | None = None,
) -> None:
    """Write a report beside the files already `written`, and then its manifest and the index."""
    document = document.changed(run_id=run.name)
    files = {
        "report.json": visible_json(document.model_dump_json(indent=1)).encode(),
        "report.html": render_report(document, examples).encode(),
        "report.md": render_markdown(document).encode(),
        "metrics.csv": metrics_csv(document),
    }
    if any(platform.slices for platform in document.platforms):
        files["slices.csv"] = slices_csv(document)
    checksums = {name: runs.write_file(run, name, data) for name, data in files.items()}
    runs.finish_run(run, {**checksums, **written}, manifest.for_manifest(document))
    stored = f"The report is stored in {run}, but the index does not list it yet"
    try:
        refresh_index(run.parent.parent)
    except InputError as error:
        console.show_warning(f"{stored}: {error}")
    except OSError as error:
        if not isinstance(error, PermissionError):
            error.add_note(f"{stored}; the next run will add it.")
            raise
        advice = "Allow the index.* files to be replaced."
        console.show_warning(f"{stored} ({first_line(error)}). {advice}")
