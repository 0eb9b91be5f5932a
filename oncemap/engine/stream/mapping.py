"""The stage of a pass that maps or filters, a round at a time.

Each round takes the key afresh, since the loop that reads the stream runs in between and may change anything.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from oncemap._errors import CacheError, InputError, TransformError
from oncemap.cache import History, Home, Reason
from oncemap.engine.call.job import count_of_workers
from oncemap.engine.call.outputs import misfit
from oncemap.engine.options import MapOptions, unit_of, updated
from oncemap.engine.report import Report, Run
from oncemap.engine.stream.cursor import Cursor, Share
from oncemap.engine.stream.intake import Intake
from oncemap.engine.stream.progress import Pass
from oncemap.engine.stream.round import Round
from oncemap.engine.stream.sizes import Sizes
from oncemap.engine.stream.sources import split
from oncemap.engine.wrapper import configuration, name_of
from oncemap.table import Mismatch
from oncemap.table.columns import padding_warning
from oncemap.table.fields import lacks_keys
from oncemap.table.joining import widened, wider_schema

_EVERY_ROW = Share()


def checked_options(function: Callable[..., Any], kind: str, given: MapOptions) -> MapOptions:
    """All of a stage's options. Those that need the whole input at once are refused."""
    options = updated(configuration(function, kind)[1], given)
    is_one_batch = options["batch_size"] is None and (options["batched"] or unit_of(options) == "batch")
    needing_all = {
        'reuse="dataset"': options["reuse"] == "dataset",
        "batch_size=None": is_one_batch,
        "verify": options["verify"],
    }
    for option, is_given in needing_all.items():
        if is_given:
            raise InputError(f"{option} needs all the rows at once, which a stream never has. Call to_dataset() first.")
    return options


class _PassReport(Report):
    """It has no total for a bar, and gives only the first reason to recompute."""

    def __init__(self, label: str, shown: bool) -> None:
        super().__init__(label, shown)
        self._drawn, self._said = False, set[str]()

    def say(self, text: str) -> None:
        if (opening := text.partition(" ")[0]) not in self._said:
            self._said.add(opening)
            super().say(text)


class MapCursor(Cursor):
    round_class = Round

    def __init__(
        self,
        home: Home,
        upstream: Cursor,
        kind: str,
        function: Callable[..., Any],
        given: MapOptions,
        share: Share = _EVERY_ROW,
        is_part: bool = False,
    ) -> None:
        options, function = checked_options(function, kind, given), configuration(function, kind)[0]
        report = _PassReport(options["desc"] or name_of(function), options["progress"])
        self._pass = Pass(home, kind, function, options, share, report, is_part)
        self._upstream, self._intake = upstream, Intake(upstream)
        rows_at_once = options["batch_size"] or 1 if options["batched"] else self._pass.step
        self._sizes = Sizes(self._pass.step, rows_at_once, count_of_workers(function, options), share.count)
        self._ready: deque[pa.Table] = deque()  # rows that are made and not yet asked for
        self._schema: pa.Schema | None = None
        self._error: TransformError | None = None
        self._latest: Round | None = None
        self._reason: Reason | None = None
        self._counts: Counter[str] = Counter()
        self._seconds_saved = self._work = 0.0
        self._has_ended = False
        self._padded: set[str] = set()
        self.run: Run | None = None  # once it is closed

    def read(self, most: int | None) -> pa.Table | None:
        while not self._ready and not self._has_ended:
            self._next(most)
        if not self._ready:
            return None
        table = self._ready.popleft()
        if most is not None and len(table) > most:
            table, rest = split(table, most)
            self._ready.appendleft(rest)
        return table

    def _next(self, most: int | None) -> None:
        if self._error:
            raise self._error
        step, plan = self._pass.step, self._sizes.plan(most, self._pass.route.rows_ahead)
        self._intake.pull(plan.least, plan.wanted, None if most is None else plan.window)
        try:
            table = self._intake.peek(plan.window, step)
        except Mismatch as error:
            raise InputError(f"{self._pass.report.label}: column {error.column!r} of its input: {error}.") from None
        if table is None and not self._latest:
            table = self._intake.empty
        if table is None:
            self._has_ended = True
            return
        budget = math.ceil(plan.budget / (step if self._pass.options["batched"] else 1))
        self._round(self.round_class(self._pass, table, budget))

    def _round(self, latest: Round) -> None:
        started = time.monotonic()
        result, rows = latest.advance()
        self._error = latest.error
        try:
            for table in latest.tables(result, self._schema):
                self._ready.append(self._no_narrower(latest, table))
        except TransformError as error:
            self._error = error
        self._intake.drop(rows)
        latest.let_go()
        seconds, calling = time.monotonic() - started, latest.calling_seconds
        self._sizes.note(rows, result.manifest.length, latest.rows_tried, seconds, calling)
        if self._latest:
            latest.store.close(self._latest.store.opened - latest.store.opened)
        self._latest, self._reason = latest, self._reason or latest.reason
        reused = latest.rows_in_share - result.rows_computed - len(result.left_out)
        self._counts.update(rows=latest.rows_in_share, rows_computed=result.rows_computed, rows_reused=reused)
        self._counts.update(carried=latest.carried)
        self._seconds_saved += result.seconds_saved
        self._work += result.seconds_saved + calling

    def _no_narrower(self, latest: Round, table: pa.Table) -> pa.Table:
        """Rows in the types of all the rows so far, so that where a round ends matters as little as it can."""
        earlier = table.schema if self._schema is None else self._schema
        try:
            self._schema = wider_schema(earlier, table.schema)
            self._warn_of_padding(latest, table.schema, earlier)
            return widened(table, self._schema)
        except Mismatch as error:
            first = latest.job.row_numbers(0)
            raise misfit(latest.job, error.without_row(), f"a row from {first} on", is_conflict=True) from None

    def _warn_of_padding(self, latest: Round, *parts: pa.Schema) -> None:
        assert self._schema is not None
        given = latest.original.columns  # whoever made those has said so
        for field in (field for part in parts for field in part if field.name not in given):
            if field.name not in self._padded and lacks_keys(field.type, self._schema.field(field.name).type):
                self._padded.add(field.name)
                latest.job.warn(padding_warning([field.name], latest.name, "schema"))

    def close(self) -> None:
        try:
            self._pass.crew.close()
        finally:
            self._upstream.close()
        if self._latest and not self.run:
            self._finish(self._latest)

    def _finish(self, latest: Round) -> None:
        of, counts, reason = self._pass, self._counts, self._reason
        numbers = counts["rows"], counts["rows_computed"], counts["rows_reused"], of.invocations
        self.run = run = Run(
            of.report.label, str(latest.key), *numbers, of.errors, reason and reason.text, of.report.seconds
        )
        latest.tell_of_carried(counts["carried"])
        latest.tell_of(run)
        latest.store.close(latest.store.opened)
        with suppress(CacheError):  # its calls are stored, and are found without it
            of.route.save(latest.job)
        totals = latest.counts_of(run, self._seconds_saved)
        history = History(latest.store, latest.name, latest.key)
        history.end(reason, self._has_ended, totals, self._work, seconds=run.seconds)
