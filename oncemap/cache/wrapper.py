"""What the decorators return: an object that stands in for a function or method."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, Self, TypeVar

from oncemap._errors import InputError
from oncemap.cache.options import Options
from oncemap.fingerprint import Recipe

P = ParamSpec("P")
R = TypeVar("R")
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

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self._function), "__get__", None)
        bound = bind(self._function, instance, owner) if bind else self._function
        return self if bound is self._function else type(self)(bound, self._settings)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        if inspect.isfunction(self._function):
            make_findable(self._function)
        return type(self), (self._function, self._settings)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} of {self._function!r}>"


def make_findable(function: FunctionType) -> None:
    """Pickles find a function by its name. If a Wrapper has taken that name, give it the one that still leads to it."""
    found: object = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    if isinstance(found, Wrapper) and found._function is function:
        function.__qualname__ += ".__wrapped__"


class Configured(Wrapper[P, R, Options]):
    """A function with map options."""

    __slots__ = ()

    def __oncemap_key__(self) -> Recipe:
        return recipe(self._function, self._settings)


def recipe(function: Callable[..., Any], options: Options) -> Recipe:
    return Recipe(function, options.keyed(), options.ignore, options.depends_on, options.version)


def configuration(function: Callable[..., Any]) -> tuple[Callable[..., Any], Options]:
    """The function to call, and the options attached to it or to one that it wraps."""
    if isinstance(function, Configured):
        return function._function, function._settings
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    inner = inspect.unwrap(inner, stop=lambda wrapped: isinstance(wrapped, Configured))
    return function, inner._settings if isinstance(inner, Configured) else Options()
