"""A temporary folder for what a process makes while the cache is off or read-only."""

import atexit
import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from oncemap._errors import CacheError
from oncemap._escapes import escaped
from oncemap.cache.store.files import Fault, Files, Info, LocalFiles, failing
from oncemap.cache.store.objects import open_tables


@cache
def scratch(url: str) -> "Scratch":
    """This process's stand-in for the cache at a URL. It is made at the first write and removed at exit."""
    import tempfile

    with failing("find", "a temporary folder"):
        files = Scratch(os.path.join(tempfile.gettempdir(), f"oncemap-{os.urandom(12).hex()}"))
    atexit.register(_remove, files.folder, os.getpid())
    return files


def _remove(folder: str, owner: int) -> None:
    import shutil

    if os.getpid() == owner:
        open_tables.close_beneath(folder)
        shutil.rmtree(folder, ignore_errors=True)


class Scratch(LocalFiles):
    def make_folder(self) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)


class Overlay:
    """Reads fall through to a base that is never changed. A file deleted from it is hidden behind a note."""

    def __init__(self, base: Files, *, asked_for: bool = True) -> None:
        self.base, self.top, self._asked_for = base, scratch(base.url), asked_for
        self._local = base if base.remote else self.top  # a remote cache's folder is the local tier
        self.url, self.folder, self.remote = f"{base.url} (read-only)", self._local.folder, base.remote

    def make_folder(self) -> None:
        self._local.make_folder()

    def _holder(self, name: str) -> Files:
        mine = self.top.size(name) is not None or self.top.size(f"gone/{name}") is not None
        return self.top if mine else self.base

    def read(self, name: str) -> bytes | None:
        return self._holder(name).read(name)

    def write(self, name: str, parts: Iterable[Any]) -> None:
        if name.startswith("calls/") and not self._asked_for:
            warnings.warn(
                f"the cache at {escaped(self.base.url)} cannot be written, so new results last only until this process"
                " ends. Get write access, choose another cache, or set ONCEMAP_MODE=readonly if that is intended.",
                stacklevel=1,
            )
        self.top.write(name, parts)

    def size(self, name: str) -> int | None:
        return self._holder(name).size(name)

    def has(self, sizes: Mapping[str, int]) -> bool:
        mine = {name: size for name, size in sizes.items() if self._holder(name) is self.top}
        return self.top.has(mine) and self.base.has({name: sizes[name] for name in sizes.keys() - mine.keys()})

    def path(self, name: str) -> str:
        return self._holder(name).path(name)

    def names(self, folder: str) -> list[str]:
        return [info.name for info in self.list(folder)]

    def list(self, folder: str) -> list[Info]:
        gone = {info.name for info in self.top.list(f"gone/{folder}")}
        below = [info for info in self.base.list(folder) if info.name not in gone]
        return list({info.name: info for info in (*below, *self.top.list(folder))}.values())

    def touch(self, name: str) -> None:
        self.top.touch(name)

    def delete(self, name: str) -> None:
        self.top.write(f"gone/{name}", [])
        self.top.delete(name)

    def reject(self, name: str, fault: Fault) -> None:
        self.base.reject(name, "copy")
        if fault == "damaged" or (fault == "missing" and self.remote):
            with suppress(CacheError):
                self.delete(name)
