"""Python values to Arrow, by rules that do not depend on which value comes first.

Arrow's own inference takes its cue from the first value: it reads ``True`` as 1.0 after a float, text as bytes after
bytes, and cuts a datetime to a date. Here values are grouped by type, and the groups must widen without loss.
"""

import datetime
import sys
from array import array as packed
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.table.arrays import NumpyArray, as_arrow, copied
from oncemap.table.types import Mismatch, common_type, conform, depth, family, first_misfit, lists, structs

_Converter = Callable[[Sequence[Any]], pa.Array]
_REFUSALS = (pa.ArrowException, OverflowError, TypeError, ValueError, RecursionError)
_MAX_DEPTH = 60  # Arrow's file format ends at 64 levels, and a shard adds none


def to_array(values: Sequence[Any]) -> pa.Array:
    """One value a row as an array, or a Mismatch with the first row that does not fit."""
    try:
        return _checked(values)
    except Mismatch:
        raise first_misfit(len(values), lambda rows: _checked(values[:rows])) from None


def to_column(values: object) -> pa.Array | pa.ChunkedArray:
    """A whole column, as a list, an array, a tensor or a series."""
    if isinstance(values, list | tuple):
        return to_array(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    library = type(values).__module__.partition(".")[0]
    try:
        if library == "polars" and hasattr(values, "dtype"):
            return values.to_arrow()  # type: ignore[attr-defined]
        if library == "pandas" and getattr(values, "ndim", 0) == 1:
            return _from_series(values)
        if hasattr(values, "__array__") and (array := _as_numpy(values)).ndim:
            # The copy protects a result from a function that fills the same buffer at each call.
            return to_array(array.tolist()) if array.dtype == object else _from_numpy(copied(array))
    except _REFUSALS as error:
        raise Mismatch(str(error)) from None
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return to_array(list(values))
    raise Mismatch(f"expected a list or an array with one value a row, not {type(values).__name__}")


def has_maps(kind: pa.DataType) -> bool:
    return pa.types.is_map(kind) or any(has_maps(kind.field(number).type) for number in range(kind.num_fields))


def to_maps(values: object, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """A column of a type with maps in it, which may be given as dicts or as lists of pairs."""
    if not isinstance(values, list | tuple):
        return to_column(values)
    return conform(to_array([_with_entries(value, kind) for value in values]), kind)


def _with_entries(value: Any, kind: pa.DataType) -> Any:
    """The value with each map as a list of ``{"key": ..., "value": ...}``."""
    if pa.types.is_map(kind) and isinstance(value, Mapping | list):
        pairs = value.items() if isinstance(value, Mapping) else value
        if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            return [{"key": key, "value": _with_entries(item, kind.item_type)} for key, item in pairs]
    elif pa.types.is_struct(kind) and isinstance(value, Mapping):
        kinds = {field.name: field.type for field in kind}
        return {name: _with_entries(part, kinds.get(name, pa.null())) for name, part in value.items()}
    elif family(kind) == "list" and isinstance(value, list | tuple):
        return [_with_entries(item, kind.value_type) for item in value]
    return value


def split_rows(rows: Sequence[Mapping[str, Any]]) -> tuple[dict[str, list[Any]], set[str]]:
    """Rows as columns, in the order in which keys first appear, and the names that some row lacks."""
    if rows and len(set(map(len, rows))) == 1 and set(map(type, rows)) == {dict}:
        try:
            return {name: list(map(itemgetter(name), rows)) for name in rows[0]}, set()
        except KeyError:
            pass
    names = dict.fromkeys(chain.from_iterable(rows))
    ragged = {name for name in names if not all(name in row for row in rows)}
    return {name: [row.get(name) for row in rows] for name in names}, ragged


def _checked(values: Sequence[Any]) -> pa.Array:
    try:
        array = _convert(values)
    except _REFUSALS as error:
        raise Mismatch(f"a value cannot be stored ({error})") from None
    if array.type.num_fields and depth(array.type) > _MAX_DEPTH:
        raise Mismatch(f"a value is nested more than {_MAX_DEPTH} levels deep")
    return array


def _convert(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {int, float}:
        return _floats(values)
    if len(kinds) > 1:
        return _in_groups(values, type, _convert)
    return _converter(kinds.pop())(values) if kinds else pa.nulls(len(values))


def _in_groups(values: Sequence[Any], group_of: Callable[[Any], Hashable], convert: _Converter) -> pa.Array:
    """Convert like values together, then widen the groups to one type and put the rows back in order."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for row, value in enumerate(values):
        groups[None if value is None else (group_of(value),)].append(row)
    parts = [convert([values[row] for row in rows]) if group else pa.nulls(len(rows)) for group, rows in groups.items()]
    if len(parts) == 1:
        return parts[0]
    kind = reduce(common_type, (part.type for part in parts))
    joined = pa.concat_arrays([conform(part, kind) for part in parts])
    return joined.take(np.argsort(np.concatenate(list(groups.values()))))


@lru_cache(maxsize=256)
def _converter(kind: type) -> _Converter:
    if kind.__name__ in ("NAType", "NaTType"):
        return lambda values: pa.nulls(len(values))
    for bases, convert in _CONVERTERS:
        if issubclass(kind, bases):
            return convert
    if hasattr(kind, "__array__"):
        return _tensors
    if kind.__module__.partition(".")[0] in ("datetime", "decimal", "uuid", "pyarrow"):
        return lambda values: pa.array(values)
    raise Mismatch(f"{kind.__name__} values cannot be stored; use numbers, text, bytes, dates, arrays, lists or dicts")


def _integers(values: Sequence[Any]) -> pa.Array:
    with suppress(TypeError, OverflowError):  # quicker, and it spares a new worker the import of pandas
        return as_arrow(np.frombuffer(packed("q", values), np.int64))
    try:
        return pa.array(values, pa.int64())
    except OverflowError:
        return pa.array(values, pa.uint64())


def _floats(values: Sequence[Any]) -> pa.Array:
    return pa.array(values, pa.float64())


def _sized(kind: pa.DataType, large: pa.DataType) -> _Converter:
    def convert(values: Sequence[Any]) -> pa.Array:
        array = pa.array(values, kind)
        return array if isinstance(array, pa.Array) else pa.array(values, large)  # chunks mean that it passed 2 GB

    return convert


def _missing(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _lists(values: Sequence[Any]) -> pa.Array:
    flat: list[Any] = []
    for value in filter(None, values):
        flat += value
    return lists(_convert(flat), [len(value) if value else 0 for value in values], _missing(values))


def _structs(values: Sequence[Any]) -> pa.Array:
    columns, _ = split_rows([value or {} for value in values])
    for name in columns:
        if not isinstance(name, str):
            raise Mismatch(f"the keys of a dict must be text, not {type(name).__name__}")
    children = [_convert(column) for column in columns.values()]
    fields = [pa.field(name, child.type) for name, child in zip(columns, children, strict=True)]
    return structs(children, fields, _missing(values))


def _unit(values: Sequence[Any], attribute: str) -> str:
    return "ns" if any(getattr(value, attribute, 0) for value in values) else "us"


def _datetimes(values: Sequence[Any]) -> pa.Array:
    def convert(group: Sequence[Any]) -> pa.Array:
        return pa.array(group, pa.timestamp(_unit(group, "nanosecond"), pa.infer_type(group[:1]).tz))

    return _in_groups(values, lambda value: repr(value.tzinfo), convert)


def _times(values: Sequence[Any]) -> pa.Array:
    if any(value is not None and value.tzinfo for value in values):
        raise Mismatch("a time of day with a time zone cannot be stored")
    return pa.array(values, pa.time64("us"))


def _as_numpy(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    array = np.asanyarray(value)
    if array.dtype.name == "bfloat16":  # Arrow has no such type, and float32 holds every value of it
        return array.astype(np.float32)
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def _tensors(values: Sequence[Any]) -> pa.Array:
    arrays = [None if value is None else _as_numpy(value) for value in values]
    return _in_groups(arrays, lambda array: (array.dtype, array.ndim, array.__class__), _like_arrays)


def _like_arrays(arrays: Sequence[NumpyArray]) -> pa.Array:
    shapes = {array.shape for array in arrays}
    library: Any = np.ma if isinstance(arrays[0], np.ma.MaskedArray) else np
    if len(shapes) == 1:
        return _from_numpy(library.stack(arrays))
    if len({shape[1:] for shape in shapes}) == 1:
        values = _from_numpy(library.concatenate(arrays))
    else:
        values = _like_arrays(list(chain.from_iterable(arrays)))
    return lists(values, list(map(len, arrays)))


def _from_numpy(array: NumpyArray) -> pa.Array:
    if array.ndim > 1:
        rows, size, *rest = array.shape
        values = _from_numpy(array.reshape(rows * size, *rest))
        return pa.FixedSizeListArray.from_arrays(values, size) if size else lists(values, np.zeros(rows, np.int32))
    if array.dtype.kind in "OSUT":  # Arrow would end fixed-width text at its first NUL
        return _convert(array.tolist())
    return pa.array(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))


def _from_series(series: Any) -> pa.Array | pa.ChunkedArray:
    if series.dtype != object:
        return pa.array(series.copy(), from_pandas=True)
    return to_array([None if missing else value for value, missing in zip(series, series.isna(), strict=True)])


_CONVERTERS: list[tuple[type | tuple[type, ...], _Converter]] = [
    (bool, lambda values: pa.array(values, pa.bool_())),
    (int, _integers),
    (float, _floats),
    (str, _sized(pa.string(), pa.large_string())),
    ((bytes, bytearray, memoryview), _sized(pa.binary(), pa.large_binary())),
    ((list, tuple, range), _lists),
    (Mapping, _structs),
    (datetime.datetime, _datetimes),
    (datetime.timedelta, lambda values: pa.array(values, pa.duration(_unit(values, "nanoseconds")))),
    (datetime.time, _times),
    (pa.Scalar, lambda values: _in_groups(values, lambda value: value.type, pa.array)),
    ((pa.Array, pa.ChunkedArray), lambda values: _in_groups(values, lambda value: value.type, _arrow_lists)),
]


def _arrow_lists(arrays: Sequence[Any]) -> pa.Array:
    return lists(pa.chunked_array(arrays).combine_chunks(), list(map(len, arrays)))
