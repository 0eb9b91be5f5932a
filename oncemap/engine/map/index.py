"""Which calls are stored, and where: one immutable, sorted segment for each shard, at 24 bytes a call."""

import json
import time

import numpy as np
import pyarrow as pa

from oncemap.cache import SHARD_BYTES, Ref, Store, schema_from_text, schema_to_text, segments
from oncemap.engine.call.outputs import Shard, join
from oncemap.engine.map.calls import Calls, stable_order
from oncemap.table import Mismatch, Positions, as_arrow, expand, groups

_COLUMNS = {"high": "<u8", "low": "<u8", "row": "<u4", "count": "<u4"}
_SMALL = SHARD_BYTES // 8
_TOLERATED = 4
_TRIFLE = 2**20


class Found:
    """Call ``i`` gave ``count[i]`` rows, from ``row[i]`` of ``shards[shard[i]]``. A shard of -1 means none yet."""

    def __init__(self, calls: int, scope: str = "") -> None:
        self.scope = scope  # where the stored ones were found
        self.shards: list[Shard] = []
        self.shard = np.full(calls, -1, np.int32)
        self.row, self.count = np.zeros(calls, np.uint32), np.zeros(calls, np.uint32)
        self.segments: dict[int, tuple[str, int]] = {}  # by shard: the segment's name, and how many calls it lists
        self.newest = 0  # the time of the scope's latest segment

    def add(self, shard: Shard, calls: Positions, counts: Positions, rows: Positions | None = None) -> int:
        self.shards.append(shard)
        self.row[calls] = np.cumsum(counts) - counts if rows is None else rows
        self.count[calls] = counts
        self.shard[calls] = number = len(self.shards) - 1  # last, since another thread may be looking
        return number

    def forget(self, calls: Positions | slice) -> None:
        self.shard[calls] = -1

    def missing(self) -> Positions:
        return np.flatnonzero(self.shard < 0)

    def shards_of(self, calls: Positions) -> list[int]:
        """In the order of their first use."""
        shards = self.shard[calls]
        changes = np.flatnonzero(shards[1:] != shards[:-1]) + 1
        return list(dict.fromkeys(np.concatenate([shards[:1], shards[changes]]).tolist()))

    def uses(self, calls: Positions | slice = np.s_[:]) -> Positions:
        """How many calls each shard serves."""
        return np.bincount(self.shard[calls] + 1, minlength=len(self.shards) + 1)[1:]

    def seconds(self, calls: Positions | slice = np.s_[:]) -> float:
        """What the calls that have a result took to make."""
        return float(self.uses(calls) @ np.array([shard.seconds for shard in self.shards]))

    def segments_in_use(self) -> list[str]:
        uses = self.uses()
        return [name for number, (name, _) in self.segments.items() if uses[number]]


def publish(store: Store, scope: str, calls: Calls, found: Found, number: int, which: Positions) -> None:
    """Let later runs find the calls ``which``, all of them in shard ``number``."""
    shard = found.shards[number]
    which = calls.order if len(which) == len(calls.order) else which[stable_order(calls.high[which])]
    about = {"shard": shard.ref, "schema": schema_to_text(shard.schema), "seconds": shard.seconds}
    columns = [as_arrow(column[which]) for column in (calls.high, calls.low, found.row, found.count)]
    table = pa.Table.from_arrays(columns, list(_COLUMNS), metadata={"oncemap": json.dumps(about)})
    found.newest = max(time.time_ns(), found.newest + 1)  # the newest result wins, even if clocks disagree
    found.segments[number] = segments.write(store, scope, found.newest, shard.ref, table), len(which)


def publish_all(store: Store, scope: str, calls: Calls, found: Found) -> None:
    """Publish calls that hold only together, in place of any that the scope had."""
    segments.clear(store, scope)
    found.scope = scope
    for which in groups(found.shard):
        publish(store, scope, calls, found, int(found.shard[which[0]]), which)


def look_up(store: Store, scope: str, calls: Calls) -> Found:
    """Join a map's calls against the segments. Those that are damaged or have lost their shard are passed over."""
    found, listed = Found(len(calls.high), scope), segments.listed(store, scope)
    if not listed or not len(calls.high):
        return found
    found.newest = listed[0].time
    wanted, left, vanished = calls.high[calls.order], len(calls.order), False
    for segment in listed:
        if (table := store.open(segment.name, segment.digest)) is None:
            vanished = True
            continue
        buffers = ((table[column].chunk(0).buffers()[1], kind) for column, kind in _COLUMNS.items())
        high, low, rows, counts = (np.frombuffer(buffer, kind, len(table)) for buffer, kind in buffers)
        places = wanted.searchsorted(high).clip(max=len(wanted) - 1)
        hits = np.flatnonzero(wanted[places] == high)
        which = calls.order[places[hits]]
        is_new = (calls.low[which] == low[hits]) & (found.shard[which] < 0)
        if is_new.any() and (shard := _shard(store, segment.name, table, found)):
            number = found.add(shard, which[is_new], counts[hits[is_new]], rows[hits[is_new]])
            found.segments[number] = segment.name, len(table)
            left -= int(is_new.sum())
            if not left:
                return found
    # Another process may have merged the segments that went into a new one.
    has_new_segments = vanished and set(segments.listed(store, scope)) - set(listed)
    return look_up(store, scope, calls) if has_new_segments else found


def _shard(store: Store, segment: str, table: pa.Table, found: Found) -> Shard | None:
    about = json.loads(table.schema.metadata[b"oncemap"])
    ref = Ref(*about["shard"])
    store.hold(found, [ref])
    if store.has([ref]):
        return Shard(ref, schema_from_text(about["schema"]), about["seconds"])
    segments.discard(store, segment)
    return None


def compact(store: Store, calls: Calls, found: Found, publishes: bool) -> None:
    """Merge the small shards that slow calls and small increments leave, so that a result stays quick to read."""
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
            publish(store, calls.scope, calls, found, merged, moving)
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
