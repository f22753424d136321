"""Starts a private Ray on this machine, or joins an existing cluster."""

import atexit
import logging
import os
import secrets
import signal
import site
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, first_line
from cpfe_ray.scratch import scratch

# Ray reads these when it is imported.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Or a Dataset's thread that outlives an interrupted run would start or join a Ray, unguarded.
    "RAY_ENABLE_AUTO_CONNECT": "0",
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, on Linux too
_ON_ONE_MACHINE = {
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves the workers
    "RAY_DATA_PARQUET_FOOTER_NUM_ACTORS": "1",  # Ray's eight take longer to start than to read
}


def address(options: Cluster) -> str | None:
    """The existing cluster to join, or None for embedded Ray."""
    given = options.address or os.environ.get("RAY_ADDRESS")
    return None if given in ("", "local") else given


def is_client(options: Cluster) -> bool:
    """Ray's client, at a ray:// address, cannot run a Dataset."""
    return str(address(options)).startswith("ray://")


def embedded_environment(current: Mapping[str, str]) -> dict[str, str]:
    """Loopback only, no telemetry, and a token of this run's own that is never put in a file."""
    has_token = "RAY_AUTH_TOKEN" in current or "RAY_AUTH_TOKEN_PATH" in current
    token = {} if has_token else {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    tuned = {key: current.get(key, value) for key, value in _ON_ONE_MACHINE.items()}
    return {**_QUIET, **_LOOPBACK_ONLY, "RAY_AUTH_MODE": "token", **token, **tuned}


def connect(options: Cluster) -> None:
    """Does nothing once connected, so the runs of a sweep share one Ray."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if existing := address(options):
            _join(existing)
        else:
            _start_embedded(options)
    except SystemExit as stop:
        if stop.code == signal.SIGTERM:  # from the handler that Ray installs as it starts
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)


def disconnect() -> None:
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()


def _start_embedded(options: Cluster) -> None:
    os.environ.update(embedded_environment(os.environ))
    import ray

    # The user's own code may have imported Ray before our settings were there to be read.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    # Workers get the real home back, for its model cache and storage credentials.
    worker_environment = {"HOME": str(Path.home())}
    gpus = 0 if sys.platform == "darwin" else None  # Ray counts Apple's, which lacks CUDA
    with _ctrl_c_deferred(), _home_that_stops_metadata_requests():
        ray.init(
            address="local",
            num_cpus=options.cpus,
            num_gpus=gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": worker_environment},
        )


def _join(existing: str) -> None:
    os.environ.update(_QUIET)
    import ray

    host, _, port = existing.rpartition("://")[2].rpartition(":")
    try:
        if port.isdecimal():  # Ray itself would retry a wrong address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=existing, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(
            f"the Ray cluster at {existing} cannot be joined: {first_line(error).rstrip('.')}. "
            "Check cluster.address or RAY_ADDRESS, and the cluster's token."
        ) from None


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Ray forks as it starts. Python drops an interrupt that lands in a fork's hooks, and can
    leave logging's lock held, which later hangs the job.
    """
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _frame: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _home_that_stops_metadata_requests() -> Iterator[None]:
    """Ray asks cloud metadata addresses where it is, even with usage statistics off, unless
    ~/ray_bootstrap_config.yaml exists. Its processes get a scratch home that has one.
    """
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    home = until_exit.enter_context(scratch())
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    real_home = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        yield
    finally:
        os.environ["HOME"] = real_home
