"""Lanes that are processes of this machine."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

import loky

from oncemap.engine.call.caller import Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.options import Workers
from oncemap.engine.workers import boot, shipping, spares
from oncemap.engine.workers.child import Child
from oncemap.engine.workers.lane import DistantLane, Fate, Lane
from oncemap.engine.workers.shipping import Package
from oncemap.table import Positions

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "RAYON")
THREAD_COUNTS = (
    *(f"{pool}_NUM_THREADS" for pool in _POOLS),
    *("VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS", "TF_NUM_INTRAOP_THREADS"),
)
_VACATING_SECONDS = 10.0
_LAG_SHARE, _LEAST_LAG_SECONDS, _MOST_LAG_SECONDS = 0.25, 0.5, 5.0  # by which a worker's start may trail a map's end


def environment(workers: Workers, rank: int) -> dict[str, str]:
    """A worker's share of the cores, unless the user has said otherwise, and the user's own settings."""
    share = str(max(1, loky.cpu_count() // workers.count))
    env = {name: os.environ.get(name, share) for name in THREAD_COUNTS}
    if sys.flags.optimize:  # loky passes on no flags, and this one changes the bytecode
        env["PYTHONOPTIMIZE"] = str(sys.flags.optimize)
    if workers.kind == "fork":
        env["TOKENIZERS_PARALLELISM"] = "false"  # its threads do not survive a fork
    return env | workers._variables(rank)


def process_lanes(job: Job, workers: Workers, most: int) -> Iterator[Lane]:
    job = job.for_processes(min(most, workers.count))
    package = shipping.pack(job, workers.init) if workers.kind == "spawn" else None
    inherited = None if package else (job, workers.init)
    assignments = [
        boot.Assignment(job.name, rank, workers.timeout, environment(workers, rank), inherited)
        for rank in range(workers.count)
    ]
    spares.end_all_but([spares.origin_of(assignment, package) for assignment in assignments] if package else [])
    for assignment in assignments[:most]:
        yield ProcessLane(assignment, package)


class ProcessLane(DistantLane):
    """A spawned one takes over an idle worker if it can, and leaves its own for the next map."""

    def __init__(self, assignment: boot.Assignment, package: Package | None) -> None:
        self._assignment, self._package = assignment, package
        self._origin = spares.origin_of(assignment, package) if package else None
        self._use(spares.take(self._origin) if self._origin else None)

    def _use(self, spare: Child | None) -> None:
        self._child, self._started_at = spare or Child(self._assignment), time.monotonic()
        self._future: Future[Outcome] = Future()
        self._has_job = self._has_calls = self._is_halted = False

    def submit(self, calls: Positions, seconds: float) -> Future[Outcome]:
        # As an argument of its process, the package would stay in memory.
        delivery = (self._assignment, self._package) if self._package and not self._has_job else None
        self._has_job, self._has_calls = True, bool(len(calls))
        self._submitted_at = time.monotonic()
        self._future = self._child.submit(boot.serve, calls.tobytes(), seconds, self.rows_for(calls), delivery)
        return self._future

    def overdue(self) -> bool:
        """loky does not see a death while a child of the dead worker holds its pipes."""
        return self._child.exit_code is not None and not self._future.done()

    def replace(self, error: Exception | None) -> Fate:
        self._child.close()
        code = self._child.exit_code
        self._origin = spares.origin_of(self._assignment, self._package) if self._package else None
        self._use(None)
        if self._assignment.timeout and self._is_exit_by_timer(code, self._assignment.timeout):
            return Fate.timed_out(self._assignment.timeout)
        if code and code < 0:
            memory = " (perhaps for lack of memory)" if code == -9 else ""
            return Fate(f"was killed by {signal.Signals(-code).name}{memory}")
        return super().replace(error) if code is None else Fate(f"exited with code {code}")

    def _is_exit_by_timer(self, code: int | None, timeout: float) -> bool:
        if sys.platform == "win32":  # the timer there is faulthandler's, whose exit code is not its own
            return code == 1 and time.monotonic() - self._submitted_at >= timeout
        return code == -signal.SIGALRM

    def halt(self) -> None:
        self._is_halted = True
        if sys.platform != "win32" and self._has_calls and not self._future.done():
            self._child.signal(signal.SIGINT)

    def close(self) -> None:
        if self._origin and self._has_job and not self._is_halted and spares.may_keep() and self._vacate():
            spares.keep(self._child, self._origin)
        else:
            self._child.close()

    def _vacate(self) -> bool:
        """Whether the worker has let go of the job, and may take another. One that is still starting gets a moment."""
        lag = _LAG_SHARE * (time.monotonic() - self._started_at)
        with suppress(Exception):  # it is lost, or slow
            self._future.result(0 if self._has_calls else min(max(lag, _LEAST_LAG_SECONDS), _MOST_LAG_SECONDS))
            return self._child.submit(boot.vacate).result(_VACATING_SECONDS)
        return False
