"""Tell that a file's column fits a wider type without a look at its rows, which may be on a server."""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from oncemap.adapters.files.findings import KeyPath
from oncemap.table import family

Extreme = tuple[str, ...]  # One of the two below, and then where such integers are.
_NEGATIVE, _LARGE = "negative", "large"
_EXACT_INTEGERS = 2**53


def extremes(table: pa.Table) -> Iterator[Extreme]:
    """Where there are integers that an unsigned type, or a float, cannot hold."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        for chunk in column.chunks:
            yield from _extremes(chunk, (name,))


def _extremes(array: pa.Array, path: KeyPath) -> Iterator[Extreme]:
    if array.null_count == len(array):
        return
    if pa.types.is_integer(array.type):
        least, most = (end.as_py() for end in pc.min_max(array).values())
        if least < 0:
            yield _NEGATIVE, *path
        if max(-least, most) > _EXACT_INTEGERS:
            yield _LARGE, *path
    elif pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _extremes(child, (*path, field.name))
    elif family(array.type) == "list":
        yield from _extremes(array.flatten(), path)
    elif pa.types.is_dictionary(array.type) or pa.types.is_run_end_encoded(array.type):
        yield from _extremes(array.dictionary if pa.types.is_dictionary(array.type) else array.values, path)
    elif isinstance(array.type, pa.BaseExtensionType):
        yield from _extremes(array.storage, path)


def surely_fits(kind: pa.DataType, wider: pa.DataType, path: KeyPath, found: Collection[Extreme]) -> bool:
    """`wider` is its common type with some others. For the types that JSON gives, False means that it does not fit."""
    if kind in (wider, pa.null()):
        return True
    if pa.types.is_dictionary(kind):
        return surely_fits(kind.value_type, wider, path, found)
    if pa.types.is_integer(kind) and pa.types.is_integer(wider):
        return pa.types.is_signed_integer(wider) or (_NEGATIVE, *path) not in found
    if pa.types.is_integer(kind) and wider == pa.float64():
        return (_LARGE, *path) not in found
    match family(kind), family(wider):
        case "struct", "struct":
            kinds = {field.name: field.type for field in wider}
            return all(surely_fits(field.type, kinds[field.name], (*path, field.name), found) for field in kind)
        case "list", "list":
            return surely_fits(kind.value_type, wider.value_type, path, found)
        case ("text", "text") | ("bytes", "bytes"):
            return True
    return bool(pa.types.is_floating(kind) and pa.types.is_floating(wider))


def has_large(found: Collection[Extreme]) -> set[str]:
    """The columns whose integers must not become floats."""
    return {name for what, name, *_ in found if what == _LARGE}
