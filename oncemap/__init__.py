"""A content-addressed cache for data transforms: never stale, nothing computed twice.

The names in ``__all__`` are the public API. Every module beneath this one is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from oncemap import _released
from oncemap._errors import CacheError, InputError, OncemapError, TransformError, UnhashableError

if _TYPE_CHECKING:
    from oncemap._api.cache import Cache
    from oncemap._api.dataset import Dataset
    from oncemap._api.keys import key
    from oncemap._api.mapping import filter, last_run, map, transform
    from oncemap._api.memoizing import memoize
    from oncemap._api.patching import patch_datasets
    from oncemap._api.reading import dataset, load, read
    from oncemap._api.snapshots import Snapshot, snapshot
    from oncemap._api.stream import Stream, stream
    from oncemap.engine.options import Workers
    from oncemap.engine.report import Run
    from oncemap.fingerprint import Key, register_reducer

__version__ = "0.2.0"
__all__ = ["Cache", "Dataset", "Key", "Run", "Snapshot", "Stream", "Workers"]
__all__ += ["dataset", "key", "load", "map", "memoize", "read", "register_reducer", "snapshot", "stream", "transform"]
__all__ += ["filter", "last_run", "patch_datasets"]
__all__ += ["CacheError", "InputError", "OncemapError", "TransformError", "UnhashableError"]

# Names load on first use, so that `import oncemap` costs nothing.
_HOMES = {
    "_api.cache": ("Cache",),
    "_api.dataset": ("Dataset",),
    "_api.keys": ("key",),
    "_api.mapping": ("filter", "last_run", "map", "transform"),
    "_api.memoizing": ("memoize",),
    "_api.patching": ("patch_datasets",),
    "_api.reading": ("dataset", "load", "read"),
    "_api.snapshots": ("Snapshot", "snapshot"),
    "_api.stream": ("Stream", "stream"),
    "engine.options": ("Workers",),
    "engine.report": ("Run",),
    "fingerprint": ("Key", "register_reducer"),
}
_released.provide_old_modules()


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(_import_module(f"oncemap.{home}"), name)
            return value
    raise AttributeError(f"module 'oncemap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
