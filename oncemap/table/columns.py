"""Named columns of Python values, arrays or series as an Arrow table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.table.arrays import no_columns
from oncemap.table.media import encode_media
from oncemap.table.types import Mismatch
from oncemap.table.values import split_rows, to_column


def from_columns(columns: Mapping[Any, Any], remedy: str = "Give the column one type") -> pa.Table:
    parts = []
    for name, cells in columns.items():
        if not isinstance(name, str):
            raise InputError(f"the column name {name!r} is not text. Rename it.")
        try:
            parts.append(encode_media(name, cells) or (pa.field(name, (array := to_column(cells)).type), array))
        except Mismatch as error:
            row = "" if error.row is None else f", row {error.row}"
            raise InputError(f"column {name!r}{row}: {error}. {remedy}, or leave it out.") from None
    lengths = {field.name: len(array) for field, array in parts}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns differ in length: {lengths}.")
    return pa.Table.from_arrays([array for _, array in parts], schema=pa.schema(field for field, _ in parts))


def from_rows(rows: Sequence[Any]) -> pa.Table:
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} is of type {type(row).__name__}, but each row must be a dict.")
    columns, _ = split_rows(rows)
    return from_columns(columns) if columns else no_columns(len(rows))
