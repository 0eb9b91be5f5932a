"""Where Windows differs in how paths are tested and spelt. On other systems the tables here are empty."""

import genericpath
import os
import sys
from collections.abc import Callable
from typing import Any

_EXTENDED, _EXTENDED_SHARE = "\\\\?\\", "\\\\?\\UNC\\"
_TEST_NAMES = ("exists", "lexists", "isfile", "isdir", "islink")


def _native_tests() -> dict[object, Callable[[Any], bool]]:
    module = sys.modules.get("nt")
    pairs = [(getattr(module, f"_path_{name}", None), getattr(genericpath, name, None)) for name in _TEST_NAMES]
    if sys.version_info < (3, 12):
        pairs.append((getattr(module, "_isdir", None), genericpath.isdir))
    return {native: portable for native, portable in pairs if native and portable}


# The tests in ``os.path`` that are native code, each with its twin, which gives the same answer by calling ``os.stat``.
PORTABLE_TESTS = _native_tests()


def extended(path: str) -> str:
    """An absolute, normalised path, spelt so that the limit of 260 characters does not apply to it."""
    if os.name != "nt" or path.startswith((_EXTENDED, "\\\\.\\")):
        return path
    return _EXTENDED_SHARE + path[2:] if path.startswith("\\\\") else _EXTENDED + path


def comparable(path: str) -> str:
    """A path in the one form that all its spellings share, whatever their case, slashes and prefix."""
    if os.name != "nt":
        return path
    path = os.path.normcase(path)
    share = _EXTENDED_SHARE.lower()
    return "\\\\" + path.removeprefix(share) if path.startswith(share) else path.removeprefix(_EXTENDED)
