"""What a `package.module:name` setting names. Only a setting ever selects code, never data."""

import pkgutil
import re
import traceback
from pathlib import Path
from typing import Any

from cpfe_ray.errors import CodeError, first_line
from cpfe_ray.redaction import redact

IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
USERS_ERRORS = (Exception, SystemExit)  # or their sys.exit(0) would pass for our success


def imported(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except USERS_ERRORS as error:
        raise CodeError(
            "it cannot be imported",
            f"{cause_of(error)}. Give package.module:name, for a module that is installed or in "
            "the working directory",
        ) from error


def cause_of(error: BaseException) -> str:
    """An error in the user's code in one line, with the place where it arose."""
    said = redact(first_line(error)).rstrip(".:")[:300]
    cause = ": ".join(dict.fromkeys([type(error).__name__, said]))
    frames = traceback.extract_tb(error.__traceback__)
    # Frames in libraries say little about what to mend.
    own = [f for f in frames if not re.search(r"^<|/lib/python|/cpfe_ray/", f.filename)]
    return cause + (f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else "")
