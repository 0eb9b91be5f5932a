"""Getting a Dataset: from files, from memory, or by its digest."""

import os
from typing import Any

from oncemap._api.cache import CacheLike, as_cache
from oncemap._api.dataset import Dataset
from oncemap._errors import InputError
from oncemap._extras import library_of
from oncemap.cache import entries
from oncemap.engine.conversion import copy_in
from oncemap.fingerprint.recipe import Paths
from oncemap.inputs.names import public


def read(paths: Paths, *, format: str | None = None, cache: CacheLike = None, **options: Any) -> Dataset:
    """Files as a Dataset. They are parsed once, and known by their content afterwards.

    Args:
        paths: A file, folder, zip archive, glob or URL, or a list of them. A folder may be one that the
            ``save_to_disk`` of ``datasets`` wrote.
        format: ``"parquet"``, ``"arrow"``, ``"csv"``, ``"tsv"``, ``"json"``, ``"jsonl"`` or ``"text"``, if the
            extension does not say.
        cache: A Cache, a path or a URL.
        **options: ``storage_options`` for fsspec, and those of the format, such as ``columns`` or ``encoding``.
            ``dtype={column: "json"}`` keeps free-form values exactly as the file has them.

    Example:
        >>> reviews = oncemap.read("reviews/*.csv", columns=["text"])
    """
    from oncemap.adapters.files import read_files

    cache = as_cache(cache)
    return Dataset(cache, read_files(cache._home, paths, format, options))


def dataset(obj: Any, *, schema: Any = None, cache: CacheLike = None) -> Dataset:
    """Anything tabular in memory as a Dataset. It is copied, so that later changes to it change nothing.

    Args:
        obj: A table, a frame, a ``datasets.Dataset``, an Arrow stream, a dict of columns or a list of rows.
        schema: Types for some columns, as for ``map``. ``"json"`` keeps free-form values exactly.
        cache: A Cache, a path or a URL. A Dataset from another cache is copied into it.

    Example:
        >>> oncemap.dataset({"stars": [5, 1]})
        Dataset(2 rows; stars: int64)
    """
    if schema is not None and (isinstance(obj, Dataset) or "datasets" in library_of(obj)):
        raise InputError("a stored dataset has its types already. To change them, give schema= to a map.")
    if isinstance(obj, Dataset):
        return obj if cache is None else obj._in(as_cache(cache))
    if isinstance(obj, str | os.PathLike):
        raise InputError(f"dataset takes data in memory. For files, use oncemap.read({public(os.fspath(obj))!r}).")
    cache = as_cache(cache)
    if "datasets" in library_of(obj):
        from oncemap.adapters.hf import from_hf

        return Dataset(cache, from_hf(obj, cache._home))
    from oncemap.adapters import memory

    return Dataset(cache, copy_in(cache._home, f"{type(obj).__name__} in memory", memory.tables(obj, schema)))


def load(digest: str, *, cache: CacheLike = None) -> Dataset:
    """A stored Dataset.

    Args:
        digest: Its ``digest``, or a unique prefix of that.
        cache: The Cache, path or URL that holds it.

    Example:
        >>> same = oncemap.load(reviews.digest)
    """
    cache = as_cache(cache)
    store = cache._open()
    digest = entries.find_digest(store, str(digest).lower())
    manifest = entries.require_manifest(store, digest)
    store.manifests.touch(digest)
    return Dataset(cache, manifest)
