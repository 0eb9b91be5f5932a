"""A stored table: named, typed columns that point at rows of objects. Its JSON form is the manifest."""

import binascii
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap.cache.rows import Positions, Rows, is_run
from oncemap.cache.store.store import Record, Ref, Store

_BLOCK_BYTES = 16 * 2**20
_BLOCK_ROWS = 2**16


class Column(NamedTuple):
    field: pa.Field
    stored: str  # its name in the objects. One that lacks it gives nulls, and one with a narrower type is widened.
    rows: Rows


def schema_to_text(schema: pa.Schema) -> str:
    return binascii.b2a_base64(schema.serialize(), newline=False).decode()


def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(binascii.a2b_base64(text)))


class Frame:
    """Immutable, and lazy: only the methods that return Arrow data open objects."""

    def __init__(
        self, store: Store, columns: Iterable[Column], length: int, metadata: dict[bytes, bytes] | None = None
    ) -> None:
        self.store, self.length = store, length
        self.columns = {column.field.name: column for column in columns}
        self.schema = pa.schema([column.field for column in self.columns.values()], metadata)

    @classmethod
    def over(cls, store: Store, schema: pa.Schema, rows: Rows) -> Self:
        return cls(store, (Column(field, field.name, rows) for field in schema), len(rows), schema.metadata)

    @classmethod
    def from_manifest(cls, store: Store, manifest: Record) -> Self:
        schema, groups = schema_from_text(manifest["schema"]), [Rows.from_json(rows) for rows in manifest["groups"]]
        places = zip(schema, manifest["columns"], strict=True)
        columns = (Column(field, stored, groups[group]) for field, (stored, group) in places)
        return cls(store, columns, manifest["rows"], schema.metadata)

    @cached_property
    def manifest(self) -> Record:
        numbers = {rows: number for number, rows in enumerate(self._groups)}
        return {
            "rows": self.length,
            "schema": schema_to_text(self.schema),
            "columns": [[column.stored, numbers[column.rows]] for column in self.columns.values()],
            "groups": [rows.to_json() for rows in numbers],
        }

    @cached_property
    def digest(self) -> str:
        return digest_of(self.manifest)

    def __reduce__(self) -> tuple[object, ...]:
        return Frame.from_manifest, (self.store, self.manifest)

    @cached_property
    def _groups(self) -> dict[Rows, pa.Schema]:
        groups: dict[Rows, dict[str, pa.Field]] = {}
        for field, stored, rows in self.columns.values():
            groups.setdefault(rows, {})[stored] = field.with_name(stored)
        return {rows: pa.schema(fields.values()) for rows, fields in groups.items()}

    @property
    def refs(self) -> list[Ref]:
        """Every object that reading this needs."""
        return list(dict.fromkeys(ref for rows in self._groups for ref in (*rows.refs, rows.positions) if ref))

    @cached_property
    def block(self) -> int:
        """How many rows to hold in memory at a time."""
        return max(1, min(_BLOCK_ROWS, int(_BLOCK_BYTES / (1 + sum(rows.width for rows in self._groups)))))

    def require(self, names: Iterable[str], asker: str) -> None:
        for name in names:
            if name not in self.columns:
                raise InputError(f"{asker}: there is no column {name!r}. The columns are {list(self.columns)}.")

    def with_columns(self, columns: Iterable[Column]) -> "Frame":
        """The same rows with other columns. The table's own metadata described the old ones, and is dropped."""
        return Frame(self.store, columns, self.length)

    def only(self, names: Iterable[str]) -> "Frame":
        return self.with_columns(self.columns[name] for name in names)

    def select(self, positions: Positions) -> "Frame":
        taken = {rows: rows.take(self.store, positions) for rows in self._groups}
        columns = (column._replace(rows=taken[column.rows]) for column in self.columns.values())
        return Frame(self.store, columns, len(positions), self.schema.metadata)

    def moved(self, store: Store) -> "Frame":
        """The same table in another store, which is given the objects that it lacks."""
        if store.files.url != self.store.files.url:
            for ref in self.refs:
                store.copy(ref, self.store)
        return Frame(store, self.columns.values(), self.length, self.schema.metadata)

    def slice(self, start: int, stop: int) -> pa.Table:
        """A range of rows, without a copy where they lie in order."""
        if start >= stop or not self.columns:
            return self._blank(max(0, stop - start))
        if stop - start > self.block and any(rows.positions for rows in self._groups):
            return pa.concat_tables(self.slice(at, min(at + self.block, stop)) for at in range(start, stop, self.block))
        return self._join([rows.slice(self.store, schema, start, stop) for rows, schema in self._groups.items()])

    def gather(self, positions: Positions) -> pa.Table:
        if not len(positions) or not self.columns:
            return self._blank(len(positions))
        if is_run(positions):
            return self.slice(int(positions[0]), int(positions[-1]) + 1)
        return self._join([rows.gather(self.store, schema, positions) for rows, schema in self._groups.items()])

    def tables(self, size: int | None = None) -> Iterator[pa.Table]:
        """All rows in order: ``size`` at a time, or as many as is quick and small."""
        size = size or self.block
        step = size * max(1, self.block // size)
        for start in range(0, self.length, step):
            table = self.slice(start, min(start + step, self.length))
            for at in range(0, len(table), size):
                yield table.slice(at, min(size, len(table) - at))

    def _join(self, tables: Sequence[pa.Table]) -> pa.Table:
        if len(tables) == 1 and tables[0].schema.equals(self.schema, check_metadata=True):
            return tables[0]
        groups = dict(zip(self._groups, tables, strict=True))
        arrays = [groups[column.rows].column(column.stored) for column in self.columns.values()]
        return pa.Table.from_arrays(arrays, schema=self.schema)

    def _blank(self, length: int) -> pa.Table:
        if self.columns:
            return pa.Table.from_batches([], self.schema)
        return pa.Table.from_arrays([pa.nulls(length)], ["none"]).select([])
