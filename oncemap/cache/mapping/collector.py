"""Turning finished calls into shards, and publishing those that the key is known to describe."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from oncemap._errors import TransformError
from oncemap.cache.mapping import index
from oncemap.cache.mapping.caller import Outcome
from oncemap.cache.mapping.calls import Calls
from oncemap.cache.mapping.conflicts import RunningTypes
from oncemap.cache.mapping.failures import Failed, as_error
from oncemap.cache.mapping.index import Found
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.outputs import Output, Stored, store_outputs
from oncemap.cache.mapping.paths import file_digests
from oncemap.cache.mapping.report import Report
from oncemap.cache.mapping.state import StateWatch
from oncemap.cache.rows import Positions
from oncemap.cache.store.store import SHARD_BYTES

_FLUSH_SECONDS = 3.0
_FLUSH_BYTES = SHARD_BYTES * 5 // 8  # up to three times this is in memory: being filled, being joined, and joined
KEY_SHARE = 10  # keying again may take a tenth of the time: a huge model is checked, and so flushed, less often


class Collector:
    def __init__(self, job: Job, calls: Calls, found: Found, report: Report, publishing: bool) -> None:
        self.job, self.calls, self.found, self._publishing = job, calls, found, publishing
        self.failures: list[Failed] = []
        self.state = StateWatch(job)
        self.invocations = 0
        self.computed = np.zeros(job.calls, bool)
        self._report = report
        self._pending: list[Output] = []
        self._size = 0
        self._writing: Future[None] | None = None
        self._writer = ThreadPoolExecutor(1, "oncemap-writer")  # its thread starts on use, and ends with this object
        self._flushed = time.monotonic()
        self._types = RunningTypes(job, found)

    def add(self, outcome: Outcome) -> BaseException | None:
        """Take in a unit's outcome, and give back what ends the run, if anything does."""
        self.invocations += outcome.invocations
        self.state.note(outcome.changes)
        self.state.unchecked |= bool(outcome.outputs or outcome.failures)
        failures = list(outcome.failures)
        parts: list[Output | Stored] = [*outcome.outputs, *outcome.stored]
        for part in parts:
            if conflict := self._types.admit(part):
                failures.append(conflict)
            elif isinstance(part, Stored):
                self._place(part)
            else:
                self._pending.append(part)
                self._size += part.table.get_total_buffer_size()
        self.failures += failures
        done = [part.calls for part in parts] + [failed.calls for failed in outcome.failures]
        self._report.advance(sum(map(self.job.count_rows, done)))
        fatal = [failed for failed in failures if failed.fatal or self.job.options.on_error == "raise"]
        if outcome.stop or not fatal:
            return outcome.stop
        return as_error(self.job, min(fatal, key=lambda one: one.calls[0]), kept=self.keeps_calls)

    def tick(self) -> None:
        if self._size >= _FLUSH_BYTES:
            self.flush(wait=False)
        elif time.monotonic() - self._flushed > max(_FLUSH_SECONDS, KEY_SHARE * self.state.seconds):
            self.flush()
        self._report.advance(0)

    @property
    def keeps_calls(self) -> bool:
        """Whether calls are published one by one, rather than as a whole or not at all."""
        return self._publishing and not self.state.changes

    def flush(self, wait: bool = True) -> None:
        """Store what is pending. Without ``wait`` that goes on beside the next calls, one shard at a time."""
        pending, self._pending, self._size = self._pending, [], 0
        if writing := self._writing:
            self._writing = None
            writing.result()
        if pending:
            self.state.changed()
            if wait:
                self._store(pending)
            else:
                self._writing = self._writer.submit(self._store, pending)
        self._flushed = time.monotonic()

    def _store(self, outputs: list[Output]) -> None:
        for stored in store_outputs(self.job.store, outputs):
            self._place(stored)

    def _place(self, stored: Stored) -> None:
        job, (calls, counts, shard) = self.job, stored
        job.store.hold(self.found, [shard.ref])
        self._check_files(calls)
        number = self.found.add(shard, calls, counts)
        self.computed[calls] = True
        if self.keeps_calls:
            index.publish(job.store, self.calls.scope, self.calls, self.found, number, calls)

    def _check_files(self, calls: Positions) -> None:
        if self.calls.files is not None:
            rows = self.job.rows_of(calls)
            if len(moved := rows[(file_digests(self.job, rows) != self.calls.files[rows]).any(axis=1)]):
                raise TransformError(
                    f"{self.job.name}: a file that row {moved[0]} names in file_columns changed during the run, so the"
                    " result is not kept. Run again once the files are still."
                )
