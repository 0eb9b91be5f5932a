"""The public handle on a stored table."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError, InputError
from oncemap.cache import entries, reshape
from oncemap.cache.cache import Cache
from oncemap.cache.frame import Frame
from oncemap.cache.rows import Positions

if TYPE_CHECKING:
    from oncemap.cache.options import BatchFormat, Codec, MapOptions, Names
    from oncemap.cache.run import Run


class Dataset:
    """An immutable table in a cache. Get one from ``read``, ``dataset`` or ``load``."""

    def __init__(self, cache: Cache, frame: Frame, codec: Codec, run: Run | None = None) -> None:
        self._cache, self._frame, self._codec, self._run = cache, frame, codec, run
        frame.store.hand_over(self, frame.refs)

    def _with(self, frame: Frame, run: Run | None = None) -> Dataset:
        return Dataset(self._cache, frame, self._codec, run)

    def _in(self, cache: Cache) -> Dataset:
        return Dataset(cache, self._frame.moved(cache._open()), self._codec, self._run)

    def __reduce__(self) -> tuple[object, ...]:
        return Dataset, (self._cache, self._frame, self._codec)

    def __oncemap_key__(self) -> object:
        from oncemap.cache.content import content_digest

        return content_digest(self._frame)

    def __repr__(self) -> str:
        columns = ", ".join(f"{field.name}: {field.type}" for field in self.schema)
        return f"Dataset({len(self):,} rows; {columns})"

    @property
    def column_names(self) -> list[str]:
        return list(self._frame.columns)

    @property
    def schema(self) -> pa.Schema:
        return self._frame.schema

    @property
    def digest(self) -> str:
        """What ``oncemap.load`` finds this dataset by."""
        with suppress(CacheError):
            entries.publish(self._frame.store, self._frame)
        return self._frame.digest

    @property
    def run(self) -> Run | None:
        """What the ``map`` or ``filter`` that returned this dataset did. None for any other dataset."""
        return self._run

    def map(self, function: Callable[..., Any], **options: Unpack[MapOptions]) -> Dataset:
        """``{**row, **function(row)}`` for each row, making only the calls that the cache lacks."""
        return self._apply("map", function, options)

    def filter(self, function: Callable[..., Any], **options: Unpack[MapOptions]) -> Dataset:
        """The rows for which the function is true, making only the calls that the cache lacks."""
        return self._apply("filter", function, options)

    def _apply(self, kind: str, function: Callable[..., Any], options: MapOptions) -> Dataset:
        from oncemap.cache.mapping.executor import execute

        result = self._with(*execute(self._frame.moved(self._cache._open()), kind, function, options, self._codec))
        if result._run and result._run.rows_computed:
            self._cache._written()
        return result

    def select(self, indices: Iterable[int]) -> Dataset:
        """The rows at these positions, in this order."""
        return self._with(self._frame.select(self._positions(indices)))

    def shuffle(self, seed: int | None = None) -> Dataset:
        """The rows in the order that ``datasets`` gives for the same seed."""
        return self.select(np.random.default_rng(seed).permutation(len(self)))

    def shard(self, num_shards: int, index: int, *, contiguous: bool = True) -> Dataset:
        """One of ``num_shards`` parts whose lengths differ by at most a row."""
        if not 0 <= index < num_shards:
            raise InputError(f"shard: index is {index}, but must be from 0 to num_shards - 1 = {num_shards - 1}.")
        if not contiguous:
            return self.select(range(index, len(self), num_shards))
        size, extra = divmod(len(self), num_shards)
        return self.select(range(*(size * at + min(at, extra) for at in (index, index + 1))))

    def select_columns(self, column_names: str | Sequence[str]) -> Dataset:
        return self._with(self._frame.only(self._names(column_names, "select_columns")))

    def remove_columns(self, column_names: str | Sequence[str]) -> Dataset:
        removed = self._names(column_names, "remove_columns")
        return self._with(self._frame.only(name for name in self._frame.columns if name not in removed))

    def rename_column(self, original_column_name: str, new_column_name: str) -> Dataset:
        return self._with(reshape.rename(self._frame, original_column_name, new_column_name))

    def concat(self, *others: Dataset | Iterable[Dataset]) -> Dataset:
        """These rows, then those of the others. Types widen, and a column that one lacks is null there."""
        parts = [part for other in others for part in ([other] if isinstance(other, Dataset) else other)]
        if not all(isinstance(part, Dataset) for part in parts):
            raise InputError("concat takes oncemap Datasets. Pass anything else through oncemap.dataset first.")
        return self._with(reduce(reshape.concat, (part._frame.moved(self._frame.store) for part in parts), self._frame))

    def _names(self, names: str | Sequence[str], asker: str) -> list[str]:
        listed = [names] if isinstance(names, str) else list(names)
        self._frame.require(listed, asker)
        return listed

    def _positions(self, indices: Iterable[int]) -> Positions:
        if isinstance(indices, range):
            indices = np.arange(indices.start, indices.stop, indices.step)
        positions = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise InputError(f"rows are chosen by a list of whole numbers, not by {positions.dtype} values.")
        if len(outside := positions[(positions < -len(self)) | (positions >= len(self))]):
            raise IndexError(f"row {outside[0]} is out of range for a dataset of {len(self)} rows")
        positions = positions.astype(np.int64)
        return np.where(positions < 0, positions + len(self), positions)

    def __len__(self) -> int:
        return self._frame.length

    def __getitem__(self, item: int | str | slice | Iterable[int]) -> Any:
        """A row as a dict, a column as a list, or several rows as a dict of lists."""
        if isinstance(item, str):
            return self._columns(self.select_columns(item).to_arrow())[item]
        if isinstance(item, slice):
            item = range(len(self))[item]
        if isinstance(item, Iterable) and getattr(item, "shape", None) != ():
            return self._columns(self._frame.gather(self._positions(item)))
        row = operator.index(item)  # type: ignore[arg-type]
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for a dataset of {len(self)} rows")
        row %= len(self)
        return {name: cells[0] for name, cells in self._columns(self._frame.slice(row, row + 1)).items()}

    def _columns(self, table: pa.Table) -> dict[str, list[Any]]:
        from oncemap.cache.formats import to_lists

        return to_lists(table, self._codec)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        from oncemap.cache.formats import rows_at_once, to_rows

        for table in self._frame.tables(min(rows_at_once(self._frame, self._codec), 1024)):
            yield from to_rows(self._columns(table), len(table))

    def iter_batches(
        self, batch_size: int = 1000, *, batch_format: BatchFormat = "python", drop_last_batch: bool = False
    ) -> Iterator[Any]:
        """The rows in order, in batches as a batched function would be given them."""
        from oncemap.cache.formats import to_batch
        from oncemap.cache.options import Options

        Options(batch_size=operator.index(batch_size), batch_format=batch_format).check()
        tables = (table for table in self._frame.tables(batch_size) if len(table) == batch_size or not drop_last_batch)
        return (to_batch(table, batch_format, self._codec) for table in tables)

    def to_arrow(self) -> pa.Table:
        return self._frame.slice(0, len(self))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        def batches() -> Iterator[pa.RecordBatch]:  # holds this handle, and so its objects, while the stream lives
            for table in self._frame.tables():
                yield from table.to_batches()

        return pa.RecordBatchReader.from_batches(self.schema, batches()).__arrow_c_stream__(requested_schema)

    def write(self, path: str | os.PathLike[str], *, format: str | None = None, **options: Any) -> None:
        """Save as one file, whole or not at all, in the format that its extension names."""
        from oncemap.adapters.files import write_tables

        write_tables(self._frame.tables(), self.schema, path, format=format, **options)

    def to_pandas(self) -> Any:
        from oncemap.adapters.pandas import to_pandas

        return to_pandas(self)

    def to_polars(self) -> Any:
        from oncemap.adapters.polars import to_polars

        return to_polars(self)

    def to_hf(self) -> Any:
        """A ``datasets.Dataset`` over the cache's files."""
        from oncemap.adapters.hf import to_hf

        return to_hf(self)

    def to_torch(
        self,
        *,
        columns: Names | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        drop_remainder: bool = False,
        exact_dtypes: bool = False,
    ) -> Any:
        """A map-style ``torch.utils.data.Dataset``."""
        from oncemap.adapters.torch import to_torch

        return to_torch(
            self,
            columns=columns,
            rank=rank,
            world_size=world_size,
            drop_remainder=drop_remainder,
            exact_dtypes=exact_dtypes,
        )

    def to_tf(
        self,
        *,
        batch_size: int | None = None,
        columns: Names | None = None,
        label_cols: Names | None = None,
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
        """A ``tf.data.Dataset``."""
        from oncemap.adapters.tensorflow import to_tf

        return to_tf(
            self,
            batch_size=batch_size,
            columns=columns,
            label_cols=label_cols,
            shuffle=shuffle,
            seed=seed,
            collate_fn=collate_fn,
            collate_fn_args=collate_fn_args,
            drop_remainder=drop_remainder,
            num_workers=num_workers,
            prefetch=prefetch,
            output_signature=output_signature,
            exact_dtypes=exact_dtypes,
        )

    def to_mindspore(
        self,
        *,
        columns: Names | None = None,
        shuffle: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        drop_remainder: bool = False,
        num_parallel_workers: int = 1,
        python_multiprocessing: bool = True,
        exact_dtypes: bool = False,
    ) -> Any:
        """A ``mindspore.dataset.GeneratorDataset``."""
        from oncemap.adapters.mindspore import to_mindspore

        return to_mindspore(
            self,
            columns=columns,
            shuffle=shuffle,
            num_shards=num_shards,
            shard_id=shard_id,
            drop_remainder=drop_remainder,
            num_parallel_workers=num_parallel_workers,
            python_multiprocessing=python_multiprocessing,
            exact_dtypes=exact_dtypes,
        )
