"""Opens a report that any release stored."""

import json
from typing import Any

from pydantic import ValidationError

from cpfe_ray.errors import InputError, first_line
from cpfe_ray.result.schema import SCHEMA_VERSION, Document


def parse(data: bytes, place: str) -> Document:
    try:
        stored = json.loads(data)
        version = stored["schema_version"]
        if version <= SCHEMA_VERSION:
            _complete_notices(stored)
            return Document.model_validate(stored)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{place} is not a cpfe_ray report: {first_line(error)}") from None
    raise InputError(f"{place} has format {version}, which is newer than this cpfe_ray. Upgrade.")


def _complete_notices(stored: dict[str, Any]) -> None:
    """Version 0.1 stored only a notice's kind and message."""
    for platform in stored["platforms"]:
        for notice in platform["warnings"]:
            notice.setdefault("platform", platform["name"])
            if notice["kind"] in ("swapped_labels", "misnamed_scores"):
                notice.setdefault("severity", "grave")
