"""``stream``: rows that are read and mapped only as far as they are asked for."""

import operator
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, Literal, Unpack

from oncemap._api.cache import Cache, CacheLike, as_cache
from oncemap._api.dataset import Dataset
from oncemap._errors import InputError
from oncemap._wording import escaped
from oncemap.engine.options import DEFAULTS, BatchFormat, Columns, MapOptions, as_names, updated
from oncemap.engine.stream import passes
from oncemap.engine.stream.cursor import Share
from oncemap.engine.stream.plan import Apply, Plan, Reshape, Stage, Take
from oncemap.engine.stream.sending import Sendable
from oncemap.engine.stream.sources import Tables
from oncemap.table import to_batch


def stream(source: Any, *, cache: CacheLike = None, **read_options: Any) -> "Stream":
    """A lazy Stream. Nothing is read until rows are asked for, and the source is never copied into the cache.

    Args:
        source: Files, as for ``read``; an iterable or a generator function of dicts; a Dataset; anything that
            ``dataset`` takes; or an ``IterableDataset`` of ``datasets`` or PyTorch.
        cache: The Cache, path or URL for the outputs of its maps. The default is that of a Dataset or Stream, or else
            the default cache.
        **read_options: For files, ``format`` and the options of ``read``. For rows and tables, only ``schema``, which
            fixes the types of some columns.

    Example:
        >>> texts = oncemap.stream("reviews/*.csv")
        >>> list(texts.map(lambda row: {"words": len(row["text"].split())}).take(1))
        [{'text': 'Great kettle', 'words': 2}]
    """
    from oncemap.adapters.streams import source_of

    if cache is None and isinstance(source, Dataset | Stream):
        cache = source._cache
    if isinstance(source, Stream):
        if read_options:
            raise InputError(
                f"stream: a Stream has its options already. Give {next(iter(read_options))}= to its source."
            )
        return Stream(as_cache(cache), source._plan)
    data = source._manifest if isinstance(source, Dataset) else source
    return Stream(as_cache(cache), Plan(source_of(data, read_options)))


class Stream:
    """An immutable recipe for rows. Each pass over it reads its source again. Get one from ``stream``.

    Example:
        >>> oncemap.stream(reviews).rename_column("text", "review").take(1).write("sample.jsonl")
    """

    def __init__(self, cache: Cache, plan: Plan) -> None:
        self._cache, self._plan = cache, plan

    def _then(self, stage: Stage) -> "Stream":
        return Stream(self._cache, self._plan.then(stage))

    def _tables(self) -> Tables:
        yield from passes.tables(self._plan.open(self._cache._home))

    def __reduce__(self) -> tuple[object, ...]:
        return _received, (self._cache, Sendable(self._plan))

    def __oncemap_key__(self) -> object:
        return self._plan.__oncemap_key__()

    def __repr__(self) -> str:
        return escaped(repr(self._plan))

    def map(self, function: Callable[..., Any], **options: Unpack[MapOptions]) -> "Stream":
        """``{**row, **function(row)}`` for each row as it is asked for, making only the calls that the cache lacks.

        Args:
            function: Takes a row, or a batch, and returns the columns to add or replace. It may be async.
            **options: As for ``Dataset.map``. Those that need all the rows at once are refused.

        Example:
            >>> counted = oncemap.stream(reviews).map(lambda row: {"words": len(row["text"].split())})
        """
        return self._apply("map", function, options)

    def filter(self, function: Callable[..., Any], **options: Unpack[MapOptions]) -> "Stream":
        """The rows for which ``function`` is true, making only the calls that the cache lacks. ``options`` are map's.

        Example:
            >>> short = oncemap.stream(reviews).filter(lambda row: len(row["text"]) < 80)
        """
        return self._apply("filter", function, options)

    def _apply(self, kind: Literal["map", "filter"], function: Callable[..., Any], options: MapOptions) -> "Stream":
        from oncemap.engine.stream.mapping import checked_options

        checked_options(function, kind, options)
        return self._then(Apply(kind, function, options))

    def take(self, n: int) -> "Stream":
        """The first ``n`` rows. Nothing is computed for the others."""
        return self._then(Take(_whole("take: n", n, least=0)))

    def shard(self, num_shards: int, index: int) -> "Stream":
        """Part ``index`` of ``num_shards``: every nth row, or every nth batch of a batched map.

        No row is in two parts, and together they are the whole stream. A part makes only its own calls.
        """
        return Stream(self._cache, self._plan.shared(_share(num_shards=num_shards, index=index)))

    def select_columns(self, column_names: Columns) -> "Stream":
        """Only the columns ``column_names``, in that order."""
        return self._then(Reshape("select_columns", as_names("column_names", column_names)))

    def remove_columns(self, column_names: Columns) -> "Stream":
        """All but the columns ``column_names``."""
        return self._then(Reshape("remove_columns", as_names("column_names", column_names)))

    def rename_column(self, original_column_name: str, new_column_name: str) -> "Stream":
        """The same, with ``new_column_name`` in the place of ``original_column_name``."""
        return self._then(Reshape("rename_column", (original_column_name, new_column_name)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with closing(self._tables()) as tables:
            for table in tables:
                yield from passes.python_rows(table)

    def iter_batches(
        self, batch_size: int = 1000, *, batch_format: BatchFormat = "python", drop_last_batch: bool = False
    ) -> Iterator[Any]:
        """The rows in order, ``batch_size`` at a time, in a ``batch_format``. ``drop_last_batch`` drops a short one."""
        updated(DEFAULTS, {"batch_format": batch_format})
        return self._batches(_whole("batch_size", batch_size, least=1), batch_format, drop_last_batch)

    def _batches(self, size: int, form: BatchFormat, drops_short: bool) -> Iterator[Any]:
        with closing(self._tables()) as tables:
            for batch in passes.batches(tables, size):
                if len(batch) == size or not drops_short:
                    yield to_batch(batch, form)

    def write(self, path: str | os.PathLike[str], *, format: str | None = None, **options: Any) -> None:
        """Save all rows at a ``path`` or URL, in bounded memory. ``format`` and ``options`` are ``Dataset.write``'s.

        The rows wait in a temporary file until the last is known, so that the types are those that hold them all.

        Example:
            >>> oncemap.stream("reviews/*.csv").write("reviews.parquet")
        """
        from oncemap.adapters.files.spool import write_widening

        with closing(self._tables()) as tables:
            write_widening(tables, path, format, options)

    def to_dataset(self) -> Dataset:
        """All rows as a Dataset, in the types that hold them all. This does copy them into the cache."""
        with closing(self._tables()) as tables:
            return Dataset(self._cache, passes.store(self._cache._home, "stream", tables))

    def to_torch(
        self,
        *,
        columns: Columns | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        exact_dtypes: bool = False,
    ) -> Any:
        """A ``torch.utils.data.IterableDataset``, which gives each loader worker of each trainer a ``shard``.

        Args:
            columns: The columns to give. The default is all.
            rank, world_size: This trainer, and how many there are. The default is what ``torch.distributed`` says.
            exact_dtypes: Keep the stored types. Otherwise numbers come as int64 and float32.
        """
        from oncemap.adapters.torch import TorchStream

        plan = (self if columns is None else self.select_columns(columns))._plan
        trainer = Share() if getattr(plan.source, "is_split_by_node", False) else None
        if rank is not None or world_size is not None:
            trainer = _share(world_size=world_size, rank=rank)
        return TorchStream(self._cache._home, Sendable(plan), trainer, exact_dtypes)


def _received(cache: Cache, plan: Sendable[Plan]) -> Stream:
    return Stream(cache, plan.value)


def _whole(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise InputError(f"{name} is {value!r}, but must be a whole number, {least} or more.")
    return operator.index(value)


def _share(**place: Any) -> Share:
    """Given a count and then an index, under the names that the user knows them by."""
    (count_name, count), (index_name, index) = place.items()
    if not (hasattr(count, "__index__") and hasattr(index, "__index__") and 0 <= index < count):
        given = f"{index_name} is {index!r} and {count_name} is {count!r}"
        raise InputError(f"{given}. Give both as whole numbers, with 0 <= {index_name} < {count_name}.")
    return Share(operator.index(count), operator.index(index))
