"""The first code in a worker process. It imports nothing heavy, so that ``init`` comes before every library."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from oncemap.engine.call.interrupts import Interrupts
from oncemap.engine.workers.shipping import Package, unpack

if TYPE_CHECKING:
    from oncemap.engine.call.caller import Outcome
    from oncemap.engine.call.job import Job

_PR_SET_PDEATHSIG = 1
_assignment: "Assignment"
_job: "Job | None" = None
_interrupts = Interrupts()


class Assignment(NamedTuple):
    name: str
    rank: int
    timeout: float | None
    env: Mapping[str, str]
    work: "Package | tuple[Job, Callable[[], object] | None]"  # a forked worker has the job and its init themselves


def _follow(parent: int) -> None:
    """End this process when its parent does."""

    def alive() -> bool:
        if sys.platform == "win32":
            import multiprocessing

            return (process := multiprocessing.parent_process()) is None or process.is_alive()
        return os.getppid() == parent

    def watch() -> None:
        while alive():
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, name="oncemap-follow", daemon=True).start()


def boot(parent: int, prepare: Callable[[Any], None], argument: object) -> None:
    prepare(argument)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    _follow(parent)
    # loky would take a loaded model for a memory leak, and restart the worker.
    sys.modules["loky.process_executor"]._USE_PSUTIL = False  # type: ignore[attr-defined]


def assign(assignment: Assignment) -> None:
    """Prepare a map's worker."""
    global _assignment, _job
    _assignment, _job = assignment, None
    signal.signal(signal.SIGINT, _interrupts.handle)
    if sys.platform != "win32" and assignment.timeout:  # so that what a stuck call has started can be ended with it
        os.setpgid(0, 0)
    if sys.platform == "linux":  # end with the thread that started it, even while a call holds the GIL
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def serve(calls: bytes, seconds: float) -> "Outcome":
    global _job
    failure = None
    try:
        with _interrupts.allowed():
            _job = _job or _prepare(_assignment)
    except BaseException as error:
        failure = error
    import numpy as np

    from oncemap.engine.call.caller import Outcome
    from oncemap.engine.workers import worker

    if failure or not _job:
        return worker.portable(Outcome(stop=worker.start_failure(_assignment.name, failure or SystemExit())))
    unit = np.frombuffer(calls, np.int64)
    return worker.portable(worker.work(_job, unit, seconds, _assignment.rank, _interrupts, _assignment.timeout))


def _prepare(assignment: Assignment) -> "Job":
    os.environ.update(assignment.env)
    if isinstance(assignment.work, Package):
        job = unpack(assignment.work)
    else:
        job, init = assignment.work
        _limit_threads(int(assignment.env.get("OMP_NUM_THREADS", 0)))
        if init:
            init()
    from oncemap.engine.workers import worker

    job = worker.checked(job)
    worker.reseed()
    return job


def _limit_threads(count: int) -> None:
    """The libraries in a forked process have read the environment already."""
    if count:
        import threadpoolctl

        threadpoolctl.threadpool_limits(count)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # its OpenMP threads do not survive a fork, and waiting for them would hang
