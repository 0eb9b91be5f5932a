"""Turning finished calls into shards, and publishing those that the key is known to describe."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from oncemap._errors import TransformError
from oncemap._wording import counted
from oncemap.cache import SHARD_BYTES, Manifest, segments
from oncemap.engine.call import own
from oncemap.engine.call.assignments import dropped_warning
from oncemap.engine.call.caller import Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Failed, Output, Stored, rows_in_words, store_outputs
from oncemap.engine.call.tracebacks import drop_variables
from oncemap.engine.drift import Drift, advice_to_ignore
from oncemap.engine.map import index
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.conflicts import FirstFailure
from oncemap.engine.map.files import file_digests
from oncemap.engine.map.found import Found
from oncemap.engine.map.usage import Usage
from oncemap.engine.outside.watcher import Watcher
from oncemap.engine.report import Report
from oncemap.engine.workers.crew import Crew
from oncemap.inputs.watch import listeners
from oncemap.inputs.watch.watch import Watch
from oncemap.table import Positions

_FLUSH_SECONDS = 3.0
_FLUSH_BYTES = SHARD_BYTES * 5 // 8  # up to three times this is in memory: being filled, being joined, and joined
_COLUMN_SECONDS = 20e-6
_SIDE_COST = 10  # a side column takes about as long to make as this many others
KEY_SHARE = 10  # keying again may take a tenth of the time: a huge model is checked, and so flushed, less often


class StateCheck:
    """Looks for drift while a map runs, since its calls are published as they are made."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.drift: Drift | None = None  # once there is any, no call is published alone
        self.has_new_calls = False  # since the last look
        self.last_seconds = self.total_seconds = 0.0  # what looking took
        self.consequence = ""  # what a change of state means for the workers in use

    def look(self) -> Drift | None:
        if self.has_new_calls and not self.drift and self._job.unit != "dataset":
            started, self.has_new_calls = time.monotonic(), False
            drift = self._job.drift()
            self.last_seconds = time.monotonic() - started
            self.total_seconds += self.last_seconds
            self.note(drift)
        return self.drift

    def note(self, drift: Drift | None) -> None:
        """The warning comes at once, so that the user can answer it before paying for the whole run."""
        if not drift or (self.drift and (self.drift.files or not drift.files)):
            return
        self.drift, name = drift, self._job.name
        if drift.files:
            self._job.warn(f"a file changed while {name} ran, so the result is not kept: {drift}.")
        elif self._job.unit != "dataset":
            outcome = f"only its whole result is kept{self.consequence}"
            outcome = f"those calls are not kept{self.consequence}" if self._job.streamed else outcome
            self._job.warn(f"{name} changed its own state, so {outcome}: {self.advice()}")

    def files_changed(self) -> bool:
        """Then the calls saw some mixture of old and new, which no key describes. Ask once they are all made."""
        if self.drift or self._job.unit == "dataset":  # nobody has been looking
            self.note(self._job.drift())
        return bool(self.drift and self.drift.files)

    def advice(self) -> str:
        assert self.drift
        if not self.drift.state:
            return f"{self.drift}. Run again once the files are still."
        lines = [f"{self.drift.state[0]}.", '  If rows depend on earlier rows:    reuse="dataset"']
        lines[1] += ", after to_dataset()" if self._job.streamed else ""
        if advice := advice_to_ignore(self.drift.state):
            lines.insert(1, f"  If that cannot change the result:  {advice}")
        return "\n".join(lines)


class Collector:
    """With ``only``, no other calls are wanted."""

    def __init__(
        self,
        job: Job,
        original: Manifest,
        calls: Calls,
        found: Found,
        report: Report,
        publishes: bool,
        only: Positions | None = None,
    ) -> None:
        self._only, self._original = only, original
        self.usage = Usage(job)
        self.has_started_again = self._has_told_of_dropped = False
        self.is_shared = False  # whether other processes may be making its calls just now
        self.is_last_call_last = False  # whether it makes that one itself, after all the others
        self.crew: Crew | None = None  # workers that outlast it
        self.job, self.calls, self.found, self._report, self._publishes = job, calls, found, report, publishes
        self.failures: list[Failed] = []
        self.state = StateCheck(job)
        self.invocations = self.tried = 0
        self._width = 0  # of the latest outputs, in plain columns
        self.computed = np.zeros(job.calls, bool)
        self._pending: list[Output] = []
        self._pending_bytes = 0
        self._published: list[str] = []
        self._writing: Future[None] | None = None
        self._writer = ThreadPoolExecutor(1, "oncemap-writer")  # its thread starts on use, and ends with this object
        self._flushed_at = time.monotonic()
        self.first_failure = FirstFailure(job, original, found)

    @property
    def seconds_to_convert(self) -> float:
        """About what the columns of a unit cost, however few its rows. Wide rows must not be taken one at a time."""
        return _COLUMN_SECONDS * (len(self.job.input.columns) + self._width)

    def missing(self) -> Positions:
        missing = self.found.missing()
        missing = missing if self._only is None else np.intersect1d(missing, self._only)
        limit = self.job.options["limit"]
        return missing if limit is None else missing[: max(0, limit - self.tried)]

    @contextmanager
    def limited_to(self, calls: Positions) -> Iterator[None]:
        """Want no other calls in the block, and store them at its end."""
        self._only = calls
        try:
            yield
        finally:
            self._only = None
            self.flush()

    def untried(self) -> Positions:
        missing = self.missing()
        return np.setdiff1d(missing, self.failed_calls()).astype(np.int64) if self.failures else missing

    def catch_up(self) -> None:
        """Take in the calls that other processes have published meanwhile."""
        self._await_writer()
        self.job.checker.forget_files()
        known = len(self.found.shards)
        index.catch_up(self.job, self.calls, self.found)
        if len(self.found.shards) > known:
            self._report.advance(self.job.count_rows(np.flatnonzero(self.found.shard >= known)))

    @contextmanager
    def watching(self) -> Iterator[Watch]:
        """Watch the calls that are made in this process. What the engine itself does meanwhile is no call's."""
        self._watcher = Watcher(self.job.checker, self.job.store.files.folder)
        with listeners.reporting_to(listeners.enclosing()), self._watcher.opened(by_call=True) as self._watch:
            yield self._watch

    def add(self, outcome: Outcome) -> BaseException | None:
        """Take in a unit's outcome, and give back what ends the run at once, if anything does."""
        self.invocations += outcome.invocations
        if outcome.dropped and not self._has_told_of_dropped:
            self._has_told_of_dropped = True
            self.job.warn(dropped_warning(self.job.name, outcome.dropped))
        self.state.note(outcome.drift)
        if outcome.inputs:
            self.found.inputs.add_own(outcome.inputs)
        if outcome.news:
            self.usage.add(outcome.news, is_from_worker=True)
        self.state.has_new_calls |= bool(outcome.outputs or outcome.failures)
        if self.job.overlaps and outcome.taken and not self.computed.any() and not self._pending:
            if self.job.checker.slots.may_have_fills():
                self.state.look()
            self._take_news()  # the sooner the better, if it has to start again
        parts: list[Output | Stored] = [] if self.may_have_clashed else [*outcome.outputs, *outcome.stored]
        suspects = []
        for part in parts:
            schema = part.table.schema if isinstance(part, Output) else part.shard.schema
            self._width = sum(_SIDE_COST if own.is_side(name) else 1 for name in schema.names)
            if self.first_failure.may_conflict(schema):
                suspects.append(part)
            elif isinstance(part, Stored):
                self._place(part)
            else:
                self._pending.append(part)
                self._pending_bytes += part.table.get_total_buffer_size()
        if suspects:
            self._place_suspects(suspects)
        self.failures += outcome.failures
        self.tried += sum(len(done.calls) for done in (*parts, *outcome.failures))
        self._report.advance(sum(self.job.count_rows(done.calls) for done in (*parts, *outcome.failures)))
        too_many = self._too_many_failures()
        for failed in outcome.failures:
            if failed.fatal or self.job.options["on_error"] == "raise":
                self.first_failure.note(failed)
            elif not too_many:
                drop_variables(failed.error)
        return outcome.stop or too_many

    def _place_suspects(self, parts: list[Output | Stored]) -> None:
        """Like any failure, the call that is blamed for a conflict is not kept."""
        self.flush()
        outputs = [part for part in parts if isinstance(part, Output)]
        if outputs:
            self.state.look()
            self._take_news()
        if self.may_have_clashed:
            return
        stored = [*(part for part in parts if isinstance(part, Stored)), *store_outputs(self.job.store, outputs)]
        numbers = [self._place(part, publishes=False) for part in stored]
        blamed = self.first_failure.look_for_conflict()
        for number, part in zip(numbers, stored, strict=True):
            self._publish(number, part.calls[part.calls != blamed])

    def forget_failures(self) -> None:
        self.failures.clear()
        self.first_failure = FirstFailure(self.job, self._original, self.found)

    def failed_calls(self) -> list[int]:
        return [call for failed in self.failures for call in failed.calls.tolist()]

    def untried_before_failure(self) -> Positions:
        self.flush()
        untried = self.untried()
        return untried[untried < (self.first_failure.horizon or 0)]

    def error(self) -> BaseException:
        """What a loop would have raised. Ask once every call before the horizon has been made."""
        self.flush()
        return self.first_failure.error(kept=self.publishes_each_call)

    def _too_many_failures(self) -> TransformError | None:
        most = self.job.options["max_errors"]
        count = len(self.failures) + (self.job.streamed.failures if self.job.streamed else 0)
        if most is None or count < max(1, most):
            return None
        calls, error, _ = self.failures[-1]
        stop = TransformError(
            f"{self.job.name} stopped after {counted(count, 'failure')}, as max_errors is {most:,}."
            f" The last was on {rows_in_words(self.job, calls)}: {error!r}"
            + (
                "\n  Finished calls are kept, and the next run tries only the others."
                if self.publishes_each_call
                else ""
            )
        )
        stop.__cause__ = error
        return stop

    def _take_news(self) -> None:
        self.usage.add(self._watcher.news(self._watch))

    def look(self) -> Drift | None:
        """What was read to fill a slot counts for every call. The sooner that is known, the less counts with it."""
        drift = self.state.look()
        if self.job.checker.slots.has_news:
            self._take_news()
        return drift

    def withdraw(self) -> None:
        """Calls that were published when a slot seemed to be settled do not hold alone, if it has changed since."""
        if self.state.drift and any(seen.aspect == "slot" for seen in self.usage.shared):
            for name in self._published:
                segments.discard(self.job.store, name)

    def say(self, text: str) -> None:
        self._report.say(text)

    def tick(self) -> None:
        if self._pending_bytes >= _FLUSH_BYTES:
            self.flush(wait=False)
        elif time.monotonic() - self._flushed_at > max(_FLUSH_SECONDS, KEY_SHARE * self.state.last_seconds):
            self.flush()
        self._report.advance(0)

    @property
    def publishes_each_call(self) -> bool:
        """Whether calls are published one by one, rather than all together or not at all."""
        return self._publishes and not (self.state.drift or self.usage.in_order or self.usage.lacking)

    @property
    def can_be_shared(self) -> bool:
        """Whether the calls so far would have given the same beside those of another process."""
        return self.publishes_each_call and not self.usage.uses_scratch

    @property
    def may_have_clashed(self) -> bool:
        """Whether another process may have written a scratch file under its calls. Their outputs are then dropped."""
        return self.is_shared and self.publishes_each_call and self.usage.uses_scratch

    def flush(self, wait: bool = True) -> None:
        """Store what is pending. Without ``wait`` that goes on beside the next calls, one shard at a time."""
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        self._await_writer()
        if pending:
            self.state.look()
            self._take_news()  # only calls in this process leave outputs pending
        if pending and not self.may_have_clashed:
            if wait:
                self._store(pending)
            else:
                self._writing = self._writer.submit(self._store, pending)
        self._flushed_at = time.monotonic()

    def _await_writer(self) -> None:
        if writing := self._writing:
            self._writing = None
            writing.result()

    def _store(self, outputs: list[Output]) -> None:
        for stored in store_outputs(self.job.store, outputs):
            self._place(stored)

    def _place(self, stored: Stored, publishes: bool = True) -> int:
        self.job.store.hold(self.found, [stored.shard.ref])
        self._check_files(stored.calls)
        self.found.inputs.shared[len(self.found.shards)] = self.usage.shared
        number = self.found.add(stored.shard, stored.calls, stored.counts)
        self.computed[stored.calls] = True
        if publishes:
            self._publish(number, stored.calls)
        return number

    def _publish(self, number: int, calls: Positions) -> None:
        if self.publishes_each_call and len(calls):
            index.publish(self.job.store, self.calls.scopes.single, self.calls, self.found, number, calls)
            self._published.append(self.found.segments[number][0])

    def _check_files(self, calls: Positions) -> None:
        if self.calls.files is None:
            return
        rows = self.job.rows_of(calls)
        changed = (file_digests(self.job, rows) != self.calls.files[rows]).any(axis=1)
        if changed.any():
            row = self.job.row_numbers(rows[changed])[0]
            raise TransformError(
                f"{self.job.name}: a file that row {row} names in file_columns changed during the run, so"
                " the result is not kept. Run again once the files are still."
            )
