"""Tabular things in memory: each kind's way into the store, and back out as the same kind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap._extras import library_of
from oncemap.adapters import pandas, polars
from oncemap.adapters.untouched import untouched
from oncemap.cache import Manifest
from oncemap.table import Positions, declared_schema, from_columns, from_rows


def tables(data: Any, schema: Any = None) -> Iterator[pa.Table]:
    """At least one table, so that empty data keeps its schema."""
    types = declared_schema(schema)
    for table in _tables(data, types):
        for field in types:
            place = table.schema.get_field_index(field.name)
            if place >= 0 and not field.equals(table.schema.field(place), check_metadata=True):
                column = from_columns({field.name: table.column(place)}, types=types).column(0)
                table = table.set_column(place, field, column)
        yield table


def _tables(data: Any, types: pa.Schema) -> Iterator[pa.Table]:
    libraries = library_of(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        yield pa.table(data)
    elif "pandas" in libraries:
        yield pandas.to_table(data, types)
    elif "polars" in libraries:
        frame = polars.collected(data)
        stream = frame if hasattr(frame, "__arrow_c_stream__") else frame.to_arrow()  # its first releases are none
        yield from map(polars.with_json_tagged, _from_stream(stream))
    elif isinstance(data, Mapping):
        yield from_columns(data, types=types)
    elif hasattr(data, "__arrow_c_stream__"):
        yield from _from_stream(data)
    elif isinstance(data, Sequence) and not isinstance(data, str | bytes):
        yield from_rows(data, types)
    else:
        raise InputError(
            f"cannot make a dataset of a {type(data).__name__}. Give a table, a frame, a dict of columns or a list of"
            " dicts; use oncemap.read for files, and oncemap.snapshot for generators. A Stream has to_dataset()."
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


def mapped_part(data: Any) -> Any:
    """What of some data a function is given. A frame's index is not among its columns."""
    return pandas.without_index(data) if "pandas" in library_of(data) else data


def like(data: Any, original: Manifest, result: Manifest, left_out: Positions) -> Any:
    """A result as the kind of thing that was mapped. None for a stream, which can be read only once."""
    libraries, kept = library_of(data), untouched(original, result, left_out)
    if isinstance(data, pa.Table):
        return result.to_arrow()
    if isinstance(data, pa.RecordBatch):
        batches = result.to_arrow().combine_chunks().to_batches()
        return batches[0] if batches else pa.RecordBatch.from_pylist([], result.schema)
    if "pandas" in libraries:
        return pandas.like(data, result, kept)
    if "polars" in libraries:
        return polars.like(data, result, kept)
    if isinstance(data, Mapping):
        same = kept.columns if kept and result.length == original.length else set()
        return {name: data[name] if name in same else result.python_column(name) for name in result.columns}
    return list(result.python_rows()) if isinstance(data, Sequence) else None
