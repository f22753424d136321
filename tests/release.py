"""Version 0.1, from this repository's history, to compare with."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT = "00d4a52"


def unpack_release(folder):
    """None where the checkout has no such commit."""
    root = Path(__file__).resolve().parent.parent
    archive = subprocess.run(["git", "archive", COMMIT], cwd=root, capture_output=True)
    if archive.returncode:
        return None
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Path(folder)


def run_in(tree, folder, *arguments):
    """Python in `folder`, with that tree's cpfe_ray."""
    environment = os.environ | {"PYTHONPATH": str(tree)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)
