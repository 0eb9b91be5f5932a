"""``memoize``. Decorating a function imports nothing heavy and writes nothing."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, overload

from oncemap._errors import InputError
from oncemap.cache.options import Names, Paths
from oncemap.cache.wrapper import P, R, Wrapper
from oncemap.fingerprint import Recipe

if TYPE_CHECKING:
    from oncemap.cache.cache import CacheLike


class Settings(NamedTuple):
    cache: CacheLike
    ignore: tuple[str, ...]
    depends_on: tuple[str, ...]
    version: object


class Memoized(Wrapper[P, R, Settings]):
    """A function whose results are kept."""

    __slots__ = ()

    def __oncemap_key__(self) -> Recipe:
        return Recipe(self._function, None, self._settings.ignore, self._settings.depends_on, self._settings.version)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        from oncemap.adapters.memo.step import call

        result: R = call(self.__oncemap_key__(), self._settings.cache, args, kwargs)
        return result


class AsyncMemoized(Memoized[P, R]):
    """The same, for a coroutine function."""

    __slots__ = ()

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:  # type: ignore[override]
        from oncemap.adapters.memo.step import call_async

        return await call_async(self.__oncemap_key__(), self._settings.cache, args, kwargs)


class Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Memoized[P, R]: ...


@overload
def memoize(
    function: Callable[P, R],
    /,
    *,
    cache: CacheLike = None,
    ignore: Names = (),
    depends_on: Paths = (),
    version: object = None,
) -> Memoized[P, R]: ...
@overload
def memoize(
    *, cache: CacheLike = None, ignore: Names = (), depends_on: Paths = (), version: object = None
) -> Decorator: ...
def memoize(
    function: Any = None,
    /,
    *,
    cache: CacheLike = None,
    ignore: Names = (),
    depends_on: Paths = (),
    version: object = None,
) -> Any:
    """Keep a function's results, each for as long as its code, arguments and the files that it read are the same."""
    checked = Recipe(None, None, ignore, depends_on)
    settings = Settings(cache, checked.ignore, checked.depends_on, version)

    def attach(function: Any) -> Any:
        plain = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        bodies = (plain, type(plain).__call__)
        if any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies):
            raise InputError(
                f"cannot memoize {getattr(plain, '__name__', plain)}: it is a generator function."
                " Return a list, or use oncemap.snapshot, which keeps what a generator yields."
            )
        awaited = isinstance(plain, AsyncMemoized) or any(map(inspect.iscoroutinefunction, bodies))
        return (AsyncMemoized if awaited else Memoized)(function, settings)

    return attach if function is None else attach(function)
