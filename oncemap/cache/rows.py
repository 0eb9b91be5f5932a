"""A sequence of rows as references into objects: slices laid end to end, and perhaps a choice among those."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from oncemap._lazy import lazy
from oncemap.cache.positions import LEAST_AS_BITS, get_positions, is_rising, put_positions
from oncemap.cache.store.store import Ref, Store
from oncemap.table import Positions, as_arrow, conform_table, expand, is_run

_INLINE_PIECES = 128  # more runs than this, beyond one an object, are stored as positions


class Piece(NamedTuple):
    ref: Ref
    start: int
    stop: int


class Rows:
    """Immutable. Columns that were stored together share one."""

    def __init__(self, pieces: Sequence[Piece], positions: Ref | None = None) -> None:
        self.pieces, self.positions = tuple(pieces), positions
        self._starts = [0, *accumulate(piece.stop - piece.start for piece in self.pieces)]
        self._chosen: Positions | None = None

    @classmethod
    def whole(cls, refs: Sequence[Ref]) -> Self:
        return cls([Piece(ref, 0, ref.rows) for ref in refs if ref.rows])

    @classmethod
    def of(cls, store: Store, refs: Sequence[Ref], objects: Positions, rows: Positions) -> Self:
        """Row ``rows[i]`` of object ``refs[objects[i]]``, for each i."""
        if not len(rows):
            return cls([])
        cuts = np.flatnonzero((objects[1:] != objects[:-1]) | (rows[1:] != rows[:-1] + 1)) + 1
        firsts = np.append(0, cuts)
        return cls.of_runs(store, refs, objects[firsts], rows[firsts], np.diff(firsts, append=len(rows)))

    @classmethod
    def of_runs(
        cls, store: Store, refs: Sequence[Ref], objects: Positions, rows: Positions, lengths: Positions
    ) -> Self:
        """The same, with ``lengths[i]`` rows from each of those."""
        used = np.bincount(objects, minlength=len(refs)) > 0
        if len(rows) - 1 <= _INLINE_PIECES + used.sum():
            runs = zip(objects.tolist(), rows.tolist(), lengths.tolist(), strict=True)
            return cls([Piece(refs[number], row, row + length) for number, row, length in runs])
        sizes = np.array([ref.rows for ref in refs]) * used
        positions = put_positions(store, expand((np.cumsum(sizes) - sizes)[objects] + rows, lengths))
        return cls([Piece(ref, 0, ref.rows) for ref, wanted in zip(refs, used, strict=True) if wanted], positions)

    def __len__(self) -> int:
        return self.positions.rows if self.positions else self._starts[-1]

    def to_json(self) -> list[Any]:
        return [[[*piece.ref, piece.start, piece.stop] for piece in self.pieces], self.positions and [*self.positions]]

    @classmethod
    def from_json(cls, data: list[Any]) -> Self:
        pieces, positions = data
        return cls([Piece(Ref(*piece[:3]), *piece[3:]) for piece in pieces], positions and Ref(*positions))

    @lazy
    def refs(self) -> list[Ref]:
        """The objects that hold the values."""
        return list(dict.fromkeys(piece.ref for piece in self.pieces))

    @lazy
    def width(self) -> float:
        """About how many bytes a row takes."""
        return sum(ref.size for ref in self.refs) / max(1, sum(ref.rows for ref in self.refs))

    @lazy
    def _layout(self) -> tuple[Positions, Positions, Positions]:
        numbers = {ref: number for number, ref in enumerate(self.refs)}
        starts = np.array(self._starts[:-1], np.int64)
        shifts = np.array([piece.start for piece in self.pieces], np.int64) - starts
        return starts, np.array([numbers[piece.ref] for piece in self.pieces], np.int64), shifts

    def chosen(self, store: Store) -> Positions | None:
        """Which rows of its pieces it has, unless it has them all in order."""
        if self.positions is None or self._chosen is not None:
            return self._chosen
        positions = get_positions(store, self.positions)
        if positions.dtype == np.int64:  # those were worked out from bits, and the others are a view of a file
            self._chosen = positions
        return positions

    def locate(self, store: Store, positions: Positions) -> tuple[Positions, Positions]:
        """For each position, the number of its object in ``refs`` and its row there."""
        if (chosen := self.chosen(store)) is not None:
            positions = chosen[positions].astype(np.int64)
        starts, objects, shifts = self._layout
        pieces = starts.searchsorted(positions, "right") - 1
        return objects[pieces], positions + shifts[pieces]

    def take(self, store: Store, positions: Positions) -> "Rows":
        if len(positions) >= LEAST_AS_BITS and is_rising(positions):
            chosen = self.chosen(store)
            if self._is_sieve(among_pieces := positions if chosen is None else chosen[positions].astype(np.int64)):
                return Rows(self.pieces, put_positions(store, among_pieces))
        return Rows.of(store, self.refs, *self.locate(store, positions))

    def _is_sieve(self, positions: Positions) -> bool:
        """Whether they go through every piece in order, with many gaps. No row need then be located."""
        steps = np.diff(positions)
        has_gaps = steps.min() > 0 and np.count_nonzero(steps > 1) > _INLINE_PIECES + len(self.pieces)
        return bool(has_gaps) and is_rising(positions.searchsorted(self._starts))

    def concat(self, store: Store, *others: "Rows") -> "Rows":
        parts = (self, *others)
        if not any(part.positions for part in parts):
            return Rows([piece for part in parts for piece in part.pieces])
        numbers: dict[Ref, int] = {}
        objects, rows = [], []
        for part in parts:
            renumbered = np.array([numbers.setdefault(ref, len(numbers)) for ref in part.refs], np.int64)
            its_objects, its_rows = part.locate(store, np.arange(len(part)))
            objects.append(renumbered[its_objects])
            rows.append(its_rows)
        return Rows.of(store, list(numbers), np.concatenate(objects), np.concatenate(rows))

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
        parts = [conform_table(store.get_slice(ref, a, b, schema), schema) for ref, a, b in pieces]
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
                table, places = store.get_around(self.refs[objects[a]], rows[a:b])
                table = table.select([name for name in schema.names if table.schema.get_field_index(name) >= 0] or [0])
                part = table.slice(places[0], b - a) if is_run(places) else table.take(as_arrow(places))
                parts.append(conform_table(part, schema))
            table = pa.concat_tables(parts)
            return table if order is None else table.take(as_arrow(np.argsort(order)))
        except (pa.ArrowInvalid, pa.ArrowCapacityError):  # 32-bit offsets end at 2 GB
            if len(positions) == 1:
                raise
            return pa.concat_tables(self.gather(store, schema, half) for half in np.array_split(positions, 2))
