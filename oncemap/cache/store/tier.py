"""Local copies of remote objects and segments. Their names give their content, so all remote caches share one."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from oncemap._errors import CacheError
from oncemap.cache.store import holds, root
from oncemap.cache.store.files import LocalFiles
from oncemap.cache.store.objects import open_tables

_TRIM_TO = 0.9  # so that a full tier is not listed at every download
_MARK_SECONDS = 600.0  # a marked file is checked again by all who read it, so marks are rare
_ABANDONED_SECONDS = 3600.0


class Tier:
    def __init__(self, folder: str | None, max_size: int | None) -> None:
        folder = folder or os.environ.get("ONCEMAP_LOCAL_CACHE") or os.path.join(root.user_folder(), "remote")
        self.files = LocalFiles(os.path.join(os.path.abspath(os.path.expanduser(folder)), f"copies-{root.FOLDER}"))
        self._max_size = max_size

    def has(self, name: str) -> bool:
        """Whether there is a copy, which is then marked as used."""
        try:
            idle = time.time() - os.stat(self.files.path(name)).st_mtime
        except OSError:
            return False
        if idle > _MARK_SECONDS:
            self.files.touch(name)
        return True

    def add(self, name: str, parts: Iterable[Any]) -> None:
        self.files.write(name, parts)
        with suppress(CacheError, OSError):
            for tag, text in root.TAGS.items():
                if self.files.size(tag) is None:
                    self.files.write(tag, [text])
            if self._max_size is not None and not self.files.ledger.within(self._max_size):
                self._trim(self._max_size, name)

    def drop(self, name: str) -> None:
        open_tables.close(self.files.path(name))
        with suppress(CacheError):
            self.files.delete(name)

    def _trim(self, bound: int, newest: str) -> None:
        """Least recently used first. A copy can be fetched again, so only those lent out by path are spared."""
        self.files.ledger.restart()
        holds.clear_dead(self.files.folder)
        for info in self.files.list("tmp"):
            if time.time() - info.modified > _ABANDONED_SECONDS:
                self.drop(f"tmp/{info.name}")
        copies = sorted(self.files.walk("objects/") + self.files.walk("calls/"), key=lambda info: info.modified)
        total = sum(info.size for info in copies)
        if total > bound:
            with holds.sweeping(self.files.folder) as held:
                for name, size, _ in copies:
                    if total > bound * _TRIM_TO and name != newest and name.rpartition("/")[2] not in held:
                        self.drop(name)
                        total -= size
        self.files.ledger.counted(total)
