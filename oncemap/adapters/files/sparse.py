"""Store rows that have thousands of keys between them, and few each.

A missing value takes as much room as any other, so one table of them all would be thousands of times the file's size.
Each group of columns holds only the rows that have a key in it, and one row of nulls that stands for all the others.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from oncemap.adapters.files.catalog import Group, StoredFile
from oncemap.adapters.files.findings import Groups
from oncemap.adapters.files.parts import Part
from oncemap.cache import Column, Manifest, Piece, Ref, Rows, Store, get_positions, put_positions
from oncemap.table import Positions, Widening


class _Writer:
    def __init__(self, store: Store) -> None:
        self._store, self.widening = store, Widening()
        self._stored: list[tuple[Ref, pa.Schema]] = []
        self._rows: list[Positions] = []

    def add(self, table: pa.Table, rows: Positions) -> None:
        self.widening.add(table.schema, table.column)
        self._stored.append((ref := self._store.put_shard(table), table.schema))
        self._rows.append(rows)
        self._store.hold(self, [ref])

    def finish(self) -> Group:
        for ref, schema in self._stored:
            self.widening.check(schema, partial(self._column, ref))
        return Group([ref for ref, _ in self._stored], put_positions(self._store, np.concatenate(self._rows)))

    def _column(self, ref: Ref, name: str) -> pa.ChunkedArray:
        return self._store.get(ref)[name]


def store_groups(store: Store, parts: Iterable[Part], groups: Groups) -> tuple[pa.Schema, dict[int, Group]]:
    """The rows of one file. A Mismatch names its column."""
    writers: dict[int, _Writer] = defaultdict(lambda: _Writer(store))
    for table, _, rows in parts:
        if rows is not None:
            writers[groups.of(table.column_names[0])].add(table, rows)
    fields = {field.name: field for writer in writers.values() for field in writer.widening.schema}
    return pa.schema(fields[name] for name in groups.numbers), {it: writer.finish() for it, writer in writers.items()}


def join(store: Store, schema: pa.Schema, files: Sequence[StoredFile], groups: Groups) -> Manifest:
    """The rows of several files, of which some are sparse."""
    numbers = {name: groups.of(name) for name in schema.names}
    used = {shape: {numbers[name] for name in shape.schema.names} for shape in {file.shape for file in files}}
    nulls = Piece(store.put(pa.table({"": pa.nulls(1)})), 0, 1)
    length = sum(file.length for file in files)

    def rows_of(number: int) -> Rows:
        positions, pieces = np.zeros(length, np.int64), [nulls]
        first_row, stored = 0, 1
        for file in files:
            if number in used[file.shape]:
                group = file.groups.get(number)
                rows = get_positions(store, group.rows).astype(np.int64) if group else np.arange(file.length)
                positions[first_row + rows] = stored + np.arange(len(rows))
                pieces += Rows.whole(group.refs).pieces if group else file.pieces
                stored += len(rows)
            first_row += file.length
        return Rows(pieces, put_positions(store, positions))

    shared = {number: rows_of(number) for number in set(numbers.values())}
    columns = (Column(field, field.name, shared[numbers[field.name]]) for field in schema)
    return Manifest(store, columns, length, schema.metadata)
