"""Handles an outage of the model hub: uses the local copy, or else retries and then fails."""

import time
from collections.abc import Callable
from typing import TypeVar

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError

from cpfe_ray.errors import JobError, first_line, quoted

T = TypeVar("T")

_RETRY_SECONDS = 30
# The cause of any outage in the latest attempt, by repository and token.
_outages: dict[tuple[str, str | None], str | None] = {}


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
