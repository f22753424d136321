"""What every store must do alike, and then the whole job from and to each."""

import csv
import gzip
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cpfe_ray
from cpfe_ray import CPFEReport
from cpfe_ray.cluster import staging
from cpfe_ray.storage import location, stores
from cpfe_ray.storage.location import Location
from testkit import support
from testkit.support import audit, numbers, simulate, text_frame
from testkit.word_models import ExplainedWords
from tests.storage.buckets import in_clouds

AWKWARD = "día 1/a+b=c%20 (denied).csv"
DELETIONS, WRITES = r"DELETE |POST .*[?&](delete|comp=batch)", "PUT |POST |DELETE "
PASSING = 409  # a status that no client retries by itself


@pytest.fixture(scope="module")
def report():
    return audit(simulate(200, 3, 1.5), simulate(200, 3, 1, seed=1))


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setattr(location, "_RETRY_SECONDS", 0)


def indexed(bucket):
    rows = csv.DictReader(io.StringIO((bucket / "index.csv").read().decode()))
    return {row["run_id"] for row in rows}


def name_of(run):
    return run.rpartition("/")[2]


@pytest.mark.parametrize("size", [0, 1, (4 << 20) + 1])
def test_what_is_written_is_read_to_its_end(bucket, size):
    data, file = (bytes(range(251)) * (size // 251 + 1))[:size], bucket / AWKWARD
    file.write(b"an earlier version")
    file.write(data)
    assert (file.read(), file.size(), file.is_file()) == (data, size, True)
    with file.open() as stream:
        assert (stream.read(), stream.read(1)) == (data, b"")
        stream.seek(-1, io.SEEK_END)
        assert stream.read(9) == data[-1:]
    assert (bucket / "").files() == [(file, size)]


def test_folders_need_no_marker_and_end_at_their_slash(bucket):
    for path in ("a/deep/er/1.csv", "a/2.csv", "ab/3.csv", "a.csv"):
        bucket.put(path, b"12")
    assert [child.name for child in (bucket / "").children()] == ["a", "a.csv", "ab"]
    assert [child.name for child in (bucket / "a").children()] == ["2.csv", "deep"]
    assert (bucket / "a").files() == [(bucket / "a/2.csv", 2), (bucket / "a/deep/er/1.csv", 2)]
    assert (bucket / "a/deep").is_folder()
    absent = bucket / "a/de"
    assert (absent.exists(), absent.children(), absent.files()) == (False, [], [])
    with pytest.raises(FileNotFoundError):
        absent.read()
    for path in ("a", "a.csv", "never"):
        (bucket / path).delete()
    assert (bucket / "").files() == [(bucket / "ab/3.csv", 2)]


def test_a_reader_never_sees_part_of_a_write(bucket):
    file, versions = bucket / "index.csv", [bytes([index]) * 50_000 for index in range(12)]
    file.write(versions[0])
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [file.write(version) for version in versions])
        while not writing.done():
            assert file.read() in versions
        writing.result()


@in_clouds
def test_a_passing_fault_is_retried_and_a_refusal_is_not(bucket):
    file = bucket / AWKWARD
    bucket.gate.refuse(WRITES, PASSING, times=1)
    file.write(b"kept")
    assert file.read() == b"kept"
    bucket.gate.refuse(".")
    bucket.gate.taken()
    with pytest.raises(PermissionError) as refusal:
        file.write(b"new")
    assert refusal.value.filename == str(file)
    assert "sig=" not in str(refusal.value)
    assert len(bucket.gate.taken()) < 5


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_small_write_is_one_request(bucket):
    (bucket / "small").write(b"1" * 100_000)
    assert len(bucket.gate.taken()) == 1


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_process_follows_a_change_of_server_in_its_environment(bucket, monkeypatch):
    file = Location.parse("s3://audits/follows")
    file.write(b"straight to the server")
    assert not bucket.gate.taken()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{bucket.gate.endpoint()}")
    file.write(b"through the gate")
    assert len(bucket.gate.taken()) == 1


@pytest.mark.parametrize(
    "uri",
    [
        "abfs://audits@account.dfs.core.windows.net/a/b.csv",
        "abfss://account.blob.core.windows.net/audits/a/b.csv",
        "abfs://account@audits/a/b.csv",
    ],
)
def test_each_form_of_azures_uris_names_the_same_blob(uri):
    file = Location.parse(f"{uri}?credential_kind=anonymous")  # opened, but never asked anything
    assert stores.store_at(file.store).path(file.path) == "audits/a/b.csv"


@in_clouds
def test_publishing_needs_no_permission_to_delete(bucket, report):
    bucket.gate.refuse(DELETIONS)
    runs = {name_of(report.save(bucket.uri())) for _ in range(2)}
    assert indexed(bucket) == runs
    assert numbers(CPFEReport.load(bucket.uri())) == numbers(report)
    assert not [file for file, size in (bucket / "").files() if size and "/." in file.path]


@pytest.mark.parametrize("bucket", ["gcs"], indirect=True)
def test_where_nothing_may_be_replaced_the_run_is_stored_with_a_warning(bucket, report, capsys):
    bucket.gate.refuse(DELETIONS)
    report.save(bucket.uri())
    bucket.gate.refuse(r"(POST|PUT) .*/(index\.|\.cpfe_ray(?!-))")
    run = report.save(bucket.uri())
    assert CPFEReport.load(bucket.uri()).to_dict()["run_id"] == name_of(run)
    assert "the index does not list it yet" in capsys.readouterr().err


@in_clouds
def test_past_runs_cost_few_requests_and_a_lost_index_is_rebuilt(bucket, report):
    def requests_to_publish():
        bucket.gate.taken()
        report.save(bucket.uri())
        return len(bucket.gate.taken())

    with_none, (first,) = requests_to_publish(), indexed(bucket)
    manifest = json.loads((bucket / f"runs/{first}/manifest.json").read())
    past = [f"20200101T000000.{n:06}Z-abcdef" for n in range(1000 if bucket.kind == "s3" else 80)]
    for run in past:
        bucket.put(f"runs/{run}/manifest.json", json.dumps(manifest | {"run_id": run}).encode())
    for name in ("index.html", "index.csv", "index.json"):
        (bucket / name).delete()
    report.save(bucket.uri())
    assert requests_to_publish() <= with_none + 50
    assert len(indexed(bucket)) == len(past) + 3
    bucket.gate.taken()
    assert CPFEReport.load(bucket.uri()).to_dict()["run_id"] == max(indexed(bucket))
    assert len(bucket.gate.taken()) < 20


def test_a_run_whose_files_were_pruned_leaves_the_index(bucket, report):
    oldest, kept = (name_of(report.save(bucket.uri())) for _ in range(2))
    for file, _ in (bucket / f"runs/{oldest}").files():
        file.delete()
    latest = name_of(report.save(bucket.uri()))
    assert indexed(bucket) == {kept, latest}


@in_clouds
def test_a_pattern_that_may_not_be_listed_is_bad_input(bucket, cli, score_files):
    bucket.gate.refuse(".")
    outcome = cli("reference=a.csv", f"platform='{bucket.uri('in/*.csv')}'")
    outcome.assert_refused("permission to list and read")


def test_runs_at_once_all_end_up_in_the_index(bucket, report):
    with ThreadPoolExecutor(3) as pool:
        runs = set(map(name_of, pool.map(report.save, [bucket.uri()] * 3)))
    assert indexed(bucket) == runs


@in_clouds
@pytest.mark.parametrize("after", ["(PUT|POST) .*report.md", "(PUT|POST) .*index.html"])
def test_a_store_lost_at_publishing_leaves_the_rest_whole(bucket, report, no_retries, after):
    first = name_of(report.save(bucket.uri()))
    bucket.gate.refuse(WRITES, PASSING, after=after)
    with pytest.raises(OSError, match=re.escape(str(bucket / ""))):
        report.save(bucket.uri())
    assert first in indexed(bucket)
    assert (bucket / "index.html").read().rstrip().endswith(b"</html>")
    assert numbers(CPFEReport.load(bucket.uri())) == numbers(report)


@in_clouds
def test_staged_texts_that_cannot_be_deleted_are_reported(bucket, capsys):
    bucket.gate.refuse(DELETIONS)
    with staging.staged(bucket / "cache", is_shared=True) as folder:
        (folder / "0.parquet").write(b"a text")
    assert f"{folder}, with their texts, could not be removed" in capsys.readouterr().err


@in_clouds
@pytest.mark.parametrize("name", ["encoded.csv", "encoded.csv.gz"])
def test_an_object_that_is_stored_gzip_encoded_is_read_whole(bucket, name):
    table = (
        support.score_frame(simulate(30, 3, 1))
        .round(1)
        .assign(prob_calm=0.5, prob_glad=0.25, prob_sad=0.25)
    )
    data = gzip.compress(table.to_csv(index=False).encode())
    bucket.put(name, data, {"Content-Encoding": "gzip"})
    report = cpfe_ray.audit({"a": table[:20], "b": bucket.uri(name)}, "a", n_boot=2)
    assert report.performance["b"]["n"] == 30


@in_clouds
def test_a_first_read_that_fails_is_retried(bucket):
    bucket.put("a.csv", b"kept")
    bucket.gate.refuse(r"GET .*a\.csv\?.*alt=media|GET (?!/storage).*a\.csv", PASSING, times=1)
    with (bucket / "a.csv").open() as stream:
        assert stream.read() == b"kept"


@in_clouds
def test_a_browser_is_told_that_the_pages_are_pages(bucket, report):
    for _ in range(2):  # the index is then replaced
        run = name_of(report.save(bucket.uri()))
    for path in ("index.html", f"runs/{run}/report.html"):
        assert bucket.metadata(path)["Content-Type"] == b"text/html"


@in_clouds
def test_a_users_own_files_in_a_bucket_are_kept(bucket, report):
    bucket.put(".cpfe_ray", b"mine")
    bucket.put("index.json", b"[1]")
    with pytest.raises(cpfe_ray.InputError, match=r"index\.json was not written by cpfe_ray"):
        report.save(bucket.uri())
    assert [(bucket / name).read() for name in (".cpfe_ray", "index.json")] == [b"mine", b"[1]"]


@pytest.mark.parametrize("bucket", ["gcs"], indirect=True)
def test_a_buckets_root_needs_no_permission_on_the_bucket(bucket, cli, score_files, no_retries):
    root = re.sub(r"audits/\w+/", "audits/", bucket.template)
    for name in "ab":
        Location.parse(root.replace("{}", f"{name}.csv")).write(Path(f"{name}.csv").read_bytes())
    bucket.gate.refuse(r"GET /storage/v1/b/audits(\?|$)")
    places = {"reference": "a.csv", "platform": "b*.csv", "output": ""}
    outcome = cli(*(f"{key}='{root.replace('{}', path)}'" for key, path in places.items()))
    assert outcome.code == 0, outcome.text


@pytest.mark.parametrize("bucket", ["azure"], indirect=True)
def test_azures_want_of_credentials_or_of_a_permission_is_bad_input(bucket, cli, score_files):
    for_environment = bucket.uri().partition("&sp=")[0] + "&credential_kind=environment"
    outcome = cli(
        "reference=a.csv",
        "platform=b.csv",
        f"output='{for_environment.replace('&enable_tls=false', '')}'",
    )
    outcome.assert_refused("cannot be written")
    bucket.gate.refuse("HEAD .*action=getAccessControl")
    stores._client.cache_clear()  # a client asks only once
    outcome = cli("reference=a.csv", f"platform='{bucket.uri('in')}'")
    outcome.assert_refused("needs the e (execute) permission")


def test_the_whole_job_twice(bucket, run_job, shared_ray, tmp_path):
    a, b, c = (text_frame(150, seed) for seed in range(3))
    files = {
        "a.csv": a.to_csv().encode(),
        "b/part.jsonl.gz": gzip.compress(b.to_json(orient="records", lines=True).encode()),
        "día 1/deep/part.parquet": c.to_parquet(),
    }
    for path, data in files.items():
        bucket.put(f"in/{path}", data)
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(data)
    expected = run_job(ExplainedWords(), platform=["b", "día 1"])
    places = {"reference": "in/a.csv", "platform": "in/*", "output": "out"}
    given = {key: bucket.uri(path) for key, path in places.items()}
    as_a_cluster = {"address": shared_ray.get_runtime_context().gcs_address, "actors": 1}
    first = run_job(ExplainedWords(), **given, cluster=as_a_cluster)
    second = run_job(ExplainedWords(), **given)
    assert numbers(first) == numbers(second) == numbers(expected)
    assert (support.work(first)[1], support.work(second)[1], len(second.rows())) == (450, 0, 450)
    assert (bucket / "out/index.csv").read().count(b"\n") == 1 + 2 * 3
    assert not (bucket / "out/cache/staging").files()
    assert not re.search("s3cr3t|sig=(?!\\*)", json.dumps(first.to_dict()))
