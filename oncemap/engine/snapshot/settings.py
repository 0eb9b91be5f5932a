"""How a snapshot is stored and read back. None of this is in its key."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from oncemap._errors import InputError
from oncemap.cache.home import Home

# Arrow files have two codecs. TensorFlow's names stand for the nearest: the small one and the quick one.
_CODECS = {"zstd": "zstd", "lz4": "lz4", "gzip": "zstd", "snappy": "lz4", "none": None}


class Settings(NamedTuple):
    home: Home
    shard_func: Callable[..., Any] | None
    reader_func: Callable[[Any], Iterable[Any]] | None

    @classmethod
    def checked(cls, home: Home, shard_func: Any, reader_func: Any, compression: str | None) -> "Settings":
        if (codec := str(compression).lower()) not in (*_CODECS, "auto"):
            raise InputError(f"compression is {compression!r}, but must be one of: auto, {', '.join(_CODECS)}.")
        for name, function in (("shard_func", shard_func), ("reader_func", reader_func)):
            if function is not None and not callable(function):
                raise InputError(f"{name} is {function!r}, but must be a function.")
        return cls(home._replace(compression=_CODECS.get(codec, home.compression)), shard_func, reader_func)
