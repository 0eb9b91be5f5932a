"""A content-addressed cache for data transforms: never stale, nothing computed twice.

The names in ``__all__`` are the public API. Every module beneath this one is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from oncemap._errors import CacheError, InputError, OncemapError, TransformError, UnhashableError

if _TYPE_CHECKING:
    from oncemap._api.mapping import map, transform
    from oncemap._api.memoizing import memoize
    from oncemap._api.reading import dataset, load, read
    from oncemap._api.snapshots import snapshot
    from oncemap.cache.cache import Cache
    from oncemap.cache.dataset import Dataset
    from oncemap.cache.options import Workers
    from oncemap.cache.run import Run
    from oncemap.fingerprint import Key, key, register_reducer

__version__ = "0.1.0"
__all__ = [
    "Cache",
    "CacheError",
    "Dataset",
    "InputError",
    "Key",
    "OncemapError",
    "Run",
    "TransformError",
    "UnhashableError",
    "Workers",
    "dataset",
    "key",
    "load",
    "map",
    "memoize",
    "read",
    "register_reducer",
    "snapshot",
    "transform",
]

# Names load on first use, so that `import oncemap` costs nothing.
_HOMES = {
    "_api.mapping": ("map", "transform"),
    "_api.memoizing": ("memoize",),
    "_api.reading": ("dataset", "load", "read"),
    "_api.snapshots": ("snapshot",),
    "cache.cache": ("Cache",),
    "cache.dataset": ("Dataset",),
    "cache.options": ("Workers",),
    "cache.run": ("Run",),
    "fingerprint": ("Key", "key", "register_reducer"),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(_import_module(f"oncemap.{home}"), name)
            return value
    raise AttributeError(f"module 'oncemap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
