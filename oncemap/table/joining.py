"""Tables of a stream, whose types may differ from one to the next."""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa

from oncemap.table.arrays import no_columns
from oncemap.table.columns import recoded
from oncemap.table.fields import common_field
from oncemap.table.types import Mismatch, conform_table


def wider_schema(earlier: pa.Schema, later: pa.Schema) -> pa.Schema:
    """As ``common_schema``, but nested values that share no type are JSON."""
    if earlier.equals(later, check_metadata=True):
        return later
    fields = {field.name: field for field in earlier}
    for field in later:
        try:
            fields[field.name] = common_field(field.name, [fields.get(field.name, field), field]).with_nullable(True)
        except Mismatch as error:
            raise error.at(field.name) from None
    return pa.schema(field.with_nullable(True) for field in fields.values())


def widened(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A table in a schema that ``wider_schema`` gave for it."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    names = table.column_names
    if columns := [recoded(table.select([place]), schema.field(name)).column(0) for place, name in enumerate(names)]:
        table = pa.Table.from_arrays(columns, names)
    return pa.Table.from_arrays(conform_table(table, schema).columns, schema=schema) if schema.names else table


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    schema = reduce(wider_schema, (table.schema for table in tables))
    if not schema.names:
        return no_columns(sum(map(len, tables)))
    return pa.concat_tables(widened(table, schema) for table in tables)
