"""From where each call's outputs lie to a map's new columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oncemap._errors import TransformError
from oncemap._lazy import lazy
from oncemap.cache import Manifest, Rows, put_positions
from oncemap.engine.call import outputs, own
from oncemap.engine.call.convert import KEEP
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import ABSENT, MIXED, SAME, STORED, misfit, rows_in_words
from oncemap.engine.call.own import Layout
from oncemap.engine.map import unchanged
from oncemap.engine.map.column import OutputColumn, Run
from oncemap.engine.map.found import Found
from oncemap.engine.map.results import NewColumns, leftover_error
from oncemap.engine.map.stretches import Stretches
from oncemap.table import Mismatch, Positions, expand, first_failure, groups
from oncemap.table.arrays import NumpyArray, as_numpy

_Flags = np.ndarray[Any, np.dtype[np.int8]]
_MANY_STRETCHES = 4096


class Assembly:
    """The outputs of all calls that have any, in input order. A call without a result leaves its rows out."""

    def __init__(self, job: Job, original: Manifest, found: Found) -> None:
        self._job, self._original, self._found = job, original, found.with_repeats()
        self._removed = job.removed
        has_result = self._found.shard >= 0
        self._chosen = np.s_[:] if has_result.all() else np.flatnonzero(has_result)  # a slice copies nothing
        self._rows_out = self._found.count[self._chosen]
        self._are_single = bool((self._rows_out == 1).all())
        self._length = len(self._rows_out) if self._are_single else int(self._rows_out.sum())
        size = job.rows_per_call
        self._rows_in = 1 if size == 1 else np.minimum(size, job.input.length - self._calls * size)
        self._resized = None
        if len(odd := np.flatnonzero(self._rows_out != self._rows_in)):
            self._resized = f"gave {self._rows_out[odd[0]]} rows for {rows_in_words(job, self._calls[odd[:1]])}"
        self.padded: list[str] = []  # the columns whose dicts were given each other's keys

    @lazy
    def _calls(self) -> Positions:
        return np.arange(len(self._found.shard))[self._chosen]

    @lazy
    def _shard_of_row(self) -> Positions:
        shards = self._found.shard[self._chosen]
        return shards if self._are_single else np.repeat(shards, self._rows_out)

    @lazy
    def _row_in_shard(self) -> Positions:
        first_rows = self._found.row[self._chosen].astype(np.int64)
        return first_rows if self._are_single else expand(first_rows, self._rows_out.astype(np.int64))

    @lazy
    def _stretches(self) -> Stretches:
        """Of the output rows."""
        are_the_calls = self._are_single and self._has_every_call
        return self._found.stretches() if are_the_calls else Stretches.of(self._shard_of_row, self._row_in_shard)

    @lazy
    def _rows(self) -> Rows:
        refs = [shard.ref for shard in self._found.shards]
        _, lengths, numbers, starts = self._stretches
        return Rows.of_runs(self._job.store, refs, numbers, starts, lengths)

    @lazy
    def _runs(self) -> list[Run]:
        """In the order of their first calls."""
        shards, runs = self._found.shards, []
        for some in map(self._stretches.where, groups(self._stretches.source)):
            rows = expand(some.start, some.length)
            runs.append(Run(shards[some.source[0]], some.calls, rows, float(some.at[0])))
        for run in () if self._are_single else self._empty_runs():
            if not run.shard.ref.rows or not runs:  # release 0.1.0 stored such calls among others
                runs.append(run)
        return sorted(runs, key=lambda run: run.start)

    def _empty_runs(self) -> Iterator[Run]:
        """Those of the calls that gave no rows. Each starts between the rows around it."""
        empty = np.flatnonzero(self._rows_out == 0)
        shards = self._found.shard[self._calls[empty]]
        rows_before = np.cumsum(self._rows_out, dtype=np.int64)[empty] if len(empty) else empty
        for first, *_ in groups(shards):
            fraction = (1 + empty[first]) / (1 + len(self._calls))
            yield Run(self._found.shards[shards[first]], empty[:0], empty[:0], float(rows_before[first] - 1 + fraction))

    @lazy
    def call_of_row(self) -> Positions:
        return np.repeat(self._calls, self._rows_out)

    @lazy
    def _input_rows(self) -> Positions:
        """The input row behind each output row, or -1 where a call changed the number of rows."""
        if self._are_single and self._job.rows_per_call == 1:
            return self._calls
        rows = expand(self._calls * self._job.rows_per_call, self._rows_out.astype(np.int64))
        return np.where(np.repeat(self._rows_out == self._rows_in, self._rows_out), rows, -1)

    def new_columns(self) -> NewColumns:
        """A filter has none, and only chooses rows."""
        if self._job.kind == "map":
            return self.returned_columns()
        store, chosen = self._job.store, np.flatnonzero(self._verdicts())
        input_rows = put_positions(store, chosen if self._has_every_call else self._input_rows[chosen])
        return NewColumns(Manifest(store, [], len(chosen)), [], [], False, input_rows, None)

    @property
    def _has_every_call(self) -> bool:
        return len(self._rows_out) == self._job.calls

    def _verdicts(self) -> NumpyArray:
        shards, stretches = self._found.shards, self._stretches
        used = np.unique(stretches.source).tolist()
        stored = {number: as_numpy(self._job.store.get(shards[number].ref)[KEEP]) for number in used}
        if len(stretches.at) < _MANY_STRETCHES:
            parts = (
                stored[number][start : start + length] for _, length, number, start in zip(*stretches, strict=True)
            )
            return np.concatenate([np.empty(0, bool), *parts])
        verdicts = np.empty(self._length, bool)
        for run in self._runs:
            verdicts[run.places] = stored[self._shard_of_row[run.places[0]]][run.rows]
        return verdicts

    def returned_columns(self) -> NewColumns:
        """What the calls returned. For a filter, that is its verdicts."""
        job, columns, left_out = self._job, [], []
        self.check()
        for name, (column, states) in self._columns.items():
            left_out += [name] if ABSENT in states else []
            columns += [column.column()] if column else []
            self.padded += [name] if column and column.is_padded else []
        lines_up = self._has_every_call or self._resized
        return NewColumns(
            stored=Manifest(job.store, columns, self._length),
            returned=list(self._columns),
            partial=left_out,
            in_place=self._layout.in_place,
            input_rows=None if lines_up else put_positions(job.store, self._input_rows),
            resized=self._resized,
        )

    def check(self) -> None:
        """Raise if the outputs have no types in common."""
        if conflict := self.first_conflict():
            raise conflict[1]

    def first_conflict(self) -> tuple[int, TransformError] | None:
        """The first call whose outputs cannot join those before it, as a loop would find it."""

        def attempt(count: int) -> object:
            earlier = self._found.before(int(self._calls[count - 1]) + 1)
            return Assembly(self._job, self._original, earlier)._columns

        try:
            self._columns  # noqa: B018  (it raises)
        except Mismatch as mismatch:
            place, error = first_failure(len(self._calls), attempt, Mismatch)
            error = error if isinstance(error, Mismatch) else mismatch
            call = int(self._calls[place])
            return call, misfit(self._job, error.without_row(), rows_in_words(self._job, [call]), is_conflict=True)
        return None

    @lazy
    def _layout(self) -> Layout:
        layouts = [layout for _, layout in sorted(pair for run in self._runs for pair in self._layouts(run))]
        names = dict.fromkeys(name for layout in layouts for name in layout.names)
        return Layout(list(names), any(layout.in_place for layout in layouts))

    def _layouts(self, run: Run) -> Iterator[tuple[float, Layout]]:
        if own.LAYOUT not in run.shard.schema.names:
            yield run.start, outputs.layout_of(run.shard.schema)
            return
        layouts, codes = own.read_side(self._job.store.get(run.shard.ref), own.LAYOUT, run.rows)
        firsts = run.places[np.unique(codes, return_index=True)[1]]
        yield from zip(map(float, firsts), map(own.read_layout, layouts), strict=True)

    @lazy
    def _columns(self) -> dict[str, tuple[OutputColumn | None, set[int]]]:
        """For each name that was returned: its column, unless that is the input's, and what the calls did with it."""
        found = {}
        for name in self._layout.names:
            flags = self._flags(name)
            states = {flags} if isinstance(flags, int) else set(np.flatnonzero(np.bincount(flags)).tolist())
            if states == {ABSENT}:  # release 0.1.0 did not list which rows of a shard had a column
                continue
            try:
                column = self._column(name, flags, states)
                if column:
                    column.check()
                found[name] = column, states
            except Mismatch as error:
                raise error.at(column=name) from None
        return found

    def _flags(self, name: str) -> _Flags | int:
        """What each row's call did with a column, or what they all did."""
        states = {outputs.state(run.shard.schema, name) for run in self._runs}
        if not self._length or (len(states) == 1 and MIXED not in states):
            return STORED if STORED in states or MIXED in states else max(states)
        flags = np.empty(self._length, np.int8)
        for run in self._runs:
            state = outputs.state(run.shard.schema, name)
            if state == MIXED:
                flags[run.places] = outputs.flags(self._job.store.get(run.shard.ref), name)[run.rows]
            else:
                flags[run.places] = state
        return flags

    def _column(self, name: str, flags: _Flags | int, states: set[int]) -> OutputColumn | None:
        job = self._job
        if self._layout.in_place and name in self._removed:
            return None
        runs = self._runs if isinstance(flags, int) and flags == STORED else self._stored_runs(flags)
        stays = name in self._original.columns and name not in self._removed
        is_all_inputs = not self._resized and (stays or ABSENT not in states)
        if is_all_inputs and (STORED not in states or self._equal_input(name, runs)):
            return None
        if SAME not in states and not (stays and ABSENT in states):
            return OutputColumn(job, name, runs, self._rows)
        old = self._original.only([name])
        for state in (SAME, ABSENT) if stays else (SAME,):
            places = np.flatnonzero(np.broadcast_to(flags == state, self._length))
            if self._resized and (self._input_rows[places] < 0).any():
                raise leftover_error(job, self._resized, [name])
            runs += unchanged.from_input(job, old, places, self._input_rows[places], were_returned=state == SAME)
        return OutputColumn(job, name, runs, self._rows_of(runs))

    def _stored_runs(self, flags: _Flags | int) -> list[Run]:
        runs = []
        for run in () if isinstance(flags, int) else self._runs:
            chosen = np.flatnonzero(np.asarray(flags)[run.places] == STORED)
            if len(chosen):
                runs.append(Run(run.shard, run.places[chosen], run.rows[chosen], float(run.places[chosen[0]])))
        return runs

    def _equal_input(self, name: str, runs: list[Run]) -> bool:
        job = self._job
        if name not in job.input.columns or not job.converts_together:
            return False
        return all(unchanged.equals_input(job, job.input.only([name]), run, self._input_rows) for run in runs)

    def _rows_of(self, runs: list[Run]) -> Rows:
        """A row that is in none of the runs stays where its call's outputs are, in which it is null."""
        refs = [shard.ref for shard in self._found.shards]
        shards, rows = self._shard_of_row.copy(), self._row_in_shard.copy()
        for run in runs:
            shards[run.places], rows[run.places] = len(refs), run.rows
            refs.append(run.shard.ref)
        return Rows.of(self._job.store, refs, shards, rows)
