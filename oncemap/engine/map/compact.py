"""Merging the small shards that slow calls and small increments leave, so that a result stays quick to read."""

import numpy as np

from oncemap.cache import segments
from oncemap.cache.store.store import SHARD_BYTES, Store
from oncemap.engine.call.outputs import Shard, join
from oncemap.engine.map import index
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.index import Found
from oncemap.table.arrays import Positions, as_arrow, expand, groups
from oncemap.table.types import Mismatch

_SMALL = SHARD_BYTES // 8
_TOLERATED = 4
_TRIFLE = 2**20


def compact(store: Store, calls: Calls, found: Found, publishes: bool) -> None:
    uses = found.uses()
    chosen = _worth_merging(found, uses)
    if len(chosen) <= _TOLERATED:
        return
    their_calls = np.flatnonzero(np.isin(found.shard, chosen))
    numbers = np.array(found.shards_of(their_calls))
    bytes_so_far = np.cumsum([found.shards[number].ref.size for number in numbers])
    for places in groups(bytes_so_far // SHARD_BYTES):
        group = numbers[places]
        moving = their_calls[np.isin(found.shard[their_calls], group)]
        try:
            merged = _merge(store, found, group, moving)
        except Mismatch:  # assembling the result says which rows conflict
            continue
        if publishes:
            index.publish(store, calls.scope, calls, found, merged, moving)
            for number in group:
                name, listed = found.segments.get(number, ("", -1))
                if listed == uses[number]:  # the new segment lists all that this one did
                    segments.discard(store, name)


def _worth_merging(found: Found, uses: Positions) -> list[int]:
    """A shard is rewritten only with as much again, or while it is a trifle, which keeps the cost in proportion."""
    sizes = {number: shard.ref.size for number, shard in enumerate(found.shards)}
    chosen = sorted((number for number in sizes if uses[number] and sizes[number] < _SMALL), key=sizes.__getitem__)
    total = sum(sizes[number] for number in chosen)
    while chosen and sizes[chosen[-1]] > max(_TRIFLE, total / 2):
        total -= sizes[chosen.pop()]
    return chosen


def _merge(store: Store, found: Found, numbers: Positions, moving: Positions) -> int:
    shards = [found.shards[number] for number in numbers]
    joined = join([store.get(shard.ref) for shard in shards])
    first_rows = np.zeros(len(found.shards), np.int64)
    first_rows[numbers] = np.cumsum([0, *(shard.ref.rows for shard in shards[:-1])])
    counts = found.count[moving].astype(np.int64)
    table = joined.take(as_arrow(expand(first_rows[found.shard[moving]] + found.row[moving], counts)))
    shard = Shard(store.put(table), table.schema, found.seconds(moving) / len(moving))
    store.hold(found, [shard.ref])
    return found.add(shard, moving, counts)
