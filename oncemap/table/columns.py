"""Named columns of Python values, arrays or series as an Arrow table."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError, warn
from oncemap.table import freeform
from oncemap.table.arrays import has_column, no_columns
from oncemap.table.formats import to_lists
from oncemap.table.media import encode_declared, encode_media
from oncemap.table.types import Mismatch, conform
from oncemap.table.values import Notes, converted, has_maps, python_cells, split_rows, to_array, to_column, to_maps

Part = tuple[pa.Field, Any]  # a column's field, and its array or chunked array
_NO_TYPES = pa.schema([])


def parts_of(table: pa.Table) -> dict[str, Part]:
    """A table's columns by name. Change many of them here: each change to a table takes time for all its columns."""
    return {field.name: (field, column) for field, column in zip(table.schema, table.columns, strict=True)}


def table_of(parts: Collection[Part]) -> pa.Table:
    return pa.Table.from_arrays([array for _, array in parts], schema=pa.schema(field for field, _ in parts))


def inferred(name: str, cells: Sequence[Any], notes: Notes) -> tuple[pa.Field, pa.Array]:
    """Python's objects in the type that holds them. Nested ones that share no type are JSON."""
    if encoded := encode_media(name, cells, notes):
        return encoded
    with suppress(Mismatch):
        array = converted(cells, notes)
        return pa.field(name, array.type), array
    notes.are_varied, notes.are_padded = True, False
    with suppress(Mismatch):
        if freeform.suits_values(cells):
            return freeform.field(name), freeform.to_array(cells)
    array = to_array(cells)  # which finds the row
    return pa.field(name, array.type), array


def as_declared(cells: Any, declared: pa.Field) -> pa.Array | pa.ChunkedArray:
    if (
        freeform.is_in(declared)
        and isinstance(cells, pa.Array | pa.ChunkedArray)
        and "arrow.json" not in str(cells.type)
    ):
        cells = cells.to_pylist()
    if (encoded := encode_declared(python_cells(cells) or cells, declared)) is not None:
        return encoded
    return to_maps(cells, declared.type) if has_maps(declared.type) else to_column(cells)


def recoded(column: pa.Table, field: pa.Field) -> pa.Table:
    """A table's one column as JSON where it had types, or the other way round. Any other is left to be cast."""
    before = column.schema.field(0)
    if before.metadata == field.metadata or not (freeform.is_in(before) or freeform.is_in(field)):
        return column
    return pa.table({before.name: as_declared(to_lists(column)[before.name], field)})


def padding_warning(columns: Collection[str], subject: str, option: str) -> str:
    asked = ", ".join(f'{name!r}: "json"' for name in columns)
    return (
        f"{subject}: the dicts in column {next(iter(columns))!r} have different keys, so each is given the others' as"
        f" None. To keep each as it is, pass {option}={{{asked}}}."
    )


def from_columns(
    columns: Mapping[Any, Any], remedy: str = "Give the column one type", types: pa.Schema = _NO_TYPES
) -> pa.Table:
    parts, padded = [], []
    for name, cells in columns.items():
        if not isinstance(name, str):
            raise InputError(f"the column name {name!r} is not text. Rename it.")
        try:
            parts.append(_column(name, cells, types, notes := Notes()))
        except Mismatch as error:
            row = "" if error.row is None else f", row {error.row}"
            raise InputError(f"column {name!r}{row}: {error}. {remedy}, or leave it out.") from None
        padded += [name] if notes.are_padded else []
    lengths = {field.name: len(array) for field, array in parts}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns differ in length: {lengths}.")
    if padded:
        warn(padding_warning(padded, "data in memory", "schema"))
    return table_of(parts)


def _column(name: str, cells: Any, types: pa.Schema, notes: Notes) -> tuple[pa.Field, pa.Array | pa.ChunkedArray]:
    if has_column(types, name):
        return types.field(name), conform(as_declared(cells, types.field(name)), types.field(name).type)
    if (objects := python_cells(cells)) is None:
        array = to_column(cells)
        return pa.field(name, array.type), array
    field, array = inferred(name, objects, notes)
    if freeform.has_empty_dict(field.type) and freeform.suits_fields([field]):
        notes.are_padded = False
        return freeform.field(name), freeform.to_array(objects)
    return field, array


def from_rows(rows: Sequence[Any], types: pa.Schema = _NO_TYPES) -> pa.Table:
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} is of type {type(row).__name__}, but each row must be a dict.")
    columns, _ = split_rows(rows)
    return from_columns(columns, types=types) if columns else no_columns(len(rows))
