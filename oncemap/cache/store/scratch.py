"""A temporary folder for what a process makes while the cache is off or read-only."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterable
from functools import cache
from typing import Any

from oncemap.cache.store.files import Files, Info, LocalFiles


@cache
def scratch(url: str) -> LocalFiles:
    """This process's stand-in for the cache at a URL. It is made at the first write and removed at exit."""
    folder, owner = os.path.join(tempfile.gettempdir(), f"oncemap-{os.urandom(12).hex()}"), os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    return _Private(folder)


class _Private(LocalFiles):
    def write(self, name: str, parts: Iterable[Any]) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        super().write(name, parts)


class Overlay:
    """Reads fall through to a base that is never changed."""

    def __init__(self, base: Files) -> None:
        self.base, self.top = base, scratch(base.url)
        self.url, self.folder = f"{base.url} (read-only)", self.top.folder
        self.write, self.touch, self.delete = self.top.write, self.top.touch, self.top.delete

    def _holder(self, name: str) -> Files:
        return self.base if self.top.size(name) is None else self.top

    def read(self, name: str) -> bytes | None:
        return self._holder(name).read(name)

    def size(self, name: str) -> int | None:
        return self._holder(name).size(name)

    def path(self, name: str) -> str:
        return self._holder(name).path(name)

    def list(self, folder: str) -> list[Info]:
        return list({info.name: info for files in (self.base, self.top) for info in files.list(folder)}.values())
