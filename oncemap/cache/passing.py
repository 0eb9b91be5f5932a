"""A store that also has some tables in memory, for rows that pass through a stream and are not to be copied."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from oncemap.cache.ingest import combine, storable_schema
from oncemap.cache.manifest import Manifest
from oncemap.cache.rows import Rows
from oncemap.cache.store.store import Ref, Store

_FEW_BATCHES = 16  # more are copied into one, from which rows are quick to gather


class Passing(Store):
    """A pickle of it is the plain store, which lacks those tables."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.files, store.compression, store.unmarked)
        self._tables: dict[str, pa.Table] = {}
        self._puts_in_memory = False
        self.opened: set[str] = set()  # the names of the files that it has read

    def lend(self, table: pa.Table) -> Ref:
        ref = Ref(os.urandom(16).hex(), table.nbytes, len(table))
        self._tables[ref.digest] = table
        return ref

    def manifest_of(self, table: pa.Table) -> Manifest:
        schema = storable_schema(table.schema)
        batches = table.to_batches() if schema.names else [pa.table({"": pa.nulls(len(table))})]
        parts = [pa.table(batch) for batch in batches] if len(batches) <= _FEW_BATCHES else [table]
        refs = [self.lend(combine([part], schema) if schema.names else part) for part in parts]
        return Manifest.over(self, schema, Rows.whole(refs))

    def forget_tables(self) -> None:
        self._tables.clear()

    @contextmanager
    def in_memory(self) -> Iterator[None]:
        """What is put within the block stays in memory too."""
        self._puts_in_memory = True
        try:
            yield
        finally:
            self._puts_in_memory = False

    def _put_table(self, table: pa.Table, rows_in_batch: int | None) -> Ref:
        return self.lend(table) if self._puts_in_memory else super()._put_table(table, rows_in_batch)

    def _get_lazily(self, ref: Ref) -> pa.Table:
        return self.get(ref)

    def get(self, ref: Ref) -> pa.Table:
        return self._tables[ref.digest] if ref.digest in self._tables else super().get(ref)

    def open(self, name: str, digest: str) -> pa.Table | None:
        self.opened.add(name)
        return super().open(name, digest)
