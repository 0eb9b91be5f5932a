"""What each row of an output table would have been alone, where that differs from what the table says.

A table has one type for each column and one order of columns. If its rows' own differ, a side column lists theirs,
so that any choice of the rows can be given the types that just those would have had.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap.table import Positions, as_arrow, categories

LAYOUT = "__oncemap__layout"
_TYPE, _EXACT = "__oncemap__type ", "__oncemap__exact "
_PADDED = {b"padded": b""}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class OwnType(NamedTuple):
    field: pa.Field
    categories: dict[categories.Path, pa.Array]
    is_padded: bool = False  # whether a dict within the value was given the keys of others in it


class Layout(NamedTuple):
    names: list[str]  # of the columns that a call returned, in its order
    in_place: bool  # whether it returned the very row or batch that it was given


def types_of(name: str) -> str:
    return _TYPE + name


def exact_of(name: str) -> str:
    """The side column of JSON text, for the values that not even their own type holds exactly."""
    return _EXACT + name


def with_sides(name: str) -> tuple[str, str, str]:
    """The names of all that may be stored of a column's values."""
    return name, types_of(name), exact_of(name)


def is_side(name: str) -> bool:
    return name == LAYOUT or name.startswith((_TYPE, _EXACT))


def type_bytes(field: pa.Field, column: pa.Array | pa.ChunkedArray | None = None, is_padded: bool = False) -> bytes:
    """An Arrow stream with no rows: the field, and a batch for each set of categories that the column has."""
    schema = pa.schema([field], _PADDED if is_padded else None)
    if column is None or not categories.has_categories(field.type):
        return schema.serialize().to_pybytes() + _END_OF_STREAM  # type: ignore[no-any-return]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
            writer.write_batch(pa.RecordBatch.from_arrays([chunk.take(as_arrow(np.empty(0, np.int64)))], schema=schema))
    return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def read_type(data: bytes) -> OwnType:
    reader = pa.ipc.open_stream(data)
    field, found = reader.schema.field(0), dict[categories.Path, pa.Array]()
    for batch in reader:
        for path, _ in categories.places(field.type):
            if (leaves := categories.leaves_at(batch.column(0), path)) is not None:
                found[path] = pa.concat_arrays([found.get(path, leaves.dictionary[:0]), leaves.dictionary])
    return OwnType(field, found, bool(reader.schema.metadata))


def layout_bytes(names: Sequence[str], in_place: bool) -> bytes:
    return json.dumps([list(names), in_place]).encode()


def read_layout(data: bytes) -> Layout:
    return Layout(*json.loads(data))


def side_column(values: Sequence[bytes], codes: Any) -> pa.Array:
    """Row i has ``values[codes[i]]``."""
    return pa.DictionaryArray.from_arrays(as_arrow(np.asarray(codes, np.int32)), pa.array(values, pa.large_binary()))


def read_side(table: pa.Table, name: str, rows: Positions) -> tuple[list[bytes], Positions]:
    """The distinct values of a side column in some rows, and each row's among them."""
    column = table[name].unify_dictionaries().combine_chunks()
    used, codes = np.unique(column.indices.to_numpy()[rows], return_inverse=True)
    return column.dictionary.take(as_arrow(used)).to_pylist(), codes
