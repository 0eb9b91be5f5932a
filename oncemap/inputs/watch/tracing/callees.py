"""Whose code a callable is, and whether it is native, found without running any of the user's."""

import builtins
import ctypes
import functools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from oncemap.inputs.watch.origins import Role, role_of


class Callee(NamedTuple):
    role: Role
    is_native: bool
    module: str
    name: str


def describe(callee: Any) -> Callee:
    kind = type(callee)
    if kind is FunctionType:
        names = callee.__globals__
        return Callee(role_of(names), False, str(names.get("__name__")), callee.__name__)
    if kind is MethodType or kind.__name__ == "instancemethod":
        return describe(callee.__func__)
    if kind is functools.partial or kind is functools._lru_cache_wrapper:
        return describe(callee.func if kind is functools.partial else callee.__wrapped__)
    if issubclass(kind, type):
        return _of_class(callee)
    if issubclass(kind, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return Callee("library", True, "", "")
    if type(call := _member(kind, "__call__")) is FunctionType:
        return describe(call)
    owner = getattr(callee, "__objclass__", None) or (callee.__self__ if kind is BuiltinFunctionType else None)
    name = str(getattr(callee, "__name__", ""))
    if owner is None or isinstance(owner, ModuleType) or type(owner).__name__.startswith(("PyCapsule", "pybind11")):
        return _native(getattr(callee, "__module__", None) or getattr(owner, "__name__", None), name)
    return _native(_module_of(owner if issubclass(type(owner), type) else type(owner)), name)


def _of_class(cls: type) -> Callee:
    for name in ("__init__", "__new__"):
        member = _member(cls, name)
        function = member.__func__ if type(member) is staticmethod else member
        if type(function) is FunctionType:
            return describe(function)._replace(name=cls.__name__)
    found = _native(_module_of(cls), cls.__name__)
    return found._replace(is_native=False) if found.role == "user" else found


def _member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def _module_of(cls: type) -> str:
    """An extension's class claims to be built in unless its maker says otherwise."""
    is_heap_type = cls.__flags__ & 1 << 9
    is_misplaced = cls.__module__ == "builtins" and is_heap_type and vars(builtins).get(cls.__name__) is not cls
    return "" if is_misplaced else str(cls.__module__)


def _native(module: object, name: str) -> Callee:
    home = sys.modules.get(module) if isinstance(module, str) else None
    role = role_of(vars(home)) if isinstance(home, ModuleType) else "library"
    return Callee(role, True, str(module or ""), name)
