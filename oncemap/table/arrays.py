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


def as_flags(truths: Any) -> pa.Array:
    """The same for bytes that are zero or not."""
    bits = np.packbits(np.frombuffer(truths, np.uint8), bitorder="little")
    return pa.Array.from_buffers(pa.bool_(), len(truths), [None, pa.py_buffer(bits)])


def no_columns(rows: int) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(rows)], [""]).select([])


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
    shifts: Positions = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return shifts + np.arange(len(shifts))


def groups(labels: Positions) -> list[Positions]:
    """The positions of each label, in the order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def copied(array: NumpyArray) -> NumpyArray:
    """A writable copy. A large one is in Arrow's memory, which reuses pages where NumPy's would fault in new ones."""
    if array.nbytes < 2**16 or type(array) is not np.ndarray or array.dtype.kind not in "biuf":
        return array.copy()
    copy = np.frombuffer(pa.allocate_buffer(array.nbytes), array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
