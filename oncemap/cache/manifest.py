"""A stored table: named, typed columns that point at rows of objects."""

import binascii
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, Self

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap._lazy import lazy
from oncemap._wording import escaped
from oncemap.cache.rows import Rows
from oncemap.cache.store.store import Record, Ref, Store
from oncemap.table import Positions, dictionary_digests, is_run, no_columns, signature, to_lists, to_rows
from oncemap.table.media import is_media

_BLOCK_BYTES = 16 * 2**20
_BLOCK_ROWS = 2**16
_DECODED_ROWS = 16
_content_digests: dict[str, str] = {}


class Column(NamedTuple):
    field: pa.Field
    stored: str  # its name in the objects. One that lacks it gives nulls, and one with a narrower type is widened.
    rows: Rows


def schema_to_text(schema: pa.Schema) -> str:
    return binascii.b2a_base64(schema.serialize(), newline=False).decode()


def schema_from_text(text: str) -> pa.Schema:
    data = binascii.a2b_base64(text)
    if b"pandas.period" in data or b"pandas.interval" in data:  # Arrow knows these only once pandas has told it
        with suppress(ImportError):
            import_module("pandas.core.arrays.arrow.extension_types")
    return pa.ipc.read_schema(pa.py_buffer(data))


class Manifest:
    """Immutable, and lazy: only the methods that return Arrow data open objects."""

    def __init__(
        self, store: Store, columns: Iterable[Column], length: int, metadata: dict[bytes, bytes] | None = None
    ) -> None:
        self.store, self.length, self._is_held = store, length, False
        self.columns = {column.field.name: column for column in columns}
        self.schema = pa.schema([column.field for column in self.columns.values()], metadata)

    @classmethod
    def over(cls, store: Store, schema: pa.Schema, rows: Rows) -> Self:
        return cls(store, (Column(field, field.name, rows) for field in schema), len(rows), schema.metadata)

    @classmethod
    def from_record(cls, store: Store, record: Record) -> Self:
        schema, groups = schema_from_text(record["schema"]), [Rows.from_json(rows) for rows in record["groups"]]
        places = zip(schema, record["columns"], strict=True)
        columns = (Column(field, stored, groups[group]) for field, (stored, group) in places)
        return cls(store, columns, record["rows"], schema.metadata)

    @lazy
    def record(self) -> Record:
        numbers = {rows: number for number, rows in enumerate(self._groups)}
        return {
            "rows": self.length,
            "schema": schema_to_text(self.schema),
            "columns": [[column.stored, numbers[column.rows]] for column in self.columns.values()],
            "groups": [rows.to_json() for rows in numbers],
        }

    @lazy
    def digest(self) -> str:
        return digest_of(self.record)

    def __repr__(self) -> str:
        columns = ", ".join(f"{field.name}: {field.type}" for field in self.schema)
        return f"Dataset({self.length:,} rows; {escaped(columns)})"

    def __reduce__(self) -> tuple[object, ...]:
        return Manifest.from_record, (self.store, self.record)

    def __oncemap_key__(self) -> str:
        """The digest of its names, types and values, however they are stored. It reads them once in a process."""
        if self.digest not in _content_digests:
            described = signature(self.schema, exact=True)
            _content_digests[self.digest] = digest_of(self.length, described, *self._column_digests())
        return _content_digests[self.digest]

    def _column_digests(self) -> Iterator[object]:
        from oncemap.table.digests import column_digest

        for name, column in self.columns.items():
            alone = self.only([name])
            yield column_digest(chunk for table in alone.tables() for chunk in table[name].chunks).hex()
            if "dictionary" in str(column.field.type):
                yield list(dict.fromkeys(one for table in alone.tables() for one in dictionary_digests(table[name])))

    def held(self) -> Self:
        """Keep clean-up away from its objects for as long as it lives."""
        if not self._is_held:
            self._is_held = True
            self.store.hand_over(self, self.refs)
        return self

    @lazy
    def _groups(self) -> dict[Rows, pa.Schema]:
        groups: dict[Rows, dict[str, pa.Field]] = {}
        for field, stored, rows in self.columns.values():
            groups.setdefault(rows, {})[stored] = field.with_name(stored)
        return {rows: pa.schema(fields.values()) for rows, fields in groups.items()}

    @property
    def refs(self) -> list[Ref]:
        """Every object that reading this needs."""
        return list(dict.fromkeys(ref for rows in self._groups for ref in (*rows.refs, rows.positions) if ref))

    @property
    def width(self) -> float:
        """About how many bytes a row takes."""
        return sum(rows.width for rows in self._groups)

    @lazy
    def block(self) -> int:
        """How many rows to hold in memory at a time."""
        return max(1, min(_BLOCK_ROWS, int(_BLOCK_BYTES / (1 + self.width))))

    @lazy
    def python_block(self) -> int:
        """How many rows to hold as Python objects. A decoded image can be a hundred times its stored size."""
        return _DECODED_ROWS if any(map(is_media, self.schema)) else self.block

    def require(self, names: Iterable[str], asker: str) -> None:
        for name in names:
            if name not in self.columns:
                raise InputError(f"{asker}: there is no column {name!r}. The columns are {list(self.columns)}.")

    def with_columns(self, columns: Iterable[Column]) -> "Manifest":
        """The same rows with other columns. The table's own metadata described the old ones, and is dropped."""
        return Manifest(self.store, columns, self.length)

    def only(self, names: Iterable[str]) -> "Manifest":
        return self.with_columns(self.columns[name] for name in names)

    def without(self, names: Collection[str]) -> "Manifest":
        return self.only(name for name in self.columns if name not in names)

    def select(self, positions: Positions) -> "Manifest":
        taken = {rows: rows.take(self.store, positions) for rows in self._groups}
        columns = (column._replace(rows=taken[column.rows]) for column in self.columns.values())
        return Manifest(self.store, columns, len(positions), self.schema.metadata)

    def moved(self, store: Store) -> "Manifest":
        """The same table in another store, which is given the objects that it lacks."""
        if store.files.url != self.store.files.url:
            for ref in self.refs:
                store.copy(ref, self.store)
        return Manifest(store, self.columns.values(), self.length, self.schema.metadata)

    def slice(self, start: int, stop: int) -> pa.Table:
        """A range of rows, without a copy where they lie in order."""
        if start >= stop or not self.columns:
            return self._blank(max(0, stop - start))
        if stop - start > self.block and any(rows.positions for rows in self._groups):
            return pa.concat_tables(self.slice(at, min(at + self.block, stop)) for at in range(start, stop, self.block))
        return self._join([rows.slice(self.store, schema, start, stop) for rows, schema in self._groups.items()])

    def to_arrow(self) -> pa.Table:
        return self.slice(0, self.length)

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

    def python_rows(self) -> Iterator[dict[str, Any]]:
        for table in self.tables(min(self.python_block, 1024)):
            yield from to_rows(to_lists(table), len(table))

    def python_column(self, name: str) -> list[Any]:
        return to_lists(self.only([name]).to_arrow())[name]

    def _join(self, tables: Sequence[pa.Table]) -> pa.Table:
        if len(tables) == 1 and tables[0].schema.equals(self.schema, check_metadata=True):
            return tables[0]
        groups = dict(zip(self._groups, tables, strict=True))
        arrays = [groups[column.rows].column(column.stored) for column in self.columns.values()]
        return pa.Table.from_arrays(arrays, schema=self.schema)

    def _blank(self, length: int) -> pa.Table:
        return pa.Table.from_batches([], self.schema) if self.columns else no_columns(length)
