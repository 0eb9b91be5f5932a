"""The first stage of a pass: rows gathered from a generator, in tables that start small and grow."""

from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Generator, Iterator
from time import monotonic

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache.ingest import storable_schema
from oncemap.engine.stream.cursor import Cursor
from oncemap.engine.stream.widening import widening
from oncemap.table import conform_table, no_columns
from oncemap.table.joining import joined

Tables = Generator[pa.Table, None, None]

_GROWTH = 4
_FIRST_ROWS = 64  # if that many are asked for; their size is not known yet
_MAX_ROWS = 2**16
_MAX_BYTES = 16 * 2**20
_PATIENCE = 0.25  # the seconds for which rows wait for more to come


class SourceCursor(Cursor):
    """An error in the source is raised once the rows before it have been given."""

    def __init__(self, items: Generator[object, None, None]) -> None:
        self._items = items
        self._size = 0  # of the next table
        self._has_ended = False
        self._error: Exception | None = None

    @abstractmethod
    def _pull(self, wanted: int, deadline: float) -> None:
        """Take items until this many rows wait, or the time has come. At the end it raises StopIteration."""

    @abstractmethod
    def _give(self, wanted: int) -> pa.Table | None:
        """Some of the rows that wait."""

    def read(self, most: int | None) -> pa.Table | None:
        wanted = self._size or 1 if most is None else min(most, self._size or _FIRST_ROWS)
        table = self._give(wanted)
        if table is None and not self._has_ended:
            try:
                self._pull(wanted, monotonic() + _PATIENCE)
            except StopIteration:
                self._has_ended = True
            except Exception as error:
                self._has_ended, self._error = True, error
            table = self._give(wanted)
        if table is None and self._error:
            raise self._error
        if table is not None and len(table):
            fitting = _MAX_BYTES * len(table) // (1 + table.nbytes)
            self._size = max(1, min(max(self._size, _GROWTH * len(table)), fitting, _MAX_ROWS))
        return table

    def close(self) -> None:
        self._has_ended = True
        self._items.close()


class TableCursor(SourceCursor):
    """It cuts large tables and joins small ones."""

    def __init__(self, tables: Tables) -> None:
        super().__init__(tables)
        self._tables = widening(_storable(part) for table in tables for part in cut(table, _MAX_ROWS))
        self._waiting: deque[pa.Table] = deque()

    def _pull(self, wanted: int, deadline: float) -> None:
        rows = size = 0
        while True:
            self._waiting.append(table := next(self._tables))
            rows += len(table)
            size += table.nbytes
            if rows >= wanted or size >= _MAX_BYTES or monotonic() > deadline:
                return

    def _give(self, wanted: int) -> pa.Table | None:
        parts: list[pa.Table] = []
        while self._waiting:
            if parts and not (wanted and parts[0].schema.equals(self._waiting[0].schema, check_metadata=True)):
                break
            table = self._waiting.popleft()
            if len(table) > wanted:
                table, rest = split(table, wanted)
                self._waiting.appendleft(rest)
            parts.append(table)
            wanted -= len(table)
        return joined(parts) if parts else None


def split(table: pa.Table, rows: int) -> tuple[pa.Table, pa.Table]:
    """The first rows and the others. Arrow miscounts a slice that has no columns."""
    if not table.num_columns:
        return no_columns(rows), no_columns(len(table) - rows)
    return table.slice(0, rows), table.slice(rows)


def cut(table: pa.Table, size: int) -> Iterator[pa.Table]:
    """At least one part, so that a table without rows keeps its schema."""
    while len(table) > size:
        part, table = split(table, size)
        yield part
    yield table


def _storable(table: pa.Table) -> pa.Table:
    """In the types that a Dataset would have, by which stored calls are found."""
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise InputError(f"stream: there is more than one column named {repeated[0]!r}. Rename one of them.")
    return conform_table(table, storable_schema(table.schema))
