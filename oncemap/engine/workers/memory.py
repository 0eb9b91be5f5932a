"""What the user's modules hold in a worker, so that any change to it shows: in a global, a class, a closure or a cache.

Python's own containers and the user's objects are compared by the identity of their parts. What a library made may
hold more than Python can see, so it is compared by its digest.
"""

import gc
import io
import logging
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import _lru_cache_wrapper, cached_property, partial
from itertools import chain
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from oncemap.fingerprint import whole_digest
from oncemap.fingerprint.lookup import is_followed, own_attributes
from oncemap.inputs.packages import ONCEMAP, class_package, function_package, is_installed, module_package

_MOST_PARTS = 500_000  # looking at more would cost as much as a new worker
_FIXED = frozenset({str, bytes, int, float, complex, bool, type(None), object, CodeType})
_TRANSPARENT = frozenset(
    {list, tuple, set, frozenset, deque, CellType, MethodType, partial, _lru_cache_wrapper}
    | {staticmethod, classmethod, property, cached_property}
)
_PYTHONS_OWN = frozenset({"__builtins__", "__loader__", "__spec__", "__warningregistry__", "__slotnames__"})


class Memory:
    """All that the user's modules and some other values hold, as it is now."""

    def __init__(self, others: Iterable[object]) -> None:
        self._parts: list[list[object]] = []
        self._digest: str | None = None
        pending = [*others, *map(vars, _users_modules())]
        seen, by_digest, room = set(map(id, pending)), [], _MOST_PARTS
        for value in pending:
            parts = _parts_of(value)
            room -= len(parts)
            if room < 0 or _is_open_file(value):
                return
            if _may_hold_more(value):
                by_digest.append(value)
            self._parts.append(parts)
            new = {id(part): part for part in parts if type(part) not in _FIXED and id(part) not in seen}
            seen.update(new)
            pending += new.values()
        self._digest = whole_digest(by_digest)

    @property
    def is_known(self) -> bool:
        return self._digest is not None

    def is_same_as(self, other: "Memory") -> bool:
        is_alike = self._digest == other._digest and [*map(len, self._parts)] == [*map(len, other._parts)]
        return self.is_known and is_alike and all(map(is_, chain(*self._parts), chain(*other._parts)))


def _users_modules() -> list[ModuleType]:
    found = []
    for name, module in list(sys.modules.items()):
        file = own_attributes(module).get("__file__") if issubclass(type(module), ModuleType) else None
        if type(file) is str and name != "__main__" and not is_installed(file) and not module_package(module):
            found.append(module)
    return found


def _is_open_file(value: Any) -> bool:
    """What was written to one may wait in a buffer until the process ends."""
    return issubclass(type(value), io.IOBase) and not value.closed and value not in (sys.stdin, sys.stdout, sys.stderr)


def _parts_of(value: Any) -> list[object]:
    cls = type(value)
    if cls in (dict, defaultdict):
        return [part for entry in list(value.items()) if not _is_pythons_own(entry[0]) for part in entry]
    if cls is FunctionType:
        if not is_followed(value):
            return []
        own_globals = None if function_package(value) else value.__globals__
        return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value), own_globals]
    if issubclass(cls, type):
        return [] if class_package(value) else [*value.__bases__, *_parts_of(dict(vars(value)))]
    package = class_package(cls)
    if package is ONCEMAP:
        return [own_attributes(value).get("__wrapped__")]
    if cls in _TRANSPARENT or package is None:
        return [own_attributes(value) or None, *gc.get_referents(value)]  # the first makes the dict, if it is lazy
    return []


def _is_pythons_own(name: object) -> bool:
    return type(name) is str and name in _PYTHONS_OWN


def _may_hold_more(value: object) -> bool:
    cls = type(value)
    if cls in _TRANSPARENT or cls in _FIXED or cls in (dict, defaultdict, FunctionType):
        return False
    if issubclass(cls, type | ModuleType | logging.Logger) or class_package(cls) is ONCEMAP:
        return False
    return any(
        class_package(base) for base in cls.__mro__ if base.__module__ not in ("abc", "typing") and base is not object
    )
