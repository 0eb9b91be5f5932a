"""Store rows that have thousands of keys between them, and few each.

A missing value takes as much room as any other, so one table of them all would be thousands of times the file's size.
Each group of columns holds only the rows that have a key in it, and one row of nulls that stands for all the others.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from oncemap.adapters.files.findings import Groups
from oncemap.adapters.files.parts import Part
from oncemap.cache import Column, Manifest, Piece, Ref, Rows, Store, put_positions
from oncemap.table import Mismatch, Positions, Widening


class _Group:
    def __init__(self, store: Store) -> None:
        self._store, self._widening = store, Widening()
        self._stored: list[tuple[Ref, pa.Schema, Positions]] = []

    def add(self, table: pa.Table, rows: Positions) -> None:
        self._widening.add(table.schema, table.column)
        self._stored.append((ref := self._store.put_shard(table), table.schema, rows))
        self._store.hold(self, [ref])

    def columns(self, length: int, nulls: Ref) -> list[Column]:
        positions = np.zeros(length, np.int64)
        pieces, start = [Piece(nulls, 0, 1)], 1
        for ref, schema, rows in self._stored:
            self._widening.check(schema, partial(self._column, ref))
            positions[rows] = np.arange(start, start + ref.rows)
            pieces.append(Piece(ref, 0, ref.rows))
            start += ref.rows
        self._store.hold(self, [order := put_positions(self._store, positions)])
        shared = Rows(pieces, order)
        return [Column(field, field.name, shared) for field in self._widening.schema]

    def _column(self, ref: Ref, name: str) -> pa.ChunkedArray:
        return self._store.get(ref)[name]


def store_groups(store: Store, parts: Iterable[Part], groups: Groups) -> Manifest:
    """A Mismatch names its column, but no row."""
    stored: dict[int, _Group] = defaultdict(lambda: _Group(store))
    store.hold(groups, [nulls := store.put(pa.table({"": pa.nulls(1)}))])
    try:
        for table, _, rows in parts:
            if rows is not None:
                stored[groups.of(table.column_names[0])].add(table, rows)
        columns = {column.stored: column for group in stored.values() for column in group.columns(groups.rows, nulls)}
    except Mismatch as error:
        raise error.without_row() from None
    return Manifest(store, (columns[name] for name in groups.numbers), groups.rows).held()
