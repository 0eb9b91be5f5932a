"""Lanes in this process."""

import contextvars
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

from oncemap.engine.call.caller import Caller, Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.options import Workers
from oncemap.engine.outside.watcher import files_read_by
from oncemap.engine.workers.lane import Fate, Lane, submit_to
from oncemap.engine.workers.worker import plain_function, start_failure
from oncemap.engine.wrapper import is_async
from oncemap.fingerprint.settings import known
from oncemap.inputs.watch.watch import Watch
from oncemap.table import Positions


class InlineLane(Lane):
    """The calling thread itself."""

    def __init__(self, job: Job, watch: Watch, interrupts: Interrupts) -> None:
        self._caller = Caller(job, plain_function(job), 0, interrupts, watch)

    def submit(self, calls: Positions, seconds: float) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(self._caller.run(calls, seconds))
        return future

    def halt(self) -> None:
        self._caller.halt()


class _DaemonExecutor(Executor):
    """One thread that, unlike a ThreadPoolExecutor's, does not hold up the exit if a call never returns."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="oncemap-worker", daemon=True).start()

    def _serve(self) -> None:
        for future, task in iter(self._tasks.get, None):
            future.set_result(task())

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._tasks.put((future, lambda: function(*args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._tasks.put(None)


class _TimedFunction:
    """A function that shows when its current call began."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.since = function, math.inf

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.since = time.monotonic()
        try:
            return self.function(*args, **kwargs)
        finally:
            self.since = math.inf


class ThreadLane(Lane):
    """A thread of our own, or a place in the user's thread pool. An overdue thread cannot be killed, only left."""

    def __init__(self, job: Job, watch: Watch, workers: Workers, rank: int, pool: Executor | None = None) -> None:
        self._job, self._workers, self._rank, self._pool = job, workers, rank, pool
        self._watch, self._options = watch, known.of_this_thread(job.checker.options)
        self._start()

    def _start(self) -> None:
        self._executor = self._pool or _DaemonExecutor()
        self._timed = _TimedFunction(plain_function(self._job))
        function = self._timed if self._workers.timeout else self._timed.function
        self._caller = Caller(self._job, function, self._rank, Interrupts(), self._watch)

    def submit(self, calls: Positions, seconds: float) -> Future[Outcome]:
        task = partial(self._caller.run, calls, seconds) if len(calls) else self._prepare
        return submit_to(self._executor, self._job.name, contextvars.copy_context().run, self._as_caller_would, task)

    def _as_caller_would(self, task: Callable[[], Outcome]) -> Outcome:
        with known.applied(self._options):
            return task()

    def _prepare(self) -> Outcome:
        try:
            for seen in files_read_by(self._workers.init) if self._workers.init else ():
                self._watch.add(seen)
        except BaseException as error:
            return Outcome(stop=start_failure(self._job.name, error))
        return Outcome()

    def overdue(self) -> bool:
        return self._workers.timeout is not None and time.monotonic() - self._timed.since > self._workers.timeout

    def replace(self, error: Exception | None) -> Fate:
        self.close()
        self._start()
        return super().replace(error) if error else Fate.timed_out(self._workers.timeout or 0)

    def halt(self) -> None:
        self._caller.halt()

    def salvage(self) -> Outcome:
        return self._caller.salvage()

    def close(self) -> None:
        self.halt()
        if is_async(self._job.function):
            self._timed.function.cancel()  # type: ignore[attr-defined]
        if self._executor is not self._pool:
            self._executor.shutdown()
