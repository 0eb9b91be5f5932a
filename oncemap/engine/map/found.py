"""Where the outputs of a map's calls are, as far as they are known."""

import copy

import numpy as np

from oncemap.cache import Ref, inputs
from oncemap.engine.call.outputs import Shard
from oncemap.engine.map.calls import Calls, Scopes
from oncemap.engine.map.inputs import CallInputs
from oncemap.engine.map.listing import Listing
from oncemap.engine.map.stretches import Stretches
from oncemap.inputs.input import Input
from oncemap.table import Positions, is_run
from oncemap.table.arrays import run_starts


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
        self.seen: set[str] = set()  # the files of the scope's segments that hold nothing more for it
        self._stretches: tuple[object, Stretches] | None = None  # with the array that they were worked out from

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
        where = slice(calls[0], calls[-1] + 1) if len(calls) and is_run(calls) else calls
        self.row[where] = np.cumsum(counts) - counts if rows is None else rows
        self.count[where] = counts
        self.shard[where] = number = len(self.shards) - 1  # last, since another thread may be looking
        self._stretches = None
        return number

    def note(self, number: int, listing: Listing, shared: list[Input]) -> None:
        """Say which segment a shard's calls were found in."""
        self.segments[number], self.inputs.shared[number] = (listing.name, len(listing.table)), shared
        self.objects += inputs.refs_of(listing.about["inputs"]["shared"]) if "inputs" in listing.about else []

    def forget(self, calls: Positions | slice) -> None:
        calls = calls if self._first is None else self._first[calls]
        self.shard[calls], self._stretches = -1, None
        if self.inputs.own:
            self.inputs.forget(np.arange(len(self.shard))[calls])

    def end_at(self, call: int) -> None:
        """Forget this call and all after it, but none that they only share."""
        self.shard[call:], self._stretches = -1, None
        self.inputs.forget(np.arange(call, len(self.shard)))

    def stretches(self) -> Stretches:
        """The calls that have a result, with shards as their sources. Ask only while no shard is being added."""
        if self._stretches is None or self._stretches[0] is not self.shard:
            self._stretches = self.shard, Stretches.of(self.shard, self.row)
        return self._stretches[1]

    def missing(self) -> Positions:
        missing = np.flatnonzero(self.shard < 0)
        return missing if self._first is None else missing[self._first[missing] == missing]

    def shards_of(self, calls: Positions) -> list[int]:
        """In the order of their first use."""
        shards = self.shard[calls]
        return list(dict.fromkeys(shards[run_starts(shards)].tolist()))

    def uses(self, calls: Positions | None = None) -> Positions:
        """How many calls each shard serves, of these or of all."""
        if calls is not None:
            return np.bincount(self.shard[calls] + 1, minlength=len(self.shards) + 1)[1:]
        stretches = self.stretches()
        return np.bincount(stretches.source, stretches.length, len(self.shards)).astype(np.int64)

    def seconds(self, calls: Positions | None = None) -> float:
        """What the calls that have a result took to make."""
        return float(self.uses(calls) @ np.array([shard.seconds for shard in self.shards]))

    def all_inputs(self) -> list[Input]:
        return self.inputs.of(np.flatnonzero(self.uses()).tolist() if any(self.inputs.shared.values()) else ())

    def segments_in_use(self) -> list[str]:
        uses = self.uses()
        return [name for number, (name, _) in self.segments.items() if uses[number]]
