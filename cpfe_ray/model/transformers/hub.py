"""An outage of the model hub: the local copy serves, or else the job waits a little and breaks."""

import time
from collections.abc import Callable
from typing import TypeVar

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError

from cpfe_ray.errors import JobError, first_line, quoted

T = TypeVar("T")

_RETRY_SECONDS = 30
# By repository and token, as found during the latest try.
_outages: dict[tuple[str, str | None], str | None] = {}


def is_down_for(repository: str, token: str | None) -> bool:
    """Asked once a try: the hub's client would spend 20 seconds on each file that a model lacks."""
    if (asked := (repository, token)) not in _outages:
        _outages[asked] = _outage(*asked)
    return _outages[asked] is not None


def was_down() -> bool:
    return any(_outages.values())


def patiently(name: str, load: Callable[[], T]) -> T:
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        _outages.clear()
        try:
            return load()
        except Exception as error:
            # It may have gone down since it was asked.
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
    try:
        get_hf_file_metadata(hf_hub_url(repository, "config.json"), token=token, timeout=10)
    except HfHubHTTPError as error:
        status = error.response.status_code
        return f"HTTP {status}" if status >= 500 or status in (408, 429) else None
    except (OSError, ValueError):  # offline by choice, or no repository's name
        return None
    except Exception as error:  # those of whichever HTTP library the client uses
        return first_line(error)
    return None
