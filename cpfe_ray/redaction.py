"""Keeps credentials out of everything that is stored or shown."""

import os
import re
from typing import Any
from urllib.parse import unquote

_HIDDEN = "***"
_PASSWORD = re.compile(r"(?<=://)[^/:@\s]+:([^@\s]+)@")
_PARAMETER = re.compile(
    r"([?&][\w.-]*(?:key|secret|token|sig|password|credential)[\w.-]*=)([^&\s\"']+)", re.IGNORECASE
)
_SECRET_VARIABLE = re.compile(r"(SECRET|TOKEN|PASSWORD|_KEY|_KEY_ID|CONNECTION_STRING)$", re.I)
_MIN_LENGTH = 8  # shorter values, such as a flag's 1, would blank out ordinary text
_seen_in_uris: set[str] = set()


def redact(text: str) -> str:
    """Return the text with credentials hidden.

    Those are the ones in its own URIs, in URIs that this process redacted before, and in
    environment variables whose names suggest a secret.
    """
    text = without_uri_credentials(text)
    from_environment = {os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name)}
    for secret in sorted(_seen_in_uris | from_environment, key=len, reverse=True):
        if len(secret) >= _MIN_LENGTH:
            text = text.replace(secret, _HIDDEN)
    return text


def without_uri_credentials(text: str) -> str:
    """Return the text without the credentials in its URIs, and remember those for `redact`.

    Unlike `redact`, this leaves a name or path alone even if it happens to contain a secret.
    """
    found = _PASSWORD.findall(text) + [value for _, value in _PARAMETER.findall(text)]
    _seen_in_uris.update(found, map(unquote, found))
    return _PARAMETER.sub(rf"\1{_HIDDEN}", _PASSWORD.sub("", text))


def redact_values(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: redact_values(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [redact_values(value) for value in tree]
    return redact(tree) if isinstance(tree, str) else tree
