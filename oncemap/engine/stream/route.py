"""What each round of a pass was given, and where its calls are. That is a stream's entry.

A later pass follows a route for as long as its rows are the same. It digests them by the round rather than by the row,
and looks nothing up. Only a whole beginning can be followed, since a call's name depends on the rows before it.
"""

from contextlib import suppress
from typing import NamedTuple

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap.cache import Record, Ref, entries
from oncemap.engine.call.job import Job
from oncemap.engine.map import placement
from oncemap.engine.map.calls import single_scope
from oncemap.engine.map.found import Found
from oncemap.engine.map.placement import Placed
from oncemap.engine.map.results import ending_with_key
from oncemap.table import dictionary_digests
from oncemap.table.digests import column_digest

_LEAST_ROWS = 1024  # a shorter pass is digested sooner than an entry is read
_CALLS_A_STRETCH, _FEW_STRETCHES = 16, 1024  # a pass holds its route in memory, so it ends where calls are scattered


class Leg(NamedTuple):
    """One round."""

    rows: int
    digest: str


class Route:
    def __init__(self) -> None:
        self._legs: list[Leg] = []
        self._parts: list[Placed] = []  # with calls counted from the start of the pass
        self._objects: dict[Ref, None] = {}
        self._calls = self._rows = 0
        self._first: tuple[str, str] | None = None  # its first round's key and scope
        self.era: str | None = None
        self._has_ended = False
        self._is_new = False  # whether any round has not followed an earlier route
        self._earlier: dict[str, tuple[list[Leg], Placed]] = {}  # by entry: the routes that it has kept to so far
        self._outgrown: list[str] = []  # the entries of those that it has kept to as far as they go

    @property
    def rows_ahead(self) -> int:
        """How many rows the next round must have, to follow an earlier route."""
        return next((legs[len(self._legs)].rows for legs, _ in self._earlier.values()), 0)

    def begin(self, job: Job, may_follow: bool) -> None:
        """Call it for each round."""
        is_first = self._first is None
        if self._first is None:
            self._first, self.era = (str(job.key), single_scope(job, str(job.key))), placement.era_of(job)
        key, scope = self._first
        if key != str(job.key) or not placement.is_possible(job):
            self._end()
        elif is_first and may_follow:
            with suppress(CacheError):
                self._load_earlier(job, scope)

    def _load_earlier(self, job: Job, scope: str) -> None:
        """The longest first."""
        for name, entry in sorted(placement.recent_entries(job, scope), key=lambda named: -named[1]["rows"]):
            if "legs" in entry:
                self._earlier[name] = [*map(Leg._make, entry["legs"])], Placed.load(job.store, entry["placed"])

    def _end(self) -> None:
        self._has_ended, self._earlier = True, {}

    def ahead(self, job: Job, step: int) -> tuple[list[Leg], Placed] | None:
        """The rounds of an earlier pass with which a job's input starts, and their calls."""
        done = len(self._legs)
        for legs, placed in self._earlier.values():
            rows, same = 0, []
            for number in range(done, len(legs)):
                end = rows + legs[number].rows
                ends_a_batch = end % step == 0 or end == job.input.length
                if end > job.input.length or not ends_a_batch or _leg(job, rows, end) != legs[number]:
                    break
                rows = end
                same.append(legs[number])
            if same:
                return same, placed.between(self._calls, self._calls + -(-rows // job.rows_per_call))
        return None

    def add(self, job: Job, found: Found, rows: int, legs: list[Leg] | None, is_kept: bool) -> None:
        """Note a round that dealt with some rows, as the ``legs`` that it followed or else as a new one."""
        if self._has_ended or not rows:
            return
        placed, calls = Placed.of(job, found), -(-rows // job.rows_per_call)
        is_scattered = job.unit == "row" and len(placed.calls.at) > _FEW_STRETCHES + calls // _CALLS_A_STRETCH
        if not is_kept or is_scattered:
            return self._end()
        done = len(self._legs)
        self._legs += legs or [_leg(job, 0, rows)]
        self._parts.append(placed.moved(self._calls))
        self._objects |= dict.fromkeys(found.objects)
        self._calls += calls
        self._rows += rows
        alike = {name: it for name, it in self._earlier.items() if it[0][done : len(self._legs)] == self._legs[done:]}
        self._earlier = {name: it for name, it in alike.items() if len(it[0]) > len(self._legs)}
        self._outgrown += alike.keys() - self._earlier.keys()
        self._is_new = self._is_new or legs is None
        return None

    def save(self, job: Job) -> None:
        """Write its entry, unless an earlier one says the same. That is then marked as used."""
        if self._first is None or self._rows < _LEAST_ROWS:
            return
        store, (key, scope) = job.store, self._first
        if not self._is_new:
            for name in [*self._earlier, *reversed(self._outgrown)][:1]:
                store.entries.touch(name)
            return
        name, placed = ending_with_key(digest_of("stream", scope, self._legs), key), Placed.joined(self._parts)
        saved = placed.save(store)
        detail: Record = {"key": key, "scope": scope, "segments": placed.segments, "legs": self._legs, "placed": saved}
        detail |= {"era": self.era}
        entries.remember(store, name, "stream", job.name, None, [saved[1], *self._objects], rows=self._rows, **detail)
        placement.announce(job, scope, name)
        for outgrown in set(self._outgrown) - {name}:
            store.entries.delete(outgrown)


def _leg(job: Job, start: int, stop: int) -> Leg:
    columns = job.input.slice(start, stop).columns
    digests = [[column_digest(column.chunks).hex(), *dictionary_digests(column)] for column in columns]
    return Leg(stop - start, digest_of(single_scope(job, str(job.key)), digests))
