"""Set rows apart by the values of some columns, in bounded memory and with one file open at a time."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncemap.adapters.files import rendering
from oncemap.cache.ingest import combine, storable_schema
from oncemap.table import as_arrow, conform_table

Values = tuple[str | None, ...]  # as text, one for each key column
_HELD_BYTES = 32 << 20
_HELD_TABLES = 4096
_SORTING_BYTES = 48  # what a row costs while it is sorted, however narrow it is
_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 1 << 16


class Sorter:
    """Rows keep their order. Those that do not fit in memory wait in `folder`, in one file for each group."""

    def __init__(self, folder: str, schema: pa.Schema, keys: Sequence[str]) -> None:
        self._folder, self._keys, self._whole = folder, keys, storable_schema(schema)
        self.schema = pa.schema(field for field in self._whole if field.name not in keys)  # of the rows given back
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._spools: dict[Values, str] = {}
        self._last: dict[Values, pa.Table] = {}
        self._rows: Counter[Values] = Counter()
        self._bytes: Counter[Values] = Counter()

    def add(self, table: pa.Table) -> None:
        row_bytes = _SORTING_BYTES + table.nbytes // max(1, len(table))
        step = 1 + _HELD_BYTES // 4 // row_bytes
        for start in range(0, len(table), step):
            if self._held_bytes > _HELD_BYTES or len(self._held) > _HELD_TABLES:
                self._spill()
            self._held.append(table.slice(start, step))
            self._held_bytes += len(self._held[-1]) * row_bytes

    def finish(self) -> list[Values]:
        self._last = dict(self._groups())
        return list(self._rows)

    def take(self, values: Values) -> Iterator[pa.Table]:
        """A group's rows, laid out in a way that depends on neither the other groups nor the tables they came in."""
        fitting = max(1, _BATCH_BYTES * self._rows[values] // max(1, self._bytes[values]))
        size = min(_BATCH_ROWS, 1 << (fitting.bit_length() - 1))  # A rounded size does not move with the estimate.
        for pieces in _batched(self._pieces(values), size):
            table = combine(pieces, self.schema)
            yield _with_own_categories(table.take(as_arrow(np.arange(len(table)))))  # It clears what nulls hide.

    def _groups(self) -> Iterator[tuple[Values, pa.Table]]:
        """The rows that are held, which it lets go of."""
        if not self._held:
            return
        table = combine(self._held, self._whole)
        self._held, self._held_bytes = [], 0
        texts = (pa.concat_arrays(list(map(rendering.as_text, table[key].chunks))) for key in self._keys)
        encoded = [pc.dictionary_encode(text, null_encoding="encode") for text in texts]
        codes = np.stack([column.indices.to_numpy() for column in encoded])
        order = np.lexsort(codes)
        cuts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
        table = conform_table(table, self.schema)
        for start, stop in pairwise([0, *cuts.tolist(), len(order)]):
            values = tuple(column[order[start]].as_py() for column in encoded)
            group = _with_own_categories(table.take(as_arrow(order[start:stop])))
            self._rows[values] += len(group)
            self._bytes[values] += group.nbytes
            yield values, group

    def _spill(self) -> None:
        for values, group in self._groups():
            path = self._spools.setdefault(values, os.path.join(self._folder, f"rows-{len(self._spools)}"))
            with open(path, "ab") as file, pa.ipc.new_stream(file, self.schema) as writer:
                writer.write_table(group)

    def _pieces(self, values: Values) -> Iterator[pa.Table]:
        if path := self._spools.pop(values, None):
            with pa.OSFile(os.fsencode(path)) as file:
                while file.tell() < file.size():
                    yield pa.ipc.open_stream(file).read_all()
            os.remove(path)
        if values in self._last:
            yield self._last.pop(values)


def _batched(tables: Iterable[pa.Table], size: int) -> Iterator[list[pa.Table]]:
    """The pieces of each `size` rows."""
    pieces, room = [], size
    for table in tables:
        start = 0
        while start < len(table):
            pieces.append(piece := table.slice(start, room))
            start, room = start + len(piece), room - len(piece)
            if not room:
                yield pieces
                pieces, room = [], size
    if pieces:
        yield pieces


def _with_own_categories(table: pa.Table) -> pa.Table:
    """Without the values of other groups. Ordered categories stay whole, since their order is part of the data."""
    for number, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and not field.type.ordered:
            table = table.set_column(number, field, pa.chunked_array(map(_compacted, table[number].chunks), field.type))
    return table


def _compacted(array: pa.DictionaryArray) -> pa.DictionaryArray:
    used = pc.dictionary_encode(array.indices)
    indices = used.indices.cast(array.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, array.dictionary.take(used.dictionary))
