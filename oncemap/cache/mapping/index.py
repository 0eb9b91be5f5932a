"""Which calls are stored, and where: one immutable, sorted segment for each shard, at 24 bytes a call."""

import json
import re
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.cache.frame import schema_from_text, schema_to_text
from oncemap.cache.mapping.calls import Calls, stable_order
from oncemap.cache.rows import Positions, as_arrow
from oncemap.cache.store.objects import encode
from oncemap.cache.store.store import Ref, Store, checked

# When it was written, its own digest, and its shard's: clean-up reads no segment.
SEGMENT = re.compile(r"(?P<time>[0-9a-f]{16})-(?P<digest>[0-9a-f]{32})-(?P<shard>[0-9a-f]{32})\.arrow")
_COLUMNS = {"high": "<u8", "low": "<u8", "row": "<u4", "count": "<u4"}


class Shard(NamedTuple):
    """The outputs of some calls, one after another."""

    ref: Ref
    schema: pa.Schema
    seconds: float  # what one of its calls took, on average


class Found:
    """Call ``i`` gave ``count[i]`` rows, from ``row[i]`` of ``shards[shard[i]]``. A shard of -1 means none yet."""

    def __init__(self, calls: int, scope: str = "") -> None:
        self.scope = scope  # where the stored ones were found
        self.shards: list[Shard] = []
        self.shard = np.full(calls, -1, np.int32)
        self.row, self.count = np.zeros(calls, np.uint32), np.zeros(calls, np.uint32)
        self.segments: dict[int, tuple[str, int]] = {}  # by shard: the segment's name, and how many calls it lists
        self.newest = 0

    def add(self, shard: Shard, calls: Positions, counts: Positions, rows: Positions | None = None) -> int:
        self.shards.append(shard)
        self.row[calls], self.count[calls] = np.cumsum(counts) - counts if rows is None else rows, counts
        self.shard[calls] = number = len(self.shards) - 1  # last, since another thread may be looking
        return number

    def missing(self) -> Positions:
        return np.flatnonzero(self.shard < 0)

    def uses(self) -> Positions:
        """How many calls each shard serves."""
        return np.bincount(self.shard + 1, minlength=len(self.shards) + 1)[1:]

    def seconds(self) -> float:
        """What the calls that have a result took to make."""
        return float(self.uses() @ np.array([shard.seconds for shard in self.shards]))


def publish(store: Store, scope: str, calls: Calls, found: Found, number: int, which: Positions) -> None:
    """Let later runs find the calls ``which``, all of them in shard ``number``."""
    shard = found.shards[number]
    which = calls.order if len(which) == len(calls.order) else which[stable_order(calls.high[which])]
    about = {"shard": shard.ref, "schema": schema_to_text(shard.schema), "seconds": shard.seconds}
    columns = [as_arrow(column[which]) for column in (calls.high, calls.low, found.row, found.count)]
    digest, _, parts = encode(pa.Table.from_arrays(columns, list(_COLUMNS), metadata={"oncemap": json.dumps(about)}))
    found.newest = max(time.time_ns(), found.newest + 1)  # the newest result wins, even if clocks disagree
    name = f"calls/{checked(scope)}/{found.newest:016x}-{digest}-{shard.ref.digest}.arrow"
    store.files.write(name, parts)
    found.segments[number] = name, len(which)


def publish_all(store: Store, scope: str, calls: Calls, found: Found) -> None:
    """Publish calls that hold only together, in place of any that the scope had."""
    clear(store, scope)
    found.scope, order = scope, np.argsort(found.shard, kind="stable")
    for which in np.split(order, np.flatnonzero(np.diff(found.shard[order])) + 1):
        publish(store, scope, calls, found, int(found.shard[which[0]]), which)


def clear(store: Store, scope: str) -> None:
    for segment in segments(store, scope):
        store.files.delete(f"calls/{scope}/{segment.string}")


def segments(store: Store, scope: str) -> list[re.Match[str]]:
    """The segments of a scope, newest first."""
    names = sorted((info.name for info in store.files.list(f"calls/{checked(scope)}")), reverse=True)
    return [match for name in names if (match := SEGMENT.fullmatch(name))]


def look_up(store: Store, scope: str, calls: Calls) -> Found:
    """Join a map's calls against the segments. Those that are damaged or have lost their shard are passed over."""
    found, listed = Found(len(calls.high), scope), segments(store, scope)
    if not listed or not len(calls.high):
        return found
    found.newest = int(listed[0]["time"], 16)
    order = calls.order
    wanted, left, vanished = calls.high[order], len(order), False
    for segment in listed:
        name = f"calls/{scope}/{segment.string}"
        if (table := store.open(name, segment["digest"])) is None:
            vanished = True
            continue
        high, low, rows, counts = (
            np.frombuffer(table[column].chunk(0).buffers()[1], kind, len(table)) for column, kind in _COLUMNS.items()
        )
        places = wanted.searchsorted(high).clip(max=len(order) - 1)
        hits = np.flatnonzero(wanted[places] == high)
        which = order[places[hits]]
        fresh = (calls.low[which] == low[hits]) & (found.shard[which] < 0)
        if fresh.any() and (shard := _shard(store, name, table, found)):
            number = found.add(shard, which[fresh], counts[hits[fresh]], rows[hits[fresh]])
            found.segments[number] = name, len(table)
            if not (left := left - int(fresh.sum())):
                return found
    # Another process may have merged the segments that went into a new one.
    again = vanished and {one.string for one in segments(store, scope)} - {one.string for one in listed}
    return look_up(store, scope, calls) if again else found


def _shard(store: Store, segment: str, table: pa.Table, found: Found) -> Shard | None:
    about = json.loads(table.schema.metadata[b"oncemap"])
    ref = Ref(*about["shard"])
    store.hold(found, [ref])
    if store.has([ref]):
        return Shard(ref, schema_from_text(about["schema"]), about["seconds"])
    with suppress(CacheError):
        store.files.delete(segment)
    return None
