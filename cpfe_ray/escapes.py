"""Makes control characters visible, so that a name cannot recolour or reverse what is around it."""

import json
import re

_OUTSIDE_LAYOUT = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_CONTROL = re.compile(f"[{_OUTSIDE_LAYOUT}]")
_CONTROL_OR_LAYOUT = re.compile(f"[\t\n\r{_OUTSIDE_LAYOUT}]")


def visible(text: str, keep_layout: bool = False) -> str:
    """Write each control character as an escape. `keep_layout` spares tabs and line breaks."""
    pattern = _CONTROL if keep_layout else _CONTROL_OR_LAYOUT
    return pattern.sub(lambda match: ascii(match[0])[1:-1], text)


def visible_json(text: str) -> str:
    """Write each control character as JSON's own escape, which reads back as that character."""
    return _CONTROL.sub(lambda match: json.dumps(match[0])[1:-1], text)
