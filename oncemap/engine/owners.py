"""Whose a memoized call is. Its key cannot say, since that changes with every argument and every edit."""

import inspect
import os
from functools import lru_cache
from types import CodeType
from typing import Any

from oncemap._digests import digest_of
from oncemap.cache import Record
from oncemap.engine.wrapper import name_of
from oncemap.fingerprint.calling import unwrap
from oncemap.fingerprint.code.digest import analyse


def of(function: Any) -> list[str]:
    """The name of a function's file, and the digest of its own code. Either is empty if it has none."""
    plain = function if inspect.isfunction(function) else unwrap(function)[0]
    if hasattr(plain, "__wrapped__"):
        plain = inspect.unwrap(plain)
    if not inspect.isfunction(plain):
        return ["", ""]
    file = plain.__globals__.get("__file__")  # a notebook has none
    return _of_code(plain.__code__, file if isinstance(file, str) else "")


@lru_cache(256)
def _of_code(code: CodeType, file: str) -> list[str]:
    return [os.path.basename(file), digest_of(analyse(code)[1].hex(), _outer_names(code))[:12]]


def _outer_names(code: CodeType) -> list[str]:
    """The digest of code lacks these, so it is the same for ``load(TRAIN)`` and ``score(TEST)``."""
    nested = (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _outer_names(inner))
    return [*code.co_names, *code.co_freevars, *nested]


def is_call_of(function: Any, entry: Record) -> bool:
    """An edit keeps a function's name and file. One that is moved or renamed keeps its code, and so its hits."""
    if entry.get("kind") != "memo":
        return False
    file, code = of(function)
    its_file, its_code = entry.get("owner", (file, ""))  # release 0.1.0 noted none
    return (entry.get("name") == name_of(function) and its_file == file) or (bool(code) and its_code == code)
