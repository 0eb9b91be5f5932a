"""The first code in a worker process. It imports nothing heavy, so that ``init`` comes before every library."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from oncemap.engine.interrupts import Interrupts
from oncemap.engine.outside.watcher import files_read_by
from oncemap.engine.workers.forked import free_locks
from oncemap.engine.workers.shipping import Arrival, Package
from oncemap.engine.workers.tenancy import Outdated, Tenancy

if TYPE_CHECKING:
    from oncemap.engine.call.caller import Outcome
    from oncemap.engine.call.job import Job
    from oncemap.engine.workers.worker import Worker

_PR_SET_PDEATHSIG = 1
_STDERR = 2
_assignment: "Assignment"
_worker: "Worker | Outcome | None" = None  # or what says why it could not start
_tenancy: Tenancy | None = None  # if it was spawned
_interrupts = Interrupts()


class Assignment(NamedTuple):
    name: str
    rank: int
    timeout: float | None
    env: Mapping[str, str]
    inherited: "tuple[Job, Callable[[], object] | None] | None"  # a forked worker has the job and its init themselves


def _is_alive(parent: int) -> bool:
    if sys.platform == "win32":
        process = multiprocessing.parent_process()
        return process is None or process.is_alive()
    return os.getppid() == parent


def _exit_after(parent: int) -> None:
    """End this process when its parent does."""
    while _is_alive(parent):
        time.sleep(0.5)
    os._exit(1)


def boot(parent: int, prepare: Callable[[Any], None], argument: object) -> None:
    prepare(argument)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=_exit_after, args=[parent], name="oncemap-follow", daemon=True).start()
    if "PYTHONFAULTHANDLER" not in os.environ:  # loky would use sys.stderr, which in a fork may have no descriptor
        faulthandler.enable(_STDERR)
    # loky would take a loaded model for a memory leak, and restart the worker.
    sys.modules["loky.process_executor"]._USE_PSUTIL = False  # type: ignore[attr-defined]


def assign(assignment: Assignment) -> None:
    """Prepare a map's worker."""
    global _assignment, _worker, _tenancy
    _assignment, _worker, _tenancy = assignment, None, None
    if assignment.inherited:
        free_locks(assignment.inherited[0].key._reach)
    signal.signal(signal.SIGINT, _interrupts.handle)
    if sys.platform != "win32" and assignment.timeout:  # so that what a stuck call has started can be ended with it
        os.setpgid(0, 0)
    if sys.platform == "linux":  # end with the thread that started it, even while a call holds the GIL
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def serve(
    calls: bytes, seconds: float, rows: tuple[bytes, ...], delivery: tuple[Assignment, Package] | None
) -> "Outcome":
    """A spawned worker is given its job with the first unit."""
    if delivery or _worker is None:
        _take_in(*delivery or (_assignment, None))
    import numpy as np

    from oncemap.engine.call.caller import Outcome

    assert _worker
    if isinstance(_worker, Outcome):
        return _worker
    numbers = np.frombuffer(calls, np.int64)
    outcome = _worker.work(numbers, rows, seconds, _assignment.rank, _interrupts, _assignment.timeout)
    if _tenancy:
        _tenancy.note(outcome)
    return outcome


def vacate() -> bool:
    """Let go of the job, and say whether this process may take another."""
    global _worker
    _worker = None
    return _tenancy is not None and _tenancy.vacate()


def _take_in(assignment: Assignment, package: Package | None) -> None:
    """A worker that has had a job before raises if it cannot take this one, and so is replaced by a new one."""
    global _assignment, _worker
    _assignment, is_reused = assignment, _tenancy is not None
    if is_reused:
        _interrupts.pending = False  # a Ctrl-C while it was idle was not for this job
    try:
        with _interrupts.allowed():
            _worker = _spawned(package) if package else _forked()
    except BaseException as error:
        if is_reused:
            raise Outdated from None
        from oncemap.engine.workers.worker import failed_start

        _worker = failed_start(assignment.name, error)


def _spawned(package: Package) -> "Worker":
    global _tenancy
    if _tenancy:
        _tenancy.resume(package)
    else:
        os.environ.update(_assignment.env)
        _tenancy = Tenancy(package)
    worker = _ready(_tenancy.take_in(package), _tenancy.environment)
    _tenancy.begin(worker.checker)
    return worker


def _forked() -> "Worker":
    assert _assignment.inherited
    os.environ.update(_assignment.env)
    environment = dict(os.environ)
    job, init = _assignment.inherited
    _limit_threads(int(_assignment.env.get("OMP_NUM_THREADS", 0)))
    reach, read_by_init = job.key._reach, files_read_by(init) if init else []
    as_keyed = reach.settings, reach.project, reach.ranks
    return _ready(Arrival(job, read_by_init, *as_keyed, job.checker.options, fills=reach.fills), environment)


def _ready(arrival: Arrival, environment: Mapping[str, str]) -> "Worker":
    from oncemap.engine.workers.worker import Worker, reseed

    reseed()
    return Worker(arrival, environment)


def _limit_threads(count: int) -> None:
    """The libraries in a forked process have read the environment already."""
    if count:
        import threadpoolctl

        threadpoolctl.threadpool_limits(count)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # its OpenMP threads do not survive a fork, and waiting for them would hang
