"""Which calls are stored, and where: one immutable, sorted segment for each shard, at 24 bytes a call."""

import copy
import json
import time
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache import SHARD_BYTES, Record, Ref, Store, inputs, schema_from_text, schema_to_text, segments
from oncemap.engine.call import own
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Shard, join
from oncemap.engine.map.calls import Calls, Scopes, stable_order
from oncemap.engine.map.inputs import CallInputs
from oncemap.engine.outside.checker import Checker
from oncemap.inputs.input import UNKNOWN, Input
from oncemap.table import Mismatch, Positions, as_arrow, expand, groups

_COLUMNS = {"high": "<u8", "low": "<u8", "row": "<u4", "count": "<u4"}
_SMALL = SHARD_BYTES // 8
_TOLERATED = 4
_TRIFLE = 2**20


class Found:
    """Call ``i`` gave ``count[i]`` rows, from ``row[i]`` of ``shards[shard[i]]``. A shard of -1 means none yet."""

    def __init__(self, calls: Calls, scope: str = "", scopes: Scopes | None = None) -> None:
        self._scopes, self._first, size = scopes or calls.scopes, calls.first, len(calls.high)
        self.scope = scope or self._scopes.single  # where the stored ones were found
        self.shards: list[Shard] = []
        self.shard = np.full(size, -1, np.int32)
        self.row, self.count = np.zeros(size, np.uint32), np.zeros(size, np.uint32)
        self.carried = 0  # how many calls were found under other keys
        self.segments: dict[int, tuple[str, int]] = {}  # by shard: the segment's name, and how many calls it lists
        self.inputs = CallInputs()
        self.objects: list[Ref] = []  # that hold the inputs of its segments
        self.newest = 0  # the time of the scope's latest segment

    @property
    def hold_together(self) -> bool:
        return self.scope != self._scopes.single

    @property
    def has_overlapped(self) -> bool:
        return self.scope == self._scopes.overlapped

    def with_repeats(self) -> "Found":
        """A copy in which calls that share another's result have it."""
        if self._first is None:
            return self
        spread = copy.copy(self)
        spread.shard, spread.row, spread.count = self.shard[self._first], self.row[self._first], self.count[self._first]
        spread._first = None
        return spread

    def before(self, call: int) -> "Found":
        """A copy in which only the earlier calls have results."""
        earlier = copy.copy(self)
        earlier.shard = np.where(np.arange(len(self.shard)) < call, self.shard, -1)
        return earlier

    def add(self, shard: Shard, calls: Positions, counts: Positions, rows: Positions | None = None) -> int:
        self.shards.append(shard)
        self.row[calls] = np.cumsum(counts) - counts if rows is None else rows
        self.count[calls] = counts
        self.shard[calls] = number = len(self.shards) - 1  # last, since another thread may be looking
        return number

    def forget(self, calls: Positions | slice) -> None:
        calls = calls if self._first is None else self._first[calls]
        self.shard[calls] = -1
        if self.inputs.own:
            self.inputs.forget(np.arange(len(self.shard))[calls])

    def end_at(self, call: int) -> None:
        """Forget this call and all after it, but none that they only share."""
        self.shard[call:] = -1
        self.inputs.forget(np.arange(call, len(self.shard)))

    def missing(self) -> Positions:
        missing = np.flatnonzero(self.shard < 0)
        return missing if self._first is None else missing[self._first[missing] == missing]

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

    def all_inputs(self) -> list[Input]:
        return self.inputs.of(np.flatnonzero(self.uses()).tolist() if any(self.inputs.shared.values()) else ())

    def segments_in_use(self) -> list[str]:
        uses = self.uses()
        return [name for number, (name, _) in self.segments.items() if uses[number]]


def publish(store: Store, scope: str, calls: Calls, found: Found, number: int, which: Positions) -> None:
    """Let later runs find the calls ``which``, all of them in shard ``number``."""
    shard = found.shards[number]
    which = calls.order if len(which) == len(calls.order) else which[stable_order(calls.high[which])]
    about: Record = {"shard": shard.ref, "schema": schema_to_text(shard.schema), "seconds": shard.seconds}
    columns = dict(
        zip(_COLUMNS, (each[which] for each in (calls.high, calls.low, found.row, found.count)), strict=True)
    )
    if watched := found.inputs.to_segment(store, number, which):
        about["inputs"], columns["group"] = watched
        found.objects += inputs.refs_of(watched[0]["shared"])
    metadata = {"oncemap": json.dumps(about, separators=(",", ":") if watched else None)}
    table = pa.Table.from_arrays([*map(as_arrow, columns.values())], list(columns), metadata=metadata)
    found.newest = max(time.time_ns(), found.newest + 1)  # the newest result wins, even if clocks disagree
    is_marked = bool(watched) or any(map(own.is_side, shard.schema.names))
    found.segments[number] = segments.write(store, scope, found.newest, shard.ref, table, is_marked), len(which)


def publish_all(store: Store, scope: str, calls: Calls, found: Found) -> None:
    """Publish calls that hold only together, in place of any that the scope had."""
    segments.clear(store, scope)
    found.scope = scope
    for which in groups(found.shard):
        if (number := int(found.shard[which[0]])) >= 0:
            publish(store, scope, calls, found, number, which)


def stored_calls(job: Job, calls: Calls, key: str, skipped: Container[str] = ()) -> Found:
    """Those under a key. Calls that hold only together are of use only if all of them are there."""
    scopes, changes = calls.scopes_of(key), dict[str, None]()
    joint = (scopes.joint, scopes.overlapped) if job.overlaps else (scopes.joint,)
    for scope in joint if calls.are_all else ():
        found = _look_up(job.store, Found(calls, scope, scopes), calls, job.checker)
        if not len(found.missing()):
            return found
        changes |= found.inputs.changes
    found = Found(calls, scopes.single, scopes)
    found = found if job.unit == "dataset" else _look_up(job.store, found, calls, job.checker, skipped)
    found.inputs.changes |= changes
    return found


def _look_up(store: Store, found: Found, calls: Calls, checker: Checker, skipped: Container[str] = ()) -> Found:
    """Join a map's calls against the segments. Those that are damaged or have lost their shard are passed over."""
    listed = segments.listed(store, found.scope)
    if not listed or not len(calls.high):
        return found
    found.newest = listed[0].time
    wanted, left, vanished = calls.high[calls.order], len(calls.order), False
    # If a call has inputs, an older result without any, which was not watched, cannot be trusted.
    has_inputs = np.zeros(len(calls.high), bool)
    for segment in (segment for segment in listed if segment.name not in skipped):
        if (table := store.open(segment.name, segment.digest)) is None:
            vanished = True
            continue
        high, low = _column(table, "high"), _column(table, "low")
        places = wanted.searchsorted(high).clip(max=len(wanted) - 1)
        hits = np.flatnonzero(wanted[places] == high)
        which = calls.order[places[hits]]
        is_new = (calls.low[which] == low[hits]) & (found.shard[which] < 0)
        if "group" in table.schema.names:
            has_inputs[which[is_new]] = True
        else:
            is_new &= ~has_inputs[which]
        if is_new.any():
            left -= _take(store, checker, found, segment.name, table, hits[is_new], which[is_new])
            if not left:
                return found
    # Another process may have merged the segments that went into a new one.
    has_new_segments = vanished and set(segments.listed(store, found.scope)) - set(listed)
    return _look_up(store, Found(calls, found.scope, found._scopes), calls, checker) if has_new_segments else found


def _column(table: pa.Table, name: str) -> Any:
    return np.frombuffer(table[name].chunk(0).buffers()[1], _COLUMNS.get(name, "<u4"), len(table))


def _take(
    store: Store, checker: Checker, found: Found, name: str, table: pa.Table, places: Positions, calls: Positions
) -> int:
    """Reuse those of a segment's calls whose inputs hold, and say how many that is."""
    about = json.loads(table.schema.metadata[b"oncemap"])
    ref, shared = Ref(*about["shard"]), list[Input]()
    store.hold(found, [ref])
    if not store.has([ref]):
        segments.discard(store, name)
        return 0
    if "inputs" in about:
        try:
            shared, holding = found.inputs.from_segment(
                store, checker, about["inputs"], calls, _column(table, "group")[places]
            )
        except CacheError:
            return 0
        places, calls = places[holding], calls[holding]
        found.objects += inputs.refs_of(about["inputs"]["shared"]) if len(calls) else []
    if len(calls):
        shard = Shard(ref, schema_from_text(about["schema"]), about["seconds"])
        number = found.add(shard, calls, _column(table, "count")[places], _column(table, "row")[places])
        found.segments[number], found.inputs.shared[number] = (name, len(table)), shared
    return len(calls)


def compact(store: Store, calls: Calls, found: Found, publishes: bool) -> None:
    """Merge the small shards that slow calls and small increments leave, so that a result stays quick to read."""
    uses = found.uses()
    chosen = _worth_merging(found, uses)
    is_in_doubt = any(seen.state == UNKNOWN for number in chosen for seen in found.inputs.shared.get(number, ()))
    if len(chosen) <= _TOLERATED or is_in_doubt:  # the doubt would spread to the calls that were reused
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
            publish(store, calls.scopes.single, calls, found, merged, moving)
            for number in group:
                name, listed = found.segments.get(number, ("", -1))
                if listed == uses[number]:  # the new segment lists all that this one did
                    segments.discard(store, name)


def _worth_merging(found: Found, uses: Positions) -> list[int]:
    """A shard is rewritten only with as much again, or while it is a trifle, which keeps the cost in proportion."""
    sizes = {number: shard.ref.size for number, shard in enumerate(found.shards)}
    # Accepted calls stay apart, so that taking the acceptance back costs no others.
    apart = {number for number, shared in found.inputs.shared.items() if any(it.aspect == "accepted" for it in shared)}
    apart |= {number for number, shard in enumerate(found.shards) if not shard.ref.rows}  # and they cannot be joined
    small = (number for number in sizes if uses[number] and sizes[number] < _SMALL and number not in apart)
    chosen = sorted(small, key=sizes.__getitem__)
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
    shared = {seen[:3]: seen for number in numbers.tolist() for seen in found.inputs.shared.get(number, ())}
    found.inputs.shared[len(found.shards)] = list(shared.values())
    return found.add(shard, moving, counts)
