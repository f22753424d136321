"""Settings under which any Ray that tests or benchmarks start stays on loopback."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def keep_ray_on_loopback():
    """Call before importing Ray. These do not rely on the product's own guard."""
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    home = Path(tempfile.mkdtemp(prefix="cpfe-tests-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    # Without this file Ray asks cloud metadata addresses where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "RAY_"))]:
        del os.environ[name]
    os.environ.update(
        HOME=str(home),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_ENABLE_AUTO_CONNECT="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        AWS_EC2_METADATA_DISABLED="true",
        HF_HUB_DISABLE_TELEMETRY="1",
        MLFLOW_DISABLE_TELEMETRY="true",
    )
