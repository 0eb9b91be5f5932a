"""Tabular things in memory: each kind's way into the store, and back out as the same kind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters import pandas, polars
from oncemap.adapters.columns import from_columns, no_columns
from oncemap.adapters.extras import library_of
from oncemap.adapters.passed import passed
from oncemap.cache.dataset import Dataset
from oncemap.cache.values import split_rows


def tables(data: Any) -> Iterator[pa.Table]:
    """At least one table, so that empty data keeps its schema."""
    libraries = library_of(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        yield pa.table(data)
    elif "pandas" in libraries:
        yield pandas.to_table(data)
    elif "polars" in libraries:
        yield from _from_stream(polars.collected(data))
    elif isinstance(data, Mapping):
        yield from_columns(data)
    elif hasattr(data, "__arrow_c_stream__"):
        yield from _from_stream(data)
    elif isinstance(data, Sequence) and not isinstance(data, str | bytes):
        yield _from_rows(data)
    else:
        raise InputError(
            f"cannot make a dataset of a {type(data).__name__}. Give a table, a frame, a dict of columns or a list of"
            " dicts; use oncemap.read for files, and oncemap.snapshot for generators."
        )


def _from_stream(data: Any) -> Iterator[pa.Table]:
    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise InputError(
            f"cannot read a {type(data).__name__} as a table: {error}. Give named columns of types that Arrow has."
        ) from None
    yield pa.Table.from_batches([], reader.schema)
    yield from map(pa.table, reader)


def _from_rows(rows: Sequence[Any]) -> pa.Table:
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} is of type {type(row).__name__}, but each row must be a dict.")
    columns, _ = split_rows(rows)
    return from_columns(columns) if columns else no_columns(len(rows))


def mapped_part(data: Any) -> Any:
    """What of some data a function is given. A frame's index is not among its columns."""
    return pandas.without_index(data) if "pandas" in library_of(data) else data


def like(data: Any, source: Dataset, result: Dataset) -> Any:
    """A result as the kind of thing that was mapped. A stream can be read only once, and gives the Dataset itself."""
    libraries = library_of(data)
    if isinstance(data, pa.Table):
        return result.to_arrow()
    if isinstance(data, pa.RecordBatch):
        batches = result.to_arrow().combine_chunks().to_batches()
        return batches[0] if batches else pa.RecordBatch.from_pylist([], result.schema)
    if "pandas" in libraries:
        return pandas.like(data, source, result)
    if "polars" in libraries:
        return polars.like(data, source, result)
    if isinstance(data, Mapping):
        kept = passed(source, result)
        same = kept.columns if kept and len(result) == len(source) else set()
        return {name: data[name] if name in same else result[name] for name in result.column_names}
    return list(result) if isinstance(data, Sequence) else result
