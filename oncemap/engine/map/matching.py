"""Which calls of an input are given the very rows that those of an earlier input were. It reads no values.

Two rows are the same if each of their columns is at the same place in the same object.
"""

import numpy as np

from oncemap.cache import Manifest, Rows, Store
from oncemap.engine.call.job import Job
from oncemap.engine.map.stretches import Stretches
from oncemap.table import Positions


def same_calls(job: Job, earlier: Manifest) -> Stretches:
    """Each call's place is its number in the earlier input, which no other has. The columns' types must be alike."""
    rows = _same_rows(job.input, earlier)
    if job.options["with_indices"]:
        rows = rows.where(rows.at == rows.start)
    if (size := job.rows_per_call) == 1:
        return rows
    rows = rows.where((rows.at - rows.start) % size == 0)
    ends_both = (rows.at + rows.length == job.input.length) & (rows.start + rows.length == earlier.length)
    first, end = -(-rows.at // size), np.where(ends_both, job.calls, (rows.at + rows.length) // size)
    batches = Stretches(first, end - first, rows.source, first + (rows.start - rows.at) // size)
    return batches.where(batches.length > 0)


def _same_rows(now: Manifest, earlier: Manifest) -> Stretches:
    pairs = [(column, earlier.columns[name]) for name, column in now.columns.items()]
    places = np.empty(0, np.int64)
    if all(one.stored == other.stored for one, other in pairs):
        first, *others = dict.fromkeys((one.rows, other.rows) for one, other in pairs)
        places = _places(now.store, *first)
        for pair in others:
            places[places != _places(now.store, *pair)] = -1
    return Stretches.of(-(places < 0).view(np.int8), places).each_place_once()


def _places(store: Store, now: Rows, earlier: Rows) -> Positions:
    """For each row, where it is among the earlier ones, or -1."""
    kind = np.int32 if len(earlier) < 2**31 else np.int64
    numbers: Positions = np.arange(len(earlier), dtype=kind)
    if (positions := earlier.chosen(store)) is not None:
        chosen, numbers = numbers, np.full(sum(stop - start for _, start, stop in earlier.pieces), -1, kind)
        numbers[positions] = chosen
    by_object: dict[str, Positions] = {}
    at = 0
    for ref, start, stop in earlier.pieces:
        part = numbers[at : at + stop - start]
        at += len(part)
        if len(part) == ref.rows:
            by_object[ref.digest] = part
        else:
            if ref.digest not in by_object:
                by_object[ref.digest] = np.full(ref.rows, -1, kind)
            by_object[ref.digest][start:stop] = part
    parts = (
        by_object[ref.digest][start:stop] if ref.digest in by_object else np.full(stop - start, -1, kind)
        for ref, start, stop in now.pieces
    )
    places = np.concatenate(list(parts))
    return places if (positions := now.chosen(store)) is None else places[positions]
