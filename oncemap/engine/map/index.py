"""Which calls are stored, and where: one immutable, sorted segment for each shard, at 24 bytes a call."""

import json
import time
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import pyarrow as pa

from oncemap.cache import Record, Store, inputs, schema_to_text, segments, summaries
from oncemap.engine.call import own
from oncemap.engine.call.job import Job
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.files import Digests
from oncemap.engine.map.found import Found
from oncemap.engine.map.listing import Listing, open_listing
from oncemap.engine.outside.checker import Checker
from oncemap.table import Positions, as_arrow, groups


def publish(store: Store, scope: str, calls: Calls, found: Found, number: int, which: Positions) -> None:
    """Let later runs find the calls ``which``, all of them in shard ``number``."""
    shard = found.shards[number]
    which = calls.in_order(which)
    about: Record = {"shard": shard.ref, "schema": schema_to_text(shard.schema), "seconds": shard.seconds}
    columns = {"high": calls.high.take(which), "low": calls.low.take(which), "row": found.row.take(which)}
    columns["count"] = np.ones(len(which), np.uint32) if calls.are_rows else found.count.take(which)
    if watched := found.inputs.to_segment(store, number, which):
        about["inputs"], columns["group"] = watched
        found.objects += inputs.refs_of(watched[0]["shared"])
    metadata = {"oncemap": json.dumps(about, separators=(",", ":") if watched else None)}
    table = pa.Table.from_arrays([*map(as_arrow, columns.values())], list(columns), metadata=metadata)
    found.newest = max(time.time_ns(), found.newest + 1)  # the newest result wins, even if clocks disagree
    is_marked = bool(watched) or any(map(own.is_side, shard.schema.names))
    name = segments.write(store, scope, found.newest, shard.ref, table, is_marked)
    found.segments[number] = name, len(which)
    found.seen.add(name.rpartition("/")[2])


def publish_all(store: Store, scope: str, calls: Calls, found: Found) -> None:
    """Publish calls that hold only together, in place of any that the scope had."""
    segments.clear(store, scope)
    found.scope, found.scopes = scope, calls.scopes
    for which in groups(found.shard):
        if (number := int(found.shard[which[0]])) >= 0:
            publish(store, scope, calls, found, number, which)


def stored_calls(
    job: Job, calls: Calls, key: str, skipped: Collection[str] = (), start: Callable[[], Found] | None = None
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


def catch_up(job: Job, calls: Calls, found: Found) -> None:
    """Add the calls that other processes have stored since."""
    _look_up(job, calls, lambda: found, found.seen)


def _look_up(job: Job, calls: Calls, start: Callable[[], Found], skipped: Collection[str] = ()) -> Found:
    """Join a map's calls against the segments. Those that are damaged or have lost their shard are passed over."""
    store, found = job.store, start()
    files = segments.files_of(store, found.scope)
    found.newest, found.seen = max(found.newest, segments.newest_time(found.scope, files)), files
    searched = files.difference(skipped)
    if not searched or not len(calls.order):
        return found
    wanted, left, vanished = calls.high[calls.order], len(calls.order), False
    # If a call has inputs, a result without any that comes later in the order cannot be trusted.
    has_inputs = np.zeros(len(calls.high), bool)
    for segment, table in segments.opened(store, summaries.may_have(store, found.scope, searched, wanted)):
        if table is None:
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
    has_new_segments = vanished and segments.files_of(store, found.scope) - files
    return _look_up(job, calls, start, skipped) if has_new_segments else found


def _in_both(one: Digests, other: Digests) -> tuple[Positions, Positions]:
    """Where in each of two sorted arrays their common values are. It goes through the shorter."""
    if len(one) > len(other):
        in_other, in_one = _in_both(other, one)
        return in_one, in_other
    places = other.searchsorted(one).clip(max=len(other) - 1)
    hits = np.flatnonzero(other[places] == one)
    return hits, places[hits]


def _take(checker: Checker, found: Found, listing: Listing, places: Positions, calls: Positions) -> int:
    """Reuse those of a segment's calls whose inputs hold, and say how many that is."""
    shared, holding = listing.check(checker, found.inputs, calls, places)
    if shared is None or not len(holding):
        return 0
    places, calls = places[holding], calls[holding]
    number = found.add(listing.shard, calls, listing.column("count")[places], listing.column("row")[places])
    found.note(number, listing, shared)
    return len(calls)
