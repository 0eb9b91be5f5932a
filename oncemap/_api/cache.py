"""``Cache``: which cache to use, and its upkeep."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

import oncemap
from oncemap._errors import CacheError, InputError
from oncemap._wording import Age, Size, to_bytes, to_seconds
from oncemap.cache import Home, Store, entries
from oncemap.cache.store import root
from oncemap.engine.options import MemoOptions
from oncemap.engine.step import current_mode, open_store
from oncemap.engine.wrapper import P, R
from oncemap.fingerprint.recipe import Names, Recipe
from oncemap.inputs.names import as_name, is_url, public

if TYPE_CHECKING:
    from oncemap._api.accepting import KeyLike
    from oncemap._api.dataset import Dataset
    from oncemap._api.memoizing import Memoized
    from oncemap.cache.upkeep.reports import Damage, Entry, Removal, Stats
    from oncemap.cache.upkeep.survey import Survey


class Cache:
    """A folder or fsspec URL that holds results. Making one writes nothing.

    Args:
        url: The default is ``$ONCEMAP_CACHE``, or else the platform's folder for caches.
        compression: ``"lz4"`` or ``"zstd"``, for new objects.
        max_size: Bytes, or text such as ``"10GB"``. The least recently used results go first.
        storage_options: For a URL: passed to fsspec.
        local: For a URL: the folder for local copies.
        local_max_size: For a URL: the bound on those copies.

    Example:
        >>> cache = oncemap.Cache("team-cache", max_size="10GB")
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
        self.url = public(self._place)
        if compression not in (None, "lz4", "zstd"):
            raise InputError(f'compression is {compression!r}. It can be "lz4", "zstd" or None.')
        self.compression = compression
        self.max_size = to_bytes(max_size, "max_size")
        if max_size is None:
            self.max_size = to_bytes(os.environ.get("ONCEMAP_MAX_SIZE", "").strip() or None, "$ONCEMAP_MAX_SIZE")
        if not isinstance(storage_options, Mapping | None):
            raise InputError(f"storage_options must be a dict, not {type(storage_options).__name__}.")
        if not is_url(self._place) and (storage_options or local is not None):
            raise InputError(
                f"storage_options and local are for a URL such as s3://, but {self.url} is a local folder."
            )
        self._options = dict(storage_options or {})
        self._local = None if local is None else _located(local, "local")
        if self._local and is_url(self._local):
            raise InputError(f"local is {public(self._local)}, but must be a folder on this machine.")
        self._local_max_size = to_bytes(local_max_size, "local_max_size")

    def __repr__(self) -> str:
        return f"Cache({self.url!r})"

    def __oncemap_key__(self) -> Any:
        return None  # where results are kept cannot change them

    @overload
    def cache(self, fn: Callable[P, R], ignore: Names | None = None) -> Memoized[P, R]: ...
    @overload
    def cache(self, fn: None = None, ignore: Names | None = None) -> Callable[[Callable[P, R]], Memoized[P, R]]: ...
    def cache(self, fn: Any = None, ignore: Names | None = None) -> Any:
        """Memoize as ``joblib.Memory.cache`` does, so that this cache can be scikit-learn's ``memory=``.

        Results may be pickled, so use only a cache that you trust. A call may change its arguments; a hit does not.

        Args:
            fn: The function. Without it, this gives a decorator.
            ignore: Arguments that cannot change the result.

        Example:
            >>> ranked = cache.cache(sorted)([3, 1, 2])
        """
        from oncemap._api.memoizing import decorate

        options = MemoOptions(pickle=True, may_change_arguments=True)
        return decorate(fn, (self, Recipe(None, ignore=ignore or ()), options))

    def entries(self) -> list[Entry]:
        """All that the cache holds, most recently used first."""
        return [item.entry for item in self._survey().items]

    def find(self, ref: str | Dataset) -> Entry:
        """The entry for ``ref``: an id, a digest, a unique prefix of either, a Dataset, or a function's name."""
        return self._survey().find(*_named(ref)).entry

    def stats(self) -> Stats:
        """The size now, and totals over all runs."""
        return self._survey().stats()

    def verify(self, *, repair: bool = False) -> list[Damage]:
        """Check every file. ``repair`` removes what is damaged, so that the next run makes it again."""
        from oncemap.cache.upkeep.verifying import verify

        return verify(self._survey(changing=repair), repair)

    def remove(self, *refs: str | Dataset, dry_run: bool = False) -> Removal:
        """Remove entries, with the calls and data that no other entry has. Live handles go on working.

        ``refs`` are as for ``find``. With ``dry_run`` it only says what would go.
        """
        from oncemap.cache.upkeep.collecting import remove

        return remove(self._survey(changing=not dry_run), list(map(_named, refs)), dry_run)

    def collect(self, *, max_size: Size | None = None, older_than: Age | None = None, dry_run: bool = False) -> Removal:
        """Clear leftovers, entries unused for ``older_than``, then the least recently used down to ``max_size``.

        ``max_size`` defaults to the cache's own. What is pinned or in use stays. With ``dry_run`` nothing goes.

        Example:
            >>> freed = cache.collect(max_size="1GB", older_than="30d").size
        """
        from oncemap.cache.upkeep.collecting import collect

        size = self.max_size if max_size is None else to_bytes(max_size, "max_size")
        return collect(self._survey(changing=not dry_run), size, to_seconds(older_than, "older_than"), dry_run)

    def pin(self, ref: str | Dataset) -> None:
        """Keep the entry for ``ref``, as ``find`` takes it, whatever its age and the cache's size."""
        if isinstance(ref, oncemap.Dataset):  # a view has no record until now
            ref = ref._in(self)
            entries.publish(ref._manifest.store, ref._manifest)
        self._survey(changing=True).pin(*_named(ref))

    def unpin(self, ref: str | Dataset) -> None:
        """Let the entry for ``ref`` be collected again."""
        self._survey(changing=True).unpin(*_named(ref))

    def accept(self, old: KeyLike, new: KeyLike, *, undo: bool = False, dry_run: bool = False) -> int:
        """Declare that the calls made under one key hold for one other key, and say how many those are.

        What the calls read is still checked, and the next edit misses again.

        Args:
            old, new: Each is a ``Key``, a ``Run``, a map's result, a function, or a name as ``oncemap diff`` takes it.
            undo: Take it back. Results that were made from those calls are no longer served.
            dry_run: Only count the calls.

        Example:
            >>> before = reviews.map(lambda row: {"size": len(row["text"])})
            >>> printing = lambda row: print(end="") or {"size": len(row["text"])}
            >>> carried = oncemap.Cache().accept(before, printing)
        """
        from oncemap._api.accepting import accept

        return accept(self, old, new, undo=undo, dry_run=dry_run).calls

    @property
    def _home(self) -> Home:
        return Home(self._place, self.compression, self.max_size, self._options, self._local, self._local_max_size)

    def _open(self) -> Store:
        return open_store(self._home)

    def _survey(self, changing: bool = False) -> Survey:
        from oncemap.cache.upkeep.survey import Survey

        if changing and (mode := current_mode()).access == "read":
            raise CacheError(f"the cache at {self.url} was not changed, since {mode.reason}. Unset it first.")
        return Survey(self._home.files())


def _named(ref: str | Dataset) -> tuple[str, str | None]:
    """What to look for, and the key that made it, if that is known."""
    if isinstance(ref, str):
        return ref, None
    if not isinstance(ref, oncemap.Dataset):
        raise InputError(f"an entry is named by a string or a Dataset, not by {type(ref).__name__}.")
    return ref._manifest.digest, ref.run.key if ref.run else None


def _located(place: object, argument: str) -> str:
    """An absolute path, or a URL that is not a local folder."""
    name = as_name(place, argument)
    if not is_url(name):
        return os.path.abspath(name)
    if not name.partition("://")[2].strip("/"):
        raise InputError(f"{argument} is {name!r}, which names no bucket or folder. Add one: {name}NAME.")
    return name.rstrip("/")


CacheLike = Cache | str | os.PathLike[str] | None


def as_cache(cache: CacheLike) -> Cache:
    return cache if isinstance(cache, Cache) else Cache(cache)
