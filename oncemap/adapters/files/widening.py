"""Check that the rows of all files fit one schema, while it is still known which line each came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import jsoncolumns, parts
from oncemap.adapters.files.parts import Part
from oncemap.adapters.files.sources import Source
from oncemap.cache.types import Mismatch, common_schema, common_type, conform, family
from oncemap.cache.values import to_array


class _Witness(NamedTuple):
    """A row with an integer that a float cannot hold, kept in case its column turns to floats later."""

    value: pa.Array
    place: Callable[[int], str]
    row: int


class Widening:
    def __init__(self) -> None:
        self._schema = pa.schema([])
        self._origins: dict[str, str] = {}
        self._witnesses: dict[str, _Witness] = {}

    def add(self, part: Part, source: Source) -> None:
        table, before = part.table, self._schema
        if not before.equals(table.schema):
            if _depth(pa.struct(table.schema)) > parts.MAX_DEPTH + 1:
                raise InputError(f"{source.name}: its types are nested deeper than the limit of {parts.MAX_DEPTH}.")
            try:
                self._schema = common_schema(before, table.schema)
            except Mismatch as error:
                raise self._conflict(part, source, error) from None
            if source.format in ("json", "jsonl") and jsoncolumns.count_keys(pa.struct(self._schema)) > parts.MAX_KEYS:
                raise jsoncolumns.past_limit(part.place(0), jsoncolumns.TOO_MANY_KEYS)
            for name, witness in self._witnesses.items():
                self._check(name, witness.value, witness.place, witness.row)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type != pa.null():
                self._origins.setdefault(name, source.name)
                self._check(name, column, part.place)
            if name not in self._witnesses:
                try:
                    conform(column, _as_floats(column.type))
                except Mismatch as error:
                    row = error.row or 0
                    self._witnesses[name] = _Witness(column.take([row]), part.place, row)

    def _check(self, name: str, column: pa.Array, place: Callable[[int], str], first_row: int = 0) -> None:
        type = self._schema.field(name).type
        try:
            conform(column, type)
        except Mismatch as error:
            row = error.row or 0
            cause = f"other rows make it {type}, which cannot hold {parts.excerpt(column[row].as_py())}"
            raise jsoncolumns.conflict(place(first_row + row), name, cause) from None

    def _conflict(self, part: Part, source: Source, error: Mismatch) -> InputError:
        name = error.column or ""
        column, earlier = part.table[name], self._schema.field(name).type
        place = source.name
        if len(column) and source.format not in ("parquet", "arrow"):

            def attempt(count: int) -> None:
                common_type(earlier, to_array(column[:count].to_pylist()).type)

            place = part.place(parts.first_failure(len(column), attempt, (Mismatch,)))
        origin = self._origins.get(name, source.name)
        return jsoncolumns.conflict(place, name, f"{error} in {'earlier rows' if origin == source.name else origin}")


def _depth(type: pa.DataType) -> int:
    return max((1 + _depth(type.field(index).type) for index in range(type.num_fields)), default=0)


def _as_floats(type: pa.DataType) -> pa.DataType:
    if family(type) == "struct":
        return pa.struct([field.with_type(_as_floats(field.type)) for field in type])
    if family(type) == "list" and (item := _as_floats(type.value_type)) != type.value_type:
        return pa.large_list(item)
    return pa.float64() if type in (pa.int64(), pa.uint64()) else type
