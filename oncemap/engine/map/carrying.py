"""Calls that were made under other keys, and hold for this one: before ``schema`` was added, or on the user's word."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from oncemap.cache import Manifest, acceptances
from oncemap.cache.acceptances import Earlier
from oncemap.engine.call import own
from oncemap.engine.call.convert import cast
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Output, Shard, Stored, store_outputs
from oncemap.engine.map import index
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.found import Found
from oncemap.engine.wrapper import recipe
from oncemap.fingerprint import recipe_key
from oncemap.table import Mismatch, Positions, as_arrow, expand, groups, has_column

_MOST_MISFITS = 4000  # finding each takes several casts, so those in a shard beyond this are made again


class Carrier:
    def __init__(self, job: Job, original: Manifest, calls: Calls, publishes: bool) -> None:
        self._job, self._original, self._calls, self._publishes = job, original, calls, publishes
        self._misfits = 0

    def fill(self, found: Found) -> Found:
        """Add what other keys have of the missing calls. These are then stored as this key's own."""
        for earlier in self._earlier_keys() if len(found.missing()) else ():
            for theirs in self.stored_under(earlier):
                if not theirs.hold_together:
                    self._take(found, theirs, earlier)
                elif self._calls.are_all and not len(
                    (whole := self._take(Found(self._calls), theirs, earlier)).missing()
                ):
                    whole.scope = self._calls.scopes.overlapped if theirs.has_overlapped else self._calls.scopes.joint
                    if self._publishes:
                        index.publish_all(self._job.store, whole.scope, self._calls, whole)
                    return whole
                if not len(found.missing()):
                    return found
        return found

    def _earlier_keys(self) -> Iterator[Earlier]:
        job = self._job
        yield from acceptances.earlier_keys(job.store, str(job.key))
        if job.options["schema"] is not None and not job.nested:
            uncast = str(recipe_key(recipe(job.function, job.options | {"schema": None}), warn=False))
            yield Earlier(uncast, [], [])
            yield from acceptances.earlier_keys(job.store, uncast)

    def stored_under(self, earlier: Earlier) -> Iterator[Found]:
        """An edit may have changed which columns the function reads, and so how its calls are known."""
        job, every = self._job, tuple(self._original.columns)
        read = [every if it.is_whole_row else tuple(it.columns) for it in earlier.readings] or [
            tuple(job.input.columns)
        ]
        for columns in dict.fromkeys(read):
            if columns == tuple(job.input.columns):
                yield index.stored_calls(job, self._calls, earlier.key)
            elif set(columns) <= set(every):
                as_then = job._replace(input=self._original.only(columns), options=job.options | {"distinct": False})
                yield index.stored_calls(job, Calls(as_then, self._calls.files), earlier.key)

    def _take(self, found: Found, theirs: Found, earlier: Earlier) -> Found:
        missing = found.missing()
        taken = missing[theirs.shard[missing] >= 0]
        found.inputs.changes |= theirs.inputs.changes
        found.objects += theirs.objects if len(taken) else []
        for places in groups(theirs.shard[taken]):
            calls = taken[places]
            number = int(theirs.shard[calls[0]])
            for stored, rows in self._as_declared(theirs, theirs.shards[number], calls):
                self._job.store.hold(found, [stored.shard.ref])
                added = found.add(stored.shard, stored.calls, stored.counts, rows)
                found.inputs.shared[added] = [*theirs.inputs.shared[number], *earlier.inputs]
                for call in theirs.inputs.own.keys() & set(stored.calls.tolist()) if theirs.inputs.own else ():
                    found.inputs.own[call] = theirs.inputs.own[call]
                found.carried += len(stored.calls)
                if self._publishes and not theirs.hold_together:
                    index.publish(self._job.store, self._calls.scopes.single, self._calls, found, added, stored.calls)
        return found

    def _as_declared(self, theirs: Found, shard: Shard, calls: Positions) -> list[tuple[Stored, Positions | None]]:
        """Some calls in the types of ``schema``, each with its first row. Those that do not fit are left out."""
        job, counts, first_rows = self._job, theirs.count[calls].astype(np.int64), theirs.row[calls].astype(np.int64)
        declared = [field for field in job.schema if has_column(shard.schema, field.name)]
        are_alike = all(field.equals(shard.schema.field(field.name), check_metadata=True) for field in declared)
        if are_alike and not any(has_column(shard.schema, own.types_of(field.name)) for field in declared):
            return [(Stored(calls, counts, shard), first_rows)]
        table, self._misfits = job.store.get(shard.ref).take(as_arrow(expand(first_rows, counts))), 0
        outputs = [it._replace(seconds=shard.seconds * len(it.calls)) for it in self._cast(calls, counts, table)]
        return [(stored, None) for stored in store_outputs(job.store, outputs)]

    def _cast(self, calls: Positions, counts: Positions, table: pa.Table) -> list[Output]:
        try:
            return [Output(calls, counts, cast(self._job, table))]
        except Mismatch:
            self._misfits += 1
        if len(calls) == 1 or self._misfits > _MOST_MISFITS:
            return []
        half = len(calls) // 2
        rows = int(counts[:half].sum())
        first = self._cast(calls[:half], counts[:half], table.slice(0, rows))
        return first + self._cast(calls[half:], counts[half:], table.slice(rows))
