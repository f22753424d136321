"""The named clusters of conf/cluster, for callers that do not go through Hydra."""

from typing import Any

from omegaconf import OmegaConf

from cpfe_ray.config import CONF
from cpfe_ray.errors import InputError, listed, quoted


def cluster_settings(name: str) -> Any:
    """Return, as a dict, the settings that `cluster=<name>` changes on the command line.

    The bundled files have no Hydra `defaults` list, so that each can be read on its own.
    """
    files = {file.stem: file for file in sorted(CONF.glob("cluster/*.yaml"))}
    if name not in files:
        raise InputError(f"cluster is {quoted(name)}. Give one of {listed(files)}, or a dict.")
    return OmegaConf.to_object(OmegaConf.load(files[name]))
