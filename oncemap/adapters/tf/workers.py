"""The processes that make batches for ``to_tf``.

A worker is a fresh interpreter that has GPUs hidden in its environment from its first instruction and never imports
``__main__``. So whatever starts TensorFlow in it, such as unpickling a Keras layer, finds no device to claim or hide.
"""

import pickle
import signal
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import nullcontext

import loky

from oncemap._errors import TransformError
from oncemap.adapters.tf.batches import Batcher, Element
from oncemap.engine.options import Workers
from oncemap.engine.workers.child import launch, starting
from oncemap.engine.workers.pickling import send
from oncemap.engine.workers.processes import environment
from oncemap.table import Positions

_NO_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
_AHEAD = 3  # tasks in flight for each worker
_batcher: bytes | Batcher


class Collators:
    """They start at the first epoch, and last until ``close``."""

    def __init__(self, batcher: Batcher, count: int) -> None:
        remedy = "Use num_workers=0, or make it inside the function or at the top of an imported module."
        self._package = send(batcher, {"collate_fn": batcher.collate}, remedy)
        self._count, self._lock, self._closed = count, threading.Lock(), False
        self._pool: _Pool | None = None

    def map(self, tasks: Iterable[Positions]) -> Iterator[list[Element]]:
        """The elements of each task, in order."""
        with self._lock:
            pool = self._pool or _Pool(self._count, self._package)
            self._pool = None if self._closed else pool
        pending: deque[Future[list[Element]]] = deque()
        try:
            for task in tasks:
                pending.append(pool.submit(task))
                if len(pending) >= _AHEAD * self._count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except loky.BrokenProcessPool as error:
            self._pool = None
            raise TransformError(f"to_tf: a worker died, and the next epoch will start new ones. {error}") from None

    def close(self) -> None:
        """End the workers, once no epoch is using them."""
        self._closed, self._pool = True, None


class _Pool:
    """An executor that ends with this object."""

    def __init__(self, count: int, package: bytes) -> None:
        self._executor = launch(count, "spawn", environment(Workers(count, env=_NO_GPUS), 0), _prepare, package)
        self._has_started = False
        weakref.finalize(self, self._executor.shutdown, wait=False)

    def submit(self, task: Positions) -> Future[list[Element]]:
        with nullcontext() if self._has_started else starting():
            self._has_started = True
            future: Future[list[Element]] = self._executor.submit(_serve, task)
        return future


def _prepare(package: bytes) -> None:
    global _batcher
    _batcher = package
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C in a notebook ends the epoch, and the workers serve the next


def _serve(task: Positions) -> list[Element]:
    global _batcher
    if isinstance(_batcher, bytes):  # not in _prepare, whose errors reach nobody
        try:
            batcher: Batcher = pickle.loads(_batcher)
        except Exception as error:
            raise TransformError(f"to_tf: a worker cannot load collate_fn: {error!r}. Use num_workers=0.") from error
        _batcher = batcher
    return _batcher.elements(task)
