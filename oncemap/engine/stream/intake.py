"""The rows that a stage has pulled from the one before it, and has not used yet."""

import time
from collections import deque
from itertools import takewhile

import pyarrow as pa

from oncemap.engine.stream.cursor import Cursor
from oncemap.table.joining import joined

_PATIENCE_SECONDS = 0.2  # rows that are there wait this long for others to join them
_MOST_BYTES = 24 * 2**20


class Intake:
    def __init__(self, upstream: Cursor) -> None:
        self._upstream = upstream
        self._tables: deque[pa.Table] = deque()
        self._rows = 0
        self._has_ended = False
        self._error: Exception | None = None  # it is raised once the rows before it are used
        self.empty: pa.Table | None = None  # the latest table without rows, which still has a schema

    def pull(self, least: int, wanted: int, most: int | None) -> None:
        """Hold ``least`` rows unless they end, and ``wanted`` if that is quick. It never asks for over ``most``."""
        deadline, size = time.monotonic() + _PATIENCE_SECONDS, sum(table.nbytes for table in self._tables)
        while not self._has_ended and self._rows < max(least, wanted):
            if self._rows >= least and (size > _MOST_BYTES or time.monotonic() > deadline):
                return
            try:
                table = self._upstream.read(most and most - self._rows)
            except Exception as error:
                table, self._error = None, error
            if table is None:
                self._has_ended = True
            elif len(table):
                self._tables.append(table)
                self._rows += len(table)
                size += table.nbytes
            else:
                self.empty = table

    def peek(self, most: int, step: int) -> pa.Table | None:
        """The next rows, a multiple of ``step`` unless they are the last. None at the end.

        They keep the types that they came with, which are in their calls' names. Only a batch may span two schemas.
        """
        if self._error and self._rows < step:
            raise self._error
        if not self._tables:
            return None
        schema = self._tables[0].schema
        alike = takewhile(lambda table: table.schema.equals(schema, check_metadata=True), self._tables)
        rows = min(most, sum(map(len, alike)))
        are_last = self._has_ended and not self._error and rows == self._rows
        return joined(self._first(rows if are_last else max(step, rows - rows % step)))

    def _first(self, rows: int) -> list[pa.Table]:
        tables = []
        for table in self._tables:
            if rows > 0:
                tables.append(table.slice(0, min(rows, len(table))))
            rows -= len(table)
        return tables

    def drop(self, rows: int) -> None:
        self._rows -= rows
        while rows:
            table = self._tables.popleft()
            if len(table) > rows:
                self._tables.appendleft(table.slice(rows, len(table) - rows))
            rows -= min(rows, len(table))
