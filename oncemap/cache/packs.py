"""Small tables, many to an object.

Tables share a pack where a cast gives each its own types back, so whoever reads a pack casts only the rows they use.
"""

from collections.abc import Collection

import pyarrow as pa

from oncemap.cache.ingest import combine
from oncemap.cache.rows import Piece
from oncemap.cache.store.store import Store
from oncemap.table import Mismatch, common_schema

_PACK_BYTES = 4 * 2**20  # a pack stays for as long as any of its tables is used
_OPEN_PACKS = 32
_MOST_BATCHES = 256  # rows are slow to gather from more


class _Pack:
    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.tables: dict[int, tuple[pa.Table, list[Piece]]] = {}
        self.whole: set[str] = set()
        self.rows = self.size = 0
        self.has_categories = any("dictionary<" in str(field.type) for field in schema)

    def widened(self, schema: pa.Schema, whole: Collection[str]) -> pa.Schema | None:
        """Its schema with a table of this one in it, if the table may join."""
        if schema.equals(self.schema):
            return self.schema
        if self.has_categories or any("dictionary<" in str(field.type) for field in schema):
            return None
        try:
            wider = common_schema(self.schema, schema)
        except Mismatch:
            return None
        sides = (self.schema, self.whole), (schema, whole)
        pairs = ((it.type, wider.field(it.name).type, it.name not in names) for side, names in sides for it in side)
        return wider if all(_can_be_undone(*pair) for pair in pairs) else None

    @property
    def is_full(self) -> bool:
        size = max(self.size, 8 * self.rows * len(self.schema))  # a column takes room in the rows that lack it
        return size >= _PACK_BYTES or (self.has_categories and len(self.tables) >= _MOST_BATCHES)


def _can_be_undone(kind: pa.DataType, wider: pa.DataType, may_float: bool) -> bool:
    if pa.types.is_struct(kind) and pa.types.is_struct(wider):
        kinds = {field.name: field.type for field in wider}
        return all(_can_be_undone(field.type, kinds[field.name], may_float) for field in kind)
    if pa.types.is_list(kind) and pa.types.is_list(wider):
        return _can_be_undone(kind.value_type, wider.value_type, may_float)
    return kind in (wider, pa.null()) or (may_float and (kind, wider) == (pa.int64(), pa.float64()))


class PackWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: list[_Pack] = []  # the last used first

    def add(self, table: pa.Table, pieces: list[Piece], whole: Collection[str]) -> None:
        """``pieces`` is told where the rows are, once they are stored. The ``whole`` columns must not become floats."""
        if not len(table):
            return
        for pack in self._open:
            if (wider := pack.widened(table.schema, whole)) is not None:
                pack.schema = wider
                self._open.remove(pack)
                break
        else:
            pack = _Pack(table.schema)
        pack.tables[id(pieces)] = table, pieces
        pack.whole.update(whole)
        pack.rows += len(table)
        pack.size += table.nbytes
        self._open.insert(0, pack)
        if pack.is_full:
            self._put(self._open.pop(0))
        elif len(self._open) > _OPEN_PACKS:
            self._put(self._open.pop())

    def discard(self, pieces: list[Piece]) -> None:
        """Leave a table out, unless it is stored already."""
        for pack in self._open:
            pack.tables.pop(id(pieces), None)

    def flush(self) -> None:
        while self._open:
            self._put(self._open.pop())

    def _put(self, pack: _Pack) -> None:
        tables = [table for table, _ in pack.tables.values()]
        if not tables:
            return
        if not pack.schema.names:
            whole = pa.table({"": pa.nulls(sum(map(len, tables)))})
        elif pack.has_categories:  # as one batch, each table would get the categories of the others
            whole = pa.concat_tables(tables)
        else:
            whole = combine(tables, pack.schema)
        self._store.hold(self, [ref := self._store.put_shard(whole)])
        start = 0
        for table, pieces in pack.tables.values():
            pieces.append(Piece(ref, start, start + len(table)))
            start += len(table)
