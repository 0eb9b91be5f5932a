"""The places in libraries where the user's code has put something, by assigning it or by calling a setter."""

import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from oncemap.fingerprint.code.digest import analyse
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.generators import is_generator_class
from oncemap.fingerprint.lookup import MISSING, on_class, own_attributes
from oncemap.fingerprint.settings import statements
from oncemap.fingerprint.settings.statements import Statement
from oncemap.inputs import variables
from oncemap.inputs.packages import is_library

_CHANGING = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "update"}
_CONTAINERS = (dict, list, set)
SENT: list["Place"] = []  # in a worker, which has not loaded the script: the places that its parent found


class Place(NamedTuple):
    path: str  # such as "langdetect.DetectorFactory.seed" or "jieba.add_word.__self__"
    owner: str  # it counts for code that reaches this library, or that runs this module of one
    is_keyed: bool  # or else it counts only once its owner's code is seen to run
    is_rebound: bool  # or else the object there was changed in place

    @property
    def library(self) -> str:
        return self.path.partition(".")[0]

    @property
    def is_credential(self) -> bool:
        return not variables.counts(self.path.rpartition(".")[2], for_library=False)


def places(own_code: Iterable[CodeType], libraries: Container[str] | None = None) -> list[Place]:
    """What a step's own code sets is a part of its work, and is left out."""
    found = [
        statement
        for statement in statements.in_users_code().statements
        if libraries is None or statement.path.partition(".")[0] in libraries
    ]
    own_lines = {(code.co_filename, line) for code in own_code if found for line in _lines(code)}
    others = {statement[:3]: statement for statement in found if (statement.file, statement.line) not in own_lines}
    sent = (place for place in SENT if libraries is None or place.library in libraries)
    every = {*sent, *(place for statement in others.values() for place in _places_of(statement))}
    return sorted(place for place in every if value_at(place.path) is not MISSING)


def _lines(code: CodeType) -> range:
    last = max((line or 0 for _, _, line in code.co_lines()), default=0)
    return range(code.co_firstlineno + 1, last + 1)


def _places_of(statement: Statement) -> Iterator[Place]:
    path, library = statement.path, statement.path.partition(".")[0]
    if library in sys.stdlib_module_names or not is_library(library):
        return
    above, _, name = path.rpartition(".")
    holder, value = value_at(above), value_at(path)
    if statement.has_index and isinstance(value, _CONTAINERS):
        yield Place(path, library, is_keyed=True, is_rebound=False)
    elif not statement.is_call:  # a function that is put there is in the key already, if it is reached
        yield Place(path, library, is_keyed=not callable(value), is_rebound=not statement.has_index)
    elif isinstance(holder, _CONTAINERS) and name in _CHANGING:
        yield Place(above, library, is_keyed=True, is_rebound=False)
    elif type(value) is MethodType:
        yield from _changed_by_method(f"{path}.__self__", value.__self__, value.__func__)
    elif type(value) is classmethod:
        yield from _changed_by_method(above, holder, value.__func__)
    elif type(value) is FunctionType and not isinstance(holder, ModuleType | type):
        yield from _changed_by_method(above, holder, value)
    elif type(value) is FunctionType:
        yield from _changed_by_function(value)


def _changed_by_method(path: str, holder: object, method: Any) -> Iterator[Place]:
    if type(method) is not FunctionType or is_generator_class(type(holder)):
        return
    if isinstance(holder, type):
        for name in analyse(method.__code__)[0].assigned:
            yield Place(f"{path}.{name}", method.__module__, is_keyed=False, is_rebound=True)
    else:
        yield Place(path, method.__module__, is_keyed=False, is_rebound=False)


def _changed_by_function(function: FunctionType) -> Iterator[Place]:
    home = str(function.__globals__.get("__name__"))
    for name, symbol in analyse(function.__code__)[0].globals.items():
        is_module = isinstance(function.__globals__.get(name), ModuleType)
        if symbol.stored or (_is_changed_in_place(symbol) and not is_module):
            yield Place(f"{home}.{name}", home, is_keyed=False, is_rebound=symbol.stored)


def _is_changed_in_place(symbol: Symbol) -> bool:
    parts = (*symbol.items.values(), *symbol.attrs.values())
    return any(part.stored for part in parts) or not _CHANGING.isdisjoint(symbol.attrs)


def value_at(path: str) -> Any:
    """What is there now, or MISSING. It imports nothing, and runs none of a library's code."""
    parts = path.split(".")
    loaded = max((end for end in range(1, len(parts) + 1) if ".".join(parts[:end]) in sys.modules), default=0)
    found: Any = sys.modules[".".join(parts[:loaded])] if loaded else MISSING
    for name in parts[loaded:]:
        if found is MISSING:
            break
        found = found.__self__ if name == "__self__" and type(found) is MethodType else _member(found, name)
    return found


def _member(holder: Any, name: str) -> Any:
    if isinstance(holder, type):
        return on_class(holder, name)
    return own_attributes(holder).get(name, on_class(type(holder), name))


def load(path: str) -> Any:
    """The same, once the modules on the way have been imported."""
    parts = path.split(".")
    for end in range(1, len(parts) + 1):
        if value_at(start := ".".join(parts[:end])) is MISSING:
            with suppress(ImportError):
                import_module(start)
        holder = value_at(".".join(parts[: end - 1]))
        if isinstance(holder, ModuleType) and value_at(start) is MISSING:
            getattr(holder, parts[end - 1], None)  # a module may make an attribute on first use
    return value_at(path)
