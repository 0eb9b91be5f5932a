"""Reading a few scattered rows again and again, as a training loop does.

``Manifest.gather`` finds, checks and takes from each object that a batch touches, which for a shuffled batch of a large
dataset is an object a row. Here objects stay open, and a row costs one slice.
"""

from contextlib import suppress

import pyarrow as pa

from oncemap.cache import Manifest, Rows
from oncemap.table import Positions

_MAX_OPEN = 16_384  # a process gets about 65,000 memory maps
_MAX_UNPACKED = 2**30  # bytes of compressed objects


class Sampler:
    def __init__(self, manifest: Manifest) -> None:
        groups: dict[Rows, list[str]] = {}
        for name, column in manifest.columns.items():
            groups.setdefault(column.rows, []).append(name)
        self._names = list(manifest.columns)
        self._groups = [_Group(manifest.only(names), rows, len(groups)) for rows, names in groups.items()]

    def columns(self, positions: Positions) -> dict[str, pa.Array | pa.ChunkedArray]:
        found = dict.fromkeys(self._names)
        for group in self._groups:
            found.update(zip(group.manifest.columns, group.read(positions).columns, strict=True))
        return found


class _Group(dict[int, pa.RecordBatch]):
    """Columns that were stored together. It opens each object, by its number, when that is first asked for."""

    def __init__(self, manifest: Manifest, rows: Rows, groups: int) -> None:
        self.manifest, self._rows, self._groups, self._unpacked = manifest, rows, groups, 0

    def read(self, positions: Positions) -> pa.RecordBatch | pa.Table:
        objects, rows = self._rows.locate(self.manifest.store, positions)
        with suppress(LookupError, pa.ArrowInvalid, pa.ArrowCapacityError, pa.ArrowNotImplementedError):
            places = zip(objects.tolist(), rows.tolist(), strict=True)
            return pa.concat_batches([self[number].slice(row, 1) for number, row in places])
        return self.manifest.gather(positions)  # no rows, types to widen, or more than one batch can hold

    def __missing__(self, number: int) -> pa.RecordBatch:
        if self._unpacked * self._groups > _MAX_UNPACKED:
            raise LookupError  # `gather` decompresses only the rows' own batches
        table, columns = self.manifest.store.get(ref := self._rows.refs[number]), self.manifest.columns.values()
        types = dict(zip(table.column_names, table.schema.types, strict=True))
        if table.column(0).num_chunks != 1 or any(types.get(one.stored) != one.field.type for one in columns):
            raise LookupError
        if len(self) * self._groups >= _MAX_OPEN:
            self.clear()
            self._unpacked = 0
        self._unpacked += size if (size := table.get_total_buffer_size()) > ref.size else 0
        batch = pa.RecordBatch.from_arrays([table[one.stored].chunk(0) for one in columns], schema=self.manifest.schema)
        self[number] = batch
        return batch
