"""Starts a private Ray on this machine, or joins an existing cluster."""

import atexit
import logging
import os
import re
import secrets
import signal
import site
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, first_line
from cpfe_ray.storage.scratch import scratch

# Ray reads these when it is imported.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Otherwise a Dataset's thread that outlives an interrupted run would start an unguarded Ray.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",  # of tasks that outlive it, and find their files gone
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, it works on Linux
_ON_ONE_MACHINE = {
    "RAY_worker_niceness": "0",  # at Ray's default of 15, any busy program starves the workers
    # While actors hold every core, Ray ends idle workers after a second. The tasks that load and
    # store bundles would then keep waiting for new processes.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
    "RAY_prestart_worker_first_driver": "0",  # those workers lack our HOME, and are never used
    "RAY_DATA_PARQUET_FOOTER_NUM_ACTORS": "1",  # the default eight are slow to start
}

Meanwhile = Callable[[], AbstractContextManager[None]]

_embedded_addresses: set[str] = set()  # of each private Ray that this process has started
_connecting = threading.Lock()


def address(options: Cluster) -> str | None:
    """Return the address of the cluster to use, or of the caller's own Ray; None if embedded."""
    running = _connected_address()
    return configured_address(options) or (None if running in _embedded_addresses else running)


def configured_address(options: Cluster) -> str | None:
    """Return the cluster address from the settings or RAY_ADDRESS, or None if there is none."""
    configured = options.address or os.environ.get("RAY_ADDRESS")
    return None if configured in ("", "local") else configured


def is_client(options: Cluster) -> bool:
    """Return whether the run connects through Ray's client, at a ray:// address."""
    client = sys.modules.get("ray.util.client")  # the caller's own program may have connected it
    return bool(client and client.ray.is_connected()) or str(address(options)).startswith("ray://")


def embedded_environment(current: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables to add to `current` before starting a private Ray.

    They keep Ray on loopback, turn telemetry off, and require a token that is made for this run and
    never written to a file.
    """
    has_token = "RAY_AUTH_TOKEN" in current or "RAY_AUTH_TOKEN_PATH" in current
    token = {} if has_token else {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    tuned = {key: current.get(key, value) for key, value in _ON_ONE_MACHINE.items()}
    return {**_QUIET, **_LOOPBACK_ONLY, "RAY_AUTH_MODE": "token", **token, **tuned}


def connect(options: Cluster, meanwhile: Meanwhile = nullcontext) -> None:
    """Start or join Ray unless connected. `meanwhile` is open while a private Ray starts."""
    with _connecting:
        if _connected_address():
            return
        if threading.current_thread() is not threading.main_thread():
            _in_lasting_thread(partial(_start_or_join, options, meanwhile))
            return
        with _sigterm_handler_restored():
            _start_or_join(options, meanwhile)


def _connected_address() -> str | None:
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().gcs_address if ray and ray.is_initialized() else None


def _start_or_join(options: Cluster, meanwhile: Meanwhile) -> None:
    if existing := configured_address(options):
        _join(existing)
    else:
        _start_embedded(options, meanwhile)


def _in_lasting_thread(work: Callable[[], None]) -> None:
    """Do the work in a thread that never ends: Ray's processes die with the one that made them."""
    done: Future[None] = Future()

    def run() -> None:
        try:
            work()
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(None)
            threading.Event().wait()

    threading.Thread(target=run, daemon=True).start()
    done.result()


@contextmanager
def _sigterm_handler_restored() -> Iterator[None]:
    """Undo Ray's SIGTERM handler afterwards, and treat a SIGTERM meanwhile as Ctrl-C."""
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        yield
    except SystemExit as stop:
        if stop.code == signal.SIGTERM:  # from the handler that Ray installs as it starts
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)


def disconnect() -> None:
    """Leave the cluster, or stop the private Ray. Do nothing if Ray was never imported."""
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()


def _start_embedded(options: Cluster, meanwhile: Meanwhile) -> None:
    os.environ.update(embedded_environment(os.environ))
    import ray

    # The user's own code may have imported Ray before our settings were there to be read.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    # Ray 2.58 also reads at import whether to send a token.
    ray._raylet.Config.initialize("")  # type: ignore[attr-defined]
    # Workers get the real home back, for its model cache and storage credentials.
    worker_environment = {"HOME": str(Path.home())}
    gpus = 0 if sys.platform == "darwin" else None  # Ray counts Apple's GPU, which lacks CUDA
    with meanwhile(), _ctrl_c_deferred(), _home_that_stops_metadata_requests():
        ray.init(
            address="local",
            num_cpus=options.cpus,
            num_gpus=gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": worker_environment},
        )
        _embedded_addresses.add(str(_connected_address()))


def _join(existing: str) -> None:
    os.environ.update(_QUIET)
    import ray

    host, _, port = existing.rpartition("://")[2].rpartition(":")
    try:
        if port.isdecimal():  # Ray itself would retry a wrong address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=existing, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        problem = first_line(error).rstrip(".")
        fix = "Check cluster.address or RAY_ADDRESS, and the cluster's token."
        if len(versions := re.findall(r"Ray: (\S+)\s+Python: ([\d.]+)", str(error))) == 2:
            theirs, ours = ("Ray {} on Python {}".format(*each) for each in versions)
            problem = f"it runs {theirs}, and this program runs {ours}"
            fix = "Install the cluster's versions here, or submit the job with make submit."
        raise InputError(
            f"the Ray cluster at {existing} cannot be joined: {problem}. {fix}"
        ) from None


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Delay any Ctrl-C until the block has ended.

    Ray forks as it starts. Python drops an interrupt that lands in a fork's hooks, and can leave
    logging's lock acquired, which later hangs the job.
    """
    if threading.current_thread() is not threading.main_thread():  # only it gets signals
        yield
        return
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
    """Point HOME at a temporary folder with an empty ray_bootstrap_config.yaml.

    Without that file, Ray contacts cloud metadata addresses, even with usage statistics off.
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
