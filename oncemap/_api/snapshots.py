"""``snapshot``, and the object that it returns."""

import sys
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Generic, Protocol, TypeVar, Unpack, overload

from oncemap._api.cache import Cache, CacheLike, as_cache
from oncemap._api.dataset import Dataset
from oncemap._escapes import escaped
from oncemap.engine.options import DEFAULTS, KeyOptions, Workers, updated
from oncemap.engine.snapshot import passes, replay
from oncemap.engine.snapshot.choosing import source_of
from oncemap.engine.snapshot.replay import Settings
from oncemap.engine.snapshot.sources import ItemSource
from oncemap.table import declared_schema

Item = TypeVar("Item", covariant=True)


class _Indexable(Protocol[Item]):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Item: ...


class _TfData(Protocol):
    @property
    def element_spec(self) -> Any: ...


TfData = TypeVar("TfData", bound=_TfData)


class SnapshotOptions(KeyOptions, total=False):
    cache: CacheLike
    fn_kwargs: Mapping[str, Any] | None
    workers: int | Workers | Executor | None
    shard_func: Callable[..., Any] | None
    reader_func: Callable[[Any], Iterable[Any]] | None
    compression: str | None


class Snapshot(Generic[Item]):
    """Iterate over it any number of times. Making one runs nothing."""

    def __init__(self, cache: Cache, source: ItemSource, settings: Settings) -> None:
        self._cache, self._source, self._settings = cache, source, settings

    def __repr__(self) -> str:
        return f"<snapshot of {escaped(self._source.name)}>"

    def __oncemap_key__(self) -> object:
        return [self._source.recipe(), self._settings.shard_func, self._settings.reader_func]

    def __iter__(self) -> Generator[Item, None, None]:
        return passes.items(self._source, self._settings)

    def to_dataset(self, *, schema: Any = None) -> Dataset:
        """The items as rows, in the source's order. The source is run to its end first, unless it is stored.

        Args:
            schema: Types for some columns, as for ``map``. ``"json"`` keeps free-form values exactly.
        """
        items = passes.stored_items(self._source, self._settings)
        rows = replay.as_table(self._settings.home, self._source.name, items, declared_schema(schema))
        return Dataset(self._cache, rows)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_dataset().__arrow_c_stream__(requested_schema)


@overload
def snapshot(source: TfData, **options: Unpack[SnapshotOptions]) -> TfData: ...
@overload
def snapshot(source: _Indexable[Item] | Iterable[Item], **options: Unpack[SnapshotOptions]) -> Snapshot[Item]: ...
@overload
def snapshot(source: Callable[..., Iterable[Item]], **options: Unpack[SnapshotOptions]) -> Snapshot[Item]: ...
def snapshot(source: Any, **options: Unpack[SnapshotOptions]) -> Any:
    """The items of a source: stored on the first pass, and replayed afterwards.

    Args:
        source: A generator function, an iterable, an object with ``__len__`` and ``__getitem__``, or a
            ``tf.data.Dataset``, which gives another.
        **options: ``cache``, ``ignore``, ``depends_on`` and ``version`` are as for ``memoize``. ``fn_kwargs`` are a
            generator function's arguments, and ``workers`` share an indexable source. ``shard_func`` gives an item's
            shard, and ``reader_func`` turns the list of shards into items. ``compression`` is ``"auto"``, ``"zstd"``,
            ``"lz4"`` or None.

    Example:
        >>> list(oncemap.snapshot(lambda: (number**2 for number in range(3))))
        [0, 1, 4]
    """
    if unknown := options.keys() - SnapshotOptions.__annotations__:
        raise TypeError(f"snapshot() got an unexpected keyword argument {unknown.pop()!r}")
    cache = as_cache(options.pop("cache", None))
    reading = options.pop("shard_func", None), options.pop("reader_func", None)
    settings = Settings.checked(cache._home, *reading, options.pop("compression", "auto"))
    if (tf := sys.modules.get("tensorflow")) and isinstance(source, tf.data.Dataset):
        from oncemap.adapters.tf.snapshot import snapshot_of

        return snapshot_of(source, updated(DEFAULTS, options), settings)
    return Snapshot(cache, source_of(source, updated(DEFAULTS, options)), settings)
