"""Opening a watch. The first puts the spies in place, and the last takes them away."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from oncemap.inputs import stamps
from oncemap.inputs.watch import events, listeners, replacing, spies, tracing, urls
from oncemap.inputs.watch.children import Spool
from oncemap.inputs.watch.listeners import Listener, Listeners, open_watches, threads_at_work
from oncemap.inputs.watch.watch import CallTrails, Watch

_lock = threading.RLock()


@contextmanager
def opened(watch: Watch) -> Iterator[None]:
    with _lock:
        if not open_watches:
            _add_hooks()
            spies.install()
            urls.install()
        open_watches.append(watch)
        threads_at_work.setdefault(watch, [])
        tracing.start(watch)
    try:
        yield
    finally:
        with _lock:
            with suppress(ValueError):  # a forked child starts with none
                open_watches.remove(watch)
            if watch not in open_watches:
                threads_at_work.pop(watch, None)
            if not open_watches:
                tracing.stop()
                replacing.undo()


class Running:
    """Takes a block for the work of an open watch's step, and so of the steps around it."""

    def __init__(
        self,
        watch: Watch,
        outer: Listeners,
        calls: CallTrails | None = None,
        keeper: stamps.Keeper | None = None,
    ) -> None:
        self._watch, self._outer, self._keeper = watch, outer, keeper
        self._calls, self._trail = calls, calls.current if calls else lambda: watch.trail

    def __enter__(self) -> None:
        listener = Listener(
            self._watch, self._trail, sys._getframe(1), self._watch.knowledge.keepers_of_all, self._calls
        )
        self._token = listeners.context.set((*self._outer, listener))
        self._stamps_token = self._keeper and stamps.keeper.set(self._keeper)
        self._threads = threads_at_work.get(self._watch, [])
        self._threads.append(threading.get_ident())
        tracing.enter()

    def __exit__(self, *error: object) -> None:
        tracing.leave()
        self._threads.remove(threading.get_ident())
        if self._stamps_token:
            stamps.keeper.reset(self._stamps_token)
        listeners.context.reset(self._token)


@functools.cache
def _add_hooks() -> None:
    """Neither can be removed, so they are added once, and no sooner than the first miss."""
    sys.addaudithook(events.hook)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def _before_fork() -> None:
    forking = listeners.enclosing()
    with listeners.reporting_to(()), suppress(OSError):
        for listener in forking:
            listener.watch.folders.spool = listener.watch.folders.spool or Spool()


def _in_child() -> None:
    """A process that a call has forked goes on reporting for it. Any other starts with no watch."""
    global _lock
    _lock = threading.RLock()
    open_watches[:] = [listener.watch for listener in listeners.enclosing() if listener.watch.folders.spool]
    threads_at_work.clear()
    if not open_watches:
        tracing.stop()
        replacing.undo()
