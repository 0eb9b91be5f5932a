"""The far end of a lane: a process that takes in a job, checks that it is the one that was keyed, and runs units."""

import faulthandler
import random
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from oncemap._errors import OncemapError, TransformError
from oncemap.engine.call.caller import Caller, Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Failed, store_outputs
from oncemap.engine.call.streamed import with_excerpt
from oncemap.engine.drift import advice_to_ignore
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.outside.checker import Checker
from oncemap.engine.outside.watcher import Watcher
from oncemap.engine.workers.shipping import Arrival
from oncemap.engine.wrapper import is_async, recipe
from oncemap.fingerprint import recipe_key
from oncemap.fingerprint.settings import known
from oncemap.inputs import stamps
from oncemap.inputs.watch import listeners
from oncemap.table import Positions


def plain_function(job: Job) -> Callable[..., Any]:
    if not is_async(job.function):
        return job.function
    from oncemap.engine.call.loop import Blocking

    return Blocking(job.function)


def start_failure(name: str, error: BaseException) -> BaseException:
    if isinstance(error, OncemapError | KeyboardInterrupt):
        return error
    failure = TransformError(
        f"{name}: a worker could not start: {type(error).__name__}: {error}\n"
        "  Its `init` must work, and it must be able to import what the function uses."
    )
    failure.__cause__ = error
    return failure


def failed_start(name: str, error: BaseException) -> Outcome:
    """What a worker sends back if it cannot take in its job."""
    return Outcome(stop=_PicklableError(start_failure(name, error)))


def _checked(arrival: Arrival) -> Job:
    """The job with a key of this process's own, which knows the files in it."""
    job = arrival.job
    keyed = recipe(job.function, job.options)
    with stamps.kept_by(stamps.Keeper(lambda: job.store.stamps)):
        key = recipe_key(
            keyed,
            warn=False,
            settings=arrival.settings,
            project=arrival.project,
            fills=arrival.fills,
            ranks=arrival.ranks,
        )
    changes = job.key.diff(key)
    if differences := [*map(str, changes), *(f"{path} could not be set as it is here" for path in arrival.lacking)]:
        advice = not arrival.lacking and advice_to_ignore(changes)
        raise TransformError(
            f"{job.name} is not the same in a worker as here:\n"
            + "".join(f"  {difference}\n" for difference in differences[:5])
            + "  A worker has its own environment, and a spawned one imports modules afresh: if a file was edited since"
            " it was imported, restart.\n"
            '  Threads share all that is here:  workers=oncemap.Workers(count, kind="thread")'
            + (f"\n  If `init` makes the difference, or it cannot change the result:  {advice}" if advice else "")
        )
    return job._replace(key=key, checker=Checker(key, keyed, job.store))


def reseed() -> None:
    """Workers that were forked, or that import a module which sets a seed, would all draw the same numbers."""
    random.seed()
    np.random.seed()
    if torch := sys.modules.get("torch"):
        torch.manual_seed(random.getrandbits(63))


class Worker:
    """``environment`` is the process's, as it was before ``init``. In a shared process, other code draws too."""

    def __init__(self, arrival: Arrival, environment: Mapping[str, str], is_shared: bool = False) -> None:
        self._is_shared, self._kept_alive = is_shared, arrival.referents
        self._options, self._read_by_init = arrival.options, arrival.read_by_init
        with known.applied(self._options):
            self._job = job = _checked(arrival)
            self._watcher = Watcher(job.checker, job.store.files.folder, environment)

    @property
    def checker(self) -> Checker:
        return self._job.checker

    def work(
        self,
        calls: Positions,
        rows: tuple[bytes, ...],
        seconds: float,
        rank: int,
        interrupts: Interrupts,
        timeout: float | None,
    ) -> Outcome:
        """Make a unit of calls and store their outputs. Any pickler takes the outcome."""
        job = with_excerpt(self._job, rows) if rows else self._job
        with known.applied(self._options), listeners.reporting_to(()), self._watcher.opened(by_call=True) as watch:
            function = _timed(plain_function(job), timeout) if timeout else plain_function(job)
            for seen in self._read_by_init:
                watch.add(seen)
            outcome = Caller(job, function, rank, interrupts, watch).run(calls, seconds)
        if isinstance(outcome.stop, SystemExit):  # it must not end the parent without a word
            first = min(outcome.taken, len(calls) - 1)
            outcome.failures.append(Failed(calls[first : first + job.calls_per_invocation], outcome.stop, fatal=True))
            outcome.stop = None
        for stream in filter(None, (sys.stdout, sys.stderr)):  # the worker may be killed before it could
            with suppress(OSError, ValueError):
                stream.flush()
        outputs, outcome.outputs = outcome.outputs, []
        try:
            started = time.monotonic()
            if len(calls):
                outcome.drift, outcome.news = job.drift(), self._watcher.news(watch)
                if self._is_shared and not self._watcher.may_use_random(watch):
                    outcome.news.drawn.discard("random")
            outcome.overhead = time.monotonic() - started
            outcome.stored = store_outputs(job.store, outputs)
        except Exception as error:
            outcome.stop = error
        outcome.failures = [failed._replace(error=_PicklableError(failed.error)) for failed in outcome.failures]
        outcome.stop = outcome.stop and _PicklableError(outcome.stop)
        return outcome


def _timed(function: Callable[..., Any], seconds: float) -> Callable[..., Any]:
    """End the process if a call takes too long. Neither way of doing so needs the GIL, which the call may hold."""

    def arm(delay: float) -> None:
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_REAL, delay)
        elif delay:
            faulthandler.dump_traceback_later(delay, exit=True)
        else:
            faulthandler.cancel_dump_traceback_later()

    def timed(*args: Any, **kwargs: Any) -> Any:
        arm(seconds)
        try:
            return function(*args, **kwargs)
        finally:
            arm(0)

    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return timed


class WorkerTraceback(Exception):
    """The traceback of the exception below, in the worker that raised it."""


class _PicklableError(Exception):
    """Pickles as the error that it holds, with any pickler, and keeps its traceback."""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        error, data = self.args[0], b""
        with suppress(Exception):  # its own pickle calls __init__ with its args, which many classes refuse
            data = cloudpickle.dumps((type(error), error.args, vars(error)))
            own_pickle = cloudpickle.dumps(error)
            cloudpickle.loads(own_pickle)  # if this raises, the parts above are sent instead
            data = own_pickle
        return _load_error, (data, type(error).__name__, str(error), "".join(traceback.format_exception(error)))


def _load_error(data: bytes, kind: str, message: str, trace: str) -> BaseException:
    import cloudpickle

    try:
        error: Any = cloudpickle.loads(data)
        if isinstance(error, tuple):
            cls, args, attributes = error
            error = cls.__new__(cls, *args)
            vars(error).update(attributes)
    except Exception:
        error = type(kind, (Exception,), {})(message)
    error.__cause__ = WorkerTraceback(f"\n{trace.rstrip()}")
    return error  # type: ignore[no-any-return]
