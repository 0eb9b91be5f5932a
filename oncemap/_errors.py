"""The errors and warnings that oncemap gives. Each message says what failed, where, and what to do."""

import contextlib
import os
import sys
import warnings

from oncemap._escapes import escaped_lines

PACKAGE = os.path.dirname(__file__) + os.sep


def warn(message: str) -> None:
    """Warn at the line of the user's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith((PACKAGE, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(escaped_lines(message), stacklevel=level)


class OncemapError(Exception):
    """Base of oncemap's errors."""

    __module__ = "oncemap"

    def __str__(self) -> str:
        return escaped_lines(super().__str__())  # names in it may come from data


class UnhashableError(OncemapError):
    """A value that a function depends on cannot be put in a key."""

    __module__ = "oncemap"


class TransformError(OncemapError):
    """A function raised, returned something that cannot be stored, or could not be run."""

    __module__ = "oncemap"


class InputError(OncemapError):
    """A file, column or option is missing or malformed."""

    __module__ = "oncemap"


class CacheError(OncemapError):
    """The cache is damaged, out of reach or cannot be written."""

    __module__ = "oncemap"
