"""The calls that a map keeps from recent results, because their rows are in its input too. Those rows are not read.

A row keeps the very call that it had. So a new row that equals others takes the first occurrence that they lack.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from oncemap._errors import CacheError
from oncemap.cache import Manifest
from oncemap.engine.call.job import Job
from oncemap.engine.map import placement
from oncemap.engine.map.calls import Calls, single_scope
from oncemap.engine.map.files import Digests
from oncemap.engine.map.found import Found
from oncemap.engine.map.inputs import CallInputs
from oncemap.engine.map.listing import Listing, open_listing
from oncemap.engine.map.matching import same_calls
from oncemap.engine.map.placement import Placed
from oncemap.engine.map.stretches import Stretches
from oncemap.inputs.input import Input
from oncemap.table import Positions, expand, groups

_MOST_OCCURRENCES = np.uint64(2**36)


class _Source(NamedTuple):
    listing: Listing
    shared: list[Input]


class Kept:
    def __init__(self, job: Job) -> None:
        self._job, self._inputs = job, CallInputs()
        self._sources: list[_Source] = []
        nothing = np.empty(0, np.int64)
        self._calls = Stretches(nothing, nothing, nothing, nothing)  # each with a source, and a row in its shard
        self._counts: list[tuple[Positions, Positions]] = []  # calls, and how many rows they gave, unless that is one

    @classmethod
    def from_recent(cls, job: Job) -> "Kept":
        kept, unseen = cls(job), _objects_of(job.input)
        for earlier, saved in placement.recent_inputs(job, single_scope(job, str(job.key))):
            if not kept.has_all and not unseen.isdisjoint(_objects_of(earlier)):
                with suppress(CacheError):  # its rows are then digested like any others
                    kept.take(Placed.load(job.store, saved).under(same_calls(job, earlier)))
                    unseen -= _objects_of(earlier)
        return kept

    @property
    def has_all(self) -> bool:
        return bool(self._calls.length.sum() == self._job.calls)

    def __bool__(self) -> bool:
        return bool(len(self._calls.at))

    def name_the_rest(self) -> Calls:
        calls = Calls(self._job, None, self, self._calls.gaps(self._job.calls))
        calls.name_others = self._names
        return calls

    def found(self, calls: Calls) -> Found:
        found, stretches, count = Found(calls), self._calls, self._job.calls
        for number, (listing, shared) in enumerate(self._sources):
            found.shards.append(listing.shard)
            found.note(number, listing, shared)
        found.inputs.take_own(self._inputs)
        found.shard = stretches.spread(stretches.source, -1, count, np.int32)
        found.row = stretches.spread((stretches.start - stretches.at).astype(np.uint32), 0, count, np.uint32)
        found.row += np.arange(count, dtype=np.uint32)
        found.count = np.ones(count, np.uint32)
        for which, counts in self._counts:
            found.count[which] = counts
        return found

    def take(self, placed: Placed) -> None:
        """Keep those of some calls that still hold, and that it does not have yet."""
        calls = self._in_segments(self._not_kept(placed.calls), placed.segments)
        if self._job.unit == "batch":
            is_taken = np.isin(placed.calls.at, calls.at)
            self._counts.append((placed.calls.at[is_taken], placed.counts[is_taken]))
        self._calls = self._calls.plus(calls)

    def _not_kept(self, calls: Stretches) -> Stretches:
        if not self:
            return calls
        is_kept = self._calls.spread(True, False, self._job.calls, bool)
        return self._only(calls, (which := calls.calls)[~is_kept[which]])

    def _only(self, calls: Stretches, which: Positions) -> Stretches:
        """The stretches of just some of their calls."""
        sources, rows = np.full((2, self._job.calls), -1)
        sources[which], rows[which] = calls.locate(which)
        return Stretches.of(sources, rows, are_apart=self._job.unit == "batch")

    def _in_segments(self, calls: Stretches, names: list[str]) -> Stretches:
        """Those whose segments are there and whose inputs hold, with this object's numbers for their sources."""
        numbers, refused = np.full(len(names), -1), []
        by_segment = [calls.where(places) for places in groups(calls.source)]
        for its in sorted(by_segment, key=lambda its: names[its.source[0]], reverse=True):  # the newest first
            listing = open_listing(self._job.store, names[its.source[0]], self)
            if listing is None:
                continue
            shared, unsound = self._check(listing, its)
            if shared is not None:
                numbers[its.source[0]] = len(self._sources)
                self._sources.append(_Source(listing, shared))
                refused.append(unsound)
        calls = calls._replace(source=numbers[calls.source])
        calls = calls.where(calls.source >= 0)
        if any(map(len, refused)):
            calls = self._only(calls, np.setdiff1d(calls.calls, np.concatenate(refused)))
        return calls

    def _check(self, listing: Listing, calls: Stretches) -> tuple[list[Input] | None, Positions]:
        """What some calls of one segment share, or None if that has changed, and those of them that cannot be kept."""
        needs_each = bool(self) or listing.has_own_inputs
        which = calls.calls if needs_each else calls.at[:0]
        places = listing.places_of(calls.locate(which)[1]) if needs_each else which
        # Two results that were made apart may each have used one call, for rows that are equal.
        names = listing.column("high")[places]
        is_free = ~np.isin(names, self._in_use(np.sort(names)))
        shared, holding = listing.check(self._job.checker, self._inputs, which[is_free], places[is_free])
        return shared, np.setdiff1d(which, which[is_free][holding])

    def _in_use(self, high: Digests) -> Digests:
        """The names of the kept calls that are occurrences of some sorted digests, and perhaps of others, in order."""
        parts = [high[:0]]
        for listing, calls in self._by_source() if len(high) else ():
            parts.append(self._names_in(listing, calls, _near(listing.column("high"), high)))
        in_use = np.concatenate(parts)
        in_use.sort(kind="stable")  # which only has to merge
        return in_use

    def all_names(self) -> Digests:
        """Their first words, in no order."""
        return np.concatenate([self._names_in(listing, calls, np.s_[:]) for listing, calls in self._by_source()])

    def _by_source(self) -> Iterator[tuple[Listing, Stretches]]:
        for calls in map(self._calls.where, groups(self._calls.source)):
            yield self._sources[calls.source[0]].listing, calls

    def _names_in(self, listing: Listing, calls: Stretches, places: Positions | slice) -> Digests:
        """Those at some places of a segment that are the names of these calls."""
        names: Digests = listing.column("high")[places]
        if not len(names) or calls.length.sum() == len(listing.table):
            return names
        in_shard = calls._replace(at=calls.start).where(np.argsort(calls.start))
        is_used = in_shard.spread(True, False, listing.shard.ref.rows + 1, bool).take(listing.column("row")[places])
        if self._job.unit == "batch":  # one that gave no rows starts where the next does
            is_used &= listing.column("count")[places] > 0
        return names[is_used]  # type: ignore[no-any-return]

    def occurrences(self, high: Digests, counts: Positions) -> Positions:
        in_use, turns = self._in_use(high), expand(np.zeros(len(high), np.int64), counts)
        digests = np.repeat(high, counts)
        before = in_use.searchsorted(digests)
        free_below = in_use  # how many numbers under each name are no name
        free_below -= np.arange(len(in_use), dtype=np.uint64)
        passed = free_below.searchsorted(digests + (turns - before).astype(np.uint64), "right") - before
        return turns + passed

    def _names(self, which: Positions) -> tuple[Digests, Digests]:
        high, low = np.empty((2, len(which)), np.uint64)
        sources, rows = self._calls.locate(which)
        for some in groups(sources):
            listing = self._sources[sources[some[0]]].listing
            places = listing.places_of(rows[some])
            high[some], low[some] = listing.column("high")[places], listing.column("low")[places]
        return high, low


def _objects_of(rows: Manifest) -> set[str]:
    return {ref.digest for column in rows.columns.values() for ref in column.rows.refs}


def _near(names: Digests, high: Digests) -> Positions | slice:
    """Where among some sorted names those may be that are occurrences of some sorted digests."""
    if len(high) > len(names) // 8:
        return np.s_[:]
    starts = names.searchsorted(high)
    met = names[starts.clip(max=len(names) - 1)] - high < _MOST_OCCURRENCES
    starts, ends = starts[met], names.searchsorted(high[met] + _MOST_OCCURRENCES)
    starts = np.maximum(starts, np.append(0, ends[:-1]))
    counts = np.maximum(0, ends - starts)
    return np.s_[:] if counts.sum() > len(names) // 4 else expand(starts, counts)
