"""``patch_datasets``. It imports the engine only at the first map, so that it may run while either library loads."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

from oncemap._extras import require

if TYPE_CHECKING:
    from oncemap._api.cache import CacheLike
    from oncemap.cache import Home

Kind = Literal["map", "filter"]
_KINDS: tuple[Kind, ...] = ("map", "filter")
_patches: list[DatasetsPatch] = []  # those in force. The latest chooses the cache.
_replaced: list[tuple[type, str, Any, Any]] = []  # each class and name, with their method and ours


class DatasetsPatch:
    """What ``patch_datasets`` returns. Leaving its ``with`` block takes it back."""

    def __init__(self, cache: CacheLike) -> None:
        self._cache = cache

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self in _patches:
            _patches.remove(self)
        if not _patches:
            _restore()


def patch_datasets(cache: CacheLike = None) -> DatasetsPatch:
    """Send the ``map`` and ``filter`` of Hugging Face ``datasets`` through oncemap, also inside other libraries.

    It covers ``Dataset``, ``IterableDataset`` and their dicts. Arguments, results and errors stay those of
    ``datasets``, but the function is called only for the rows that the cache lacks. What oncemap cannot cache is left
    to ``datasets``, with a line that says why. The patch holds from now on, or until its ``with`` block ends.

    Args:
        cache: A Cache, a path or a URL. The default is the default cache.

    Example:
        >>> import datasets
        >>> texts = datasets.Dataset.from_dict({"text": ["to be"]})
        >>> with oncemap.patch_datasets():
        ...     texts.map(lambda row: {"words": len(row["text"].split())})[0]
        {'text': 'to be', 'words': 2}
    """
    datasets = require("datasets", "patch_datasets")
    if cache is not None:
        from oncemap._api.cache import as_cache

        cache = as_cache(cache)  # a relative path means the folder that it names now
    if not _replaced:
        for kind in _KINDS:
            _replace(datasets.Dataset, kind, _eager)
            _replace(datasets.IterableDataset, kind, _lazy)
    _patches.append(patch := DatasetsPatch(cache))
    return patch


def _replace(cls: type, kind: Kind, through_oncemap: Callable[..., Any]) -> None:
    """The dicts of datasets call these methods for each of their splits."""
    method = vars(cls)[kind]
    signature = inspect.signature(method)

    @functools.wraps(method)
    def patched(*args: Any, **kwargs: Any) -> Any:
        if not _patches or _is_internal(sys._getframe(1).f_globals.get("__name__")):
            return method(*args, **kwargs)
        options = _by_name(signature, args, kwargs)
        if options is None or not callable(options["function"]):
            return method(*args, **kwargs)
        return through_oncemap(method, kind, options.pop("self"), options)

    setattr(cls, kind, patched)
    _replaced.append((cls, kind, method, patched))


def _restore() -> None:
    """If someone else has since replaced a method, theirs stays. Ours beneath it then only passes calls on."""
    while _replaced:
        cls, kind, method, patched = _replaced.pop()
        if vars(cls)[kind] is patched:
            setattr(cls, kind, method)


def _is_internal(caller: object) -> bool:
    """``cast``, ``filter`` and other methods of ``datasets`` are made of maps, with functions of its own."""
    return caller in ("datasets.arrow_dataset", "datasets.iterable_dataset", "oncemap.adapters.hf.patch.eager")


def _by_name(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """None, if the arguments do not fit. The method then says so itself."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:
        return None
    bound.apply_defaults()
    return dict(bound.arguments)


def _home() -> Home:
    from oncemap._api.cache import as_cache

    return as_cache(_patches[-1]._cache)._home


def _eager(method: Callable[..., Any], kind: Kind, data: Any, options: dict[str, Any]) -> Any:
    from oncemap.adapters.hf.patch.eager import apply
    from oncemap.engine.step import is_off

    return method(data, **options) if is_off() else apply(method, kind, data, options, _home())


def _lazy(method: Callable[..., Any], kind: Kind, data: Any, options: dict[str, Any]) -> Any:
    from oncemap.adapters.hf.patch.lazy import cache_calls

    mapped = method(data, **options)
    cache_calls(mapped, _home())
    return mapped
