"""``snapshot``."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from oncemap.adapters.snapshot.settings import Settings
from oncemap.adapters.snapshot.snapshot import Snapshot
from oncemap.adapters.snapshot.sources import source_of
from oncemap.cache.cache import CacheLike, as_cache
from oncemap.cache.options import Names, Options, Paths, Workers

if TYPE_CHECKING:
    from concurrent.futures import Executor


def snapshot(
    source: Any,
    *,
    cache: CacheLike = None,
    fn_kwargs: Mapping[str, Any] | None = None,
    ignore: Names = (),
    depends_on: Paths = (),
    version: object = None,
    workers: int | Workers | Executor | None = None,
    shard_func: Callable[..., Any] | None = None,
    reader_func: Callable[[Any], Iterable[Any]] | None = None,
    compression: str | None = "auto",
) -> Any:
    """The items of a generator function or an indexable object: stored on the first pass, and replayed afterwards.

    A ``tf.data.Dataset`` gives a ``tf.data.Dataset``.
    """
    keyed = {"fn_kwargs": fn_kwargs, "ignore": ignore, "depends_on": depends_on, "version": version}
    options = Options().updated(keyed | {"workers": workers})
    settings = Settings(as_cache(cache), shard_func, reader_func, compression).check()
    if (tf := sys.modules.get("tensorflow")) and isinstance(source, tf.data.Dataset):
        from oncemap.adapters.snapshot.tensorflow import snapshot_of

        return snapshot_of(source, options, settings)
    return Snapshot(source_of(source, options), settings)
