"""Python's rows as the source of a pass.

Stored calls are found by the types of what they read, so those must not depend on where a table happens to end. A row
has the types that hold it and the rows before it, and a table ends wherever those change.
"""

import sys
from collections.abc import Generator, Mapping
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError, warn
from oncemap.engine.stream.sources import SourceCursor
from oncemap.engine.stream.widening import misfit
from oncemap.table import Mismatch, conform, freeform, images, no_columns
from oncemap.table.columns import as_declared, inferred, padding_warning
from oncemap.table.fields import lacks_keys
from oncemap.table.joining import joined, widened, wider_schema
from oncemap.table.values import Notes, split_rows

Row = dict[str, Any]
_LOOK_AHEAD = 8  # bounds the rows converted in vain, where types change often
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


class RowCursor(SourceCursor):
    """The ``declared`` columns are there from the first row, in their types."""

    def __init__(self, rows: Generator[Any, None, None], declared: pa.Schema) -> None:
        super().__init__(rows)
        self._declared = {field.name: field for field in declared}
        self._schema: pa.Schema | None = None
        self._waiting: list[Row] = []
        self._rows_given = self._rows_since_widening = 0
        self._padded: set[str] = set()
        self._has_given_table = False

    def read(self, most: int | None) -> pa.Table | None:
        table = None if most == 0 else super().read(most)
        if table is None and (most == 0 or not self._has_given_table):  # no rows still have what types are known
            table = pa.Table.from_batches([], self._schema or pa.schema(self._declared.values()))
        self._has_given_table = True
        return table

    def _pull(self, wanted: int, deadline: float) -> None:
        waiting = self._waiting
        for row in self._items:
            if not isinstance(row, dict | Mapping):
                raise InputError(
                    f"stream: row {self._rows_given + len(waiting)} is of type {type(row).__name__}, but each row"
                    " must be a dict. To read files, give a list of their paths."
                )
            waiting.append(_copy_of_dict(row))
            if len(waiting) >= wanted or monotonic() > deadline:
                return
        raise StopIteration

    def _give(self, wanted: int) -> pa.Table | None:
        if not self._waiting:
            return None
        table = self._alike(self._waiting[:wanted])
        del self._waiting[: len(table)]
        self._rows_given += len(table)
        return table

    def _alike(self, rows: list[Row]) -> pa.Table:
        """The first row, and those after it that need no wider types."""
        try:
            parts = [self._converted(rows[:1], may_widen=True)]
        except Mismatch as error:
            raise misfit(error, self._rows_given) from None
        start, most = 1, len(rows)
        while most and start < len(rows):
            size = min(most, _LOOK_AHEAD * self._rows_since_widening)
            try:
                parts.append(self._converted(rows[start : start + size], may_widen=False))
                start += size
            except Mismatch:
                most = size // 2
        table = joined(parts)
        with suppress(pa.ArrowInvalid):  # more than one batch can hold
            return table.combine_chunks() if table.num_columns else table
        return table

    def _converted(self, rows: list[Row], may_widen: bool) -> pa.Table:
        cells, _ = split_rows(rows)
        cells |= {name: [None] * len(rows) for name in self._declared if name not in cells}
        notes = {name: Notes() for name in cells}
        columns = [self._column(name, cells[name], notes[name]) for name in cells]
        own = pa.schema(field for field, _ in columns)
        schema = pa.schema(map(self._as_stored, own if self._schema is None else wider_schema(self._schema, own)))
        widens = self._schema is None or not schema.equals(self._schema, check_metadata=True)
        if widens and not may_widen:
            raise Mismatch("they need wider types")
        # Values become JSON as they came, since those with a type have been padded and widened.
        columns = [self._as_json(schema.field(field.name), field, array, cells) for field, array in columns]
        fields, arrays = zip(*columns, strict=True) if columns else ((), ())
        table = pa.Table.from_arrays(arrays, schema=pa.schema(fields)) if columns else no_columns(len(rows))
        table = widened(table, schema)
        self._schema = schema
        self._rows_since_widening = len(rows) + (0 if widens else self._rows_since_widening)
        self._declared |= {field.name: field for field in schema if freeform.is_in(field)}  # nothing is wider
        self._warn_of_padding(own, notes)
        return table

    def _column(self, name: object, cells: list[Any], notes: Notes) -> tuple[pa.Field, pa.Array]:
        if not isinstance(name, str):
            raise Mismatch("its name is not text", repr(name))
        try:
            if (field := self._declared.get(name)) is not None:
                return field, conform(as_declared(cells, field), field.type)
            return inferred(name, cells, notes)
        except Mismatch as error:
            raise error.at(name) from None

    def _as_stored(self, field: pa.Field) -> pa.Field:
        is_free_form = freeform.has_empty_dict(field.type) and freeform.suits_fields([field])
        return freeform.field(field.name) if is_free_form and field.name not in self._declared else field

    def _as_json(
        self, wanted: pa.Field, field: pa.Field, array: pa.Array, cells: dict[str, list[Any]]
    ) -> tuple[pa.Field, pa.Array]:
        if not freeform.is_in(wanted) or freeform.is_in(field):
            return field, array
        try:
            return wanted, freeform.to_array(cells[field.name])
        except Mismatch as error:
            raise error.at(field.name) from None

    def _warn_of_padding(self, own: pa.Schema, notes: dict[str, Notes]) -> None:
        assert self._schema is not None
        for field in own:
            wider = self._schema.field(field.name)
            is_padded = notes[field.name].are_padded or lacks_keys(field.type, wider.type)
            if is_padded and not freeform.is_in(wider) and field.name not in self._padded:
                self._padded.add(field.name)
                warn(padding_warning([field.name], "stream", "schema"))


def _copy_of_dict(row: Mapping[str, Any]) -> Row:
    """A generator may fill the same dict, list or array again before this one has been converted."""
    if _IMMUTABLE.issuperset(map(type, row.values())):
        return dict(row)
    return {name: _copy(value) for name, value in row.items()}


def _copy(value: Any) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    if isinstance(value, list | tuple):
        return list(value if _IMMUTABLE.issuperset(map(type, value)) else map(_copy, value))
    if isinstance(value, Mapping):
        return _copy_of_dict(value)
    if isinstance(value, np.ndarray) or images.is_image(value):
        return value.copy()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    torch = sys.modules.get("torch")
    return value.detach().clone() if torch and isinstance(value, torch.Tensor) else value
