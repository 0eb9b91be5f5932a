"""Outputs whose types cannot join the others'. They end the run at once, and like any failure are not kept."""

from contextlib import suppress
from functools import reduce

import numpy as np
import pyarrow as pa

from oncemap.cache.mapping.assemble import Assembly
from oncemap.cache.mapping.failures import Failed
from oncemap.cache.mapping.index import Found
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.outputs import Output, Stored
from oncemap.cache.types import Mismatch, common_schema, conform


class RunningTypes:
    def __init__(self, job: Job, found: Found) -> None:
        self._job, self._found = job, found
        self._new = self._reused = pa.schema([])
        self._exact = False
        with suppress(Mismatch):
            self._reused = reduce(common_schema, (shard.schema for shard in found.shards), self._reused)

    def admit(self, part: Output | Stored) -> Failed | None:
        schema = part.table.schema if isinstance(part, Output) else part.shard.schema
        if schema.equals(self._new) and not self._reused.names:
            return None
        try:
            for field in common_schema(common_schema(self._reused, self._new), schema):
                if field.name in schema.names and schema.field(field.name).type != field.type:
                    self._check_widening(part, field)
        except Mismatch as error:
            if self._reused.names and not self._exact:  # a shard's type may come from rows that are not in this input
                self._reused, self._exact = Assembly(self._job, self._job.input, self._found).types(), True
                return self.admit(part)
            row = error.row if error.row is not None else np.argmax(self._table(part)[error.column].is_valid())
            place = int(np.searchsorted(np.cumsum(part.counts), row, "right"))
            return Failed(part.calls[place : place + 1], Mismatch(str(error), error.column), fatal=True)
        self._new = common_schema(self._new, schema)
        return None

    def _check_widening(self, part: Output | Stored, field: pa.Field) -> None:
        try:
            conform(self._table(part)[field.name], field.type)
        except Mismatch as error:
            raise Mismatch(str(error), field.name, error.row) from None

    def _table(self, part: Output | Stored) -> pa.Table:
        return part.table if isinstance(part, Output) else self._job.store.get(part.shard.ref)
