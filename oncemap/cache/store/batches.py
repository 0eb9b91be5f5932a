"""A compressed object as small record batches, so that a few rows can be read without decompressing them all."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from oncemap.table import Positions

_BATCH_BYTES = 320 * 2**10  # up to 256 KiB, zstd takes settings that can be twice as slow
_BUFFER_BYTES = 16 * 2**10  # each buffer of a batch is compressed alone, and smaller ones shrink badly
_RECORD_BATCH = 3
_HEADER_KIND, _HEADER, _BODY_LENGTH = 1, 2, 3  # the numbers of fields in Arrow's Message.fbs
_ROWS, _COMPRESSION = 0, 3


def batch_rows(table: pa.Table) -> int:
    """How many rows to compress together."""
    size = max(_BATCH_BYTES, _BUFFER_BYTES * table.num_columns)
    return max(1, size * len(table) // max(1, table.nbytes))


class _Message(NamedTuple):
    start: int
    stop: int
    rows: int | None  # none for a schema or a dictionary
    is_compressed: bool


def _messages(data: pa.Buffer) -> Iterator[_Message]:
    """Those of a sound IPC stream. Arrow itself tells how many rows a batch has only by decompressing it."""
    view = memoryview(data)

    def number(kind: str, at: int | None) -> int:
        return 0 if at is None else int(struct.unpack_from(f"<{kind}", view, at)[0])

    def field(table: int, index: int) -> int | None:
        """Where a flatbuffer's table has a field, unless that is at its default."""
        fields, slot = table - number("i", table), 4 + 2 * index
        offset = number("H", fields + slot) if slot < number("H", fields) else 0
        return table + offset if offset else None

    start = 0
    while length := number("i", start + 4):
        message = start + 8 + number("I", start + 8)
        stop = start + 8 + length + number("q", field(message, _BODY_LENGTH))
        if number("B", field(message, _HEADER_KIND)) == _RECORD_BATCH and (pointer := field(message, _HEADER)):
            batch = pointer + number("I", pointer)
            yield _Message(start, stop, number("q", field(batch, _ROWS)), field(batch, _COMPRESSION) is not None)
        else:
            yield _Message(start, stop, None, False)
        start = stop


class Batches:
    """The bytes of an object, and where each of its batches lies."""

    def __init__(self, data: pa.Buffer, batches: list[_Message]) -> None:
        self._data = data
        self._offsets = np.array([batches[0].start, *(batch.stop for batch in batches)])
        self._sizes = np.array([batch.rows for batch in batches])
        self._first_rows = np.cumsum(self._sizes) - self._sizes
        self._read = 0  # how many batches have been decompressed

    @classmethod
    def of(cls, data: pa.Buffer) -> Self | None:
        """None unless the stream has several compressed batches, which share their dictionaries."""
        batches: list[_Message] = []
        for message in _messages(data):
            if message.is_compressed:
                batches.append(message)
            elif batches or message.rows is not None:
                return None
        return cls(data, batches) if len(batches) > 1 else None

    def whole(self) -> pa.Table:
        return _combined(self._data)

    def around(self, rows: Positions) -> tuple[pa.Table, Positions] | None:
        """The batches that have some rows, and the rows' places in those. None once it pays to keep the whole."""
        numbers = self._first_rows.searchsorted(rows, "right") - 1
        chosen = np.flatnonzero(np.bincount(numbers))
        self._read += len(chosen)
        if 2 * len(chosen) > len(self._sizes) or self._read > 2 * len(self._sizes):
            return None
        spans = [(0, self._offsets[0]), *zip(self._offsets[chosen], self._offsets[chosen + 1], strict=True)]
        stream = b"".join([self._data[start:stop] for start, stop in spans])
        shifts = self._first_rows[chosen] - (np.cumsum(self._sizes[chosen]) - self._sizes[chosen])
        return _combined(pa.py_buffer(stream)), rows - shifts[chosen.searchsorted(numbers)]


def _combined(stream: pa.Buffer) -> pa.Table:
    """As one batch, from which rows are quick to gather. Threads would cost more than they save on small buffers."""
    table = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # dictionaries or offsets that one batch cannot hold
        return table.combine_chunks()
    return table
