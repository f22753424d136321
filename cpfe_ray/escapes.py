"""Makes control characters visible, so that a name cannot recolour or reverse what is around it."""

import json
import re
import shlex
from collections.abc import Mapping

_PLAIN = r"[A-Za-z/][A-Za-z0-9_/:.-]*"  # a value that Hydra reads as it is

_CONTROL_RANGES = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_CONTROL = re.compile(f"[{_CONTROL_RANGES}]")
_CONTROL_OR_LAYOUT = re.compile(f"[\t\n\r{_CONTROL_RANGES}]")


def visible(text: str, keep_layout: bool = False) -> str:
    """Replace control characters with escapes. `keep_layout` spares tabs and line breaks."""
    pattern = _CONTROL if keep_layout else _CONTROL_OR_LAYOUT
    return pattern.sub(lambda match: ascii(match[0])[1:-1], text)


def visible_json(text: str) -> str:
    """Replace the control characters in JSON text with JSON escapes, which parse to the same."""
    return _CONTROL.sub(lambda match: json.dumps(match[0])[1:-1], text)


def hydra_quoted(value: str) -> str:
    """Return a value in the quotes that Hydra's grammar needs around special characters."""
    return "'" + value.replace("'", "\\'") + "'"


def with_settings(command: str, settings: Mapping[str, str]) -> str:
    """Return a shell command with these settings in place of any that it has for their keys."""
    kept = (word for word in shlex.split(command) if word.partition("=")[0] not in settings)
    added = (
        f"{key}={value if re.fullmatch(_PLAIN, value) else hydra_quoted(value)}"
        for key, value in settings.items()
    )
    return shlex.join([*kept, *added])
