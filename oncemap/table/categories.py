"""Dictionary arrays, at any depth: which categories they have, and giving a column one set of them."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from oncemap.table.types import conform, family, structs

Path = tuple[str, ...]  # the keys of the structs on the way


def has_categories(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) or (
        family(kind) in ("list", "struct") and any(map(has_categories, _parts(kind)))
    )


def _parts(kind: pa.DataType) -> Iterator[pa.DataType]:
    return (kind.field(number).type for number in range(kind.num_fields))


def decoded_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if not has_categories(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(part.with_type(decoded_type(part.type)) for part in kind)
    return _list_like(kind, decoded_type(kind.value_type))


def _list_like(kind: pa.DataType, item: pa.DataType) -> pa.DataType:
    return pa.large_list(item) if pa.types.is_large_list(kind) else pa.list_(item, getattr(kind, "list_size", -1))


def places(kind: pa.DataType, path: Path = ()) -> Iterator[tuple[Path, pa.DictionaryType]]:
    if pa.types.is_dictionary(kind):
        yield path, kind
    elif pa.types.is_struct(kind):
        for part in kind:
            yield from places(part.type, (*path, part.name))
    elif family(kind) == "list":
        yield from places(kind.value_type, path)


def leaves_at(array: pa.Array, path: Path) -> pa.Array | None:
    """All the values at a place, end to end."""
    if family(array.type) == "list":
        return leaves_at(array.flatten(), path)
    if pa.types.is_struct(array.type) and path and (place := array.type.get_field_index(path[0])) >= 0:
        return leaves_at(array.flatten()[place], path[1:])
    return None if path or pa.types.is_null(array.type) else array


def encoded(array: pa.Array, empty: Mapping[Path, pa.DictionaryArray], path: Path = ()) -> pa.Array:
    """Plain values as codes. ``empty`` has an array of the type and categories for each place."""
    import pyarrow.compute as pc

    if not any(each[: len(path)] == path for each in empty):
        return array
    if pa.types.is_struct(array.type):
        children = [
            encoded(child, empty, (*path, part.name)) for part, child in zip(array.type, array.flatten(), strict=True)
        ]
        fields = [part.with_type(child.type) for part, child in zip(array.type, children, strict=True)]
        return structs(children, fields, array.is_null())
    if family(array.type) == "list":
        array = pa.concat_arrays([array])  # without the values of other rows
        values = encoded(array.values, empty, path)
        buffers = array.buffers()[: array.type.num_buffers]
        return pa.Array.from_buffers(_list_like(array.type, values.type), len(array), buffers, children=[values])
    like = empty[path]
    codes = pc.index_in(conform(array, like.type.value_type), like.dictionary, skip_nulls=True)
    return pa.DictionaryArray.from_arrays(codes.cast(like.type.index_type), like.dictionary, ordered=like.type.ordered)
