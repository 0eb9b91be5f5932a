"""The digests of files that have been read, each good for as long as its file has the same stamp.

The process keeps them by folder. Within ``kept_by``, a cache keeps them too, as one record for each folder, so that
many small files cost one read. Losing one only means that a file is read again.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Protocol

from xxhash import xxh3_64_hexdigest

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap.inputs.names import is_url

_MOST_FILES = 1_000_000  # in a folder's record, since some folders see ever new names
# A record is written again only once the files newly read outweigh it, which keeps the cost in proportion.
_OPEN_BYTES, _RECORD_BYTES, _ENTRY_BYTES = 4096, 2**18, 100


class Records(Protocol):
    """Where a cache keeps stamps."""

    @property
    def url(self) -> str: ...
    def read(self, digest: str, /) -> dict[str, Any] | None: ...
    def write(self, digest: str, record: dict[str, Any], /) -> None: ...


class _Folder:
    def __init__(self) -> None:
        self.files: dict[str, list[str]] = {}  # by a digest of the name: the stamp, and then what is known
        self.bytes_read = 0
        self.saved_at: dict[str, int] = {}  # for each cache that was asked: ``bytes_read`` when it was last written


_folders: dict[str, _Folder] = {}


class Keeper:
    """One step's use of one cache's stamps."""

    def __init__(self, find_records: Callable[[], Records | None]) -> None:
        self._find_records = find_records
        self._records: Records | None = None
        self._used: dict[str, tuple[str, _Folder]] = {}  # by a folder's spelling: its record's name, and itself

    @property
    def names(self) -> list[str]:
        """The records that were used. An entry lists them, so that they last as long as it does."""
        return sorted({name for name, _ in list(self._used.values())})

    def folder(self, spelling: str) -> _Folder:
        if spelling not in self._used:
            name = digest_of("folder", spelling if is_url(spelling) else os.path.abspath(spelling))
            folder = _folders.setdefault(name, _Folder())
            self._records = self._records or self._find_records()
            if self._records and self._records.url not in folder.saved_at:
                folder.saved_at[self._records.url] = 0
                folder.files = _stored(self._records, name) | folder.files
            self._used[spelling] = name, folder
        return self._used[spelling][1]

    def save(self) -> None:
        if (records := self._records) is None:
            return
        for name, folder in list(self._used.values()):
            newly_read = folder.bytes_read - folder.saved_at[records.url]
            if newly_read > _RECORD_BYTES + _ENTRY_BYTES * len(folder.files):
                folder.saved_at[records.url] = folder.bytes_read
                files = _stored(records, name) | folder.files  # another process may have added some
                with suppress(CacheError):
                    records.write(name, {"files": dict(list(files.items())[-_MOST_FILES:])})


def _stored(records: Records, name: str) -> dict[str, list[str]]:
    with suppress(CacheError):
        return dict((records.read(name) or {}).get("files", {}))
    return {}


_IN_MEMORY = Keeper(lambda: None)
keeper: ContextVar[Keeper] = ContextVar("oncemap_stamps")


class kept_by:
    def __init__(self, chosen: Keeper) -> None:
        self._chosen = chosen

    def __enter__(self) -> None:
        self._token = keeper.set(self._chosen)

    def __exit__(self, *error: object) -> None:
        keeper.reset(self._token)


def _locate(path: str, seed: int) -> tuple[_Folder, str]:
    above, slash, name = path.replace(os.sep, "/").rpartition("/")
    return keeper.get(_IN_MEMORY).folder(above + slash), xxh3_64_hexdigest(os.fsencode(name), seed)


def recall(path: str, seed: int, stamp: str) -> list[str] | None:
    """What was remembered of a file when it had this stamp."""
    folder, name = _locate(path, seed)
    entry = folder.files.get(name)
    return entry[1:] if entry and entry[0] == stamp else None


def remember(path: str, seed: int, stamp: str, known: list[str], size: int) -> None:
    folder, name = _locate(path, seed)
    folder.files[name] = [stamp, *known]
    folder.bytes_read += _OPEN_BYTES + size
