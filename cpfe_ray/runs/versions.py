"""Lists the versions of the software that a result was made with."""

import contextlib
import platform
from functools import cache
from importlib import metadata

from cpfe_ray import __version__

_PACKAGES = ("numpy", "scipy", "numba", "pyarrow", "ray", "torch", "transformers", "peft")


@cache
def versions() -> dict[str, str]:
    found = {"cpfe_ray": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
