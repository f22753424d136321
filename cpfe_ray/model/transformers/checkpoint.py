"""Locates a model's files, in a folder or on the hub, and rides out an outage of the hub."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import get_hf_file_metadata, get_token, hf_hub_download, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from cpfe_ray.errors import InputError, JobError, first_line, quoted
from cpfe_ray.model.predictor import OTHER_FORMATS

ADAPTER_CONFIG = "adapter_config.json"
_WEIGHTS = (".safetensors", ".bin")
_MODEL_FILES = (*_WEIGHTS, ".json", ".txt", ".model", ".spm", ".codes", ".py", ".tiktoken")
T = TypeVar("T")
_RETRY_SECONDS = 30
# The cause of any outage in the latest attempt, by repository and token.
_outages: dict[tuple[str, str | None], str | None] = {}


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, pinned to one revision so that every worker loads the same ones."""

    source: str  # a hub id or an absolute folder
    is_folder: bool
    revision: str  # the hub's commit, or a hash of the folder's files
    token: str | None = field(default=None, repr=False, compare=False)  # the driver's, for workers

    @classmethod
    def named(cls, name: str) -> "Checkpoint":
        """Find and pin the checkpoint `name`: a folder, a Hugging Face id, or `id@revision`."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls(str(folder.resolve()), True, _folder_hash(folder))
        if "://" in name or name.startswith((".", "/", "~")):
            raise InputError("there is no such folder. Give a local folder or a Hugging Face id.")
        source, _, wanted = name.partition("@")
        unpinned = cls(source, False, wanted or "main", get_token())
        config = unpinned.file("config.json") or unpinned.file(ADAPTER_CONFIG)
        # If both are missing, ask again so that the hub raises its own error.
        config = config or Path(hf_hub_download(source, "config.json", **unpinned.options))
        return replace(unpinned, revision=config.parent.name)

    @property
    def options(self) -> dict[str, Any]:
        """Return the keyword arguments with which `from_pretrained` loads this revision."""
        if self.is_folder:
            return {}
        local = is_down_for(self.source, self.token)
        return {"revision": self.revision, "token": self.token, "local_files_only": local}

    def file(self, *names: str) -> Path | None:
        """Return the local path of the first of these files that exists, after any download."""
        for name in names:
            if not self.is_folder:
                with suppress(EntryNotFoundError):
                    return Path(hf_hub_download(self.source, name, **self.options))
            elif (path := Path(self.source, name)).is_file():
                return path
        return None

    def adapters_below(self) -> list[str]:
        """Return the names of the subfolders that hold an adapter, as peft saves named ones."""
        found = Path(self.source).glob(f"*/{ADAPTER_CONFIG}") if self.is_folder else ()
        return sorted(file.parent.name for file in found)

    def has_changed(self) -> bool:
        """Return whether a folder's files have changed since the checkpoint was pinned."""
        return self.is_folder and _folder_hash(Path(self.source)) != self.revision


def _folder_hash(folder: Path) -> str:
    files = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES)
    if not any(path.suffix in _WEIGHTS for path in files):
        raise InputError(
            "the folder holds no weights that transformers reads. Give the one that "
            f"save_pretrained wrote them to, which may be inside it. {OTHER_FORMATS}"
        )
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as stream:
            digest.update(path.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def is_down_for(repository: str, token: str | None) -> bool:
    """Return whether the hub is unreachable for this repository.

    The answer is kept until `with_retries` next tries a load. Knowing it saves time: during an
    outage, the hub's client would wait 20 seconds for each file that a model lacks.
    """
    if (asked := (repository, token)) not in _outages:
        _outages[asked] = _outage(*asked)
    return _outages[asked] is not None


def was_down() -> bool:
    """Return whether the latest attempt to load a model found the hub unreachable."""
    return any(_outages.values())


def with_retries(name: str, load: Callable[[], T]) -> T:
    """Return `load()`, retrying it for a while if it fails during an outage of the hub."""
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        _outages.clear()
        try:
            return load()
        except Exception as error:
            # The hub may have gone down since it was last asked.
            causes = (cause or _outage(*asked) for asked, cause in _outages.items())
            if not (cause := next(filter(None, causes), None)):
                raise
            if time.monotonic() > deadline:
                raise JobError(
                    f"model {quoted(name, 200)}: the model hub cannot be reached ({cause}), and "
                    "this machine has no whole copy. Try again later, or give a model's folder."
                ) from error
        time.sleep(_RETRY_SECONDS / 6)


def _outage(repository: str, token: str | None) -> str | None:
    """Return why the hub cannot be reached, or None if it answers or the user is offline."""
    try:
        get_hf_file_metadata(hf_hub_url(repository, "config.json"), token=token, timeout=10)
    except HfHubHTTPError as error:
        status = error.response.status_code
        return f"HTTP {status}" if status >= 500 or status in (408, 429) else None
    except (OSError, ValueError):  # offline by choice, or an invalid repository name
        return None
    except Exception as error:  # the type depends on the client's HTTP library
        return first_line(error)
    return None
