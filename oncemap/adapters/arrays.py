"""Rows as NumPy arrays in the types that models take, and the share of them that one trainer gets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oncemap._errors import InputError
from oncemap.adapters import images
from oncemap.cache import formats
from oncemap.cache.dataset import Dataset
from oncemap.cache.options import Codec
from oncemap.cache.types import family


def to_arrays(table: pa.Table, codec: Codec, exact: bool) -> dict[str, Any]:
    """Each column as one array if its cells are numbers of one shape, else as a list. Images stay PIL's."""
    columns = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        decode = codec.decoder(field)
        columns[field.name] = list(map(decode, column.to_pylist())) if decode else _cells(column, exact)
    return columns


def _cells(column: pa.ChunkedArray, exact: bool) -> Any:
    if pa.types.is_struct(column.type):
        parts = {part.name: _cells(cells, exact) for part, cells in zip(column.type, column.flatten(), strict=True)}
        rows = zip(formats.to_rows(parts, len(column)), column.is_valid().to_pylist(), strict=True)
        return [row if present else None for row, present in rows]
    return for_models(formats.to_numpy(column), exact) if _is_numeric(column.type) else column.to_pylist()


def _is_numeric(kind: pa.DataType) -> bool:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return True
    if isinstance(kind, pa.BaseExtensionType):
        return _is_numeric(kind.storage_type)
    return (pa.types.is_dictionary(kind) or family(kind) == "list") and _is_numeric(kind.value_type)


def for_models(array: Any, exact: bool) -> Any:
    """Integers as int64, except bytes, and float64 as float32. An array of objects becomes a list."""
    if not isinstance(array, np.ndarray | np.generic):
        return array
    kind = array.dtype
    if kind.kind == "O":
        return [for_models(cell, exact) for cell in array]
    if not exact and (kind.kind == "i" or (kind.kind == "u" and kind.itemsize in (2, 4))):
        return array.astype(np.int64, copy=False)
    return array.astype(np.float32) if not exact and kind == np.float64 else array


def with_pixels(value: Any) -> Any:
    """A cell or a column in which each image is an array of height, width and, unless it has only one, channel."""
    if isinstance(value, list):
        return [with_pixels(one) for one in value]
    if isinstance(value, dict):
        return {key: with_pixels(one) for key, one in value.items()}
    return np.array(value) if images.is_image(value) else value


def dense(value: Any, place: str, remedy: str) -> NDArray[Any]:
    """Numbers or text of one shape as an array. Bytes stay objects, since NumPy's own would lose their last zeros."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{place} holds lists of different lengths, which a tensor cannot. {remedy}.") from None
    if array.dtype.kind == "S" and not isinstance(value, np.ndarray):
        array = np.asarray(value, object)
    if array.dtype.kind not in "biufcSUV":
        for one in array.flat:
            if not isinstance(one, str | bytes | int | float | np.number):
                raise InputError(f"{place} holds {one!r:.80}, which a tensor cannot. {remedy}.")
    return array


def chosen(dataset: Dataset, columns: str | Sequence[str] | None) -> Dataset:
    return dataset if columns is None else dataset.select_columns(columns)


def share(dataset: Dataset, drop_remainder: bool, **place: int | None) -> Dataset:
    """One trainer's rows, given a count of trainers and then an index. No row is in two shares."""
    (count_name, count), (index_name, index) = place.items()
    if count is None and index is None:
        return dataset
    if count is None or index is None or not 0 <= index < count:
        raise InputError(
            f"{index_name} is {index} and {count_name} is {count}. Give both, with 0 <= {index_name} < {count_name}."
        )
    size = len(dataset) // count
    return dataset.select(range(index * size, (index + 1) * size)) if drop_remainder else dataset.shard(count, index)
