"""Merging the small shards that slow calls and small increments leave, so that a result stays quick to read."""

from contextlib import suppress

import numpy as np

from oncemap._errors import CacheError
from oncemap.cache.mapping import index
from oncemap.cache.mapping.calls import Calls
from oncemap.cache.mapping.index import Found, Shard
from oncemap.cache.mapping.outputs import join
from oncemap.cache.rows import Positions, as_arrow, expand
from oncemap.cache.store.store import SHARD_BYTES, Store
from oncemap.cache.types import Mismatch

_SMALL = SHARD_BYTES // 8
_TOLERATED = 4
_TRIFLE = 2**20


def compact(store: Store, calls: Calls, found: Found, publishing: bool) -> None:
    """A shard is rewritten only with as much again, or while it is a trifle, which keeps the cost in proportion."""
    uses = found.uses()
    sizes = {n: shard.ref.size for n, shard in enumerate(found.shards) if uses[n] and shard.ref.size < _SMALL}
    chosen, total = sorted(sizes, key=sizes.__getitem__), sum(sizes.values())
    while chosen and sizes[chosen[-1]] > max(_TRIFLE, total / 2):
        total -= sizes[chosen.pop()]
    if len(chosen) <= _TOLERATED:
        return
    members = np.flatnonzero(np.isin(found.shard, chosen))
    numbers, firsts = np.unique(found.shard[members], return_index=True)
    numbers = numbers[np.argsort(firsts)]
    for group in np.split(numbers, np.flatnonzero(np.diff(np.cumsum([sizes[n] for n in numbers]) // SHARD_BYTES)) + 1):
        which = members[np.isin(found.shard[members], group)]
        with suppress(Mismatch):  # assembling the result says which rows conflict
            merged = _merge(store, found, group, which)
            if publishing:
                index.publish(store, calls.scope, calls, found, merged, which)
                for number in group:
                    name, listed = found.segments.get(number, ("", -1))
                    if listed == uses[number]:  # the new segment lists all that this one did
                        with suppress(CacheError):
                            store.files.delete(name)


def _merge(store: Store, found: Found, numbers: Positions, which: Positions) -> int:
    shards = [found.shards[number] for number in numbers]
    table = join([store.get(shard.ref) for shard in shards])
    starts, costs = np.zeros(len(found.shards), np.int64), np.array([shard.seconds for shard in found.shards])
    starts[numbers] = np.cumsum([0, *(shard.ref.rows for shard in shards[:-1])])
    owners, counts = found.shard[which], found.count[which].astype(np.int64)
    table = table.take(as_arrow(expand(starts[owners] + found.row[which], counts)))
    shard = Shard(store.put(table), table.schema, float(costs[owners].mean()))
    store.hold(found, [shard.ref])
    return found.add(shard, which, counts)
