"""Types that only widen along a pass."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.table import Mismatch
from oncemap.table.joining import widened, wider_schema


def misfit(error: Mismatch, first_row: int) -> InputError:
    return InputError(
        f"stream: column {error.column!r}, at or after row {first_row + (error.row or 0)}: {error}.\n"
        f"  Give the column one type, or pass schema={{{error.column!r}: ...}} to the source or the map that makes it."
    )


def widening(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Each table in the schema that holds it and all before it."""
    schema, rows = None, 0
    for table in tables:
        try:
            schema = table.schema if schema is None else wider_schema(schema, table.schema)
            table = widened(table, schema)
        except Mismatch as error:
            raise misfit(error, rows) from None
        rows += len(table)
        yield table
