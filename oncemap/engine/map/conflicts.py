"""The failure that ends a run is the one that a loop would meet first, whichever worker or stored call shows one."""

import pyarrow as pa

from oncemap.cache import Manifest
from oncemap.engine.call import outputs
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Failed, as_error
from oncemap.engine.map.assemble import Assembly
from oncemap.engine.map.found import Found
from oncemap.table import Mismatch
from oncemap.table.fields import common_field


class FirstFailure:
    def __init__(self, job: Job, original: Manifest, found: Found) -> None:
        self._job, self._original, self._found = job, original, found
        self.horizon: int | None = None  # the call at which the run ends. Those before it are still to be made.
        self._failed: Failed | None = None
        self._fields: dict[str, pa.Field] = {}  # roughly, since a shard's type may come from rows that are not in use
        self._latest: pa.Schema | None = None
        for shard in found.shards:
            self.may_conflict(shard.schema)

    def may_conflict(self, schema: pa.Schema) -> bool:
        """Whether some outputs seem unable to join the others. It spares the run from going on to its end in vain."""
        if self._latest is not None and schema.equals(self._latest):
            return False
        self._latest, may_conflict = schema, False
        for name in set(outputs.returned(schema)).intersection(schema.names):
            field = schema.field(name)
            try:
                self._fields[name] = common_field(name, [self._fields.get(name, field), field])
            except Mismatch:
                self._fields[name], may_conflict = field, True
        return may_conflict

    def look_for_conflict(self) -> int | None:
        """The call to blame, if the outputs so far do conflict."""
        conflict = Assembly(self._job, self._original, self._found).first_conflict()
        if conflict:
            self._end_at(conflict[0])
        return conflict and conflict[0]

    def note(self, failed: Failed) -> None:
        if self._failed is None or failed.calls[0] < self._failed.calls[0]:
            self._failed = failed
        self._end_at(int(failed.calls[0]))

    def _end_at(self, call: int) -> None:
        self.horizon = call if self.horizon is None else min(call, self.horizon)

    def error(self, kept: bool) -> BaseException:
        earlier = self._found.before(int(self._failed.calls[0])) if self._failed else self._found
        if conflict := Assembly(self._job, self._original, earlier).first_conflict():
            return conflict[1]
        assert self._failed
        if self._job.nested and not isinstance(self._failed.error, Mismatch):
            return self._failed.error
        return as_error(self._job, self._failed, kept=kept)
