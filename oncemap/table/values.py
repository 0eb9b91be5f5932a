"""Python values to Arrow, by rules that do not depend on which value comes first.

Arrow's own inference takes its cue from the first value: it reads ``True`` as 1.0 after a float, text as bytes after
bytes, and cuts a datetime to a date. Here values are grouped by type, and the groups must widen without loss.
"""

import datetime
import struct
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.table.arrays import NumpyArray, as_arrow, as_flags, copied
from oncemap.table.types import Mismatch, common_type, conform, depth, family, first_misfit, lists, structs

_REFUSALS = (pa.ArrowException, OverflowError, TypeError, ValueError, RecursionError)
_MAX_DEPTH = 60  # Arrow's file format ends at 64 levels, and a shard adds none


class Notes:
    """What a conversion saw of its values."""

    are_varied = False  # whether some of them might have had another type alone
    are_padded = False  # whether some dict was given the keys of others


_Converter = Callable[[Sequence[Any], Notes], pa.Array]


def to_array(values: Sequence[Any], notes: Notes | None = None) -> pa.Array:
    """One value a row as an array, or a Mismatch with the first row that does not fit."""
    try:
        return converted(values, notes or Notes())
    except Mismatch:
        raise first_misfit(len(values), lambda rows: converted(values[:rows], Notes())) from None


def python_cells(column: Any) -> Sequence[Any] | None:
    """The cells of a column that holds Python's objects, and so has no type of its own."""
    if isinstance(column, list | tuple):
        return column
    if isinstance(getattr(column, "dtype", None), np.dtypes.ObjectDType) and column.ndim:
        if not hasattr(column, "isna"):
            return column.tolist()  # type: ignore[no-any-return]
        return [None if missing else cell for cell, missing in zip(column, column.isna(), strict=True)]
    return list(column) if isinstance(column, Sequence) and not isinstance(column, str | bytes) else None


def to_column(values: object) -> pa.Array | pa.ChunkedArray:
    """A whole column, as a list, an array, a tensor or a series."""
    if (cells := python_cells(values)) is not None:
        return to_array(cells)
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
            return _from_numpy(copied(array), Notes())
    except _REFUSALS as error:
        raise Mismatch(str(error)) from None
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


def types_in(values: Sequence[Any]) -> set[type]:
    """Counting one type is quicker than making a set."""
    types = list(map(type, values))
    return set(types[:1] if types and types[0] is types[-1] and types.count(types[0]) == len(types) else types)


def split_rows(rows: Sequence[Mapping[str, Any]]) -> tuple[dict[str, list[Any]], set[str]]:
    """Rows as columns, in the order in which keys first appear, and the names that some row lacks."""
    return split_dicts(rows) if types_in(rows) == {dict} else _split_ragged(rows)


def split_dicts(rows: Sequence[Mapping[str, Any]]) -> tuple[dict[str, list[Any]], set[str]]:
    """The same, for some rows that are known to be plain dicts."""
    if sum(map(len, rows)) == len(rows) * len(rows[0]):
        with suppress(KeyError):
            return {name: list(map(itemgetter(name), rows)) for name in rows[0]}, set()
    return _split_ragged(rows)


def _split_ragged(rows: Sequence[Mapping[str, Any]]) -> tuple[dict[str, list[Any]], set[str]]:
    names = dict.fromkeys(chain.from_iterable(rows))
    ragged = {name for name, count in Counter(chain.from_iterable(rows)).items() if count < len(rows)}
    return {name: [row.get(name) for row in rows] for name in names}, ragged


def converted(values: Sequence[Any], notes: Notes) -> pa.Array:
    """As ``to_array``, but its Mismatch names no row, which takes far longer to find."""
    try:
        array = _convert(values, notes)
    except _REFUSALS as error:
        raise Mismatch(f"a value cannot be stored ({error})") from None
    if array.type.num_fields and "extension<pandas." in str(array.type):
        raise Mismatch("a period or an interval cannot be stored inside a list or a dict; give it a column")
    if array.type.num_fields and depth(array.type) > _MAX_DEPTH:
        raise Mismatch(f"a value is nested more than {_MAX_DEPTH} levels deep")
    return array


def _convert(values: Sequence[Any], notes: Notes) -> pa.Array:
    kinds = types_in(values)
    notes.are_varied |= len(kinds) > 1
    kinds.discard(NoneType)
    if kinds == {int, float}:
        return pa.array(values, pa.float64())  # which refuses an integer that it would round
    if len(kinds) > 1:
        return _in_groups(values, notes, _converter_of, _convert_alike)
    return _converter(kinds.pop())(values, notes) if kinds else pa.nulls(len(values))


def _converter_of(value: object) -> _Converter:
    kind: type = type(value)
    return _converter(kind)


def _convert_alike(values: Sequence[Any], notes: Notes) -> pa.Array:
    return _converter_of(values[0])(values, notes)


def _in_groups(
    values: Sequence[Any], notes: Notes, group_of: Callable[[Any], Hashable], convert: _Converter
) -> pa.Array:
    """Convert like values together, then widen the groups to one type and put the rows back in order."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for row, value in enumerate(values):
        groups[None if value is None else (group_of(value),)].append(row)
    parts = [
        convert([values[row] for row in rows], notes) if group else pa.nulls(len(rows))
        for group, rows in groups.items()
    ]
    if len(parts) == 1:
        return parts[0]
    notes.are_varied = True
    kind = reduce(common_type, (part.type for part in parts))
    joined = pa.concat_arrays([conform(part, kind) for part in parts])
    return joined.take(np.argsort(np.concatenate(list(groups.values()))))


@lru_cache(maxsize=256)
def _converter(kind: type) -> _Converter:
    if kind.__name__ in ("NAType", "NaTType"):
        return lambda values, notes: pa.nulls(len(values))
    for bases, convert in _CONVERTERS:
        if issubclass(kind, bases):
            return convert
    if hasattr(kind, "__array__"):
        return _tensors
    library = kind.__module__.partition(".")[0]
    if (library, kind.__name__) in (("pandas", "Interval"), ("pandas", "Period")):
        return _spans
    if library in ("datetime", "decimal", "uuid", "pyarrow"):
        return _inferred if library == "decimal" else lambda values, notes: pa.array(values)
    raise Mismatch(f"{kind.__name__} values cannot be stored; use numbers, text, bytes, dates, arrays, lists or dicts")


def _inferred(values: Sequence[Any], notes: Notes) -> pa.Array:
    notes.are_varied = True  # Arrow picks the digits that hold them all
    return pa.array(values)


def _spans(values: Sequence[Any], notes: Notes) -> pa.Array:
    notes.are_varied = True
    return pa.array(sys.modules["pandas"].array(values))


def _packed(values: Sequence[Any], code: str, kind: pa.DataType) -> pa.Array:
    """Numbers with no None among them. It is quicker than ``pa.array``, and spares a process the import of pandas."""
    data = struct.Struct(f"{len(values)}{code}").pack(*values)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def _booleans(values: Sequence[Any], notes: Notes) -> pa.Array:
    with suppress(TypeError):
        return as_flags(bytes(values))
    return pa.array(values, pa.bool_())


def _integers(values: Sequence[Any], notes: Notes) -> pa.Array:
    with suppress(struct.error):
        return _packed(values, "q", pa.int64())
    try:
        return pa.array(values, pa.int64())
    except OverflowError:
        notes.are_varied = True
        return pa.array(values, pa.uint64())


def _floats(values: Sequence[Any], notes: Notes) -> pa.Array:
    with suppress(struct.error):
        return _packed(values, "d", pa.float64())
    return pa.array(values, pa.float64())


def _sized(kind: pa.DataType, large: pa.DataType) -> _Converter:
    def convert(values: Sequence[Any], notes: Notes) -> pa.Array:
        array = pa.array(values, kind)
        return array if isinstance(array, pa.Array) else pa.array(values, large)  # chunks mean that it passed 2 GB

    return convert


def _missing(values: Sequence[Any]) -> pa.Array:
    return as_flags(bytes([value is None for value in values]))


def _lists(values: Sequence[Any], notes: Notes) -> pa.Array:
    flat: list[Any] = []
    for value in filter(None, values):
        flat += value
    lengths = [len(value) if value else 0 for value in values]
    notes.are_varied |= 0 in lengths
    return lists(_convert(flat, notes), lengths, _missing(values))


def _structs(values: Sequence[Any], notes: Notes) -> pa.Array:
    columns, _ = split_rows([value or {} for value in values])
    for name in columns:
        if not isinstance(name, str):
            raise Mismatch(f"the keys of a dict must be text, not {type(name).__name__}")
    orders = {tuple(value) for value in values if value is not None}
    notes.are_varied |= len(orders) > 1
    notes.are_padded |= any(len(order) < len(columns) for order in orders)
    children = [_convert(column, notes) for column in columns.values()]
    fields = [pa.field(name, child.type) for name, child in zip(columns, children, strict=True)]
    return structs(children, fields, _missing(values))


def _unit(values: Sequence[Any], notes: Notes, attribute: str) -> str:
    is_fine = any(getattr(value, attribute, 0) for value in values)
    notes.are_varied |= is_fine
    return "ns" if is_fine else "us"


def _datetimes(values: Sequence[Any], notes: Notes) -> pa.Array:
    def convert(group: Sequence[Any], notes: Notes) -> pa.Array:
        return pa.array(group, pa.timestamp(_unit(group, notes, "nanosecond"), pa.infer_type(group[:1]).tz))

    return _in_groups(values, notes, lambda value: repr(value.tzinfo), convert)


def _durations(values: Sequence[Any], notes: Notes) -> pa.Array:
    return pa.array(values, pa.duration(_unit(values, notes, "nanoseconds")))


def _times(values: Sequence[Any], notes: Notes) -> pa.Array:
    if any(value is not None and value.tzinfo for value in values):
        raise Mismatch("a time of day with a time zone cannot be stored")
    return pa.array(values, pa.time64("us"))


def _as_numpy(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    array = np.asanyarray(value)
    if array.dtype.type.__name__ == "bfloat16":  # Arrow has no such type, and float32 holds every value of it
        return array.astype(np.float32)
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def _tensors(values: Sequence[Any], notes: Notes) -> pa.Array:
    arrays = [None if value is None else _as_numpy(value) for value in values]
    return _in_groups(arrays, notes, lambda array: (array.dtype, array.ndim, array.__class__), _like_arrays)


def _like_arrays(arrays: Sequence[NumpyArray], notes: Notes) -> pa.Array:
    shapes = {array.shape for array in arrays}
    library: Any = np.ma if isinstance(arrays[0], np.ma.MaskedArray) else np
    if len(shapes) == 1:
        return _from_numpy(library.stack(arrays), notes)
    notes.are_varied = True
    if len({shape[1:] for shape in shapes}) == 1:
        values = _from_numpy(library.concatenate(arrays), notes)
    else:
        values = _like_arrays(list(chain.from_iterable(arrays)), notes)
    return lists(values, list(map(len, arrays)))


def _from_numpy(array: NumpyArray, notes: Notes) -> pa.Array:
    if array.ndim > 1:
        rows, size, *rest = array.shape
        values = _from_numpy(array.reshape(rows * size, *rest), notes)
        return pa.FixedSizeListArray.from_arrays(values, size) if size else lists(values, np.zeros(rows, np.int32))
    if array.dtype.kind in "OSUT":  # Arrow would end fixed-width text at its first NUL
        return _convert(array.tolist(), notes)
    array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    return as_arrow(array) if array.dtype.kind in "iuf" and type(array) is np.ndarray else pa.array(array)


def _from_series(series: Any) -> pa.Array | pa.ChunkedArray:
    categories = getattr(series.dtype, "categories", None)
    if categories is not None and type(categories).__name__ in ("IntervalIndex", "PeriodIndex"):
        # Arrow's files cannot hold a dictionary of these.
        codes = pa.array(np.asarray(series.array.codes), mask=np.asarray(series.isna()))
        return pa.array(categories.array).take(codes)
    return pa.array(series.copy(), from_pandas=True)


def _scalars(values: Sequence[Any], notes: Notes) -> pa.Array:
    return _in_groups(values, notes, lambda value: value.type, lambda group, notes: pa.array(group))


def _arrow_lists(values: Sequence[Any], notes: Notes) -> pa.Array:
    def convert(arrays: Sequence[Any], notes: Notes) -> pa.Array:
        return lists(pa.chunked_array(arrays).combine_chunks(), list(map(len, arrays)))

    return _in_groups(values, notes, lambda value: value.type, convert)


_CONVERTERS: list[tuple[type | tuple[type, ...], _Converter]] = [
    (bool, _booleans),
    (int, _integers),
    (float, _floats),
    (str, _sized(pa.string(), pa.large_string())),
    ((bytes, bytearray, memoryview), _sized(pa.binary(), pa.large_binary())),
    ((list, tuple, range), _lists),
    (Mapping, _structs),
    (datetime.datetime, _datetimes),
    (datetime.timedelta, _durations),
    (datetime.time, _times),
    (pa.Scalar, _scalars),
    ((pa.Array, pa.ChunkedArray), _arrow_lists),
]
