"""Each kind of store on loopback, behind a gate. Every URI has credentials and an endpoint, without
which the clients would ask cloud metadata addresses.
"""

import base64
import hmac
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import pytest
from pyarrow import fs

from cpfe_ray.storage.location import Location
from testkit.support import ROOT, free_ports, unavailable, wait_for
from tests.servers import S3_SECRET
from tests.storage.gate import gate_to

CLOUDS = ("s3", "gcs", "azure")
_AZURE_KEY = b"the key of the tests"
_EXPIRY, _VERSION = "2100-01-01T00:00:00Z", "2019-12-12"


@dataclass
class Bucket:
    """A folder of its own in some store."""

    kind: str
    template: str
    gate: object = None

    def uri(self, path=""):
        return self.template.replace("{}", path)

    def __truediv__(self, path):
        return Location.parse(self.uri(path))

    def put(self, path, data, metadata=None):
        """As another tool would: no marker objects, and none of our code."""
        system, root = fs.FileSystem.from_uri(self.uri()) if self.gate else (None, None)
        if system is None:
            Path(self.uri(path)).parent.mkdir(parents=True, exist_ok=True)
            Path(self.uri(path)).write_bytes(data)
            return
        with system.open_output_stream(
            f"{root.rstrip('/')}/{path}", None, None, metadata
        ) as stream:
            stream.write(data)

    def metadata(self, path):
        system, root = fs.FileSystem.from_uri(self.uri())
        return system.open_input_file(f"{root.rstrip('/')}/{path}").metadata()


@contextmanager
def _serving(command, port, folder, **environment):
    def is_listening():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (folder / "log").open("w") as log:
        options = {"cwd": folder, "env": os.environ | environment, "stdout": log, "stderr": log}
        process = subprocess.Popen(list(map(str, command)), **options)
    try:
        wait_for(is_listening, 90)
        with gate_to(port) as gate:
            yield gate
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def s3_store(s3):
    with gate_to(int(s3.endpoint.rpartition(":")[2])) as gate:
        options = f"endpoint_override={gate.endpoint()}&scheme=http&region=us-east-1"
        yield f"s3://tests:{S3_SECRET.replace('/', '%2F')}@audits/{{}}?{options}", gate


@pytest.fixture(scope="module")
def gcs_store(tmp_path_factory):
    (port,) = free_ports(1)
    arguments = f"start --host 127.0.0.1 --port {port} --default-bucket audits -M -q".split()
    command = [sys.executable, "-m", "gcp_storage_emulator", *arguments]
    with _serving(command, port, tmp_path_factory.mktemp("gcs")) as gate:
        options = f"endpoint_override={gate.endpoint()}&scheme=http&retry_limit_seconds=0.01"
        yield f"gs://anonymous@audits/{{}}?{options}", gate


@pytest.fixture(scope="module")
def azure_store(tmp_path_factory):
    places = ROOT / ".venv/azurite/node_modules/.bin", os.environ["PATH"]
    program = shutil.which("azurite-blob", path=os.pathsep.join(map(str, places)))
    if program is None:
        unavailable("no Azurite; make test installs it with npm, which is missing or failed")
    (port,), key = free_ports(1), base64.b64encode(_AZURE_KEY).decode()
    flags = "--disableTelemetry --skipApiVersionCheck --inMemoryPersistence --silent"
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", port, *flags.split()]
    folder = tmp_path_factory.mktemp("azure")
    with _serving(command, port, folder, AZURITE_ACCOUNTS=f"tests:{key}") as gate:
        ends = {f"{api}_storage_authority": gate.endpoint() for api in ("blob", "dfs")}
        plain = {f"{api}_storage_scheme": "http" for api in ("blob", "dfs")}
        fs.AzureFileSystem("tests", account_key=key, **ends, **plain).create_dir("audits")
        options = urlencode(ends | {"enable_tls": "false"} | _container_token(), safe=":")
        yield f"abfs://tests@audits/{{}}?{options}", gate


def _container_token():
    """A service SAS, from the fields that its version signs."""
    signed = ["racwdl", "", _EXPIRY, "/blob/tests/audits", "", "", "", _VERSION, "c", *[""] * 6]
    signature = base64.b64encode(hmac.digest(_AZURE_KEY, "\n".join(signed).encode(), "sha256"))
    return {"sp": "racwdl", "se": _EXPIRY, "sv": _VERSION, "sr": "c", "sig": signature.decode()}


@pytest.fixture(params=["disk", *CLOUDS])
def bucket(request, tmp_path):
    if request.param == "disk":
        yield Bucket("disk", f"{tmp_path}/bucket/{{}}")
        return
    template, gate = request.getfixturevalue(f"{request.param}_store")
    gate.taken()
    yield Bucket(request.param, template.replace("{}", f"{secrets.token_hex(4)}/{{}}"), gate)
    gate.refuse(None)


in_clouds = pytest.mark.parametrize("bucket", CLOUDS, indirect=True)
