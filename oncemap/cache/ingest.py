"""Copying tables into the store as shards, in bounded memory."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache.frame import Frame
from oncemap.cache.rows import Rows
from oncemap.cache.store.store import SHARD_BYTES, Ref, Store
from oncemap.cache.types import Mismatch, common_schema, conform_table, family


def storable(kind: pa.DataType) -> pa.DataType:
    """The type to store for one from which Arrow cannot gather rows, such as the views that Polars gives."""
    if pa.types.is_run_end_encoded(kind):
        return storable(kind.value_type)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, storable(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(storable(field.type)) for field in kind)
    if family(kind) == "list":
        item = kind.value_field.with_type(storable(kind.value_type))
        small = pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind)
        return pa.list_(item, getattr(kind, "list_size", -1)) if small else pa.large_list(item)
    return {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}.get(kind.id, kind)


def storable_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema((field.with_type(storable(field.type)) for field in schema), schema.metadata)


def combine(tables: list[pa.Table], schema: pa.Schema) -> pa.Table:
    """Tables as one batch, from which rows are quick to gather."""
    table = pa.concat_tables(conform_table(table, schema) for table in tables)
    try:
        return table.combine_chunks()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # dictionaries or offsets that one batch cannot hold
        return table


class ShardWriter:
    """Takes tables whose schemas may widen as they come, and gives them back as one Frame."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._schema: pa.Schema | None = None
        self._pending: list[pa.Table] = []
        self._bytes = 0
        self._shards: list[tuple[Ref, pa.Schema]] = []
        self._rows = 0

    def add(self, table: pa.Table) -> None:
        if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
            raise InputError(f"{self._name} has more than one column named {repeated[0]!r}. Rename one of them.")
        try:
            schema = storable_schema(table.schema)
            self._schema = schema if self._schema is None else common_schema(self._schema, schema)
            width = 1 + table.nbytes // max(1, len(table))
            start = 0
            while start < len(table):
                part = table.slice(start, min(len(table) - start, 1 + (SHARD_BYTES - self._bytes) // width))
                self._pending.append(conform_table(part, schema))
                self._bytes, start = self._bytes + len(part) * width, start + len(part)
                if self._bytes >= SHARD_BYTES:
                    self.flush()
        except Mismatch as error:
            raise self._conflict(error, self._rows) from None
        self._rows += len(table)

    def flush(self) -> None:
        if self._pending:
            schema = reduce(common_schema, (table.schema for table in self._pending))
            table = combine(self._pending, schema) if schema.names else pa.table({"": pa.nulls(self._unflushed())})
            self._shards.append((ref := self._store.put(table), schema))
            self._store.hold(self, [ref])
            self._pending, self._bytes = [], 0

    def _unflushed(self) -> int:
        return sum(map(len, self._pending))

    def finish(self) -> Frame:
        schema, start = self._schema if self._schema is not None else pa.schema([]), 0
        try:
            self.flush()
            for ref, stored in self._shards:
                if not stored.equals(schema):  # it is widened when read, which must not fail then
                    conform_table(self._store.get(ref), schema)
                start += ref.rows
        except Mismatch as error:
            raise self._conflict(error, start) from None
        return Frame.over(self._store, schema, Rows.whole([ref for ref, _ in self._shards]))

    def _conflict(self, error: Mismatch, start: int) -> InputError:
        return InputError(
            f"{self._name}: column {error.column!r}, at or after row {start}: {error}. Give the column one type."
        )


def ingest(store: Store, tables: Iterable[pa.Table], name: str) -> Frame:
    writer = ShardWriter(store, name)
    for table in tables:
        writer.add(table)
    return writer.finish()
