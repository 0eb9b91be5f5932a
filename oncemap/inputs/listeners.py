"""Which watches hear of a use of a file: those of the steps on whose behalf the code runs."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from oncemap.inputs.input import Input
from oncemap.inputs.watch import Watch

Watches = tuple[Watch, ...]

open_watches: list[Watch] = []
threads_at_work: dict[Watch, int] = {}
started_threads: weakref.WeakKeyDictionary[object, Watches] = weakref.WeakKeyDictionary()  # by the steps themselves
_context: ContextVar[Watches | None] = ContextVar("oncemap_watches", default=None)


def enclosing() -> Watches:
    found = _context.get()
    if found is None and open_watches:
        found = started_threads.get(threading.current_thread())
    return tuple(watch for watch in found or () if watch in open_watches)


def of_a_read() -> Watches:
    """A thread that no step is known to own may be serving any of them. What it reads counts for them all."""
    if _context.get() is not None:
        return enclosing()
    here = threading.get_ident()
    return tuple({*enclosing(), *(watch for watch, thread in list(threads_at_work.items()) if thread != here)})


@contextmanager
def reporting_to(watches: Watches) -> Iterator[None]:
    token = _context.set(watches)
    try:
        yield
    finally:
        _context.reset(token)


@contextmanager
def running(watch: Watch, outer: Watches) -> Iterator[None]:
    """Take the block for the work of an open watch's step."""
    threads_at_work[watch] = threading.get_ident()
    try:
        with reporting_to((*outer, watch)):
            yield
    finally:
        threads_at_work.pop(watch, None)


def pass_on(inputs: Iterable[Input]) -> None:
    """Count what was learnt for the enclosing steps' sake as theirs: the inputs of an inner step, or of a key."""
    if watches := of_a_read():
        from oncemap.inputs.origins import can_be_input

        known = [seen for seen in inputs if can_be_input(seen.path)]
        with reporting_to(()):
            for watch in watches:
                watch.add_known(known)
