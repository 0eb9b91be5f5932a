"""Widening and casting Arrow types without loss. Arrow's own casts drop struct keys and parse text; these refuse."""

from bisect import bisect_left
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from oncemap.table.arrays import as_arrow, has_column

_UNITS = ("s", "ms", "us", "ns")
_FAMILIES = {
    getattr(pa.lib, f"Type_{name}"): group
    for group, names in {
        "number": "INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 HALF_FLOAT FLOAT DOUBLE"
        " DECIMAL32 DECIMAL64 DECIMAL128 DECIMAL256",
        "text": "STRING LARGE_STRING STRING_VIEW",
        "bytes": "BINARY LARGE_BINARY BINARY_VIEW FIXED_SIZE_BINARY",
        "list": "LIST LARGE_LIST FIXED_SIZE_LIST LIST_VIEW LARGE_LIST_VIEW",
        "map": "MAP",
        "struct": "STRUCT",
        "date": "DATE32 DATE64",
        "time": "TIME32 TIME64",
        "duration": "DURATION",
    }.items()
    for name in names.split()
}


class Mismatch(Exception):
    """A value that a type cannot hold, or two types with nothing in common. Callers add where it came from."""

    def __init__(self, problem: str, column: str | None = None, row: int | None = None) -> None:
        super().__init__(problem)
        self.column, self.row = column, row

    def at(self, column: str | None = None, row: int | None = None) -> "Mismatch":
        """The same, with more known of its place."""
        return Mismatch(str(self), self.column if column is None else column, self.row if row is None else row)

    def without_row(self) -> "Mismatch":
        return Mismatch(str(self), self.column)


def first_failure(
    count: int, attempt: Callable[[int], object], errors: type[Exception]
) -> tuple[int, Exception | None]:
    """The row that ends the shortest prefix for which ``attempt(length)`` fails, and that failure."""
    failures: dict[int, Exception] = {}

    def fails(row: int) -> bool:
        try:
            attempt(row + 1)
        except errors as error:
            failures[row] = error
        return row in failures

    row = min(bisect_left(range(count), True, key=fails), max(0, count - 1))
    return row, failures.get(row)


def first_misfit(count: int, attempt: Callable[[int], object]) -> Mismatch:
    row, error = first_failure(count, attempt, Mismatch)
    return error.at(row=row) if isinstance(error, Mismatch) else Mismatch("its type does not fit")


def depth(kind: pa.DataType) -> int:
    return max((1 + depth(kind.field(number).type) for number in range(kind.num_fields)), default=0)


def family(kind: pa.DataType) -> str:
    """The group of types between which values may be cast."""
    if types.is_timestamp(kind):
        return "timestamp" if kind.tz is None else "instant"
    return _FAMILIES.get(kind.id) or str(kind)


def describe(kind: pa.DataType, *, exact: bool = False) -> str:
    """A type as text, without what differs between file formats and cannot be seen in the values.

    Code that is handed Arrow or pandas data can see offset widths and dictionaries, so ``exact`` keeps those.
    """
    group = family(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return f"{kind}{getattr(kind, 'shape', '')}<{describe(kind.storage_type, exact=True)}>"
    if group == "struct":
        return "struct<" + ", ".join(f"{part.name!r}: {describe(part.type, exact=exact)}" for part in kind) + ">"
    if group == "map":
        return f"map<{describe(kind.key_type, exact=exact)}, {describe(kind.item_type, exact=exact)}>"
    if group == "list":
        name = f"{str(kind).partition('<')[0]}{getattr(kind, 'list_size', '')}" if exact else "list"
        return f"{name}<{describe(kind.value_type, exact=exact)}>"
    if not exact and types.is_dictionary(kind):
        return describe(kind.value_type)
    return str(kind) if exact else {"text": "string", "bytes": "binary"}.get(group, str(kind))


def common_schema(a: pa.Schema, b: pa.Schema) -> pa.Schema:
    """The narrowest schema that holds the rows of both. Columns keep the order in which they first appear."""
    return a if a.equals(b) else pa.schema(_common_fields(list(a), list(b)), a.metadata)


def _common_fields(a: list[pa.Field], b: list[pa.Field]) -> list[pa.Field]:
    merged = {field.name: field.with_nullable(True) for field in a}
    for field in b:
        earlier = merged.get(field.name, field)
        if earlier is not field and earlier.equals(field, check_metadata=True):
            continue
        try:
            kind = common_type(earlier.type, field.type)
        except Mismatch as error:
            raise error.at(field.name) from None
        merged[field.name] = pa.field(field.name, kind, metadata=earlier.metadata or field.metadata)
    return list(merged.values())


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """The narrowest type that holds the values of both."""
    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if types.is_dictionary(a) or types.is_dictionary(b):
        return common_type(*(kind.value_type if types.is_dictionary(kind) else kind for kind in (a, b)))
    if _is_tensor(a) or _is_tensor(b):
        return _common_tensor(a, b) if _is_tensor(a) else _common_tensor(b, a)
    match family(a), family(b):
        case "number", "number":
            return _common_number(a, b)
        case "text", "text":
            return pa.large_string()
        case "bytes", "bytes":
            return pa.large_binary()
        case "list", "list":
            item = common_type(a.value_type, b.value_type)
            if types.is_large_list(a) or types.is_large_list(b):
                return pa.large_list(item)
            size = getattr(a, "list_size", -1)
            return pa.list_(item, size if size == getattr(b, "list_size", -1) else -1)
        case "map", "map":
            return pa.map_(common_type(a.key_type, b.key_type), common_type(a.item_type, b.item_type))
        case "struct", "struct":
            return pa.struct(_common_fields(list(a), list(b)))
        case "date", "date":
            return pa.date64()
        case "instant", "instant" if a.tz != b.tz:
            return pa.timestamp(max(a.unit, b.unit, key=_UNITS.index), "UTC")
        case ("timestamp" | "instant" | "time" | "duration") as one, other if one == other:
            return max(a, b, key=lambda kind: _UNITS.index(kind.unit))
    raise Mismatch(f"{describe(b)} values cannot share a column with {describe(a)} values")


def _is_tensor(kind: pa.DataType) -> bool:
    """Arrow's own, or one of the arrays of ``datasets``."""
    return isinstance(kind, pa.BaseExtensionType) and family(kind.storage_type) == "list"


def _as_lists(tensor: pa.DataType) -> pa.DataType:
    if not isinstance(tensor, pa.FixedShapeTensorType):
        return tensor.storage_type
    return reduce(pa.list_, reversed(tensor.shape), tensor.value_type)


def _common_tensor(tensor: pa.DataType, other: pa.DataType) -> pa.DataType:
    return tensor if _as_lists(tensor) == other else common_type(_as_lists(tensor), other)


def _common_number(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    if types.is_decimal(a) or types.is_decimal(b):
        if types.is_floating(a) or types.is_floating(b):
            raise Mismatch(f"{b} values cannot share a column with {a} values")
        scale = max(getattr(kind, "scale", 0) for kind in (a, b))
        digits = scale + max(kind.precision - kind.scale if types.is_decimal(kind) else 20 for kind in (a, b))
        return pa.decimal128(digits, scale) if digits <= 38 else pa.decimal256(min(digits, 76), scale)
    if types.is_floating(a) != types.is_floating(b):
        return pa.float64()
    if types.is_signed_integer(a) == types.is_signed_integer(b):
        return max(a, b, key=lambda kind: kind.bit_width)
    return pa.uint64() if pa.uint64() in (a, b) else pa.int64()  # Python's integers are uint64 only if they must be


def conform_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table's columns in the schema's order and types. A column that it lacks is null."""
    if table.schema.equals(schema):
        return table
    columns = []
    for field in schema:
        column = table[field.name] if has_column(table.schema, field.name) else pa.nulls(len(table))
        try:
            columns.append(conform(column, field.type))
        except Mismatch as error:
            raise error.at(field.name) from None
    return pa.Table.from_arrays(columns, schema=schema)


def conform(array: Any, kind: pa.DataType) -> Any:
    """An array or chunked array as another type, or a Mismatch with the first row that would lose something.

    The one loss allowed is rounding to a narrower float, which only an explicit schema asks for.
    """
    if array.type == kind:
        return array

    def cast(part: Any) -> Any:
        try:
            if isinstance(part, pa.ChunkedArray):
                return pa.chunked_array([_cast(chunk, kind) for chunk in part.chunks], kind)
            return _cast(part, kind)
        except pa.ArrowException as error:
            raise Mismatch(f"a value does not fit {describe(kind)}: {error}") from None

    try:
        return cast(array)
    except Mismatch:
        raise first_misfit(len(array), lambda rows: cast(array[:rows])) from None


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if isinstance(array.type, pa.FixedShapeTensorType) and family(kind) == "list" and family(kind.value_type) == "list":
        return _cast(_nested(array), kind)
    if isinstance(array.type, pa.BaseExtensionType):
        return _cast(array.storage, kind)
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.ExtensionArray.from_storage(kind, _cast(_unnested(array, kind.shape), kind.storage_type))
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, _cast(array, kind.storage_type))
    if types.is_dictionary(kind):
        return _cast(array, kind.value_type).dictionary_encode().cast(kind)
    if types.is_dictionary(array.type):
        return _cast(array.dictionary, kind).take(array.indices)
    if types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        return _cast(pc.run_end_decode(array), kind)
    match family(array.type), family(kind):
        case "struct", "struct":
            return _cast_struct(array, kind)
        case "list", "list":
            return _cast_list(array, kind)
        case "list", "map" if family(array.type.value_type) in ("struct", "null"):
            entries = _cast_list(array, pa.list_(pa.struct({"key": kind.key_type, "value": kind.item_type})))
            keys, items = (entries.values.field(name) for name in ("key", "value"))
            if keys.null_count:
                raise Mismatch("the key of a map cannot be None")
            offsets = entries.offsets.to_numpy(zero_copy_only=False)
            return pa.MapArray.from_arrays(offsets, keys, items, kind, mask=array.is_null())
        case ("number", "number") | ("bool", "number"):
            return _cast_number(array, kind)
        case one, other if one == other:
            return array.cast(kind)
    raise Mismatch(f"a value of type {describe(array.type)} does not fit {describe(kind)}")


def _nested(tensors: pa.Array) -> pa.Array:
    values, (first, *inner) = tensors.storage.flatten(), tensors.type.shape
    for size in reversed(inner):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return lists(values, np.where(tensors.is_valid().to_numpy(zero_copy_only=False), first, 0), tensors.is_null())


def _unnested(array: pa.Array, shape: list[int]) -> pa.Array:
    """Nested lists of one shape as flat lists."""
    values = array
    for size in shape if family(array.type) == family(getattr(array.type, "value_type", pa.null())) == "list" else ():
        values = _cast(values, pa.list_(values.type.value_type, size)).flatten()
    if values is array:
        return array
    lengths = np.where(array.is_valid().to_numpy(zero_copy_only=False), int(np.prod(shape)), 0)
    return lists(values, lengths, array.is_null())


def _cast_number(array: pa.Array, kind: pa.DataType) -> pa.Array:
    cast = array.cast(kind)
    if types.is_floating(array.type) and types.is_floating(kind):
        before, after = (np.isinf(side.to_numpy(zero_copy_only=False)) for side in (array, cast))
        if (before != after).any():
            raise Mismatch(f"a value is too large for {kind}")
    elif types.is_decimal(array.type) != types.is_decimal(kind) and not cast.cast(array.type).equals(array):
        raise Mismatch(f"a value would be rounded in {kind}")
    return cast


def _cast_struct(array: pa.Array, kind: pa.DataType) -> pa.Array:
    children = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    fields, length = list(kind), len(array)
    parts = [
        _cast(children.pop(it.name), it.type) if it.name in children else pa.nulls(length, it.type) for it in fields
    ]
    for name, child in children.items():
        if child.null_count < len(child):
            raise Mismatch(f"the key {name!r} is not in {describe(kind)}")
    return structs(parts, fields, array.is_null())


def _cast_list(array: pa.Array, kind: pa.DataType) -> pa.Array:
    from oncemap.table.digests import list_parts

    values, lengths = list_parts(array)
    values = _cast(values, kind.value_type)
    # Arrow's cast can break values that have null-typed parts, so it is given only their positions.
    size = getattr(kind, "list_size", -1)
    outline = pa.large_list(pa.int64()) if types.is_large_list(kind) else pa.list_(pa.int64(), size)
    shape = lists(pa.array(np.arange(len(values))), lengths, array.is_null()).cast(outline)
    if size >= 0 and array.null_count:
        values = values.take(shape.values)
    return pa.Array.from_buffers(kind, len(array), shape.buffers()[: kind.num_buffers], children=[values])


def lists(values: pa.Array, lengths: Any, missing: pa.Array | None = None) -> pa.Array:
    """Values cut into lists of the given lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int32 if len(values) < 2**31 else np.int64)
    np.cumsum(lengths, out=offsets[1:])
    maker = pa.ListArray if offsets.dtype == np.int32 else pa.LargeListArray
    return maker.from_arrays(as_arrow(offsets), values, mask=missing if missing and missing.true_count else None)


def structs(children: list[pa.Array], fields: list[pa.Field], missing: pa.Array) -> pa.Array:
    """Columns as one column of structs, which may have no keys at all."""
    if not fields:
        return pa.array([None if null else {} for null in missing.to_pylist()], pa.struct([]))
    return pa.StructArray.from_arrays(children, fields=fields, mask=missing if missing.true_count else None)
