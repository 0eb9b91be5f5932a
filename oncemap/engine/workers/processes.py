"""Worker processes, and lanes that are such. Each lane has an executor to itself, so it can be replaced alone."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from multiprocessing import resource_tracker
from typing import Any

import loky
from loky.backend import get_context

from oncemap.engine.call.caller import Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.options import Workers
from oncemap.engine.workers import boot, shipping
from oncemap.engine.workers.lane import DistantLane, Fate, Lane
from oncemap.engine.workers.shipping import Package
from oncemap.table import Positions

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "RAYON")
THREAD_COUNTS = (
    *(f"{pool}_NUM_THREADS" for pool in _POOLS),
    *("VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS", "TF_NUM_INTRAOP_THREADS"),
)
_EXIT_SECONDS = 0.5


def environment(workers: Workers, rank: int) -> dict[str, str]:
    """A worker's share of the cores, unless the user has said otherwise, and the user's own settings."""
    share = str(max(1, loky.cpu_count() // workers.count))
    env = {name: os.environ.get(name, share) for name in THREAD_COUNTS}
    if sys.flags.optimize:  # loky passes on no flags, and this one changes the bytecode
        env["PYTHONOPTIMIZE"] = str(sys.flags.optimize)
    if workers.kind == "fork":
        env["TOKENIZERS_PARALLELISM"] = "false"  # its threads do not survive a fork
    return env | workers._variables(rank)


def launch(count: int, kind: str, env: Mapping[str, str], prepare: Callable[[Any], None], argument: object) -> Any:
    """An executor whose processes end with this one. Its first task starts them, so submit that within ``starting``.

    Each runs ``prepare(argument)``, which must set a handler for Ctrl-C.
    """
    return loky.ProcessPoolExecutor(
        max_workers=count,
        context=get_context("loky") if kind == "spawn" else multiprocessing.get_context("fork"),
        initializer=boot.boot,
        initargs=(os.getpid(), prepare, argument),
        env=env if kind == "spawn" else None,
    )


@contextmanager
def starting() -> Iterator[None]:
    """Start a process without settling the user's start method, and deaf to Ctrl-C until it has its own handler."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=DeprecationWarning))  # fork with threads
        if multiprocessing.get_start_method(allow_none=True) is None:
            stack.callback(multiprocessing.set_start_method, None, force=True)
        if (this := multiprocessing.current_process()).daemon:  # it may have no children, lest they outlive it
            stack.callback(setattr, this, "daemon", True)
            this.daemon = False
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # starting it later would undo the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def process_lanes(job: Job, workers: Workers, most: int) -> Iterator[Lane]:
    job = job.for_processes(min(most, workers.count))
    package = shipping.pack(job, workers.init) if workers.kind == "spawn" else None
    inherited = None if package else (job, workers.init)
    for rank in range(min(most, workers.count)):
        assignment = boot.Assignment(job.name, rank, workers.timeout, environment(workers, rank), inherited)
        yield ProcessLane(assignment, package)


class ProcessLane(DistantLane):
    def __init__(self, assignment: boot.Assignment, package: Package | None) -> None:
        self._assignment, self._package = assignment, package
        self._start()

    def _start(self) -> None:
        kind = "spawn" if self._package else "fork"
        self._executor = launch(1, kind, self._assignment.env, boot.assign, self._assignment)
        self._process: Any = None
        self._future: Future[Outcome] = Future()
        self._has_calls = False

    def submit(self, calls: Positions, seconds: float) -> Future[Outcome]:
        self._has_calls = bool(len(calls))
        package = None if self._process else self._package  # as an argument of its process it would stay in memory
        try:
            with nullcontext() if self._process else starting():
                self._future = self._executor.submit(
                    boot.serve, calls.tobytes(), seconds, self.rows_for(calls), package
                )
        except loky.BrokenProcessPool as error:  # it died while idle
            self._future = Future()
            self._future.set_exception(error)
        self._process = self._process or next(iter(self._executor._processes.values()), None)
        return self._future

    def overdue(self) -> bool:
        """loky does not see a death while a child of the dead worker holds its pipes."""
        return bool(self._process) and self._process.exitcode is not None and not self._future.done()

    def replace(self, error: Exception | None) -> Fate:
        process = self._process
        self.close()
        self._start()
        code = process and process.exitcode
        if self._assignment.timeout and code == -getattr(signal, "SIGALRM", -1):
            return Fate.timed_out(self._assignment.timeout)
        if code and code < 0:
            memory = " (perhaps for lack of memory)" if code == -9 else ""
            return Fate(f"was killed by {signal.Signals(-code).name}{memory}")
        return super().replace(error) if code is None else Fate(f"exited with code {code}")

    def _signal(self, number: int) -> None:
        if self._process:
            with suppress(OSError):
                os.kill(self._process.pid, number)

    def _is_idle(self) -> bool:
        return self._future.done() and self._future.exception() is None

    def halt(self) -> None:
        if sys.platform != "win32" and self._has_calls and not self._future.done():
            self._signal(signal.SIGINT)

    def close(self) -> None:
        """An idle worker gets a moment to close its files, and any other is killed."""
        if sys.platform != "win32" and self._assignment.timeout and self._process and not self._is_idle():
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        timer = threading.Timer(_EXIT_SECONDS, self._signal, [getattr(signal, "SIGKILL", signal.SIGTERM)])
        timer.start()
        self._executor.shutdown(wait=True, kill_workers=not self._is_idle())
        timer.cancel()
