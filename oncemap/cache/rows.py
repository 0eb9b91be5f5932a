"""A sequence of rows as references into objects: slices laid end to end, and perhaps a choice among those."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from oncemap.cache.store.store import Ref, Store
from oncemap.table import Positions, as_arrow, conform_table, has_column, is_run

_INLINE_PIECES = 128  # more runs than this, beyond one an object, are stored as positions


class Piece(NamedTuple):
    ref: Ref
    start: int
    stop: int


def put_positions(store: Store, positions: Positions) -> Ref:
    narrow = positions.astype(np.uint32) if positions.max(initial=0) < 2**32 else positions
    return store.put(pa.Table.from_arrays([as_arrow(narrow)], ["row"]))


def get_positions(store: Store, ref: Ref) -> Positions:
    if not ref.rows:
        return np.empty(0, np.int64)
    array = store.get(ref).column(0).chunk(0)
    return np.frombuffer(array.buffers()[1], "<u4" if array.type == pa.uint32() else "<i8", len(array))


def _wanted(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Taking rows costs time for each column, so the others go first."""
    if table.num_columns <= len(schema):
        return table
    return table.select([name for name in schema.names if has_column(table.schema, name)] or [0])


class Rows:
    """Immutable. Columns that were stored together share one."""

    def __init__(self, pieces: Sequence[Piece], positions: Ref | None = None) -> None:
        self.pieces, self.positions = tuple(pieces), positions
        self._starts = [0, *accumulate(piece.stop - piece.start for piece in self.pieces)]

    @classmethod
    def whole(cls, refs: Sequence[Ref]) -> Self:
        return cls([Piece(ref, 0, ref.rows) for ref in refs if ref.rows])

    @classmethod
    def of(cls, store: Store, refs: Sequence[Ref], objects: Positions, rows: Positions) -> Self:
        """Row ``rows[i]`` of object ``refs[objects[i]]``, for each i."""
        if not len(rows):
            return cls([])
        cuts = np.flatnonzero((objects[1:] != objects[:-1]) | (rows[1:] != rows[:-1] + 1)) + 1
        used = np.bincount(objects, minlength=len(refs)) > 0
        if len(cuts) <= _INLINE_PIECES + used.sum():
            runs = pairwise([0, *cuts.tolist(), len(rows)])
            return cls([Piece(refs[objects[a]], int(rows[a]), int(rows[a]) + b - a) for a, b in runs])
        sizes = np.array([ref.rows for ref in refs]) * used
        positions = put_positions(store, (np.cumsum(sizes) - sizes)[objects] + rows)
        return cls([Piece(ref, 0, ref.rows) for ref, wanted in zip(refs, used, strict=True) if wanted], positions)

    def __len__(self) -> int:
        return self.positions.rows if self.positions else self._starts[-1]

    def to_json(self) -> list[Any]:
        return [[[*piece.ref, piece.start, piece.stop] for piece in self.pieces], self.positions and [*self.positions]]

    @classmethod
    def from_json(cls, data: list[Any]) -> Self:
        pieces, positions = data
        return cls([Piece(Ref(*piece[:3]), *piece[3:]) for piece in pieces], positions and Ref(*positions))

    @cached_property
    def refs(self) -> list[Ref]:
        """The objects that hold the values."""
        return list(dict.fromkeys(piece.ref for piece in self.pieces))

    @cached_property
    def width(self) -> float:
        """About how many bytes a row takes."""
        return sum(ref.size for ref in self.refs) / max(1, sum(ref.rows for ref in self.refs))

    @cached_property
    def _layout(self) -> tuple[Positions, Positions, Positions]:
        numbers = {ref: number for number, ref in enumerate(self.refs)}
        starts = np.array(self._starts[:-1], np.int64)
        shifts = np.array([piece.start for piece in self.pieces], np.int64) - starts
        return starts, np.array([numbers[piece.ref] for piece in self.pieces], np.int64), shifts

    def locate(self, store: Store, positions: Positions) -> tuple[Positions, Positions]:
        """For each position, the number of its object in ``refs`` and its row there."""
        if self.positions:
            positions = get_positions(store, self.positions)[positions].astype(np.int64)
        starts, objects, shifts = self._layout
        pieces = starts.searchsorted(positions, "right") - 1
        return objects[pieces], positions + shifts[pieces]

    def take(self, store: Store, positions: Positions) -> "Rows":
        return Rows.of(store, self.refs, *self.locate(store, positions))

    def concat(self, store: Store, other: "Rows") -> "Rows":
        if not self.positions and not other.positions:
            return Rows(self.pieces + other.pieces)
        objects, rows = self.locate(store, np.arange(len(self)))
        more_objects, more_rows = other.locate(store, np.arange(len(other)))
        objects = np.concatenate([objects, more_objects + len(self.refs)])
        return Rows.of(store, self.refs + other.refs, objects, np.concatenate([rows, more_rows]))

    def _between(self, start: int, stop: int) -> Iterator[Piece]:
        number = bisect_right(self._starts, start) - 1
        while start < stop:
            ref, first, _ = self.pieces[number]
            shift, end = first - self._starts[number], min(stop, self._starts[number + 1])
            yield Piece(ref, start + shift, end + shift)
            start, number = end, number + 1

    def slice(self, store: Store, schema: pa.Schema, start: int, stop: int) -> pa.Table:
        """Some columns, by their stored names, of a non-empty range of rows."""
        if self.positions:
            return self.gather(store, schema, np.arange(start, stop))
        pieces = self._between(start, stop)
        parts = [conform_table(_wanted(store.get(ref), schema).slice(a, b - a), schema) for ref, a, b in pieces]
        return parts[0] if len(parts) == 1 else pa.concat_tables(parts)

    def gather(self, store: Store, schema: pa.Schema, positions: Positions) -> pa.Table:
        """The same for any rows. Each object is read alone, since ``take`` over many chunks first copies them all."""
        objects, rows = self.locate(store, positions)
        order = None if (objects[1:] >= objects[:-1]).all() else np.argsort(objects, kind="stable")
        if order is not None:
            objects, rows = objects[order], rows[order]
        parts = []
        try:
            for a, b in pairwise([0, *(np.flatnonzero(objects[1:] != objects[:-1]) + 1).tolist(), len(rows)]):
                table = _wanted(store.get(self.refs[objects[a]]), schema)
                part = table.slice(rows[a], b - a) if is_run(rows[a:b]) else table.take(as_arrow(rows[a:b]))
                parts.append(conform_table(part, schema))
            table = pa.concat_tables(parts)
            return table if order is None else table.take(as_arrow(np.argsort(order)))
        except (pa.ArrowInvalid, pa.ArrowCapacityError):  # 32-bit offsets end at 2 GB
            if len(positions) == 1:
                raise
            return pa.concat_tables(self.gather(store, schema, half) for half in np.array_split(positions, 2))
