"""Which watches hear of a use: those of the steps on whose behalf the code runs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # a hit imports none of these
    from oncemap.inputs.watch.loaders import Keepers
    from oncemap.inputs.watch.trail import Trail
    from oncemap.inputs.watch.watch import CallTrails, Watch


class Listener(NamedTuple):
    watch: Watch
    trail: Callable[[], Trail]  # that of the call under way
    base: FrameType | None = None  # the frames below this one are the step's
    keepers: Keepers = ()  # those above the start of this thread or task
    calls: CallTrails | None = None  # if this very thread makes a map's calls


Listeners = tuple[Listener, ...]

open_watches: list[Watch] = []
threads_at_work: dict[Watch, list[int]] = {}
started_threads: weakref.WeakKeyDictionary[object, Listeners] = weakref.WeakKeyDictionary()  # by the steps themselves
context: ContextVar[Listeners | None] = ContextVar("oncemap_listeners", default=None)


class _Thread(threading.local):
    """Set while the watch itself is at work. It may have interrupted a change of the context, so it leaves that be."""

    is_quiet = False


thread = _Thread()


def for_all_calls(watch: Watch, base: FrameType | None = None) -> Listener:
    return Listener(watch, lambda: watch.trail, base)


def enclosing() -> Listeners:
    found = () if thread.is_quiet else context.get()
    if found is None and open_watches:
        found = started_threads.get(threading.current_thread())
    if not found or (len(found) == 1 and found[0].watch in open_watches):
        return found or ()
    return tuple(listener for listener in found if listener.watch in open_watches)


def of_a_read() -> Listeners:
    """A thread that no step is known to own may be serving any of them. What it reads counts for them all."""
    if thread.is_quiet or context.get() is not None:
        return enclosing()
    started_by = started_threads.get(threading.current_thread())
    if (known := enclosing()) or started_by == ():  # the last is one of oncemap's own, or a pool's between tasks
        return known
    here = threading.get_ident()
    return tuple(
        for_all_calls(watch) for watch, threads in list(threads_at_work.items()) if threads and here not in threads
    )


class reporting_to:
    """A class, since a generator would take three times as long, and each step enters several."""

    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners

    def __enter__(self) -> None:
        self._token = None if thread.is_quiet else context.set(self._listeners)

    def __exit__(self, *error: object) -> None:
        if self._token:
            context.reset(self._token)
