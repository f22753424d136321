"""Helpers that send a file or folder through the job's read step."""

import tempfile

import pyarrow as pa

from cpfe_ray.cluster.in_process import InProcess
from cpfe_ray.config import FileOptions
from cpfe_ray.data.classes import classes_in
from cpfe_ray.data.discover.sources import Source
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.reading import Piece
from cpfe_ray.errors import InputError
from cpfe_ray.steps.read import Inputs, read_all
from cpfe_ray.storage.location import Location


def staged(
    path,
    classes=("negative", "positive"),
    has_model=True,
    filter_by_name="never",
    head=None,
    **options,
):
    """Read a path as the platform `p`, and return its platforms or their failures."""
    source = Source("p", Location.parse(path), FileOptions.checked(options), filter_by_name)
    try:
        listing = source.listing()
    except InputError as error:
        return [Failure.of("p", path, error)]
    classes = classes or classes_in(
        source, [Piece.of_file(listing.files[0], source.options)], source.name
    )
    if isinstance(classes, Failure):
        return [classes]
    rules = ReadSettings(list(classes), has_model, [], head=head)
    folder = Location.parse(
        tempfile.mkdtemp(prefix=".staged", dir=next(p for p in path.parents if p.is_dir()))
    )
    return read_all(Inputs([listing], "p", rules), InProcess(folder))[0]


def table_of(path, *arguments, **options):
    """Return the row table of a path that holds one readable platform."""
    (platform,) = staged(path, *arguments, **options)
    assert not isinstance(platform, Failure), str(platform)
    return pa.concat_tables(shard.read(None) for shard in platform.shards)


def rows_of(path, *arguments, **options):
    """Return each row as (label, *scores), or as (label, text) if there are no scores."""
    rows = table_of(path, *arguments, **options).to_pylist()
    return [(row["label"], *(row.get("scores") or [row["text"]])) for row in rows]


def refusal(path, *arguments, **options):
    """Return the message with which a path is refused."""
    (failure,) = staged(path, *arguments, **options)
    assert isinstance(failure, Failure)
    return str(failure)


def warned(platform):
    """Return a platform's notices as a dict from kind to message."""
    return {notice.kind: notice.message for notice in platform.notices}
