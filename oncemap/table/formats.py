"""Arrow data in the forms that users' code is given it: lists, NumPy arrays, tables and frames."""

from collections.abc import Mapping
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._extras import require
from oncemap.table import freeform
from oncemap.table.arrays import NumpyArray, copied
from oncemap.table.media import decoder
from oncemap.table.types import family

_NUMBERS = ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_DTYPES = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, _NUMBERS)}


def to_batch(table: pa.Table, form: str) -> Any:
    if form == "python":
        return to_lists(table)
    if form == "numpy":
        return {field.name: _decoded(field, column) for field, column in zip(table.schema, table.columns, strict=True)}
    return table if form == "arrow" else to_pandas(table)


def to_lists(table: pa.Table) -> dict[str, list[Any]]:
    columns = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        decode = decoder(field)
        columns[field.name] = list(map(decode, column.to_pylist())) if decode else _cells(column)
    return columns


def _extension_of(column: pa.Array | pa.ChunkedArray) -> str:
    return getattr(column.type, "extension_name", "")


def _cells(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Arrow would give a period as its number, and an interval as a dict."""
    if _extension_of(column) not in ("pandas.interval", "pandas.period"):
        return column.to_pylist()  # type: ignore[no-any-return]
    present = column.drop_null()
    spans = iter(column.type.to_pandas_dtype().__from_arrow__(present) if len(present) else ())
    return [next(spans) if is_valid else None for is_valid in column.is_valid().to_pylist()]


def to_rows(columns: Mapping[str, Any], length: int) -> list[dict[str, Any]]:
    """Columns as one dict a row. Filling a column at a time is about three times as quick as ``dict(zip(...))``."""
    if not columns:
        return [{} for _ in repeat(None, length)]
    (first, cells), *others = columns.items()
    rows = [{first: cell} for cell in cells]
    for name, cells in others:
        for row, cell in zip(rows, cells, strict=True):
            row[name] = cell
    return rows


def to_pandas(table: pa.Table) -> Any:
    """A frame in which integers beside a null stay integers."""
    pd = require("pandas", "a frame")
    with np.errstate(invalid="ignore"):  # pandas makes nonsense of a missing interval of integers, which is put right
        frame = (
            table.replace_schema_metadata().to_pandas() if table.num_columns else pd.DataFrame(index=range(len(table)))
        )
    for name, field, column in zip(table.column_names, table.schema, table.columns, strict=True):
        if freeform.is_in(field) or (column.null_count and _extension_of(column) == "pandas.interval"):
            frame[name] = pd.Series(_objects(to_lists(table.select([name]))[name]), dtype=object)
        elif column.null_count and pa.types.is_integer(column.type):
            nullable = pd.api.types.pandas_dtype(str(column.type).replace("uint", "UInt").replace("int", "Int"))
            frame[name] = column.to_pandas(types_mapper={column.type: nullable}.get)
        elif column.type.num_fields and "int" in str(column.type):
            frame[name] = _objects(list(to_numpy(column)))
    return frame


def _decoded(field: pa.Field, column: pa.ChunkedArray) -> NumpyArray:
    decode = decoder(field)
    if not decode:
        return to_numpy(column)
    decoded = map(decode, column.to_pylist())
    cells = [np.array(cell) if hasattr(cell, "__array_interface__") else cell for cell in decoded]
    return _stacked(cells)


def to_numpy(array: pa.Array | pa.ChunkedArray) -> NumpyArray:
    """A writable array whose first axis is the row. Lists of one shape are further axes, and others are objects.

    ``result[i]`` is the same whatever the other rows hold: a null among integers makes objects of them, not floats.
    """
    if isinstance(array, pa.ChunkedArray):
        try:
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        except pa.ArrowInvalid:  # over 2 GB
            return _stacked([cell for chunk in array.chunks for cell in to_numpy(chunk)])
    kind = array.type
    if (numbers := _plain_numbers(array, kind)) is not None:
        return copied(numbers)
    if isinstance(kind, pa.FixedShapeTensorType):
        if len(array) and not array.null_count:
            return np.array(array.to_numpy_ndarray())
        return _objects([np.array(cell.to_numpy()) if cell.is_valid else None for cell in array])
    if isinstance(kind, pa.BaseExtensionType) and family(kind.storage_type) == "list":
        return to_numpy(array.storage)
    if pa.types.is_dictionary(kind):
        return to_numpy(array.dictionary_decode())
    if family(kind) == "list":
        return _from_lists(array)
    if array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        others = iter(to_numpy(array.drop_null()))
        return _objects([next(others) if present else None for present in array.is_valid().to_pylist()])
    if pa.types.is_primitive(kind) and not pa.types.is_time(kind) and not pa.types.is_null(kind):
        values = array.to_numpy(zero_copy_only=False)
        return values if values.flags.writeable else copied(values)
    return _objects(_cells(array))


def _plain_numbers(array: pa.Array, kind: pa.DataType) -> NumpyArray | None:
    """A view of numbers, or of vectors of them, with none missing. Most columns are such, many batches a second."""
    shape, start, count = [len(array)], array.offset, len(array)
    while isinstance(kind, pa.FixedSizeListType) and not array.null_count:
        size, array, kind = kind.list_size, array.values, kind.value_type
        shape, start, count = [*shape, size], start * size + array.offset, count * size
    if not count or array.null_count or (dtype := _DTYPES.get(kind.id)) is None:
        return None
    return np.frombuffer(array.buffers()[1], dtype, count, start * dtype.itemsize).reshape(shape)


def _from_lists(array: pa.Array) -> NumpyArray:
    from oncemap.table.digests import list_parts

    flat, lengths = list_parts(array)
    values = to_numpy(flat)
    regular = values.dtype != object or family(flat.type) in ("text", "bytes", "struct")
    if regular and len(array) and not array.null_count and (lengths == lengths[0]).all():
        return values.reshape(len(array), lengths[0], *values.shape[1:])
    bounds = pairwise([0, *np.cumsum(lengths).tolist()])
    cells: list[Any] = [values[a:b] if regular and b > a else to_numpy(flat[a:b]) for a, b in bounds]
    if array.null_count:
        cells = [cell if present else None for cell, present in zip(cells, array.is_valid().to_pylist(), strict=True)]
    return _objects(cells)


def _stacked(cells: list[Any]) -> NumpyArray:
    shapes = {(cell.shape, cell.dtype) if isinstance(cell, np.ndarray) else None for cell in cells}
    return np.stack(cells) if len(shapes) == 1 and None not in shapes else _objects(cells)


def _objects(cells: list[Any]) -> NumpyArray:
    return np.fromiter(cells, object, len(cells))
