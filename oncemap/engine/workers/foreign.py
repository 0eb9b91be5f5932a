"""Lanes on the user's own Executor, such as a Dask cluster's. Any task may reach any worker, new or old."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, NamedTuple

from oncemap._errors import CacheError
from oncemap.engine.call.caller import Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.workers import shipping, worker
from oncemap.engine.workers.lane import DistantLane, Lane, submit_to
from oncemap.engine.workers.shipping import Package
from oncemap.table import Positions

_KEPT_JOBS = 2
_jobs: dict[str, worker.Worker] = {}  # in a worker: the latest jobs, by token
_loading = threading.Lock()


class _Task(NamedTuple):
    token: str  # names the job, and a file that a worker can see only if it reaches the same cache
    name: str
    rank: int
    calls: Positions
    rows: tuple[bytes, ...]
    seconds: float
    nonce: bytes  # Dask takes equal tasks for one


def _serve(task: _Task, package: Package | None) -> Outcome | None:
    """None asks for the package: it goes only to workers that lack the job."""
    try:
        with _loading:
            if task.token not in _jobs:
                if package is None:
                    return None
                _jobs[task.token] = _load(task.token, package)
                for token in list(_jobs)[:-_KEPT_JOBS]:
                    del _jobs[token]
            ready = _jobs[task.token]
    except Exception as error:
        return worker.failed_start(task.name, error)
    return ready.work(task.calls, task.rows, task.seconds, task.rank, Interrupts(), timeout=None)


def _load(token: str, package: Package) -> worker.Worker:
    arrival = shipping.unpack(package)
    check_token(arrival.job, token)
    if not package.is_in_sender:
        worker.reseed()
    return worker.Worker(arrival, dict(os.environ), is_shared=True)


def leave_token(job: Job, stack: ExitStack) -> str:
    """Name a file that a worker can see only if it reaches the same cache."""
    token = os.urandom(16).hex()
    job.store.leave_token(token)
    stack.callback(job.store.remove_token, token)
    return token


def check_token(job: Job, token: str) -> None:
    if not job.store.sees_token(token):
        raise CacheError(
            f"{job.name}: a worker cannot reach the cache at {job.store.files.url}, and workers read and write it"
            " themselves.\n  Use a folder that every machine mounts at the same path, or a URL such as s3://."
        )


def foreign_lanes(job: Job, executor: Any, most: int, stack: ExitStack) -> Iterator[Lane]:
    """One lane, and so one task in flight, for each of the executor's workers."""
    client = getattr(executor, "_client", None)
    client = client if getattr(client, "status", None) == "running" else None
    workers = sum(client.nthreads().values()) if client else getattr(executor, "_max_workers", None)
    count = min(most, workers or os.cpu_count() or 1)
    parcel = _Parcel(shipping.pack(job.for_processes(count)), client)
    token = leave_token(job, stack)
    for rank in range(count):
        yield ForeignLane(executor, parcel, token, job.name, rank)


class _Parcel:
    """The packed job. A Dask cluster is given it once, and its workers then fetch it from each other."""

    def __init__(self, package: Package, client: Any) -> None:
        self.package, self.client = package, client
        self._scattered: Any = None

    def argument(self) -> Any:
        # A cluster that adapts may have no worker yet. Only a task makes it start one.
        if self.client and self.client.nthreads() and (self._scattered is None or self._scattered.status != "finished"):
            self._scattered = self.client.scatter([self.package], hash=False, broadcast=True)[0]
        return self._scattered or self.package


class ForeignLane(DistantLane):
    def __init__(self, executor: Any, parcel: _Parcel, token: str, name: str, rank: int) -> None:
        self._executor, self._parcel, self._token, self._name, self._rank = executor, parcel, token, name, rank
        self._needs_package = True
        self._sent: Future[Outcome | None] = Future()

    def submit(self, calls: Positions, seconds: float) -> Future[Outcome]:
        task = _Task(self._token, self._name, self._rank, calls, self.rows_for(calls), seconds, os.urandom(8))
        package = self._parcel.argument() if self._needs_package else None
        self._sent = submit_to(self._executor, self._name, _serve, task, package)
        future: Future[Outcome] = Future()
        self._sent.add_done_callback(lambda sent: self._relay(sent, future))
        return future

    def _relay(self, sent: Future[Outcome | None], future: Future[Outcome]) -> None:
        try:
            outcome = sent.result()
        except BaseException as error:
            self._needs_package = True
            future.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))
        else:
            self._needs_package = outcome is None
            future.set_result(outcome or Outcome())

    def halt(self) -> None:
        """A running task cannot be told to stop, and soon ends by itself."""

    def close(self) -> None:
        self._sent.cancel()
