"""One worker process over several maps: what its ``init`` has left, and whether a job has left anything more.

    start: init --> take in a job --> calls --> vacate: is all as it was? --> idle --> resume: are the files the same?
                         ^                          | no: the process ends                 | no: it is replaced
                         +-----------------------------------------------------------------+

Nothing is ever undone. A process that differs from a new one in any way that can be seen, or that holds what cannot be
looked into, is not used again. Like ``boot``, this imports nothing heavy.
"""

import gc
import importlib
import os
import sys
import threading
from contextlib import suppress
from types import ModuleType
from typing import TYPE_CHECKING

import cloudpickle

from oncemap.engine.outside.checker import Checker
from oncemap.engine.workers import shipping
from oncemap.engine.workers.importable import forget_stand_ins
from oncemap.engine.workers.memory import Memory
from oncemap.engine.workers.shipping import Arrival, Package
from oncemap.fingerprint.lookup import own_attributes
from oncemap.fingerprint.settings import known
from oncemap.fingerprint.settings.effects import may_set_something
from oncemap.fingerprint.slots import remembered
from oncemap.inputs.input import FILE_ASPECTS, UNKNOWN, Input, look
from oncemap.inputs.local import stat_stamp
from oncemap.inputs.packages import is_installed
from oncemap.inputs.watch import listeners

if TYPE_CHECKING:
    from oncemap.engine.call.caller import Outcome

_HARMLESS_THREADS = ("fsspecIO",)  # which the cache itself starts, to reach a URL
_MOST_FILES = 10_000  # checking more would cost as much as a new worker
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")
_GPU_KEEPERS = ("tensorflow", "jax", "cupy", "onnxruntime", "mindspore", "paddle")


class Outdated(Exception):
    """This process is no longer what a new one would be."""


class Tenancy:
    """Making one runs ``init``."""

    def __init__(self, package: Package) -> None:
        self.environment = dict(os.environ)
        self._start = shipping.start(package)
        self._folder, self._circumstances = os.getcwd(), _circumstances()
        self._inits_classes = set(_classes_sent_by_value())
        self._files = {seen[:3]: seen for seen in self._start.read_by_init}  # which a library may be keeping
        self._stamps: dict[str, object] = {}  # of the modules' files
        self._assigned: set[object] = set()  # what jobs have set on modules, classes and libraries
        self._memory: Memory | None = None  # as it was before the calls, unless they are known to leave something

    def take_in(self, package: Package) -> Arrival:
        arrival = shipping.unpack(package, self._start)
        self._assigned |= arrival.assigned
        return arrival

    def begin(self, checker: Checker) -> None:
        """Call it once the job has been checked, and before its first call."""
        if self._start.used_network:  # a new worker might be given something else
            return
        with suppress(Exception), listeners.reporting_to(()):
            self._note_files(checker.reach.inputs)
            self._stamp_modules()
            self._memory = None if may_set_something(checker.whole_reach) else Memory([self._start.init])

    def note(self, outcome: "Outcome") -> None:
        shared = outcome.news.shared if outcome.news else []
        self._note_files(shared)
        for own in outcome.inputs.values() if self._memory else ():  # native code may keep these unseen
            self._note_files(own)
            if len(self._files) > _MOST_FILES:
                self._memory = None
                break
        ran_unknown_code = any(seen.aspect == "code" or seen.state == UNKNOWN for seen in shared)
        if outcome.stop or outcome.drift or ran_unknown_code or (outcome.news and outcome.news.uses_network):
            self._memory = None

    def _note_files(self, inputs: list[Input]) -> None:
        self._files |= {seen[:3]: seen for seen in inputs if seen.aspect in FILE_ASPECTS - {"left"}}

    def _stamp_modules(self) -> None:
        """A folder of libraries changes when one is installed in it."""
        modules = [module for module in list(sys.modules.values()) if issubclass(type(module), ModuleType)]
        files = [own_attributes(module).get("__file__") for module in modules]
        folders = [folder for folder in sys.path if is_installed(os.path.join(folder, ""))]
        for path in (*files, *folders):
            if type(path) is str and path not in self._stamps:
                self._stamps[path] = _stamp(path)

    def vacate(self) -> bool:
        """Free what the job held, which the caller must have let go of. Say whether another job may follow."""
        before, self._memory = self._memory, None
        if not (before and before.is_known) or _holds_gpu() or _circumstances() != self._circumstances:
            return False
        if not before.is_same_as(Memory([self._start.init])):
            return False
        del before
        self._stamp_modules()
        classes = _classes_sent_by_value()
        for name in set(classes) - self._inits_classes:  # or the next job would be given this one's, as it left them
            classes.pop(name, None)
        forget_stand_ins()
        _free_memory()
        if sys.platform == "win32":  # where a process's working folder cannot be deleted
            os.chdir(sys.prefix)
        return True

    def resume(self, package: Package) -> None:
        os.chdir(self._folder)
        importlib.invalidate_caches()
        is_edited = any(_stamp(path) != stamp for path, stamp in self._stamps.items())
        is_rewritten = any(seen.change(look(seen.aspect, seen.path, seen)) for seen in self._files.values())
        if is_edited or is_rewritten or not self._assigned <= package.assignments:
            raise Outdated


def _stamp(path: str) -> object:
    with suppress(OSError):
        return stat_stamp(os.stat(path))
    return None


def _classes_sent_by_value() -> dict[str, type]:
    return cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID  # type: ignore[no-any-return]


def _circumstances() -> object:
    """What any code may change for the whole process."""
    threads = {thread for thread in threading.enumerate() if thread.name not in _HARMLESS_THREADS}
    torch = sys.modules.get("torch")
    tracks_gradients = not torch or torch.is_grad_enabled()
    places = os.getcwd(), set(sys.path), sys.stdout, sys.stderr
    return dict(os.environ), places, threads, known.in_force(), tracks_gradients, sys.getrecursionlimit()


def _holds_gpu() -> bool:
    """Only its end frees all that a process has on a GPU, and the training that follows a map may need that."""
    torch = sys.modules.get("torch")
    if torch and (torch.cuda.is_initialized() or torch.xpu.is_initialized()):
        return True
    return any(name in sys.modules for name in _GPU_KEEPERS) and any(map(os.path.exists, _GPU_DRIVERS))


def _free_memory() -> None:
    import pyarrow as pa

    from oncemap.cache.store.objects import open_tables

    remembered.FILLS.clear()
    for path in list(open_tables.tables):
        open_tables.close(path)
    gc.collect()
    gc.freeze()  # what is left is the libraries', and later collections need not go through it
    pa.default_memory_pool().release_unused()
