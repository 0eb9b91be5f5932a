"""Row numbers as an object: a column of them, or one bit for each row if they are many and rise, as a filter's do."""

import numpy as np
import pyarrow as pa

from oncemap.cache.store.store import Ref, Store
from oncemap.table import Positions, as_arrow

LEAST_AS_BITS = 2**16
_SPARSEST = 16  # with fewer chosen than one row in this many, bits save too little
_latest: list[tuple[Ref, Positions]] = []  # the bits that were last stored, which are mostly wanted again at once


def put_positions(store: Store, positions: Positions) -> Ref:
    if LEAST_AS_BITS <= len(positions) > positions[-1] / _SPARSEST and is_rising(positions):
        chosen = np.zeros(positions[-1] + 1, bool)
        chosen[positions] = True
        # The first column holds nothing, so that release 0.1.0 fails on it rather than misread it.
        bits = as_arrow(np.packbits(chosen))
        ref = store.put(pa.Table.from_arrays([pa.nulls(len(bits)), bits], ["", "bits"]))._replace(rows=len(positions))
        _latest[:] = [(ref, positions)]
        return ref
    narrow = positions.astype(np.uint32) if positions.max(initial=0) < 2**32 else positions
    return store.put(pa.Table.from_arrays([as_arrow(narrow)], ["row"]))


def get_positions(store: Store, ref: Ref) -> Positions:
    if not ref.rows:
        return np.empty(0, np.int64)
    for latest, positions in _latest:
        if latest == ref:
            return positions
    table = store.get(ref)
    array = table.column(table.num_columns - 1).chunk(0)
    if table.num_columns > 1:
        return np.flatnonzero(np.unpackbits(np.frombuffer(array.buffers()[1], np.uint8, len(array))).view(bool))
    return np.frombuffer(array.buffers()[1], "<u4" if array.type == pa.uint32() else "<i8", len(array))


def is_rising(positions: Positions) -> bool:
    return bool((positions[1:] > positions[:-1]).all())
