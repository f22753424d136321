"""Imports the user's code that a setting names, and describes its errors.

Only a setting ever selects code to run. Data never does.
"""

import pkgutil
import re
import traceback
from pathlib import Path
from typing import Any

from cpfe_ray.errors import CodeError, first_line
from cpfe_ray.redaction import redact

IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
USERS_ERRORS = (Exception, SystemExit)  # a user's sys.exit(0) must not look like success


def import_object(path: str) -> Any:
    """Import and return the object at `package.module:name`, or raise a CodeError."""
    try:
        return pkgutil.resolve_name(path)
    except USERS_ERRORS as error:
        raise CodeError(
            "it cannot be imported",
            f"{cause_of(error)}. Give package.module:name, for a module that is installed or in "
            "the working directory",
        ) from error


def cause_of(error: BaseException) -> str:
    """Describe an exception from the user's code in one line, with where it was raised."""
    message = redact(first_line(error)).rstrip(".:")[:300]
    cause = ": ".join(dict.fromkeys([type(error).__name__, message]))
    frames = traceback.extract_tb(error.__traceback__)
    # Frames in libraries say little about what to fix.
    own = [f for f in frames if not re.search(r"^<|/lib/python|/cpfe_ray/", f.filename)]
    return f"{cause} ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else cause
