"""The end of a pass: its rows as tables, dicts, batches or a stored table."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from oncemap.cache import Home, Manifest, reshape
from oncemap.engine.conversion import copy_in
from oncemap.engine.stream.cursor import Cursor
from oncemap.engine.stream.sources import Tables, cut, split
from oncemap.engine.stream.widening import misfit, widening
from oncemap.table import Mismatch, freeform, no_columns, to_lists, to_rows
from oncemap.table.joining import joined
from oncemap.table.media import is_media

_PYTHON_ROWS = 1024
_DECODED_ROWS = 16  # a decoded image can be a hundred times its stored size
_paused = WeakKeyDictionary[Cursor, int]()  # the passes that wait for their readers, each with its process


def tables(cursor: Cursor) -> Tables:
    """The pass ends when the generator does, also if it is dropped."""
    with closing(cursor):
        while (table := cursor.read(None)) is not None:
            _end_paused_at_exit()
            _paused[cursor] = os.getpid()
            try:
                yield table
            finally:
                _paused.pop(cursor, None)


@cache
def _end_paused_at_exit() -> None:
    """By the time that Python drops a global's generator, no file can be opened."""

    @atexit.register
    def end() -> None:
        for cursor, process in list(_paused.items()):
            if process == os.getpid():
                cursor.close()


def small_parts(table: pa.Table) -> Iterator[pa.Table]:
    """As many rows at a time as are fit to be held as Python's objects."""
    size = _DECODED_ROWS if any(map(is_media, table.schema)) else _PYTHON_ROWS
    return filter(len, cut(table, size))


def python_rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    for part in small_parts(table):
        yield from to_rows(to_lists(part), len(part))


def batches(source: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """``size`` rows at a time, wherever the tables end. Only the last may have fewer."""
    parts: list[pa.Table] = []
    rows = given = 0
    for table in widening(source):
        while rows + len(table) >= size:
            part, table = split(table, size - rows)
            yield _batch([*parts, part], given)
            parts, rows, given = [], 0, given + size
        if len(table):
            parts.append(table)
            rows += len(table)
    if parts:
        yield _batch(parts, given)


def _batch(parts: list[pa.Table], first_row: int) -> pa.Table:
    try:
        return joined(parts)
    except Mismatch as error:
        raise misfit(error, first_row) from None


def store(home: Home, name: str, source: Iterable[pa.Table]) -> Manifest:
    """All rows in the cache. Values are cast when they are read, but those that turn to JSON are rewritten."""
    runs = groupby(widening(source), lambda table: [field.name for field in table.schema if freeform.is_in(field)])
    manifests = [copy_in(home, name, run) for _, run in runs] or [copy_in(home, name, [no_columns(0)])]
    return reshape.concat(*manifests)
