"""How a snapshot is stored and read back. None of this is in its key."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from oncemap._errors import InputError
from oncemap.cache.cache import Cache
from oncemap.cache.store.store import Store

# Arrow files have two codecs. TensorFlow's names stand for the nearest: the small one and the quick one.
_CODECS = {"zstd": "zstd", "lz4": "lz4", "gzip": "zstd", "snappy": "lz4", "none": None}


class Settings(NamedTuple):
    cache: Cache
    shard_func: Callable[..., Any] | None
    reader_func: Callable[[Any], Iterable[Any]] | None
    compression: str | None

    def check(self) -> Self:
        if str(self.compression).lower() not in (*_CODECS, "auto"):
            raise InputError(f"compression is {self.compression!r}, but must be one of: auto, {', '.join(_CODECS)}.")
        for name, function in (("shard_func", self.shard_func), ("reader_func", self.reader_func)):
            if function is not None and not callable(function):
                raise InputError(f"{name} is {function!r}, but must be a function.")
        return self

    def open(self) -> Store:
        store = copy.copy(self.cache._open())
        store.compression = _CODECS.get(str(self.compression).lower(), store.compression)
        return store
