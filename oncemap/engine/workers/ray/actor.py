"""The far end of a lane.

Ray runs an actor's methods one at a time on its main thread, so none can stop another. A unit is therefore halted by
a note in the cluster's key-value store, which a second thread looks for.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from ray.experimental import internal_kv

from oncemap.engine.interrupts import Interrupts
from oncemap.engine.workers.foreign import check_token
from oncemap.engine.workers.ray.surroundings import Surroundings
from oncemap.engine.workers.shipping import Package, unpack
from oncemap.engine.workers.worker import Worker, failed_start, reseed
from oncemap.inputs.watch import listeners

_LISTENING_SECONDS = 0.1


class ActorAssignment(NamedTuple):
    name: str
    rank: int
    timeout: float | None
    env: Mapping[str, str]
    thread_counts: Mapping[str, str]  # variables too, unless the node sets them
    token: str  # by which to tell whether the cache is in reach


class HaltNote(NamedTuple):
    """Each unit has its own."""

    key: bytes

    @classmethod
    def new(cls) -> "HaltNote":
        return cls(b"oncemap-halt-" + os.urandom(16).hex().encode())

    def post(self) -> None:
        internal_kv._internal_kv_put(self.key, b"1")

    def is_posted(self) -> bool:
        return bool(internal_kv._internal_kv_exists(self.key))

    def remove(self) -> None:
        internal_kv._internal_kv_del(self.key)


class OncemapWorker:
    """Ray shows this name beside what the function prints."""

    def __init__(self, assignment: ActorAssignment, surroundings: Surroundings) -> None:
        self._assignment = assignment
        self._worker: Worker | None = None
        for name, count in assignment.thread_counts.items():
            os.environ.setdefault(name, count)
        surroundings.enter(assignment.env)

    def serve(
        self, calls: bytes, seconds: float, rows: tuple[bytes, ...], note: HaltNote, package: Package | None
    ) -> bytes:
        """The package comes with the first unit. The outcome is pickled here, since Ray's arrays are read-only."""
        assignment, numbers = self._assignment, np.frombuffer(calls, np.int64)
        try:
            self._worker = self._worker or self._prepare(package)
        except BaseException as error:
            return pickle.dumps(failed_start(assignment.name, error))
        with _interrupted_by(note) as interrupts:
            outcome = self._worker.work(numbers, rows, seconds, assignment.rank, interrupts, assignment.timeout)
        return pickle.dumps(outcome)

    def _prepare(self, package: Package | None) -> Worker:
        assert package
        environment = dict(os.environ)
        arrival = unpack(package)
        check_token(arrival.job, self._assignment.token)
        reseed()
        return Worker(arrival, environment)


@contextmanager
def _interrupted_by(note: HaltNote) -> Iterator[Interrupts]:
    interrupts, is_over = Interrupts(), threading.Event()

    def listen() -> None:
        with listeners.reporting_to(()):
            while not is_over.wait(_LISTENING_SECONDS):
                if note.is_posted():
                    return _interrupt_main_thread()

    signal.signal(signal.SIGINT, interrupts.handle)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # Ray starts its processes with it blocked
    listener = threading.Thread(target=listen, name="oncemap-halt", daemon=True)
    listener.start()
    try:
        yield interrupts
    finally:
        is_over.set()
        listener.join()


def _interrupt_main_thread() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # this also wakes a call that sleeps
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
