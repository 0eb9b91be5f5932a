"""From where each call's outputs lie to the columns that the map made."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.cache.frame import Column, Frame
from oncemap.cache.ingest import ingest
from oncemap.cache.mapping import outputs
from oncemap.cache.mapping.convert import KEEP
from oncemap.cache.mapping.failures import misfit, rows_of
from oncemap.cache.mapping.index import Found
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.made import Made, leftover_error
from oncemap.cache.mapping.outputs import ABSENT, MIXED, SAME, STORED
from oncemap.cache.rows import Positions, Rows, expand, put_positions
from oncemap.cache.types import Mismatch, common_schema, common_type, conform


class Assembly:
    """The outputs of all calls that have any, in input order. A call without a result leaves its rows out."""

    def __init__(self, job: Job, whole: Frame, found: Found) -> None:
        self._job, self._whole, self._found = job, whole, found
        self._calls = np.flatnonzero(found.shard >= 0)
        self._counts = found.count[self._calls]
        self._shards = {number: found.shards[number] for number in _in_order_of_use(found.shard[self._calls])}
        self._given = 1 if job.span == 1 else np.minimum(job.span, job.input.length - self._calls * job.span)
        self._resized = None
        if len(odd := np.flatnonzero(self._counts != self._given)):
            self._resized = f"gave {self._counts[odd[0]]} rows for {rows_of(job, self._calls[odd[:1]])}"

    @cached_property
    def _places(self) -> tuple[Positions, Positions]:
        """The shard of each output row, and its row there."""
        counts, shard, row = self._counts.astype(np.int64), self._found.shard[self._calls], self._found.row[self._calls]
        return shard if (counts == 1).all() else np.repeat(shard, counts), expand(row.astype(np.int64), counts)

    @cached_property
    def _rows(self) -> Rows:
        return Rows.of(self._job.store, [shard.ref for shard in self._found.shards], *self._places)

    @cached_property
    def _by_shard(self) -> dict[int, Positions]:
        """The output rows in each shard."""
        order = np.argsort(self._places[0], kind="stable")
        bounds = np.searchsorted(self._places[0][order], np.arange(len(self._found.shards) + 1))
        return {number: order[bounds[number] : bounds[number + 1]] for number in self._shards}

    @cached_property
    def origins(self) -> Positions:
        """The call behind each output row."""
        return np.repeat(self._calls, self._counts)

    @cached_property
    def _sources(self) -> Positions:
        """The input row behind each output row, or -1 where a call changed the number of rows."""
        rows = expand(self._calls * self._job.span, self._counts.astype(np.int64))
        return np.where(np.repeat(self._counts == self._given, self._counts), rows, -1)

    def columns(self) -> Made:
        """What the calls returned. For a filter, that is its verdicts."""
        job, schemas = self._job, [shard.schema for shard in self._shards.values()]
        columns, firsts, partial = [], {}, []
        for name in dict.fromkeys(name for schema in schemas for name in outputs.returned(schema)):
            states = {outputs.state(schema, name) for schema in schemas}
            flags = self._flags(name) if len(states) > 1 or MIXED in states else None
            if flags is not None and len(flags):
                states = set(np.flatnonzero(np.bincount(flags)).tolist())
            if states == {ABSENT}:  # only other rows of its shards had it
                continue
            firsts[name] = int(np.argmax(flags != ABSENT)) if flags is not None and len(flags) else 0
            partial += [name] if ABSENT in states else []
            shows_through = ABSENT in states and name in self._whole.columns and name not in job.options.remove_columns
            if states == {SAME} and not self._resized:
                continue
            column = Column(self._field(name), name, self._rows)
            if SAME in states or shows_through:
                flags = self._flags(name)
                column = self._patched(column, (flags == SAME) | ((flags == ABSENT) & shows_through))
            columns.append(column)
        length, complete = int(self._counts.sum()), len(self._calls) == job.calls
        kept = None if complete or self._resized else put_positions(job.store, self._sources)
        in_place = any(outputs.IN_PLACE in schema.names for schema in schemas)
        returned = sorted(firsts, key=firsts.__getitem__)
        return Made(Frame(job.store, columns, length), returned, partial, in_place, kept, self._resized)

    def types(self) -> pa.Schema:
        """The types of the stored columns, judged only by the rows in use."""
        names = {name for shard in self._shards.values() for name in outputs.returned(shard.schema)}
        return pa.schema(self._field(name, exact=True) for name in names)

    def made(self) -> Made:
        made = self.columns()
        if self._job.kind == "map":
            return made
        verdicts = [table[KEEP].to_numpy() for table in made.frame.tables()]
        chosen = np.flatnonzero(np.concatenate([np.empty(0, bool), *verdicts]))
        kept = put_positions(self._job.store, self._sources[chosen] if made.kept else chosen)
        return Made(Frame(self._job.store, [], len(chosen)), [], [], False, kept, None)

    def _flags(self, name: str) -> np.ndarray[Any, np.dtype[np.int8]]:
        flags = np.empty(len(self._places[0]), np.int8)
        for number, shard in self._shards.items():
            state, mine = outputs.state(shard.schema, name), self._by_shard[number]
            if state == MIXED:
                flags[mine] = outputs.flags(self._job.store.get(shard.ref), name)[self._places[1][mine]]
            else:
                flags[mine] = state
        return flags

    def _field(self, name: str, exact: bool = False) -> pa.Field:
        fields = {n: shard.schema.field(name) for n, shard in self._shards.items() if name in shard.schema.names}
        typed = {number: field for number, field in fields.items() if not pa.types.is_null(field.type)}
        if not exact and len({field.type for field in typed.values()}) <= 1:
            return next(iter(typed.values()), pa.field(name, pa.null()))
        # Types are widened when read, which must not fail then. A shard whose rows here are all null has no say.
        schema, number = pa.schema([]), 0
        try:
            for number, field in typed.items():
                if (values := self._values(number, name)).null_count < len(values):
                    schema = common_schema(schema, pa.schema([field]))
            for number in typed if schema.names else ():
                conform(self._values(number, name), schema.field(0).type)
        except Mismatch as error:
            place = error.row if error.row is not None else np.argmax(self._values(number, name).is_valid().to_numpy())
            raise self._misfit(error, name, self._by_shard[number][place]) from None
        return schema.field(0) if schema.names else pa.field(name, pa.null())

    def _values(self, number: int, name: str) -> pa.ChunkedArray:
        return self._job.store.get(self._shards[number].ref)[name].take(self._places[1][self._by_shard[number]])

    def _misfit(self, error: Mismatch, name: str, output_row: int) -> Exception:
        return misfit(self._job, Mismatch(str(error), name), rows_of(self._job, [self.origins[output_row]]))

    def _patched(self, column: Column, from_input: np.ndarray[Any, np.dtype[np.bool_]]) -> Column:
        """A column that only some calls changed, stored afresh with the input's values in the other rows."""
        name = column.stored
        if self._resized and (self._sources[from_input] < 0).any():
            raise leftover_error(self._job, self._resized, [name])
        new, old = Frame(self._job.store, [column], len(self._rows)), self._whole.only([name])
        taken = np.array_split(self._sources[from_input], 1 + from_input.sum() // old.block)
        if not pa.types.is_null(column.field.type) and all(
            old.gather(rows)[name].null_count == len(rows) for rows in taken
        ):
            return column  # the other rows are null either way, so the input's type has no say

        def tables(field: pa.Field) -> Iterator[pa.Table]:
            yield pa.schema([field]).empty_table()
            step = min(new.block, old.block)
            for start in range(0, new.length, step):
                stop = min(start + step, new.length)
                theirs = from_input[start:stop]
                parts = new.slice(start, stop)[name], old.gather(self._sources[start:stop][theirs])[name]
                both = pa.chunked_array([one for part in parts for one in conform(part, field.type).chunks], field.type)
                order = np.where(theirs, stop - start + np.cumsum(theirs) - 1, np.arange(stop - start))
                yield pa.Table.from_arrays([both.take(order)], schema=pa.schema([field]))

        try:
            before, field = old.schema.field(0), new.schema.field(0)  # a replaced column loses its old meaning
            field = before if pa.types.is_null(field.type) else field.with_type(common_type(before.type, field.type))
            field = field.with_nullable(True)
            field = self._job.schema.field(name) if name in self._job.schema.names else field
            return ingest(self._job.store, tables(field), self._job.name).columns[name]
        except Mismatch as error:
            raise self._misfit(error, name, int(np.argmax(self._flags(name) == STORED))) from None


def _in_order_of_use(shards: Positions) -> list[int]:
    changes = np.flatnonzero(shards[1:] != shards[:-1]) + 1
    return list(dict.fromkeys(np.concatenate([shards[:1], shards[changes]]).tolist()))
