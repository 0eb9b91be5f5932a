"""What the decorators return: an object that stands in for a function or method."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, Self, TypeVar

from oncemap._errors import InputError
from oncemap._escapes import escaped
from oncemap.engine.options import DEFAULTS, MapOptions, keyed
from oncemap.fingerprint import Recipe

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
T = TypeVar("T")
Owner = TypeVar("Owner")
Settings = TypeVar("Settings")


class Wrapper(Generic[P, R, Settings]):
    """A function with settings. It binds like a method and pickles like the function."""

    # Slots, so that a decorator applied on top does not copy them along with __dict__.
    __slots__ = ("__dict__", "__weakref__", "_function", "_settings")
    __name__: str

    def __init__(self, function: Callable[P, R], settings: Settings) -> None:
        if not callable(function) and not isinstance(function, classmethod):
            raise InputError(f"expected a function, not {type(function).__name__}. Options are given by keyword.")
        self._function, self._settings = function, settings
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __get__(self, obj: Any, cls: Any = None) -> Any:
        bind = getattr(type(self._function), "__get__", None)
        bound = bind(self._function, obj, cls) if bind else self._function
        return self if bound is self._function else type(self)(bound, self._settings)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        if inspect.isfunction(self._function):
            make_findable(self._function)
        return type(self), (self._function, self._settings)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} of {escaped(repr(self._function))}>"


def make_findable(function: FunctionType) -> None:
    """Pickles find a function by its name. If a Wrapper has taken that name, give it the one that still leads to it."""
    found: object = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    if isinstance(found, Wrapper) and found._function is function:
        function.__qualname__ += ".__wrapped__"


class Configured(Wrapper[P, R, MapOptions]):
    """A function with map options."""

    __slots__ = ()

    def __oncemap_key__(self) -> Recipe:
        return recipe(self._function, self._settings)


def recipe(function: Callable[..., Any], options: MapOptions) -> Recipe:
    return Recipe(function, keyed(options), options["ignore"], options["depends_on"], options["version"])


def configuration(function: Callable[..., Any], taker: str = "transform") -> tuple[Callable[..., Any], MapOptions]:
    """The function to call, and the options attached to it or to one that it wraps."""
    if isinstance(function, Configured):
        return function._function, function._settings
    if not callable(function) and not isinstance(function, classmethod):
        raise InputError(f"{taker} takes a function, not {type(function).__name__}. Options are given by keyword.")
    inner = inspect.unwrap(_without_partials(function), stop=lambda wrapped: isinstance(wrapped, Configured))
    return function, inner._settings if isinstance(inner, Configured) else DEFAULTS


def _without_partials(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def is_async(function: Callable[..., Any]) -> bool:
    function = _without_partials(function)
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function), type(function).__call__)))


def name_of(function: Any) -> str:
    function = _without_partials(function)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if name.endswith("<lambda>") and (code := getattr(function, "__code__", None)):
        return f"lambda@{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    return name.removesuffix(".__wrapped__").rpartition("<locals>.")[2]
