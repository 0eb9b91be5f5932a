"""From where each call's outputs lie to a map's new columns."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.cache import Column, Manifest, Rows, put_positions, store_tables
from oncemap.engine.call import outputs
from oncemap.engine.call.convert import KEEP
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import ABSENT, MIXED, SAME, STORED, misfit, rows_in_words
from oncemap.engine.map.index import Found
from oncemap.engine.map.results import NewColumns, leftover_error
from oncemap.table import Mismatch, Positions, Widening, common_type, conform, expand, groups

_Mask = np.ndarray[Any, np.dtype[np.bool_]]


class Assembly:
    """The outputs of all calls that have any, in input order. A call without a result leaves its rows out."""

    def __init__(self, job: Job, original: Manifest, found: Found) -> None:
        found = found.with_repeats()
        self._job, self._original, self._found = job, original, found
        self._calls = np.flatnonzero(found.shard >= 0)
        self._rows_out = found.count[self._calls]
        self._shards = {number: found.shards[number] for number in found.shards_of(self._calls)}
        size = job.rows_per_call
        self._rows_in = 1 if size == 1 else np.minimum(size, job.input.length - self._calls * size)
        self._resized = None
        if len(odd := np.flatnonzero(self._rows_out != self._rows_in)):
            self._resized = f"gave {self._rows_out[odd[0]]} rows for {rows_in_words(job, self._calls[odd[:1]])}"

    @cached_property
    def _shard_of_row(self) -> Positions:
        shards = self._found.shard[self._calls]
        return shards if (self._rows_out == 1).all() else np.repeat(shards, self._rows_out)

    @cached_property
    def _row_in_shard(self) -> Positions:
        return expand(self._found.row[self._calls].astype(np.int64), self._rows_out.astype(np.int64))

    @cached_property
    def _rows(self) -> Rows:
        refs = [shard.ref for shard in self._found.shards]
        return Rows.of(self._job.store, refs, self._shard_of_row, self._row_in_shard)

    @cached_property
    def _rows_of_shard(self) -> dict[int, Positions]:
        none = dict.fromkeys(self._shards, self._calls[:0])
        return none | {int(self._shard_of_row[rows[0]]): rows for rows in groups(self._shard_of_row)}

    @cached_property
    def call_of_row(self) -> Positions:
        return np.repeat(self._calls, self._rows_out)

    @cached_property
    def _input_rows(self) -> Positions:
        """The input row behind each output row, or -1 where a call changed the number of rows."""
        rows = expand(self._calls * self._job.rows_per_call, self._rows_out.astype(np.int64))
        return np.where(np.repeat(self._rows_out == self._rows_in, self._rows_out), rows, -1)

    def new_columns(self) -> NewColumns:
        """A filter has none, and only chooses rows."""
        returned, store = self.returned_columns(), self._job.store
        if self._job.kind == "map":
            return returned
        verdicts = [table[KEEP].to_numpy() for table in returned.stored.tables()]
        chosen = np.flatnonzero(np.concatenate([np.empty(0, bool), *verdicts]))
        input_rows = put_positions(store, self._input_rows[chosen] if returned.input_rows else chosen)
        return NewColumns(Manifest(store, [], len(chosen)), [], [], False, input_rows, None)

    def returned_columns(self) -> NewColumns:
        """What the calls returned. For a filter, that is its verdicts."""
        job, columns, first_rows, left_out = self._job, [], {}, []
        for name in self._returned_names():
            states, first_row = self._states(name)
            if states == {ABSENT}:  # only other rows of its shards had it
                continue
            first_rows[name] = first_row
            if ABSENT in states:
                left_out.append(name)
            if states != {SAME} or self._resized:
                columns.append(self._column(name, states))
        lines_up = len(self._calls) == job.calls or self._resized
        return NewColumns(
            stored=Manifest(job.store, columns, int(self._rows_out.sum())),
            returned=sorted(first_rows, key=first_rows.__getitem__),
            partial=left_out,
            in_place=any(outputs.IN_PLACE in shard.schema.names for shard in self._shards.values()),
            input_rows=None if lines_up else put_positions(job.store, self._input_rows),
            resized=self._resized,
        )

    def types(self) -> pa.Schema:
        """The types of the stored columns, judged only by the rows in use."""
        return pa.schema(self._field(name, exact=True) for name in self._returned_names())

    def _returned_names(self) -> list[str]:
        return list(dict.fromkeys(name for shard in self._shards.values() for name in outputs.returned(shard.schema)))

    def _states(self, name: str) -> tuple[set[int], int]:
        """What the calls did with a column, and the first row that has it."""
        states = {outputs.state(shard.schema, name) for shard in self._shards.values()}
        if (len(states) > 1 or MIXED in states) and len(flags := self._flags(name)):
            return set(np.flatnonzero(np.bincount(flags)).tolist()), int(np.argmax(flags != ABSENT))
        return states, 0

    def _flags(self, name: str) -> np.ndarray[Any, np.dtype[np.int8]]:
        flags = np.empty(len(self._shard_of_row), np.int8)
        for number, shard in self._shards.items():
            state, rows = outputs.state(shard.schema, name), self._rows_of_shard[number]
            if state == MIXED:
                flags[rows] = outputs.flags(self._job.store.get(shard.ref), name)[self._row_in_shard[rows]]
            else:
                flags[rows] = state
        return flags

    def _column(self, name: str, states: set[int]) -> Column:
        column = Column(self._field(name), name, self._rows)
        stays = name in self._original.columns and name not in self._job.removed
        from_input = list(states & ({SAME, ABSENT} if stays else {SAME}))
        return self._patched(column, np.isin(self._flags(name), from_input)) if from_input else column

    def _field(self, name: str, exact: bool = False) -> pa.Field:
        fields = {n: shard.schema.field(name) for n, shard in self._shards.items() if name in shard.schema.names}
        typed = {number: field for number, field in fields.items() if not pa.types.is_null(field.type)}
        if not exact and len({field.type for field in typed.values()}) <= 1:
            return next(iter(typed.values()), pa.field(name, pa.null()))
        # Types are widened when read, which must not fail then. A shard whose rows here are all null has no say.
        voters = [n for n in typed if self._values(n, name).null_count < len(self._rows_of_shard[n])]
        widening = Widening(pa.schema([pa.field(name, pa.null())]))
        for widen_or_check in (widening.add, widening.check):
            for number in voters:
                try:
                    widen_or_check(pa.schema([typed[number]]), partial(self._values, number))
                except Mismatch as error:
                    raise self._misfit(error, name, self._rows_of_shard[number][error.row or 0]) from None
        return widening.schema.field(0)

    def _values(self, number: int, name: str) -> pa.ChunkedArray:
        return self._job.store.get(self._shards[number].ref)[name].take(self._row_in_shard[self._rows_of_shard[number]])

    def _misfit(self, error: Mismatch, name: str, output_row: int) -> Exception:
        return misfit(self._job, Mismatch(str(error), name), rows_in_words(self._job, [self.call_of_row[output_row]]))

    def _patched(self, column: Column, from_input: _Mask) -> Column:
        """A column that only some calls changed, stored afresh with the input's values in the other rows."""
        name, job, input_rows = column.stored, self._job, self._input_rows[from_input]
        if self._resized and (input_rows < 0).any():
            raise leftover_error(job, self._resized, [name])
        new, old = Manifest(job.store, [column], len(self._rows)), self._original.only([name])
        has_values = not pa.types.is_null(column.field.type)
        blocks = np.array_split(input_rows, 1 + len(input_rows) // old.block)
        if has_values and all(old.gather(rows)[name].null_count == len(rows) for rows in blocks):
            return column  # the other rows are null either way, so the input's type has no say
        try:
            field = old.schema.field(0)
            if has_values:  # a replaced column loses its old meaning
                field = column.field.with_type(common_type(field.type, column.field.type))
            field = job.schema.field(name) if name in job.schema.names else field.with_nullable(True)
            return store_tables(job.store, self._interleaved(new, old, from_input, field)).columns[name]
        except Mismatch as error:
            raise self._misfit(error, name, int(np.argmax(self._flags(name) == STORED))) from None

    def _interleaved(self, new: Manifest, old: Manifest, from_input: _Mask, field: pa.Field) -> Iterator[pa.Table]:
        schema, step = pa.schema([field]), min(new.block, old.block)
        yield schema.empty_table()
        for start in range(0, new.length, step):
            stop = min(start + step, new.length)
            is_old = from_input[start:stop]
            sides = new.slice(start, stop), old.gather(self._input_rows[start:stop][is_old])
            chunks = [chunk for side in sides for chunk in conform(side.column(0), field.type).chunks]
            order = np.where(is_old, stop - start + np.cumsum(is_old) - 1, np.arange(stop - start))
            yield pa.Table.from_arrays([pa.chunked_array(chunks, field.type).take(order)], schema=schema)
