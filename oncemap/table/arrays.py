"""Row numbers, and NumPy's memory as Arrow's."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

NumpyArray = np.ndarray[Any, np.dtype[Any]]  # `numpy.typing` would slow a hit
Positions = np.ndarray[Any, np.dtype[np.signedinteger[Any]]]


def as_arrow(numbers: Any) -> pa.Array:
    """NumPy numbers as Arrow's, without the import of pandas that ``pa.array`` sets off."""
    data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, data])


def as_cell(data: bytes) -> pa.Array:
    """The same for some bytes, as a column of one value."""
    offsets = pa.py_buffer(np.array([0, len(data)], "<i8"))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])


def as_flags(truths: Any) -> pa.Array:
    """The same for bytes that are zero or not."""
    bits = np.packbits(np.frombuffer(truths, np.uint8), bitorder="little")
    return pa.Array.from_buffers(pa.bool_(), len(truths), [None, pa.py_buffer(bits)])


def as_numpy(column: pa.ChunkedArray) -> NumpyArray:
    """The other way, for whole numbers or booleans without nulls."""
    kind = np.dtype(str(column.type))
    parts = [np.empty(0, kind)]
    for chunk in filter(len, column.chunks):
        data, end = chunk.buffers()[1], chunk.offset + len(chunk)
        if kind.kind == "b":
            data = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        parts.append(np.frombuffer(data, kind, end)[chunk.offset :])
    return np.concatenate(parts)


def no_columns(rows: int) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(rows)], [""]).select([])


def size_of(rows: pa.Table | pa.RecordBatch) -> int:
    """The bytes of rows from outside. Before release 24, pyarrow cannot measure the views that those may hold."""
    try:
        return int(rows.nbytes)
    except pa.ArrowTypeError:
        return int(rows.get_total_buffer_size())


def has_column(schema: pa.Schema, name: str) -> bool:
    """``name in schema.names`` would make a list of all the names, which is quadratic in a loop over the columns."""
    return bool(schema.get_all_field_indices(name))


def only_columns(table: pa.Table, names: Iterable[str]) -> pa.Table:
    """Those of some columns that a table has. Choose them before any rows, which costs time for each column."""
    return table.select([name for name in names if has_column(table.schema, name)])


def is_run(positions: Positions) -> bool:
    return bool(positions[-1] - positions[0] == len(positions) - 1 and (positions[1:] > positions[:-1]).all())


def expand(starts: Positions, counts: Positions) -> Positions:
    """The ranges of ``counts[i]`` numbers from ``starts[i]``, one after another."""
    if (counts == 1).all():
        return starts
    if len(starts) == 1:
        return np.arange(starts[0], starts[0] + counts[0], dtype=np.int64)
    shifts: Positions = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return shifts + np.arange(len(shifts))


def run_starts(labels: Positions) -> Positions:
    """Where each run of equal labels starts."""
    is_first = np.ones(len(labels), bool)
    np.not_equal(labels[1:], labels[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def groups(labels: Positions) -> list[Positions]:
    """The positions of each label, in the order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, run_starts(labels[order])[1:]) if len(order) else []


def copied(array: NumpyArray) -> NumpyArray:
    """A writable copy. A large one is in Arrow's memory, which reuses pages where NumPy's would fault in new ones."""
    if array.nbytes < 2**16 or type(array) is not np.ndarray or array.dtype.kind not in "biuf":
        return array.copy()
    copy = np.frombuffer(pa.allocate_buffer(array.nbytes), array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
