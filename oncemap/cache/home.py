"""Where a cache is and how it is kept, and opening its store."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from oncemap._errors import CacheError
from oncemap.cache.store import holds, root
from oncemap.cache.store.files import TRIM_TO, LocalFiles
from oncemap.cache.store.scratch import Overlay, scratch
from oncemap.cache.store.store import Store
from oncemap.inputs.local import stat_stamp
from oncemap.inputs.names import is_url

if TYPE_CHECKING:
    from oncemap.cache.store.remote import RemoteFiles

Access = Literal["write", "read", "none"]  # without the first, what is stored goes to a temporary folder
_BY_EFFECTIVE_IDS = os.access in os.supports_effective_ids
# A marker is read again only when its stamp changes. A remote one costs a request, and is read once in a process.
_marked: set[tuple[str, tuple[int, ...] | None]] = set()


class Home(NamedTuple):
    place: str
    compression: str | None
    max_size: int | None
    storage_options: Mapping[str, Any]
    local: str | None
    local_max_size: int | None

    def files(self) -> "LocalFiles | RemoteFiles":
        if not is_url(self.place):
            return _local_files(self.place)
        from oncemap.cache.store.remote import RemoteFiles

        return RemoteFiles(self.place, self.storage_options, self.local, self.local_max_size)

    def open(self, access: Access) -> Store:
        """The store, with at most the access that its permissions allow."""
        if access == "none":
            return Store(scratch("off"), self.compression)
        files = self.files()
        stamp = None if files.remote else _stamp_of(files.path(root.MARKER))
        marked = (files.url, stamp) in _marked or root.is_marked(files)
        if marked and (stamp or files.remote):
            _marked.add((files.url, stamp))
        if access == "read" or (not files.remote and _is_read_only(files.folder)):
            return Store(Overlay(files, asked_for=access == "read"), self.compression)
        return Store(files, self.compression, unmarked=not marked)

    def trim(self) -> None:
        """Keep within ``max_size``, after something new is stored. A result is not lost because this failed."""
        files = self.files()
        if _is_read_only(files.folder):
            return
        holds.clear_dead(files.folder)
        if self.max_size is None or files.ledger.within(self.max_size):
            return
        from oncemap.cache.upkeep.collecting import collect
        from oncemap.cache.upkeep.survey import Survey

        with suppress(CacheError):
            files.ledger.restart()
            size = (survey := Survey(files)).size
            if size > self.max_size:
                size -= collect(survey, int(self.max_size * TRIM_TO), None, dry_run=False).size
            files.ledger.counted(size)


@lru_cache(16)
def _local_files(place: str) -> LocalFiles:
    return LocalFiles(os.path.join(place, root.FOLDER))


def _stamp_of(path: str) -> tuple[int, ...] | None:
    try:
        return stat_stamp(os.stat(path))
    except OSError:
        return None


def _is_read_only(folder: str) -> bool:
    return not os.access(folder, os.W_OK, effective_ids=_BY_EFFECTIVE_IDS) and os.path.isdir(folder)
