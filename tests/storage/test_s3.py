"""What needs a whole S3 server: a bucket of its own, and an outage."""

import time
from types import SimpleNamespace

from cpfe_ray.config import FileOptions
from cpfe_ray.data.discover.sources import Source, platform_name
from cpfe_ray.storage import location
from cpfe_ray.storage.location import Location


def test_a_whole_bucket_is_read_as_any_folder(s3):
    s3.files.create_dir("whole")
    for name in ("part.csv", "_temporary/part.csv", ".part.csv"):
        s3.put(f"whole/{name}", b"label,prob\n1,0.5\n")
    bucket = Location.parse("s3://whole")
    files = Source("p", bucket, FileOptions.checked({})).listing().files
    assert [str(file.location) for file in files] == ["s3://whole/part.csv"]
    assert platform_name(bucket, FileOptions()) == "whole"


def test_a_files_name_is_not_taken_for_a_refusal(s3, monkeypatch):
    def restart_in_place_of_a_pause(seconds):
        if not pauses:
            s3.start()
        pauses.append(seconds)

    pauses = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=restart_in_place_of_a_pause)
    monkeypatch.setattr(location, "time", clock)
    s3.put("audits/denied-claims.csv", b"kept")
    s3.stop()
    try:
        assert Location.parse("s3://audits/denied-claims.csv").read() == b"kept"
        assert pauses
    finally:
        if not pauses:
            s3.start()
