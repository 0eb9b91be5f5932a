"""Spawned workers that wait for this process's next map, which then need not import its libraries again.

This side knows how each was started. The worker itself knows what has become of it since: see ``tenancy``.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import NamedTuple

from oncemap.engine.workers.boot import Assignment
from oncemap.engine.workers.child import Child
from oncemap.engine.workers.shipping import Package

IDLE_SECONDS = 60.0


class Origin(NamedTuple):
    """All that a new process takes from this one."""

    rank: int
    has_timeout: bool
    environment: Mapping[str, str]
    init: str
    places: object


class _Spare(NamedTuple):
    child: Child
    origin: Origin
    modules: dict[str, object]  # this process's, when the worker became idle
    timer: threading.Timer


_lock = threading.Lock()
_spares: list[_Spare] = []
_inherited: list[_Spare] = []  # a forked process neither uses its parent's, nor lets their finalizers run
_is_exiting = False


def origin_of(assignment: Assignment, package: Package) -> Origin:
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    places = os.getcwd(), list(sys.path), list(sys.argv), _file_behind(1), _file_behind(2), cores
    return Origin(
        assignment.rank, bool(assignment.timeout), {**os.environ, **assignment.env}, package.init_digest, places
    )


def _file_behind(descriptor: int) -> object:
    with suppress(OSError):
        status = os.fstat(descriptor)
        return status.st_dev, status.st_ino
    return None


def _imports() -> dict[str, object]:
    """Importing a module again, or reloading it, gives it a new spec."""
    return {name: vars(it).get("__spec__") for name, it in list(sys.modules.items()) if type(it) is ModuleType}


def may_keep() -> bool:
    """A child of ``multiprocessing`` closes its queues before it would get to ending its workers."""
    return not _is_exiting and threading.main_thread().is_alive() and multiprocessing.parent_process() is None


def keep(child: Child, origin: Origin) -> None:
    _end_at_exit()
    child.disown()
    timer = threading.Timer(IDLE_SECONDS, lambda: _end(_remove(lambda spare: spare.timer is timer)))
    timer.name, timer.daemon = "oncemap-spare", True
    with _lock:
        _spares.append(_Spare(child, origin, _imports(), timer))
    timer.start()


def take(origin: Origin) -> Child | None:
    """An idle worker that was started just as a new one would be."""
    found, now = _remove(lambda spare: spare.origin == origin and spare.child.outlasts_this_thread), _imports()
    for spare in found:
        if spare.child.is_alive and all(now.get(name) is spec for name, spec in spare.modules.items()):
            _end([other for other in found if other is not spare])
            return spare.child
    _end(found)
    return None


def end_all_but(origins: list[Origin]) -> None:
    """Only the latest map's kind of worker is kept, so that idle ones do not pile up."""
    _end(_remove(lambda spare: spare.origin not in origins))


def _remove(is_wanted: Callable[[_Spare], bool]) -> list[_Spare]:
    with _lock:
        removed = [spare for spare in _spares if is_wanted(spare)]
        _spares[:] = [spare for spare in _spares if not any(spare is other for other in removed)]
    for spare in removed:
        spare.timer.cancel()
    return removed


def _end(spares: list[_Spare]) -> None:
    for spare in spares:
        spare.child.dismiss()
    for spare in spares:
        spare.child.close()


@cache
def _end_at_exit() -> None:
    """``atexit`` would be too late: Python first waits for threads, and loky's wait for their workers."""
    threading._register_atexit(_at_exit)  # type: ignore[attr-defined]


def _at_exit() -> None:
    global _is_exiting
    _is_exiting = True
    end_all_but([])


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_spares)
    _spares.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
