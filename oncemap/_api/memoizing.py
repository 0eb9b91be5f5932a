"""``memoize``. Decorating a function imports nothing heavy and writes nothing."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Concatenate, Self, Unpack, overload

import oncemap
from oncemap._errors import InputError
from oncemap.engine.options import KeyOptions, MemoOptions
from oncemap.engine.wrapper import Owner, P, Q, R, T, Wrapper
from oncemap.fingerprint import Recipe

if TYPE_CHECKING:
    from oncemap._api.cache import CacheLike
    from oncemap.cache.upkeep.reports import Removal
    from oncemap.engine.memoize import MemoizedCall


_Settings = tuple["CacheLike", Recipe, MemoOptions]


@lru_cache(1)
def _step_maker() -> Callable[[Any, _Settings, tuple[Any, ...], dict[str, Any]], MemoizedCall | None]:
    """The engine is imported at the first call, and only then: even a repeated import slows a tiny call."""
    from oncemap._api.cache import as_cache
    from oncemap.engine.arguments import bound
    from oncemap.engine.memoize import MemoizedCall
    from oncemap.engine.step import is_off

    def make(function: Any, settings: _Settings, args: tuple[Any, ...], kwargs: dict[str, Any]) -> MemoizedCall | None:
        if is_off():
            return None
        place, recipe, options = settings
        cache, call = as_cache(place), recipe.of(function, arguments=bound(function, args, kwargs))
        return MemoizedCall(cache._home, call, options, lambda manifest: oncemap.Dataset(cache, manifest))

    return make


class Memoized(Wrapper[P, R, _Settings]):
    """A function whose results are kept."""

    __slots__ = ()

    def __oncemap_key__(self) -> Recipe:
        return self._settings[1].of(self._function)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        step, call = self._step(args, kwargs), partial(self._function, *args, **kwargs)
        return call() if step is None else step.run(call)

    def clear(self) -> Removal:
        """Remove its stored results, for all arguments and all earlier versions of its code. Pinned ones stay.

        Example:
            >>> removed = oncemap.memoize(sorted).clear().entries
        """
        from oncemap._api.cache import as_cache
        from oncemap.cache.upkeep.collecting import remove_where
        from oncemap.engine.owners import is_call_of

        return remove_where(as_cache(self._settings[0])._survey(changing=True), partial(is_call_of, self._function))

    def _step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> MemoizedCall | None:
        return _step_maker()(self._function, self._settings, args, kwargs)

    if TYPE_CHECKING:  # a method on an instance, a class method, and any other function

        @overload  # type: ignore[no-overload-impl]
        def __get__(self: Callable[Concatenate[Owner, Q], T], obj: Owner, cls: Any = None) -> Memoized[Q, T]: ...
        @overload
        def __get__(self: Callable[Concatenate[Owner, Q], T], obj: object, cls: Owner) -> Memoized[Q, T]: ...
        @overload
        def __get__(self, obj: object, cls: Any = None) -> Self: ...


class AsyncMemoized(Memoized[P, R]):
    """The same, for a coroutine function."""

    __slots__ = ()

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:  # type: ignore[override]
        step, call = self._step(args, kwargs), partial(self._function, *args, **kwargs)
        awaitable: Any = call() if step is None else step.run_async(call)
        return await awaitable


@overload
def memoize(
    function: Callable[P, R],
    /,
    *,
    cache: CacheLike = None,
    pickle: bool = False,
    progress: bool = True,
    **options: Unpack[KeyOptions],
) -> Memoized[P, R]: ...
@overload
def memoize(
    *, cache: CacheLike = None, pickle: bool = False, progress: bool = True, **options: Unpack[KeyOptions]
) -> Callable[[Callable[P, R]], Memoized[P, R]]: ...
def memoize(
    function: Any = None,
    /,
    *,
    cache: CacheLike = None,
    pickle: bool = False,
    progress: bool = True,
    **options: Unpack[KeyOptions],
) -> Any:
    """Keep a function's results, each for as long as its code, arguments and the files that it read are the same.

    Args:
        function: A function or method, plain or async, when this is used without parentheses.
        cache: A Cache, a path or a URL.
        pickle: Pickle a result that has no plain form, such as a fitted model. Loading a pickle can run any code, so
            pass this only with a cache that you trust.
        progress: Whether to say when a call is computed, and why.
        **options: ``ignore``, ``depends_on`` and ``version``, as for ``key``. ``ignore`` may name arguments too.

    Example:
        >>> @oncemap.memoize(ignore="verbose")
        ... def total(limit, verbose=False):
        ...     return sum(range(limit))
    """
    for name, value in (("pickle", pickle), ("progress", progress)):
        if not isinstance(value, bool):
            raise InputError(f"{name} is {value!r}, but must be True or False.")
    if unknown := sorted(options.keys() - KeyOptions.__annotations__.keys()):
        known = ", ".join(["cache", "pickle", "progress", *KeyOptions.__annotations__])
        raise TypeError(f"memoize has no option {unknown[0]!r}. The options are: {known}.")
    return decorate(function, (cache, Recipe(None, None, **options), MemoOptions(pickle, progress)))


def decorate(function: Any, settings: _Settings) -> Any:
    """The memoized function, or without one, a decorator."""

    def attach(function: Any) -> Any:
        plain = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        bodies = (plain, type(plain).__call__)
        if any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies):
            raise InputError(
                f"cannot memoize {getattr(plain, '__name__', plain)}: it is a generator function."
                " Return a list, or use oncemap.snapshot, which keeps what a generator yields."
            )
        return (AsyncMemoized if any(map(inspect.iscoroutinefunction, bodies)) else Memoized)(function, settings)

    return attach if function is None else attach(function)
