"""Which cache to use, and how."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from oncemap._errors import CacheError, InputError
from oncemap.cache.store import holds, root
from oncemap.cache.store.files import LocalFiles
from oncemap.cache.store.store import Store
from oncemap.inputs.names import as_name, is_url, public

if TYPE_CHECKING:
    from oncemap.cache.dataset import Dataset
    from oncemap.cache.store.remote import RemoteFiles
    from oncemap.cache.upkeep.reports import Damage, Entry, Removal, Stats
    from oncemap.cache.upkeep.survey import Survey
    from oncemap.cache.upkeep.units import Age, Size

_MODES = ("on", "off", "readonly", "refresh", "verify")
_TRIM_TO = 0.9  # so that a full cache is not listed after every write
_marked_urls: set[str] = set()  # a remote marker costs a request, so it is asked for once in a process


def mode() -> str:
    value = os.environ.get("ONCEMAP_MODE", "").strip().lower() or "on"
    if value not in _MODES:
        raise InputError(f"ONCEMAP_MODE is {value!r}. Set it to one of: {', '.join(_MODES)}.")
    return value


class Cache:
    """A folder or fsspec URL that holds results. Making one writes nothing.

    ``compression`` is "lz4" or "zstd". ``max_size`` bounds the cache, least recently used first. For a URL,
    ``storage_options`` go to fsspec, and ``local`` is the folder for at most ``local_max_size`` of local copies.
    """

    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        *,
        compression: str | None = None,
        max_size: Size | None = None,
        storage_options: Mapping[str, Any] | None = None,
        local: str | os.PathLike[str] | None = None,
        local_max_size: Size | None = 20 * 10**9,
    ) -> None:
        self.chosen_by = "argument"
        if url is None:
            self.chosen_by = "$ONCEMAP_CACHE" if os.environ.get("ONCEMAP_CACHE") else "default"
            url = os.environ.get("ONCEMAP_CACHE") or root.user_folder()
        self._place = _located(url, "the cache" if self.chosen_by == "argument" else self.chosen_by)
        self._remote = is_url(self._place)
        self.url = public(self._place) if self._remote else self._place
        if compression not in (None, "lz4", "zstd"):
            raise InputError(f'compression is {compression!r}. It can be "lz4", "zstd" or None.')
        self.compression = compression
        self.max_size = _bytes(max_size, "max_size")
        if max_size is None:
            self.max_size = _bytes(os.environ.get("ONCEMAP_MAX_SIZE", "").strip() or None, "$ONCEMAP_MAX_SIZE")
        if not isinstance(storage_options, Mapping | None):
            raise InputError(f"storage_options must be a dict, not {type(storage_options).__name__}.")
        if not self._remote and (storage_options or local is not None):
            raise InputError(
                f"storage_options and local are for a URL such as s3://, but {self.url} is a local folder."
            )
        self._options = dict(storage_options or {})
        self._local = None if local is None else _located(local, "local")
        if self._local and is_url(self._local):
            raise InputError(f"local is {public(self._local)}, but must be a folder on this machine.")
        self._local_max_size = _bytes(local_max_size, "local_max_size")

    def __repr__(self) -> str:
        return f"Cache({self.url!r})"

    def __oncemap_key__(self) -> Any:
        return None  # where results are kept cannot change them

    def entries(self) -> list[Entry]:
        """All that the cache holds, most recently used first."""
        return [item.entry for item in self._survey().items]

    def find(self, ref: str | Dataset) -> Entry:
        """The entry for an id, a digest, a unique prefix of either, a Dataset, or a name (its last used entry)."""
        from oncemap.cache.upkeep.choosing import find

        return find(self._survey(ref), ref).entry

    def stats(self) -> Stats:
        """The size now, and totals over all runs."""
        return self._survey().stats()

    def verify(self, *, repair: bool = False) -> list[Damage]:
        """Check every file. ``repair`` removes what is damaged, so that the next run makes it again."""
        from oncemap.cache.upkeep.verifying import verify

        return verify(self._survey(changing=repair), repair)

    def remove(self, *refs: str | Dataset, dry_run: bool = False) -> Removal:
        """Remove entries, with the calls and data that no other entry has. Live handles go on working."""
        from oncemap.cache.upkeep.choosing import find_to_remove
        from oncemap.cache.upkeep.collecting import remove

        survey = self._survey(*refs, changing=not dry_run)
        survey.require_cache()
        return remove(survey, [find_to_remove(survey, ref) for ref in refs], dry_run)

    def collect(self, *, max_size: Size | None = None, older_than: Age | None = None, dry_run: bool = False) -> Removal:
        """Clear leftovers, entries unused for ``older_than``, then the least recently used down to ``max_size``.

        ``max_size`` defaults to the cache's own. What is pinned or in use stays.
        """
        from oncemap.cache.upkeep.collecting import collect
        from oncemap.cache.upkeep.units import to_seconds

        size = self.max_size if max_size is None else _bytes(max_size, "max_size")
        age = None if older_than is None else to_seconds(older_than, "older_than")
        return collect(self._survey(changing=not dry_run), size, age, dry_run)

    def pin(self, ref: str | Dataset) -> None:
        """Keep an entry, whatever its age and the cache's size."""
        from oncemap.cache.dataset import Dataset
        from oncemap.cache.entries import publish
        from oncemap.cache.upkeep.choosing import pin

        if isinstance(ref, Dataset):  # a view has no record until now
            ref = ref._in(self)
            publish(ref._frame.store, ref._frame)
        pin(self._survey(ref, changing=True), ref)

    def unpin(self, ref: str | Dataset) -> None:
        from oncemap.cache.upkeep.choosing import unpin

        unpin(self._survey(ref, changing=True), ref)

    def _files(self) -> LocalFiles | RemoteFiles:
        if not self._remote:
            return LocalFiles(os.path.join(self._place, root.FOLDER))
        from oncemap.cache.store.remote import RemoteFiles

        return RemoteFiles(self._place, self._options, self._local, self._local_max_size)

    def _survey(self, *refs: str | Dataset, changing: bool = False) -> Survey:
        from oncemap.cache.dataset import Dataset
        from oncemap.cache.upkeep.survey import Survey

        if changing and mode() == "readonly":
            raise CacheError(
                f"the cache at {self.url} was not changed, since ONCEMAP_MODE is readonly. Unset it first."
            )
        for ref in refs:
            if not isinstance(ref, str | Dataset):
                raise InputError(f"an entry is named by a string or a Dataset, not by {type(ref).__name__}.")
        return Survey(self._files())

    def _open(self) -> Store:
        """The store, as the mode and the permissions allow it to be used now."""
        if mode() == "off":
            from oncemap.cache.store.scratch import scratch

            return Store(scratch("off"), self.compression)
        files = self._files()
        marked = files.url in _marked_urls or root.is_marked(files)
        if marked and files.remote:
            _marked_urls.add(files.url)
        if mode() == "readonly" or (not files.remote and _is_read_only(files.folder)):
            from oncemap.cache.store.scratch import Overlay

            return Store(Overlay(files, asked_for=mode() == "readonly"), self.compression)
        store = Store(files, self.compression)
        store.unmarked = not marked
        return store

    def _written(self) -> None:
        """Called after something new is stored. A result is not lost because clean-up failed."""
        files = self._files()
        if mode() in ("off", "readonly") or _is_read_only(files.folder):
            return
        holds.clear_dead(files.folder)
        if self.max_size is not None and not files.ledger.within(self.max_size):
            from oncemap.cache.upkeep.collecting import collect

            with suppress(CacheError):
                files.ledger.restart()
                survey = self._survey()
                size = survey.size
                if size > self.max_size:
                    size -= collect(survey, int(self.max_size * _TRIM_TO), None, dry_run=False).size
                files.ledger.counted(size)


def _located(place: object, argument: str) -> str:
    """An absolute path, or a URL that is not a local folder."""
    name = as_name(place, argument)
    if not is_url(name):
        return os.path.abspath(name)
    if not name.partition("://")[2].strip("/"):
        raise InputError(f"{argument} is {name!r}, which names no bucket or folder. Add one: {name}NAME.")
    return name.rstrip("/")


def _bytes(size: Size | None, argument: str) -> int | None:
    if size is None or (type(size) is int and size >= 0):
        return size
    from oncemap.cache.upkeep.units import to_bytes

    return to_bytes(size, argument)


def _is_read_only(folder: str) -> bool:
    effective = os.access in os.supports_effective_ids
    return os.path.isdir(folder) and not os.access(folder, os.W_OK, effective_ids=effective)


CacheLike = Cache | str | os.PathLike[str] | None


def as_cache(cache: CacheLike) -> Cache:
    return cache if isinstance(cache, Cache) else Cache(cache)
