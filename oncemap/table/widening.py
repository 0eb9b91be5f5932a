"""One schema for tables that come one after another."""

from collections.abc import Callable

import pyarrow as pa

from oncemap.table.types import Mismatch, common_schema, conform

Load = Callable[[str], pa.ChunkedArray]  # gives a table's column by name, and is asked only where types differ


class Widening:
    """The narrowest schema that holds all the tables so far. A Mismatch names the column, and the row in its table."""

    def __init__(self, schema: pa.Schema | None = None) -> None:
        self.schema = pa.schema([]) if schema is None else schema
        self._is_first = schema is None

    def add(self, schema: pa.Schema, load: Load) -> None:
        """Widen to hold one more table. If it is refused, nothing changes."""
        try:
            wider = schema if self._is_first else common_schema(self.schema, schema)
        except Mismatch as error:
            assert error.column is not None
            first_value = load(error.column).is_valid().index(True).as_py()
            raise error.at(row=max(0, first_value)) from None
        _check(schema, load, wider)
        self.schema, self._is_first = wider, False

    def check(self, schema: pa.Schema, load: Load) -> None:
        """See that an earlier table still fits: a large integer may not, once its column has turned to floats."""
        _check(schema, load, self.schema)


def _only_gains_keys(kind: pa.DataType, wider: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and pa.types.is_struct(wider):
        kinds = {field.name: field.type for field in wider}
        return all(_only_gains_keys(field.type, kinds[field.name]) for field in kind)
    return kind in (wider, pa.null())


def _check(schema: pa.Schema, load: Load, wider: pa.Schema) -> None:
    if schema.equals(wider):
        return
    for field in schema:
        kind = wider.field(field.name).type
        if not _only_gains_keys(field.type, kind):
            try:
                conform(load(field.name), kind)
            except Mismatch as error:
                raise error.at(column=field.name) from None
