"""An ``lru_cache`` may have been filled before any watch. Nobody saw what was read then, so its entries count."""

import gc
from functools import _lru_cache_wrapper
from typing import Any
from weakref import WeakKeyDictionary

from oncemap.fingerprint import frozen
from oncemap.inputs.input import Input
from oncemap.inputs.watch import loaders

_MOST_ENTRIES = 1000  # a fuller cache holds small computations, rather than what was loaded
_filled_under_watch: WeakKeyDictionary[object, set[int]] = WeakKeyDictionary()  # the hashes of the entries' arguments


def name_of(cache: Any) -> str:
    return str(getattr(cache, "__qualname__", "a function"))


def _entries(cache: Any) -> dict[Any, Any]:
    """The cache shows them to the garbage collector alone. A bounded one lists each result after its arguments."""
    if type(cache) is not _lru_cache_wrapper or not 0 < cache.cache_info().currsize <= _MOST_ENTRIES:
        return {}
    held = gc.get_referents(cache)
    table = next(part for part in reversed(held) if type(part) is dict and part is not vars(cache))
    if cache.cache_info().maxsize is None:
        return dict(table)
    link_class = type(next(iter(table.values())))
    listed = [part for part in held if part is not link_class and part is not type(cache)][: 2 * len(table)]
    return dict(zip(listed[::2], listed[1::2], strict=True))


def digests(cache: Any) -> set[str]:
    return {_digest(*entry) for entry in _entries(cache).items()}


def _digest(arguments: Any, result: Any) -> str:
    return str(frozen([list(arguments) if isinstance(arguments, list) else arguments, result]))


class Filling:
    """One watched step's use of a cache."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache
        if type(cache) is _lru_cache_wrapper and not cache.cache_info().currsize:
            loaders.forget(cache)
            _filled_under_watch.pop(cache, None)
        watched = _filled_under_watch.get(cache, ())
        self._unwatched = {arguments: it for arguments, it in _entries(cache).items() if hash(arguments) not in watched}

    def inputs(self) -> list[Input]:
        return [Input("cached", name_of(self._cache), _digest(*entry)) for entry in self._unwatched.items()]

    def finish(self) -> None:
        entries = _entries(self._cache)
        _filled_under_watch[self._cache] = {
            hash(arguments) for arguments in entries if arguments not in self._unwatched
        }
