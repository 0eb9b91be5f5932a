"""``map``, ``filter``, ``last_run`` and ``transform``. Decorating a function imports nothing heavy."""

# The last overload of a map takes whatever the others do not.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, Protocol, Self, TypeVar, Unpack, overload

import oncemap
from oncemap._extras import library_of
from oncemap.engine.options import DEFAULTS, MapOptions, updated
from oncemap.engine.wrapper import Configured, Owner, P, Q, R, T, configuration

if TYPE_CHECKING:
    from oncemap._api.cache import CacheLike
    from oncemap._api.dataset import Dataset
    from oncemap._api.stream import Stream
    from oncemap.engine.report import Run


class _Frame(Protocol):
    def head(self) -> Any: ...


class _ArrowTable(Protocol):
    def replace_schema_metadata(self) -> Any: ...


class _HuggingFace(Protocol):
    def with_format(self) -> Any: ...


Same = TypeVar("Same", bound=_Frame | _ArrowTable | _HuggingFace)  # these come back as the kind that they are
Row = dict[str, Any]
Rows = Sequence[Mapping[str, Any]]
Function = Callable[..., Any]


@overload
def map(data: Stream, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Stream: ...
@overload
def map(data: Same, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Same: ...
@overload
def map(data: Mapping[str, Any], fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Row: ...
@overload
def map(data: Rows, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> list[Row]: ...
@overload
def map(data: object, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Dataset: ...
def map(data: Any, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Any:
    """Map a function over anything tabular, and return the same kind of thing.

    Args:
        data: A Dataset, a table, a frame, a ``datasets.Dataset``, a dict of columns or a list of rows. Paths and
            Arrow streams give a Dataset. A Stream and a ``datasets.IterableDataset`` are mapped as they are read.
        fn: Takes a row, or a batch, and returns the columns to add or replace.
        cache: A Cache, a path or a URL. The default is that of a Dataset or Stream, or else the default cache.
        **options: As for ``Dataset.map``.

    Example:
        >>> oncemap.map([{"text": "to be"}], lambda row: {"words": len(row["text"].split())})
        [{'text': 'to be', 'words': 2}]
    """
    return _apply("map", data, fn, cache, options)


@overload
def filter(data: Stream, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Stream: ...
@overload
def filter(data: Same, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Same: ...
@overload
def filter(data: Mapping[str, Any], fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Row: ...
@overload
def filter(data: Rows, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> list[Row]: ...
@overload
def filter(data: object, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Dataset: ...
def filter(data: Any, fn: Function, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Any:
    """Keep the rows of anything tabular for which a function is true, and return the same kind of thing.

    Args:
        data: As for ``map``. A ``datasets.Dataset`` keeps its format, split and info.
        fn: Takes a row and returns true or false, or takes a batch and returns one answer for each row.
        cache: A Cache, a path or a URL. The default is that of a Dataset or Stream, or else the default cache.
        **options: As for ``Dataset.map``.

    Example:
        >>> oncemap.filter([{"text": "to be"}, {"text": ""}], lambda row: row["text"])
        [{'text': 'to be'}]
    """
    return _apply("filter", data, fn, cache, options)


def last_run() -> Run | None:
    """What the latest map or filter in this thread did, whatever kind of thing it returned.

    A stream's counts once its pass has ended. It is None before the first, and after a map that ``patch_datasets``
    left to ``datasets``.

    Example:
        >>> rows = oncemap.map([{"text": "to be"}], lambda row: {"letters": len(row["text"])})
        >>> oncemap.last_run().rows
        1
    """
    from oncemap.engine.latest import get_last_run

    return get_last_run()


def _apply(kind: Literal["map", "filter"], data: Any, fn: Function, cache: CacheLike, options: MapOptions) -> Any:
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return getattr(oncemap.read(paths, cache=cache), kind)(fn, **options)
    if isinstance(data, oncemap.Dataset):
        return getattr(oncemap.dataset(data, cache=cache), kind)(fn, **options)
    if isinstance(data, oncemap.Stream):
        return getattr(oncemap.stream(data, cache=cache), kind)(fn, **options)
    if "datasets" in library_of(data):
        from oncemap._api.cache import as_cache
        from oncemap.adapters.hf import apply_to_hf

        return apply_to_hf(kind, data, fn, as_cache(cache)._home, options)
    from oncemap.adapters import memory
    from oncemap.engine.map.shared import SharedMap

    original = oncemap.dataset(memory.mapped_part(data), schema=_free_form(fn, options), cache=cache)
    step = SharedMap(original._cache._home, original._manifest, kind, fn, options)
    result = original._with(*step.run())
    converted = memory.like(data, original._manifest, result._manifest, step.dropped_rows())
    return result if converted is None else converted


def _free_form(fn: Function, options: MapOptions) -> dict[str, str] | None:
    """A column that is to be JSON in the result is so in the input too, or it would be padded on its way in."""
    schema = updated(configuration(fn, "map")[1], options)["schema"]
    kinds = schema.items() if isinstance(schema, Mapping) else ()
    return {name: kind for name, kind in kinds if type(kind) is str and kind == "json"} or None


class Transform(Configured[P, R]):
    """A function with map options attached. Calling it calls the plain function."""

    __slots__ = ()

    @overload
    def map(self, data: Stream, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Stream: ...
    @overload
    def map(self, data: Same, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Same: ...
    @overload
    def map(self, data: Mapping[str, Any], *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Row: ...
    @overload
    def map(self, data: Rows, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> list[Row]: ...
    @overload
    def map(self, data: object, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Dataset: ...
    def map(self, data: Any, *, cache: CacheLike = None, **options: Unpack[MapOptions]) -> Any:
        """The same as ``oncemap.map(data, self, cache=cache, **options)``."""
        return map(data, self, cache=cache, **options)

    if TYPE_CHECKING:

        @overload  # type: ignore[no-overload-impl]
        def __get__(self: Callable[Concatenate[Owner, Q], T], obj: Owner, cls: Any = None) -> Transform[Q, T]: ...
        @overload
        def __get__(self, obj: object, cls: Any = None) -> Self: ...


@overload
def transform(function: Callable[P, R], /, **options: Unpack[MapOptions]) -> Transform[P, R]: ...
@overload
def transform(**options: Unpack[MapOptions]) -> Callable[[Callable[P, R]], Transform[P, R]]: ...
def transform(function: Any = None, /, **options: Unpack[MapOptions]) -> Any:
    """Attach map options to a function or method, which can still be called.

    Args:
        function: The function, when this is used without parentheses.
        **options: As for ``Dataset.map``. Options given to ``map`` override them.

    Example:
        >>> shout = oncemap.transform(lambda batch: {"text": [one.upper() for one in batch["text"]]}, batched=True)
        >>> shout.map({"text": ["hello"]})
        {'text': ['HELLO']}
    """
    updated(DEFAULTS, options)

    def attach(function: Callable[P, R]) -> Transform[P, R]:
        plain, attached = configuration(function)
        return Transform(plain, updated(attached, options))

    return attach if function is None else attach(function)
