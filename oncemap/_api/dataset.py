"""The public handle on a stored table."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from oncemap._api.cache import Cache
from oncemap._errors import CacheError, InputError
from oncemap.cache import Manifest, entries, reshape
from oncemap.engine.map.shared import SharedMap
from oncemap.engine.options import DEFAULTS, BatchFormat, Columns, MapOptions, as_names, updated
from oncemap.engine.report import Run
from oncemap.table import to_batch, to_lists


class Dataset:
    """An immutable table in a cache. Get one from ``read``, ``dataset`` or ``load``.

    Example:
        >>> reviews.shuffle(seed=0).select(range(2)).rename_column("text", "review").write("sample.jsonl")
    """

    def __init__(self, cache: Cache, manifest: Manifest, run: Run | None = None) -> None:
        self._cache, self._parts, self._run = cache, [manifest.held()], run

    @property
    def _manifest(self) -> Manifest:
        """A ``concat`` that adds little is joined on first use, so that a loop of them does not store each step."""
        if len(parts := self._parts) > 1:
            parts = self._parts = [reshape.join(parts).held()]
        return parts[0]

    def _with(self, manifest: Manifest, run: Run | None = None) -> "Dataset":
        return Dataset(self._cache, manifest, run)

    def _in(self, cache: Cache) -> "Dataset":
        return Dataset(cache, self._manifest.moved(cache._open()), self._run)

    def __reduce__(self) -> tuple[object, ...]:
        return Dataset, (self._cache, self._manifest)

    def __oncemap_key__(self) -> object:
        return self._manifest.__oncemap_key__()

    def __repr__(self) -> str:
        return repr(self._manifest)

    def _repr_html_(self) -> str | None:
        from oncemap._api.preview import as_html

        with suppress(CacheError):  # a notebook then shows the repr
            return as_html(self._manifest)
        return None

    @property
    def column_names(self) -> list[str]:
        return list(self._parts[0].columns)

    @property
    def schema(self) -> pa.Schema:
        return self._parts[0].schema

    @property
    def digest(self) -> str:
        """What ``oncemap.load`` finds this dataset by."""
        with suppress(CacheError):
            entries.publish(self._manifest.store, self._manifest)
        return self._manifest.digest

    @property
    def run(self) -> Run | None:
        """What the ``map`` or ``filter`` that returned this dataset did. None for any other dataset."""
        return self._run

    def map(self, function: Callable[..., Any], **options: Unpack[MapOptions]) -> "Dataset":
        """``{**row, **function(row)}`` for each row, making only the calls that the cache lacks.

        Args:
            function: Takes a row, or a batch, and returns the columns to add or replace. It may be async.
            batched, batch_size: Call it on batches, of 1,000 rows unless a size is given.
            batch_format: What it is given: ``"python"``, ``"numpy"``, ``"arrow"`` or ``"pandas"``.
            input_columns: Pass these columns as arguments, in place of the row.
            with_indices, with_rank, fn_kwargs: Also pass the row's position, the worker's number, or these keywords.
            schema: Types for some or all columns.
            reuse: What is reused as one: a ``"row"``, a ``"batch"`` or the whole ``"dataset"``.
            ignore, depends_on, version: As for ``oncemap.key``.
            file_columns: Columns of paths, whose files count by content.
            remove_columns: Input columns to drop.
            workers: A count of processes, a ``Workers`` or an ``Executor``.
            retries, on_error: How often to try a failed call again, and whether to ``"raise"`` or ``"skip"`` it then.
            max_calls: Raise before the first call, if more than this many are needed.
            limit: Make at most this many new calls, and return the rows that have a result.
            rate: Start calls no faster than this, such as ``"500/min"``, over all workers.
            max_errors: With ``on_error="skip"``, raise once this many calls have failed.
            distinct: Let equal inputs share one call.
            verify: Make this many of the reused calls again, chosen at random, and raise if one differs.
            refresh: True to compute again, or a test of a stored row that says whether to.
            desc, progress: The label on the bar and the summary, and whether to show them.

        Example:
            >>> counted = reviews.map(lambda row: {"words": len(row["text"].split())})
        """
        return self._with(*SharedMap(self._cache._home, self._manifest, "map", function, options).run())

    def filter(self, function: Callable[..., Any], **options: Unpack[MapOptions]) -> "Dataset":
        """The rows for which ``function`` is true, making only the calls that the cache lacks. ``options`` are map's.

        Example:
            >>> short = reviews.filter(lambda row: len(row["text"]) < 80)
        """
        return self._with(*SharedMap(self._cache._home, self._manifest, "filter", function, options).run())

    def select(self, indices: Iterable[int]) -> "Dataset":
        """The rows at the positions ``indices``, in that order."""
        return self._with(self._manifest.select(reshape.positions_in(self._manifest, indices)))

    def shuffle(self, seed: int | None = None) -> "Dataset":
        """The rows in the order that ``datasets`` gives for the same ``seed``."""
        return self.select(np.random.default_rng(seed).permutation(len(self)))

    def shard(self, num_shards: int, index: int, *, contiguous: bool = True) -> "Dataset":
        """Part ``index`` of ``num_shards`` nearly equal ones: a ``contiguous`` run of rows, or else every nth row."""
        if not 0 <= index < num_shards:
            raise InputError(f"shard: index is {index}, but must be from 0 to num_shards - 1 = {num_shards - 1}.")
        if not contiguous:
            return self.select(range(index, len(self), num_shards))
        size, extra = divmod(len(self), num_shards)
        return self.select(range(*(size * at + min(at, extra) for at in (index, index + 1))))

    def select_columns(self, column_names: Columns) -> "Dataset":
        """Only the columns ``column_names``, in that order."""
        return self._with(self._manifest.only(self._names(column_names, "select_columns")))

    def remove_columns(self, column_names: Columns) -> "Dataset":
        """All but the columns ``column_names``."""
        return self._with(self._manifest.without(self._names(column_names, "remove_columns")))

    def rename_column(self, original_column_name: str, new_column_name: str) -> "Dataset":
        """The same, with ``new_column_name`` in the place of ``original_column_name``."""
        return self._with(reshape.rename(self._manifest, original_column_name, new_column_name))

    def concat(self, *others: "Dataset | Iterable[Dataset]") -> "Dataset":
        """These rows, then those of the ``others``. Types widen, and a column that one lacks is null there."""
        parts = [part for other in others for part in ([other] if isinstance(other, Dataset) else other)]
        if not all(isinstance(part, Dataset) for part in parts):
            raise InputError("concat takes oncemap Datasets. Pass anything else through oncemap.dataset first.")
        earlier = self._parts
        more = [part._manifest.moved(earlier[0].store) for part in parts]
        if sum(part.length for part in more) >= len(self):  # joining now costs no more than twice the new rows
            return self._with(reshape.concat(*earlier, *more))
        lined_up = reshape.line_up(earlier, more) if more else earlier
        joined = self._with(lined_up[0])
        joined._parts = [part.held() for part in lined_up]
        return joined

    def _names(self, names: Columns, asker: str) -> tuple[str, ...]:
        self._manifest.require(listed := as_names("column_names", names), asker)
        return listed

    def __len__(self) -> int:
        return sum(part.length for part in self._parts)

    def __getitem__(self, item: int | str | slice | Iterable[int]) -> Any:
        """A row as a dict, a column as a list, or several rows as a dict of lists."""
        if isinstance(item, str):
            return self._manifest.python_column(*self._names(item, "select_columns"))
        if isinstance(item, slice):
            item = range(len(self))[item]
        if isinstance(item, Iterable) and getattr(item, "shape", None) != ():
            return to_lists(self._manifest.gather(reshape.positions_in(self._manifest, item)))
        row = operator.index(item)  # type: ignore[arg-type]
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for a dataset of {len(self)} rows")
        row %= len(self)
        return {name: cells[0] for name, cells in to_lists(self._manifest.slice(row, row + 1)).items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._manifest.python_rows()

    def iter_batches(
        self, batch_size: int = 1000, *, batch_format: BatchFormat = "python", drop_last_batch: bool = False
    ) -> Iterator[Any]:
        """The rows in order, ``batch_size`` at a time, in a ``batch_format``. ``drop_last_batch`` drops a short one."""
        if updated(DEFAULTS, {"batch_size": batch_size, "batch_format": batch_format})["batch_size"] is None:
            raise InputError(f"batch_size is {batch_size}, but must be a whole number, 1 or more.")
        tables = self._manifest.tables(batch_size)
        return (to_batch(table, batch_format) for table in tables if len(table) == batch_size or not drop_last_batch)

    def to_arrow(self) -> pa.Table:
        """A table over the cache's files."""
        return self._manifest.to_arrow()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = (batch for table in self._manifest.tables() for batch in table.to_batches())
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__(requested_schema)

    def write(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        partition_by: Columns | None = None,
        **options: Any,
    ) -> None:
        """Save as one file at a ``path`` or URL, whole or not at all.

        ``format`` is needed if the extension does not say. ``options`` are ``storage_options``, and the format's own.
        CSV and JSON are compressed if the name ends in ``.gz``, ``.zst``, ``.bz2``, ``.xz`` or ``.zip``.

        With ``partition_by``, one column or several, ``path`` is a folder that gets a file for each of their values,
        in folders such as ``year=2024``. Only the files that changed are written, and those that lost all rows go.

        Example:
            >>> reviews.write("reviews.parquet", compression="zstd")
        """
        from oncemap.adapters.files.writing import write_tables

        write_tables(self._manifest.tables(), self.schema, path, format=format, partition_by=partition_by, **options)

    def to_pandas(self) -> Any:
        """A ``pandas.DataFrame``."""
        from oncemap.adapters.pandas import to_pandas

        return to_pandas(self._manifest)

    def to_polars(self) -> Any:
        """A ``polars.DataFrame``."""
        from oncemap.adapters.polars import to_polars

        return to_polars(self._manifest)

    def to_hf(self) -> Any:
        """A ``datasets.Dataset`` over the cache's files."""
        from oncemap.adapters.hf import to_hf

        return to_hf(self._manifest, self._cache._home)

    def to_torch(
        self,
        *,
        columns: Columns | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        drop_remainder: bool = False,
        exact_dtypes: bool = False,
    ) -> Any:
        """A map-style ``torch.utils.data.Dataset`` of some ``columns``, or all.

        With ``rank`` and ``world_size`` it holds one trainer's share, and ``drop_remainder`` makes the shares equal.
        Numbers come as int64 and float32, unless ``exact_dtypes``.
        """
        from oncemap.adapters.torch import TorchDataset

        return TorchDataset(self._share(columns, drop_remainder, world_size=world_size, rank=rank), exact_dtypes)

    def to_tf(
        self,
        *,
        batch_size: int | None = None,
        columns: Columns | None = None,
        label_cols: Columns | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        collate_fn: Callable[..., Any] | None = None,
        collate_fn_args: Mapping[str, Any] | None = None,
        drop_remainder: bool = False,
        num_workers: int = 0,
        prefetch: bool = True,
        output_signature: Mapping[str, Any] | None = None,
        exact_dtypes: bool = False,
    ) -> Any:
        """A ``tf.data.Dataset`` of ``columns``, or of pairs of those and ``label_cols``, as ``to_tf_dataset`` gives.

        ``batch_size`` rows go through ``collate_fn(rows, **collate_fn_args)``, in ``num_workers`` processes if any.
        ``shuffle`` gives each epoch a new order, from ``seed``. ``drop_remainder`` drops a short last batch, and
        ``prefetch`` reads ahead. ``output_signature`` overrides shapes and types. ``exact_dtypes`` is ``to_torch``'s.
        """
        from oncemap.adapters.tf.dataset import Epochs, Outputs, to_tf

        collate = partial(collate_fn, **collate_fn_args) if collate_fn and collate_fn_args else collate_fn
        inputs, labels = as_names("columns", columns or ()), as_names("label_cols", label_cols or ())
        epochs = Epochs(batch_size, shuffle, seed, drop_remainder, num_workers, prefetch)
        return to_tf(self._manifest, collate, exact_dtypes, Outputs(inputs, labels, output_signature), epochs)

    def to_mindspore(
        self,
        *,
        columns: Columns | None = None,
        shuffle: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        drop_remainder: bool = False,
        num_parallel_workers: int = 1,
        python_multiprocessing: bool = True,
        exact_dtypes: bool = False,
    ) -> Any:
        """A ``mindspore.dataset.GeneratorDataset``, with its ``shuffle``, ``num_parallel_workers`` and
        ``python_multiprocessing``.

        ``shard_id`` of ``num_shards``, ``columns``, ``drop_remainder`` and ``exact_dtypes`` are as in ``to_torch``.
        """
        from oncemap.adapters.mindspore import to_mindspore

        share = self._share(columns, drop_remainder, num_shards=num_shards, shard_id=shard_id)
        return to_mindspore(share, shuffle, num_parallel_workers, python_multiprocessing, exact_dtypes)

    def _share(self, columns: Columns | None, drop_remainder: bool, **place: int | None) -> Manifest:
        """One trainer's rows, given a count of trainers and then an index. No row is in two shares."""
        chosen = self if columns is None else self.select_columns(columns)
        (count_name, count), (index_name, index) = place.items()
        if count is None and index is None:
            return chosen._manifest
        if count is None or index is None or not 0 <= index < count:
            given = f"{index_name} is {index} and {count_name} is {count}"
            raise InputError(f"{given}. Give both, with 0 <= {index_name} < {count_name}.")
        even = chosen.select(range(len(self) - len(self) % count)) if drop_remainder else chosen
        return even.shard(count, index)._manifest
