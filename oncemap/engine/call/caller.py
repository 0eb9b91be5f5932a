"""Calling the user's function. This is the only place that does, whichever process or thread it is in."""

import copy
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache.store.store import SHARD_BYTES
from oncemap.engine.call.convert import Given, of_batch, of_rows
from oncemap.engine.call.failures import Failed
from oncemap.engine.call.interrupts import Interrupts
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Output, Stored
from oncemap.engine.drift import Drift
from oncemap.table.arrays import Positions
from oncemap.table.formats import to_rows
from oncemap.table.types import Mismatch

_STEP_ROWS, _STEP_BYTES = 4096, 4 * 2**20  # only this much is held as Python objects at a time
_UNREADABLE = (InputError, OverflowError, ValueError)  # a damaged image, or a date that Python cannot hold
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 30.0


@dataclass
class Outcome:
    """What came of a unit of work. Only its first ``taken`` calls were tried."""

    taken: int = 0
    outputs: list[Output] = field(default_factory=list)
    failures: list[Failed] = field(default_factory=list)
    stop: BaseException | None = None  # Ctrl-C, or anything else that must end the run as it is
    invocations: int = 0
    seconds: float = 0.0
    size: int = 0
    # A worker in another process stores its outputs itself, and keys the function again.
    stored: list[Stored] = field(default_factory=list)
    drift: Drift | None = None
    overhead: float = 0.0


class Caller:
    def __init__(self, job: Job, function: Callable[..., Any], rank: int, interrupts: Interrupts) -> None:
        self._job, self._interrupts = job, interrupts
        self._function = partial(function, **job.options["fn_kwargs"]) if job.options["fn_kwargs"] else function
        self._extra = (rank,) if job.options["with_rank"] else ()
        self._plain = not (self._extra or job.options["with_indices"] or job.options["input_columns"] is not None)
        self._by_row = not job.options["batched"] and job.options["batch_format"] in ("python", "numpy")
        self._expired = self._halted = False
        self._ahead: list[Any] = []
        self._stride = 16
        self._outcome = Outcome()
        self._step: tuple[Given, Positions, list[Any], list[Any], dict[int, Exception]] | None = None

    def halt(self) -> None:
        """Start no further call. Any thread may ask."""
        self._halted = True
        self._expire()

    def _expire(self) -> None:
        self._expired = True
        self._ahead.clear()

    def salvage(self) -> Outcome:
        """The calls finished so far. It is for another thread to ask, while this one is stuck in a call."""
        twin = copy.copy(self)
        twin._outcome = Outcome(outputs=self._outcome.outputs[:])
        if twin._step:
            given, calls, rows, results, failed = twin._step
            twin._convert(given, calls, rows, results[:], dict(failed))
        return twin._outcome

    def run(self, calls: Positions, seconds: float) -> Outcome:
        """Make calls in order until they run out, ``seconds`` pass, a shard's worth is ready or one fails for good."""
        job, started = self._job, time.monotonic()
        self._outcome = outcome = Outcome()
        self._expired, timer = False, threading.Timer(seconds, self._expire)
        timer.daemon = True
        most = job.input.python_block
        try:
            if self._by_row and len(calls) > 1:
                timer.start()
            while outcome.taken < len(calls) and not self._halted:
                part = calls[outcome.taken :][: min(self._stride, most) if self._by_row else job.calls_per_invocation]
                outcome.taken += self._rows(part) if self._by_row else self._batch(part)
                if (
                    outcome.stop
                    or outcome.size >= SHARD_BYTES
                    or time.monotonic() - started > seconds
                    or self._doomed()
                ):
                    break
        except BaseException as stop:
            outcome.stop = stop
        timer.cancel()
        outcome.seconds = time.monotonic() - started
        each = outcome.seconds / max(1, outcome.taken)
        outcome.outputs = [output._replace(seconds=each * len(output.calls)) for output in outcome.outputs]
        return outcome

    def _doomed(self) -> bool:
        failures = self._outcome.failures
        return bool(failures) and (self._job.options["on_error"] == "raise" or failures[-1].fatal)

    def _invoke(self, data: Any, index: Any) -> Any:
        options = self._job.options
        arguments = [data] if options["input_columns"] is None else [data[name] for name in options["input_columns"]]
        return self._function(*arguments, *([index] if options["with_indices"] else ()), *self._extra)

    def _keep(self, calls: Positions, counts: Positions, table: pa.Table) -> None:
        self._outcome.outputs.append(Output(calls, counts, table))
        self._outcome.size += (size := table.get_total_buffer_size())
        self._stride = min(_STEP_ROWS, 16 * self._stride, 1 + _STEP_BYTES * len(calls) // (1 + size))

    def _may_retry(self, attempt: int) -> bool:
        """Whether a call that has failed this often gets another try, after a pause that doubles each time."""
        if attempt > self._job.options["retries"]:
            return False
        jitter = random.SystemRandom().uniform(0.5, 1)
        with self._interrupts.allowed():
            time.sleep(jitter * min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(attempt - 1, 16)))
        return not self._halted

    def _batch(self, calls: Positions) -> int:
        """One invocation: a batch, rows packed into one, or a single row as a table."""
        job, attempt = self._job, 0
        rows = job.rows_of(calls)
        table = job.input.gather(rows)
        index = (rows.tolist() if job.options["batched"] else int(rows[0])) if job.options["with_indices"] else None
        while True:
            try:
                given, attempt = Given(job, table), attempt + 1
            except _UNREADABLE as error:
                return self._batch_failed(calls, error)
            self._outcome.invocations += 1
            try:
                with self._interrupts.allowed():
                    result = self._invoke(given.batch, index)
                break
            except Exception as error:
                if not self._may_retry(attempt):
                    return self._batch_failed(calls, error)
        try:
            output = of_batch(given, result)
        except Mismatch as error:
            row = None if error.row is None else int(rows[error.row])
            return self._batch_failed(calls, error.without_row().at(row=row))
        self._keep(calls, np.full(len(calls), len(output) // len(calls)), output)
        return len(calls)

    def _batch_failed(self, calls: Positions, error: Exception) -> int:
        if len(calls) == 1 or self._job.options["on_error"] == "raise":
            self._outcome.failures.append(Failed(calls, error))
        else:  # which rows are left out must not depend on the rows that they were packed with
            for half in np.array_split(calls, 2):
                if not self._halted:
                    self._batch(half)
        return len(calls)

    def _rows(self, calls: Positions) -> int:
        """Call a per-row function on as many rows as time allows, and say how many that was."""
        table = self._job.input.gather(calls)
        try:
            given = Given(self._job, table)
        except _UNREADABLE as error:
            return self._rows(calls[: len(calls) // 2]) if len(calls) > 1 else self._batch_failed(calls, error)
        rows = to_rows(given.batch, len(calls))
        results: list[Any] = []
        failed: dict[int, Exception] = {}
        self._step, attempt, retried = (given, calls, rows, results, failed), 0, -1
        try:
            while len(results) < len(rows) and not self._halted:
                try:
                    self._loop(rows, calls, results)
                    break
                except Exception as error:
                    at = len(results)
                    attempt, retried = attempt + 1 if at == retried else 1, at
                    self._outcome.invocations += 1
                    if self._may_retry(attempt):  # with a new row, as the failed call may have changed the old one
                        rows[at] = to_rows(Given(self._job, table.slice(at, 1)).batch, 1)[0]
                        continue
                    failed[at] = error
                    results.append(None)
                    if self._job.options["on_error"] == "raise" or self._expired:
                        break
        except BaseException as stop:
            self._outcome.stop = stop
        self._step = None
        self._outcome.invocations += len(results) - len(failed)
        self._convert(given, calls, rows, results, failed)
        return len(results)

    def _loop(self, rows: list[Any], calls: Positions, results: list[Any]) -> None:
        """The hot loop. It reads no clock: when time is up, another thread empties the list that it goes through."""
        indices = iter(() if self._plain else calls[len(results) :].tolist())
        function: Callable[[Any], Any] = self._function if self._plain else lambda row: self._invoke(row, next(indices))
        self._ahead = rows[len(results) :]
        if self._expired:
            del self._ahead[1:]
        with self._interrupts.allowed():
            for row in self._ahead:
                result = function(row)
                # A function may fill the same dict at each call.
                results.append(result.copy() if type(result) is dict and result is not row else result)

    def _convert(
        self, given: Given, calls: Positions, rows: list[Any], results: list[Any], failed: dict[int, Exception]
    ) -> None:
        """Keep the results that can be kept, and note the others as failures."""

        def attempt(places: list[int]) -> pa.Table:
            return of_rows(given.only(places), [results[at] for at in places], [rows[at] for at in places])

        def keep(places: list[int]) -> None:
            if places:
                self._keep(calls[places], np.ones(len(places), np.int64), attempt(places))

        conflict: Failed | None = None
        try:
            if len(results) == len(rows) and not failed:
                return self._keep(calls, np.ones(len(calls), np.int64), of_rows(given, results, rows))
            keep([at for at in range(len(results)) if at not in failed])
        except Mismatch:
            for at in set(range(len(results))) - set(failed):
                try:
                    attempt([at])
                except Mismatch as error:
                    failed[at] = error.without_row()
            places = [at for at in range(len(results)) if at not in failed]
            while True:
                try:
                    keep(places)
                    break
                except Mismatch as error:  # each fits alone, so no row is at fault, and skipping one would be arbitrary
                    cut = error.row or 0
                    conflict = Failed(calls[places[cut : cut + 1]], error.without_row(), fatal=True)
                    places = places[:cut]
        self._outcome.failures += [Failed(calls[at : at + 1], failed[at]) for at in sorted(failed)]
        self._outcome.failures += [conflict] if conflict else []
        return None
