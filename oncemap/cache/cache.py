"""Which cache to use, and how."""

import os
from typing import Any

from oncemap._errors import InputError
from oncemap.cache.store.files import Files, LocalFiles
from oncemap.cache.store.scratch import Overlay, scratch
from oncemap.cache.store.store import Store

_MODES = ("on", "off", "readonly", "refresh", "verify")


def mode() -> str:
    value = os.environ.get("ONCEMAP_MODE", "").strip().lower() or "on"
    if value not in _MODES:
        raise InputError(f"ONCEMAP_MODE is {value!r}. Set it to one of: {', '.join(_MODES)}.")
    return value


class Cache:
    """A folder or URL that holds results. Making one writes nothing."""

    __module__ = "oncemap"

    def __init__(self, url: str | os.PathLike[str] | None = None, *, compression: str | None = None) -> None:
        if url is None and not (url := os.environ.get("ONCEMAP_CACHE")):
            import platformdirs

            url = platformdirs.user_cache_dir("oncemap")
        self.url, self.compression = os.path.abspath(os.path.expanduser(url)), compression

    def _open(self) -> Store:
        """The store, as the mode allows it to be used now."""
        files: Files = LocalFiles(os.path.join(self.url, "v1"))
        if mode() == "off":
            files = scratch("off")
        elif mode() == "readonly":
            files = Overlay(files)
        return Store(files, self.compression)

    def _written(self) -> None:
        """Called after something new is stored."""

    def __oncemap_key__(self) -> Any:
        return None  # where results are kept cannot change them


CacheLike = Cache | str | os.PathLike[str] | None


def as_cache(cache: CacheLike) -> Cache:
    return cache if isinstance(cache, Cache) else Cache(cache)
