"""Freeing the locks that a forked worker has inherited taken.

Only the thread that forked is here, and it never returns to what it was doing, so nobody would release them. Should
another thread have been halfway through changing what the function uses, the worker's key shows it.
"""

import gc
import importlib
import io
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from oncemap.fingerprint import Reach

_Lock, _RLock = type(threading.Lock()), type(threading.RLock())


def free_locks(reach: Reach) -> None:
    _abandon_imports(reach)
    if threading.active_count() > 1:  # a library has started a thread since the fork, and any lock may be its
        return
    _renew_buffers()
    alive = getattr(threading.current_thread(), "_tstate_lock", None)  # before Python 3.13, held while a thread runs
    found: Any
    for found in gc.get_referrers(_Lock, _RLock, threading.BoundedSemaphore, ThreadPoolExecutor):  # their instances
        kind = type(found)
        if (kind is _Lock and found is not alive) or (kind is _RLock and not found._is_owned()):
            found._at_fork_reinit()
        elif kind is threading.BoundedSemaphore:
            found._value = found._initial_value
        elif kind is ThreadPoolExecutor:  # it would wait for threads that are not here
            found._threads, found._idle_semaphore, found._work_queue = set(), threading.Semaphore(0), SimpleQueue()


def _abandon_imports(reach: Reach) -> None:
    """What another thread was importing is imported anew when it is wanted, unless the function itself is from it."""
    locks = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    own_modules = {bindings.function.__globals__.get("__name__") for bindings in reach.functions}
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) not in (None, threading.get_ident()):
            del locks[name]
            if name not in own_modules:
                sys.modules.pop(name, None)


def _renew_buffers() -> None:
    """A buffered file has a lock of its own, which is held while it writes. Setting it up again makes a new one."""
    handlers = [reference() for reference in logging._handlerList]  # type: ignore[attr-defined]
    for stream in (sys.stdout, sys.stderr, *(getattr(handler, "stream", None) for handler in handlers)):
        if type(stream) is io.TextIOWrapper and type(buffer := stream.buffer) is io.BufferedWriter:
            with suppress(OSError, ValueError):  # it is closed
                io.BufferedWriter.__init__(buffer, buffer.raw)
