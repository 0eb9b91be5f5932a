"""The names by which code is given: FILE.py:FUNCTION and module:function."""

import re

DOTTED_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_TARGET = re.compile(rf"(.+\.py|.*[\\/].+|{DOTTED_NAME}):({DOTTED_NAME})", re.IGNORECASE)


def is_target(text: str) -> bool:
    return _TARGET.fullmatch(text) is not None
