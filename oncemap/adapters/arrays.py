"""Rows as NumPy arrays in the types that models take."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import sub
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oncemap._errors import InputError
from oncemap.adapters.sampling import Sampler
from oncemap.cache import Manifest
from oncemap.table import Positions, decoder, family, formats, images


class Reader:
    """Gives each column as one array if its cells are numbers of one shape, else as a list. Images stay PIL's."""

    def __init__(self, manifest: Manifest, exact: bool) -> None:
        manifest = getattr(manifest, "_manifest", manifest)  # a pickle from 0.1.0 gives a Dataset
        self.manifest, self.exact, self._sampler = manifest.held(), exact, Sampler(manifest)
        self._converters = {field.name: converter(field, exact) for field in manifest.schema}
        self.decoded = [field.name for field in manifest.schema if decoder(field)]

    def __reduce__(self) -> tuple[object, ...]:
        return Reader, (self.manifest, self.exact)

    def read(self, positions: Positions) -> dict[str, Any]:
        return {name: self._converters[name](column) for name, column in self._sampler.columns(positions).items()}


def converter(field: pa.Field, exact: bool) -> Callable[[Any], Any]:
    """What gives a column as ``Reader`` does."""
    if decode := decoder(field):
        return lambda column: list(map(decode, column.to_pylist()))
    convert = _converter(field.type)
    return lambda column: convert(column, exact)


def _converter(kind: pa.DataType) -> Callable[[Any, bool], Any]:
    if pa.types.is_struct(kind):
        return partial(_structs, {part.name: _converter(part.type) for part in kind})
    if not _is_numeric(kind):
        return lambda column, exact: column.to_pylist()
    variable = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return _number_lists if variable and pa.types.is_primitive(kind.value_type) else _numbers


def _structs(converters: dict[str, Any], column: Any, exact: bool) -> list[Any]:
    parts = {name: converters[name](cells, exact) for name, cells in zip(converters, column.flatten(), strict=True)}
    rows = zip(formats.to_rows(parts, len(column)), column.is_valid().to_pylist(), strict=True)
    return [row if present else None for row, present in rows]


def _numbers(column: Any, exact: bool) -> Any:
    return for_models(formats.to_numpy(column), exact)


def _number_lists(column: Any, exact: bool) -> Any:
    """The same, straight from the offsets, for the commonest column of all: token ids."""
    if isinstance(column, pa.ChunkedArray) or not len(column) or column.null_count or column.values.null_count:
        return _numbers(column, exact)
    values = for_models(column.values.to_numpy(zero_copy_only=False), exact)
    values = values if values.flags.writeable else values.copy()
    bounds = column.offsets.to_numpy().tolist()
    if len(lengths := set(map(sub, bounds[1:], bounds))) == 1:
        return values[bounds[0] : bounds[-1]].reshape(len(column), *lengths)
    return [values[a:b] for a, b in pairwise(bounds)]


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
    if kind.kind == "O" and isinstance(array, np.ndarray):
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
