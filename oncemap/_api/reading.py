"""Getting a Dataset: from files, from memory, or by its digest."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from oncemap._digests import digest_of
from oncemap._errors import CacheError, InputError
from oncemap.adapters import files
from oncemap.adapters.extras import library_of
from oncemap.adapters.media import MediaCodec
from oncemap.cache import entries
from oncemap.cache.cache import CacheLike, as_cache
from oncemap.cache.dataset import Dataset
from oncemap.cache.options import Paths
from oncemap.cache.store.store import Store
from oncemap.inputs import stamps
from oncemap.inputs.names import public


def read(paths: Paths, *, format: str | None = None, cache: CacheLike = None, **options: Any) -> Dataset:
    """Files, folders, globs or URLs as a Dataset. They are parsed once, and known by their content afterwards."""
    home = as_cache(cache)
    store = home._open()
    sources = files.find(paths, format=format, storage_options=options.pop("storage_options", None))
    with stamps.kept_by(keeper := stamps.Keeper(store.stamps)):
        entry = _entry(store, sources, options)
    record = entries.recall(store, entry)
    if record and (frame := entries.stored_frame(store, record["dataset"])):
        return Dataset(home, frame, MediaCodec())
    from oncemap.cache.ingest import ingest

    name = sources[0].name + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    frame = ingest(store, files.read_tables(sources, **options), name)
    if _entry(store, sources, options) != entry:
        raise InputError(f"{name} changed while it was being read. Read it again once it is complete.")
    result = Dataset(home, frame, MediaCodec())
    entries.remember(
        store, entry, "source", name, frame, files=[source.name for source in sources], stamps=keeper.names
    )
    home._written()
    return result


def _entry(store: Store, sources: Sequence[files.Source], options: dict[str, Any]) -> str:
    contents = [(source.digest(), source.format, source.compression) for source in sources]
    if not options:
        return digest_of("source", files.READER_VERSION, contents)
    from oncemap.fingerprint import key

    return digest_of("source", files.READER_VERSION, contents, str(key(dict(sorted(options.items())))))


def dataset(obj: Any, *, cache: CacheLike = None) -> Dataset:
    """Anything tabular in memory as a Dataset. It is copied, so that later changes to it change nothing."""
    if isinstance(obj, Dataset):
        return obj if cache is None else obj._in(as_cache(cache))
    if isinstance(obj, str | os.PathLike):
        raise InputError(f"dataset takes data in memory. For files, use oncemap.read({public(os.fspath(obj))!r}).")
    if "datasets" in library_of(obj):
        from oncemap.adapters.hf import from_hf

        return from_hf(obj, as_cache(cache))
    from oncemap.adapters import memory
    from oncemap.cache.ingest import ingest

    home, name = as_cache(cache), f"{type(obj).__name__} in memory"
    store = home._open()
    result = Dataset(home, frame := ingest(store, memory.tables(obj), name), MediaCodec())
    if entries.recall(store, frame.digest) is None or store.manifests.read(frame.digest) is None:
        entries.remember(store, frame.digest, "source", name, frame)
        home._written()
    return result


def load(digest: str, *, cache: CacheLike = None) -> Dataset:
    """A stored Dataset, by its digest or a unique prefix of it."""
    home = as_cache(cache)
    store = home._open()
    frame = entries.stored_frame(store, digest := entries.find_digest(store, str(digest).lower()))
    if frame is None:
        raise CacheError(f"dataset {digest} in {store.files.url} has lost some of its data. Run what made it again.")
    store.manifests.touch(digest)
    return Dataset(home, frame, MediaCodec())
