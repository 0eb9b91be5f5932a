"""Calling the user's function. This is the only place that does, whichever process or thread it is in."""

import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from oncemap._errors import InputError
from oncemap.cache import SHARD_BYTES
from oncemap.engine.call.assignments import Assignments
from oncemap.engine.call.convert import Given, RowResults, of_batch, of_packed
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Failed, Output, Stored
from oncemap.engine.call.pace import Pace
from oncemap.engine.call.tracebacks import drop_variables
from oncemap.engine.drift import Drift
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.outside.watcher import News
from oncemap.fingerprint.columns import assigns_to_row
from oncemap.inputs.input import Input
from oncemap.inputs.watch import listeners
from oncemap.inputs.watch.session import Running
from oncemap.inputs.watch.watch import CallTrails, Watch
from oncemap.table import Mismatch, Positions, to_rows

_STEP_ROWS, _STEP_BYTES = 4096, 4 * 2**20  # only this much is held as Python objects at a time
_UNREADABLE = (InputError, OverflowError, ValueError)  # a damaged image, or a date that Python cannot hold
# What `sys.getrefcount(variable)` gives if nothing else refers to the object. Until 3.14 it counts its argument.
_UNSHARED = 2 if sys.version_info < (3, 14) else 1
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
    output_bytes: int = 0
    inputs: dict[int, list[Input]] = field(default_factory=dict)  # of each call that has any of its own
    dropped: list[str] = field(default_factory=list)  # columns that calls assigned to their rows, and did not return
    # A worker in another process stores its outputs itself, keys the function again, and has a watch of its own.
    news: News | None = None
    stored: list[Stored] = field(default_factory=list)
    drift: Drift | None = None
    overhead: float = 0.0  # the seconds that keying took


class Caller:
    def __init__(self, job: Job, function: Callable[..., Any], rank: int, interrupts: Interrupts, watch: Watch) -> None:
        options = job.options
        self._job, self._interrupts = job, interrupts
        self._function = partial(function, **options["fn_kwargs"]) if options["fn_kwargs"] else function
        self._halting = threading.Event()
        self._waited = 0.0  # for turns, which is no part of what a call costs
        if job.pace:
            self._function = partial(self._in_turn, job.pace, rank, self._function)
        self._rank = (rank,) if options["with_rank"] else ()
        self._takes_only_the_row = not (self._rank or options["with_indices"] or options["input_columns"] is not None)
        self._by_row = not options["batched"] and options["batch_format"] in ("python", "numpy")
        self._only_column = next(iter(job.input.columns)) if len(job.input.columns) == 1 else None
        self._only_key: str | None = None
        self._stops_at_a_failure = options["on_error"] == "raise"
        self._reports_each_failure = self._stops_at_a_failure or options["max_errors"] is not None
        self._assignments = Assignments(job.removed)
        # Looking for assignments takes time. It stops after the first calls, unless the function's code has one.
        self._checks_assignments = job.kind == "map" and options["input_columns"] is None
        self._shows_assignment = self._checks_assignments and assigns_to_row(job.function)
        self._expired = self._halted = False
        self._rows_ahead: list[Any] = []
        self._rows_at_once = 16
        self._outcome = Outcome()
        self._under_way: RowResults | None = None
        self._trails = CallTrails(watch)
        if "decimal" in str(job.input.schema.types):  # arithmetic on such values runs no code that would show it
            watch.used_module("decimal", ())
        self._running = Running(watch, listeners.enclosing(), self._trails)

    def halt(self) -> None:
        """Start no further call. Any thread may ask."""
        self._halted = True
        self._halting.set()
        self._expire()

    def _expire(self) -> None:
        self._expired = True
        self._rows_ahead.clear()

    def _in_turn(self, pace: Pace, rank: int, function: Callable[..., Any], /, *arguments: Any) -> Any:
        seconds = pace.take_turn(rank)
        self._waited += seconds
        if self._halting.wait(seconds):
            raise KeyboardInterrupt
        return function(*arguments)

    def salvage(self) -> Outcome:
        """The calls finished so far. It is for another thread to ask, while this one is stuck in a call."""
        outputs, failures = under_way.converted() if (under_way := self._under_way) else ([], [])
        if under_way:
            self._take_inputs(under_way.calls)
        made = self._outcome.invocations + (len(under_way.results) - len(under_way.errors) if under_way else 0)
        outputs, failures = [*self._outcome.outputs, *outputs], [*self._outcome.failures, *failures]
        return Outcome(outputs=outputs, failures=failures, invocations=made, inputs=self._outcome.inputs)

    def _take_inputs(self, calls: Positions, are_together: bool = False) -> None:
        """Note what some calls used: each row its own, or all of them what their one invocation did."""
        with listeners.reporting_to(()):
            by_place = self._trails.take()
        numbers = calls.tolist() if by_place else []
        for place, inputs in by_place.items():
            self._outcome.inputs |= dict.fromkeys(numbers if are_together else numbers[place : place + 1], inputs)

    def run(self, calls: Positions, seconds: float) -> Outcome:
        """Make calls in order until they run out, ``seconds`` pass, a shard's worth is ready or one fails for good."""
        started = time.monotonic()
        self._outcome = outcome = Outcome()
        self._expired, self._waited = False, 0.0
        timer = threading.Timer(seconds, self._expire)
        timer.daemon = True
        try:
            if self._by_row and len(calls) > 1:
                timer.start()
            while outcome.taken < len(calls) and not self._halted:
                rest = calls[outcome.taken :]
                if self._by_row:
                    outcome.taken += self._rows(rest[: min(self._rows_at_once, self._job.input.python_block)])
                else:
                    outcome.taken += self._batch(rest[: self._job.calls_per_invocation])
                self._checks_assignments &= self._shows_assignment
                has_failed = outcome.failures and (self._reports_each_failure or outcome.failures[-1].fatal)
                is_full = outcome.output_bytes >= SHARD_BYTES
                if outcome.stop or has_failed or is_full or time.monotonic() - started > seconds:
                    break
        except BaseException as stop:
            outcome.stop = stop
        timer.cancel()
        outcome.dropped = list(self._assignments.dropped)
        outcome.seconds = time.monotonic() - started
        each = max(0.0, outcome.seconds - self._waited) / max(1, outcome.taken)
        outcome.outputs = [output._replace(seconds=each * len(output.calls)) for output in outcome.outputs]
        return outcome

    def _invoke(self, data: Any, index: Any) -> Any:
        options = self._job.options
        arguments = [data] if options["input_columns"] is None else [data[name] for name in options["input_columns"]]
        return self._function(*arguments, *([index] if options["with_indices"] else ()), *self._rank)

    def _checked(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return partial(self._assignments.call, function) if self._checks_assignments else function

    def _keep(self, output: Output) -> None:
        size = output.table.get_total_buffer_size()
        self._outcome.outputs.append(output)
        self._outcome.output_bytes += size
        fitting = 1 + _STEP_BYTES * len(output.calls) // (1 + size)
        self._rows_at_once = min(_STEP_ROWS, 16 * self._rows_at_once, fitting)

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
        if (error := self._try_batch(calls)) is not None:
            self._batch_failed(calls, error)
        return len(calls)

    def _try_batch(self, calls: Positions) -> Exception | None:
        job, index = self._job, None
        rows = job.rows_of(calls)
        table = job.input.gather(rows)
        if job.options["with_indices"]:
            index = job.row_numbers(rows).tolist() if job.options["batched"] else int(job.row_numbers(rows)[0])
        for attempt in count(1):
            try:
                given = Given(job, table)
            except _UNREADABLE as error:
                return error
            self._outcome.invocations += 1
            try:
                with self._running, self._interrupts.allowed():
                    result = self._checked(partial(self._invoke, index=index))(given.batch)
                break
            except Exception as error:
                if not self._may_retry(attempt):
                    self._take_inputs(calls[:0], are_together=True)
                    return error
        self._take_inputs(calls, are_together=True)
        try:
            output = of_batch(given, result)
        except Mismatch as error:
            if job.packs_rows and (parts := of_packed(given, calls, result)):
                self._outcome.failures += parts[1]
                for part in parts[0]:
                    self._keep(part)
                return None
            row = None if error.row is None else int(rows[error.row])
            return error.without_row().at(row=row)
        self._keep(Output(calls, np.full(len(calls), len(output) // len(calls)), output))
        return None

    def _batch_failed(self, calls: Positions, error: Exception) -> None:
        self._lighten(error)
        if len(calls) == 1 or self._stops_at_a_failure:
            self._outcome.failures.append(Failed(calls, error))
        else:  # which rows are left out must not depend on the rows that they were packed with
            for half in np.array_split(calls, 2):
                if not self._halted:
                    self._batch(half)

    def _lighten(self, error: Exception) -> None:
        """An error that may be raised keeps its variables for a debugger, until the collector knows that it is not."""
        if not self._reports_each_failure:
            drop_variables(error)

    def _rows(self, calls: Positions) -> int:
        """Call a per-row function on as many rows as time allows, and say how many that was."""
        given: Given | Exception
        table = self._job.input.gather(calls)
        try:
            given = Given(self._job, table)
        except _UNREADABLE as error:
            given = error  # out of this block, it is not the context of the errors to come
        if isinstance(given, Exception):
            if len(calls) > 1:
                return self._rows(calls[: len(calls) // 2])
            self._batch_failed(calls, given)
            return 1
        self._under_way = work = RowResults(given, calls, [], set(), {}, self._only_key, set())
        self._trails.finished = work.results
        try:
            self._call_with_retries(work)
        except BaseException as stop:
            self._outcome.stop = stop
        self._take_inputs(calls)
        self._under_way = None
        self._outcome.invocations += len(work.results) - len(work.errors)
        self._only_key = work.likely_only_key()
        outputs, failures = work.converted()
        self._outcome.failures += failures
        for output in outputs:
            self._keep(output)
        return len(work.results)

    def _call_with_retries(self, work: RowResults) -> None:
        attempts: Counter[int] = Counter()
        rows = self._to_rows(work.given)
        while len(work.results) < len(rows) and not self._halted:
            try:
                return self._loop(rows, work)
            except Exception as error:
                at = len(work.results)
                attempts[at] += 1
                self._outcome.invocations += 1
                if self._may_retry(attempts[at]):  # with a new row, as the failed call may have changed the old one
                    rows[at] = self._to_rows(Given(self._job, work.given.table.slice(at, 1)))[0]
                    continue
                work.errors[at] = error
                work.results.append(None)
            self._lighten(work.errors[at])
            if self._reports_each_failure or self._expired:
                break

    def _to_rows(self, given: Given) -> list[Any]:
        """Most functions read one column. Its cells stand for the rows, which are quickest made as they are needed."""
        if self._only_column is None:
            return to_rows(given.batch, len(given.table))
        return list(given.batch[self._only_column])

    def _loop(self, rows: list[Any], work: RowResults) -> None:
        """The hot loop. It reads no clock: when time is up, another thread empties the list that it goes through."""
        function: Callable[[Any], Any] = self._function
        results, only_column, only_key = work.results, self._only_column, work.only_key
        references, unshared = sys.getrefcount, _UNSHARED
        if not self._takes_only_the_row:
            indices = iter(self._job.row_numbers(work.calls[len(results) :]).tolist())
            function = lambda row: self._invoke(row, next(indices))  # noqa: E731  (it takes the other's place)
        function = self._checked(function)
        self._rows_ahead = rows[len(results) :]
        if self._expired:
            del self._rows_ahead[1:]
        with self._running, self._interrupts.allowed():
            for row in self._rows_ahead:
                if only_column is not None:
                    row = {only_column: row}
                result = function(row)
                if only_key is not None:
                    if type(result) is dict and len(result) == 1 and result is not row:
                        try:
                            results.append(result[only_key])
                            continue
                        except KeyError:
                            pass
                    work.whole.add(len(results))
                if references(result) > unshared and type(result) is dict:
                    if result is row:
                        work.in_place.add(len(results))
                    else:  # a function may fill the same dict at each call
                        result = result.copy()
                results.append(result)
