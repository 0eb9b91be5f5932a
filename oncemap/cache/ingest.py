"""Copying tables into the store as shards, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache.manifest import Manifest
from oncemap.cache.rows import Rows
from oncemap.cache.store.store import SHARD_BYTES, Ref, Store
from oncemap.table import Mismatch, Widening, common_schema, conform_table, family, no_columns, size_of

_SMALL_BYTES = 64 * 2**10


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
    """Takes tables whose schemas may widen as they come. A Mismatch counts its row from the first of all."""

    def __init__(self, store: Store) -> None:
        self._store, self._widening = store, Widening()
        self._pending: list[pa.Table] = []
        self._pending_bytes = self._rows_added = self._rows_stored = 0
        self._shards: list[tuple[Ref, pa.Schema]] = []

    def add(self, table: pa.Table) -> None:
        schema = storable_schema(table.schema)
        row_bytes = 1 + size_of(table) // max(1, len(table))
        with _counting_from(self._rows_added):
            self._widening.add(schema, table.column)
        start = 0
        while start < len(table):
            room = 1 + (SHARD_BYTES - self._pending_bytes) // row_bytes
            part = table.slice(start, min(room, len(table) - start))
            with _counting_from(self._rows_added):
                self._pending.append(conform_table(part, schema))
            start += len(part)
            self._rows_added += len(part)
            self._pending_bytes += len(part) * row_bytes
            if self._pending_bytes >= SHARD_BYTES:
                self._flush()

    @property
    def schema(self) -> pa.Schema:
        return self._widening.schema

    def _take_pending(self) -> tuple[pa.Table, pa.Schema]:
        schema, first_row = reduce(common_schema, (table.schema for table in self._pending)), self._rows_stored
        for table in self._pending:
            with _counting_from(self._rows_stored):
                self._widening.check(table.schema, table.column)
            self._rows_stored += len(table)
        table = combine(self._pending, schema) if schema.names else no_columns(self._rows_stored - first_row)
        self._pending, self._pending_bytes = [], 0
        return table, schema

    def _flush(self) -> None:
        table, schema = self._take_pending()
        ref = self._store.put_shard(table if schema.names else pa.table({"": pa.nulls(len(table))}))
        self._shards.append((ref, schema))
        self._store.hold(self, [ref])

    def small_table(self) -> pa.Table | None:
        """In place of ``finish``: all the rows, if they are too few for an object of their own."""
        if self._shards or self._pending_bytes >= _SMALL_BYTES:
            return None
        return self._take_pending()[0] if self._pending else no_columns(0)

    def finish_shards(self) -> list[Ref]:
        if self._pending:
            self._flush()
        first_row = 0
        for ref, schema in self._shards:  # they are widened when read, which must not fail then
            with _counting_from(first_row):
                self._widening.check(schema, partial(self._stored_column, ref))
            first_row += ref.rows
        return [ref for ref, _ in self._shards]

    def finish(self) -> Manifest:
        return Manifest.over(self._store, self.schema, Rows.whole(self.finish_shards()))

    def _stored_column(self, ref: Ref, name: str) -> pa.ChunkedArray:
        return self._store.get(ref)[name]


@contextmanager
def _counting_from(first_row: int) -> Iterator[None]:
    try:
        yield
    except Mismatch as error:
        raise error.at(row=first_row + (error.row or 0)) from None


def store_tables(store: Store, tables: Iterable[pa.Table]) -> Manifest:
    writer = ShardWriter(store)
    for table in tables:
        writer.add(table)
    return writer.finish()


def ingest(store: Store, tables: Iterable[pa.Table], name: str) -> Manifest:
    """The same for a user's tables, with errors that say what to do."""

    def checked(table: pa.Table) -> pa.Table:
        if repeated := [column for column, count in Counter(table.column_names).items() if count > 1]:
            raise InputError(f"{name} has more than one column named {repeated[0]!r}. Rename one of them.")
        return table

    try:
        return store_tables(store, map(checked, tables))
    except Mismatch as error:
        place = f"column {error.column!r}, at or after row {error.row}"
        raise InputError(f"{name}: {place}: {error}. Give the column one type.") from None
