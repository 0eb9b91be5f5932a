"""``map`` and ``transform``. Decorating a function imports nothing heavy."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack, overload

from oncemap.cache.options import MapOptions, Options
from oncemap.cache.wrapper import Configured, P, R, configuration

if TYPE_CHECKING:
    from oncemap.cache.cache import CacheLike


def map(data: Any, fn: Callable[..., Any], *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Any:
    """Map a function over anything tabular, and return the same kind of thing. Paths give a Dataset."""
    from oncemap._api.reading import dataset, read
    from oncemap.adapters.extras import library_of
    from oncemap.cache.cache import as_cache
    from oncemap.cache.dataset import Dataset

    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return read(paths, cache=cache).map(fn, **options)
    if isinstance(data, Dataset):
        return dataset(data, cache=cache).map(fn, **options)
    if "datasets" in library_of(data):
        from oncemap.adapters.hf import map_hf

        return map_hf(data, fn, as_cache(cache), options)
    from oncemap.adapters import memory

    source = dataset(memory.mapped_part(data), cache=cache)
    return memory.like(data, source, source.map(fn, **options))


class Transform(Configured[P, R]):
    """A function with map options attached. Calling it calls the plain function."""

    __slots__ = ()

    def map(self, data: Any, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Any:
        return map(data, self, cache=cache, **options)


@overload
def transform(function: Callable[P, R], /, **options: Unpack[MapOptions]) -> Transform[P, R]: ...
@overload
def transform(**options: Unpack[MapOptions]) -> Callable[[Callable[P, R]], Transform[P, R]]: ...
def transform(function: Any = None, /, **options: Unpack[MapOptions]) -> Any:
    """Attach map options to a function or method. Options given to ``map`` override them."""
    Options().updated(options)

    def attach(function: Callable[P, R]) -> Transform[P, R]:
        plain, attached = configuration(function)
        return Transform(plain, attached.updated(options))

    return attach if function is None else attach(function)
