"""Which calls are stored, and where: one immutable, sorted segment for each shard, at 24 bytes a call."""

import copy
import json
import time
from collections.abc import Callable, Container
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache import Record, Ref, Store, inputs, schema_from_text, schema_to_text, segments, summaries
from oncemap.engine.call import own
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Shard
from oncemap.engine.map.calls import Calls, Scopes
from oncemap.engine.map.files import Digests
from oncemap.engine.map.inputs import CallInputs
from oncemap.engine.outside.checker import Checker
from oncemap.inputs.input import Input
from oncemap.table import Positions, as_arrow, groups
from oncemap.table.arrays import run_starts


class Listing(NamedTuple):
    """An open segment whose shard is there."""

    name: str
    table: pa.Table
    about: Record
    shard: Shard
    store: Store

    def column(self, name: str) -> Any:
        return segments.column(self.table, name)

    @property
    def has_own_inputs(self) -> bool:
        return "inputs" in self.about and bool(self.about["inputs"]["sizes"])

    def places_of(self, rows: Positions) -> Positions:
        """Where it lists the calls whose outputs start at some rows of the shard."""
        listed = np.flatnonzero(self.column("count"))
        places = np.zeros(self.shard.ref.rows, np.int64)
        places[self.column("row")[listed]] = listed
        return places[rows]

    def check(
        self, checker: Checker, checked: CallInputs, calls: Positions, places: Positions
    ) -> tuple[list[Input] | None, Positions]:
        """What its calls share, unless that has changed, and which of those at some places hold."""
        if "inputs" not in self.about:
            return [], np.arange(len(calls))
        try:
            return checked.from_segment(self.store, checker, self.about["inputs"], calls, self.column("group")[places])
        except CacheError:
            return None, calls[:0]


class Found:
    """Call ``i`` gave ``count[i]`` rows, from ``row[i]`` of ``shards[shard[i]]``. A shard of -1 means none yet."""

    def __init__(self, calls: Calls, scope: str = "", scopes: Scopes | None = None) -> None:
        self.scopes, self._first, size = scopes or calls.scopes, calls.first, len(calls.high)
        self.scope = scope or self.scopes.single  # where the stored ones were found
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
        return self.scope != self.scopes.single

    @property
    def has_overlapped(self) -> bool:
        return self.scope == self.scopes.overlapped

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

    def note(self, number: int, listing: Listing, shared: list[Input]) -> None:
        """Say which segment a shard's calls were found in."""
        self.segments[number], self.inputs.shared[number] = (listing.name, len(listing.table)), shared
        self.objects += inputs.refs_of(listing.about["inputs"]["shared"]) if "inputs" in listing.about else []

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
        return list(dict.fromkeys(shards[run_starts(shards)].tolist()))

    def uses(self, calls: Positions | slice = np.s_[:]) -> Positions:
        """How many calls each shard serves."""
        shards = self.shard[calls]
        starts = run_starts(shards)
        lengths = np.diff(starts, append=len(shards))
        return np.bincount(shards[starts] + 1, lengths, len(self.shards) + 1)[1:].astype(np.int64)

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
    which = calls.in_order(which)
    about: Record = {"shard": shard.ref, "schema": schema_to_text(shard.schema), "seconds": shard.seconds}
    columns = {"high": calls.high[which], "low": calls.low[which], "row": found.row[which], "count": found.count[which]}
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
    found.scope, found.scopes = scope, calls.scopes
    for which in groups(found.shard):
        if (number := int(found.shard[which[0]])) >= 0:
            publish(store, scope, calls, found, number, which)


def stored_calls(
    job: Job, calls: Calls, key: str, skipped: Container[str] = (), start: Callable[[], Found] | None = None
) -> Found:
    """Those under a key, beside any that ``start`` has. Of calls that hold only together, it gives all or none."""
    scopes, changes = calls.scopes_of(key), dict[str, None]()
    joint = (scopes.joint, scopes.overlapped) if job.overlaps else (scopes.joint,)
    for scope in joint if calls.are_all else ():
        found = _look_up(job, calls, partial(Found, calls, scope, scopes))
        if not len(found.missing()):
            return found
        changes |= found.inputs.changes
    start = start or partial(Found, calls, scopes.single, scopes)
    found = start() if job.unit == "dataset" else _look_up(job, calls, start, skipped)
    found.inputs.changes |= changes
    return found


def _look_up(job: Job, calls: Calls, start: Callable[[], Found], skipped: Container[str] = ()) -> Found:
    """Join a map's calls against the segments. Those that are damaged or have lost their shard are passed over."""
    store, found = job.store, start()
    listed = segments.listed(store, found.scope)
    found.newest = listed[0].time if listed else 0
    searched = [segment for segment in listed if segment.name not in skipped]
    if not searched or not len(calls.order):
        return found
    wanted, left, vanished = calls.high[calls.order], len(calls.order), False
    # If a call has inputs, an older result without any, which was not watched, cannot be trusted.
    has_inputs = np.zeros(len(calls.high), bool)
    for segment in summaries.may_have(store, found.scope, searched, wanted):
        if (table := store.open(segment.name, segment.digest)) is None:
            vanished = True
            continue
        among_wanted, places = _in_both(wanted, segments.column(table, "high"))
        which = calls.order[among_wanted]
        is_new = (calls.low[which] == segments.column(table, "low")[places]) & (found.shard[which] < 0)
        if "group" in table.schema.names:
            has_inputs[which[is_new]] = True
        else:
            is_new &= ~has_inputs[which]
        if is_new.any() and (listing := open_listing(store, segment.name, found)):
            left -= _take(job.checker, found, listing, places[is_new], which[is_new])
            if not left:
                return found
    # Another process may have merged the segments that went into a new one.
    has_new_segments = vanished and set(segments.listed(store, found.scope)) - set(listed)
    return _look_up(job, calls, start, skipped) if has_new_segments else found


def _in_both(one: Digests, other: Digests) -> tuple[Positions, Positions]:
    """Where in each of two sorted arrays their common values are. It goes through the shorter."""
    if len(one) > len(other):
        in_other, in_one = _in_both(other, one)
        return in_one, in_other
    places = other.searchsorted(one).clip(max=len(other) - 1)
    hits = np.flatnonzero(other[places] == one)
    return hits, places[hits]


def open_listing(store: Store, name: str, holder: object) -> Listing | None:
    """None if the segment or its shard has gone. The shard is held for as long as ``holder`` lives."""
    segment = segments.named(name)
    if segment is None or (table := store.open(name, segment.digest)) is None:
        return None
    about = json.loads(table.schema.metadata[b"oncemap"])
    store.hold(holder, [ref := Ref(*about["shard"])])
    if not store.has([ref]):
        segments.discard(store, name)
        return None
    return Listing(name, table, about, Shard(ref, schema_from_text(about["schema"]), about["seconds"]), store)


def _take(checker: Checker, found: Found, listing: Listing, places: Positions, calls: Positions) -> int:
    """Reuse those of a segment's calls whose inputs hold, and say how many that is."""
    shared, holding = listing.check(checker, found.inputs, calls, places)
    if shared is None or not len(holding):
        return 0
    places, calls = places[holding], calls[holding]
    number = found.add(listing.shard, calls, listing.column("count")[places], listing.column("row")[places])
    found.note(number, listing, shared)
    return len(calls)
