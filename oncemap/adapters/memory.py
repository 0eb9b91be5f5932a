"""Tabular things in memory: each kind's way into the store, and back out as the same kind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache.dataset import Dataset
from oncemap.cache.types import Mismatch
from oncemap.cache.values import split_rows, to_column


def tables(data: Any) -> Iterator[pa.Table]:
    """At least one table, so that empty data keeps its schema."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        yield pa.table(data)
    elif isinstance(data, Mapping):
        yield from_columns(data)
    elif hasattr(data, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(data)
        yield reader.schema.empty_table()
        yield from map(pa.table, reader)
    elif isinstance(data, Sequence) and not isinstance(data, str | bytes):
        yield _from_rows(data)
    else:
        raise InputError(
            f"cannot make a dataset of a {type(data).__name__}. Give a table, a frame, a dict of columns or a list of"
            " dicts; use oncemap.read for files, and oncemap.snapshot for generators."
        )


def from_columns(columns: Mapping[Any, Any]) -> pa.Table:
    arrays = {}
    for name, cells in columns.items():
        if not isinstance(name, str):
            raise InputError(f"the column name {name!r} is not text. Rename it.")
        try:
            arrays[name] = to_column(cells)
        except Mismatch as error:
            raise InputError(f"column {name!r}{'' if error.row is None else f', row {error.row}'}: {error}") from None
    if len({len(array) for array in arrays.values()}) > 1:
        raise InputError(f"the columns differ in length: { {name: len(array) for name, array in arrays.items()} }.")
    return pa.table(arrays)


def _from_rows(rows: Sequence[Any]) -> pa.Table:
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} is of type {type(row).__name__}, but each row must be a dict.")
    columns, _ = split_rows(rows)
    return from_columns(columns) if columns else pa.table({"": pa.nulls(len(rows))}).select([])


def like(data: Any, result: Dataset) -> Any:
    """A result as the kind of thing that was mapped. A stream can be read only once, and gives the Dataset itself."""
    if isinstance(data, pa.Table):
        return result.to_arrow()
    if isinstance(data, pa.RecordBatch):
        batches = result.to_arrow().combine_chunks().to_batches()
        return batches[0] if batches else pa.RecordBatch.from_pylist([], result.schema)
    if isinstance(data, Mapping):
        return result[:]
    return list(result) if isinstance(data, Sequence) else result
