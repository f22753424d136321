"""A real S3 server and a real multi-node Ray cluster, on loopback."""

import os
import secrets
import shutil
import signal
import subprocess

import pytest
from pyarrow import fs

from cpfe_ray.cluster import session
from testkit.support import ROOT, free_ports, unavailable, wait_for

S3_SECRET = "s3cr3t-of/the+tests"


class S3Server:
    def __init__(self, program, folder):
        self._program, self._folder, self._ports = program, folder, free_ports(4)
        self.endpoint = f"127.0.0.1:{self._ports[3]}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{self.endpoint}",
        }
        self.files = fs.S3FileSystem(
            access_key="tests",
            secret_key=S3_SECRET,
            region="us-east-1",
            endpoint_override=self.endpoint,
            scheme="http",
            allow_bucket_creation=True,
        )

    def start(self):
        names = ("master", "volume", "filer", "s3")
        self._process = subprocess.Popen(
            [
                self._program,
                f"-logdir={self._folder}",
                "server",
                f"-dir={self._folder}",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.peers=none",
                "-master.telemetry=false",
                "-master.volumeSizeLimitMB=64",
                "-volume.max=50",
                "-s3",
                "-s3.port.iceberg=0",
                *(f"-{name}.port={port}" for name, port in zip(names, self._ports, strict=True)),
            ],
            cwd=self._folder,
            env=os.environ | self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_for(self._accepts_writes, 90)

    def stop(self):
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()

    def put(self, path, data):
        with self.files.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def names(self, prefix):
        entries = self.files.get_file_info(fs.FileSelector(prefix, True, recursive=True))
        return [entry.path for entry in entries if entry.is_file]

    def _accepts_writes(self):
        try:
            self.files.create_dir("audits")
            self.put("audits/ready", b"1")
        except OSError:
            return False
        return True


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    places = f"{ROOT / '.venv/s3/bin'}{os.pathsep}{os.environ['PATH']}"
    program = shutil.which("weed", path=places)
    if program is None:
        unavailable(
            "no SeaweedFS; make test installs it with micromamba, which is missing or failed"
        )
    server = S3Server(program, tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        try:
            server.start()
            yield server
        finally:
            server.stop()


def node_settings(**settings):
    """Each node unpacks submitted code into a folder of its own, as separate machines do.

    In a shared folder, a node would delete the code from under the running driver to unpack it.
    """
    code_folder = f"runtime_resources_{secrets.token_hex(4)}"
    return {"object_store_memory": 100 << 20, "runtime_env_dir_name": code_folder, **settings}


@pytest.fixture(scope="module")
def ray_cluster(s3):
    """A head with the Jobs API and no CPUs, one plain worker, and two with a logical GPU each."""
    from ray.cluster_utils import Cluster

    session.disconnect()
    jobs_port, agent_port = free_ports(2)
    ports = {"dashboard_port": jobs_port, "dashboard_agent_listen_port": agent_port}
    head = node_settings(num_cpus=0, include_dashboard=True, **ports)
    patch = pytest.MonkeyPatch()
    patch.setenv("RAY_worker_niceness", "0")  # so that a busy machine does not starve the workers
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        cluster.jobs_url = f"http://127.0.0.1:{jobs_port}"
        cluster.add_node(**node_settings(num_cpus=1))
        cluster.add_gpu_node = lambda: cluster.add_node(**node_settings(num_cpus=1, num_gpus=1))
        cluster.gpu_nodes = [cluster.add_gpu_node(), cluster.add_gpu_node()]
        yield cluster
    finally:
        cluster.shutdown()
        patch.undo()
