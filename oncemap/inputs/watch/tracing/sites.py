"""What is made of a call: the paths that it hands over or tests, and the generators that it seeds.

A site is one place in the code that makes a call. Each is looked at for its first few calls, and for good once it is
seen to hand over a path.
"""

import functools
import itertools
import os
import random
import re
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType
from typing import Any

from oncemap.inputs.input import Aspect
from oncemap.inputs.names import is_readers_name
from oncemap.inputs.watch import handing, uses
from oncemap.inputs.watch.folders import can_be_input
from oncemap.inputs.watch.listeners import Listener, of_a_read, open_watches, thread
from oncemap.inputs.watch.origins import Origin, role_of
from oncemap.inputs.watch.tracing.callees import Callee, describe
from oncemap.inputs.watch.trail import Trail
from oncemap.inputs.watch.uses import report
from oncemap.inputs.windows import PORTABLE_TESTS

USER_LOOKS, LIBRARY_LOOKS = 16, 2
_SPEAKS_OF_FILES = re.compile("path|file|folder|dir|root|fname|source", re.I)
_TAKES_MANY_FILES = re.compile("read|load|open|scan|dataset|train|file|path|execute|sql|query", re.I)
_USE_FILES_UNSEEN = ("multiprocessing", "concurrent.futures.process", "sqlite3", "dbm")
_RESTORING = ("setstate", "set_state", "set_rng_state")
_TESTS: dict[object, Aspect] = {os.stat: "stat", os.lstat: "stat", os.access: "kind"}
_TESTS |= dict.fromkeys(PORTABLE_TESTS, "kind")  # code may have imported one by name, out of reach of the spies

unsettled: dict[FrameType, list[Listener]] = {}  # by a frame that is waiting for native code to return


class Site:
    def __init__(self, looks: int) -> None:
        self.looks_left = looks
        self.finds = 0  # how often it has handed over a path that would not have been seen otherwise
        self.last_named: list[tuple[Trail, str]] = []  # to a library, which may have gone on to open them itself

    @property
    def is_open(self) -> bool:
        return self.finds > 0 or self.looks_left > 0


def looks_for(frame: FrameType) -> int:
    """How many calls to look at, at each site in a frame's code."""
    role = role_of(frame.f_globals)
    return USER_LOOKS if role == "user" else LIBRARY_LOOKS * (role == "library" and _speaks_of_files(frame.f_code))


@functools.lru_cache(maxsize=2**16)
def _speaks_of_files(code: CodeType) -> bool:
    return bool(_SPEAKS_OF_FILES.search(" ".join((*code.co_varnames, *code.co_names))))


def called(frame: FrameType, site: Site, operands: list[Any], is_by_user: bool = False) -> None:
    """Look at a call that is about to be made. Once it has returned, ``returned`` should follow."""
    site.looks_left -= 1
    site.finds += any(trail.needed_naming(path) for trail, path in site.last_named)
    site.last_named = []
    if operands and (listeners := of_a_read()):
        thread.is_quiet = True
        try:
            is_by_user = is_by_user or role_of(frame.f_globals) == "user"
            site.finds += is_by_user and not site.finds and _may_hand_over_later(frame.f_code, operands)
            tell = _choose(operands[0], operands[1:], is_by_user)
        except Exception:  # an object that resists inspection is no reader of files
            return
        finally:
            thread.is_quiet = False
        if tell:
            report(listeners, frame, tell, frame, site)


def _may_hand_over_later(code: CodeType, operands: list[Any]) -> bool:
    """Whether this is a native reader that has had no path yet, or gives a file to a callee that it picks each time."""
    callee, arguments = describe(operands[0]), operands[1:]
    if callee.is_native and callee.role == "library" and is_readers_name(callee.name):
        return any(argument is None or type(argument) is str for argument in arguments)
    has_choice = callee.name not in code.co_names or any(each.knowledge.names_native_reader for each in open_watches)
    is_picked = has_choice and callee.role in ("library", "python") and not callee.module.endswith("path")
    return is_picked and any(map(os.path.isfile, handing.texts_in(arguments)))


def returned(frame: FrameType) -> None:
    for listener in unsettled.pop(frame, ()):
        report((listener,), None, uses.settled)


def call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Make a call that the user's code asked for, from code that is not traced."""
    frame = sys._getframe()
    called(frame, Site(1), [function, *args, *kwargs.values()], is_by_user=True)
    try:
        return function(*args, **kwargs)
    finally:
        returned(frame)


def _choose(function: Any, arguments: list[Any], is_by_user: bool) -> uses.Tell | None:
    """What there is to tell of a call, if anything."""
    callee = describe(function)
    if is_by_user and callee.role != "user" and "seed" in callee.name:
        return functools.partial(_seeded, _generators_seeded_by(function, callee, arguments))
    if is_by_user and callee.name in _RESTORING:
        return lambda listener, *_: listener.watch.seeded.clear()
    if callee.role == "python":
        return _choose_for_python(function, callee, arguments, is_by_user)
    is_unseen = callee.is_native and callee.role in ("library", "user")
    if not is_unseen and not (is_by_user and callee.role == "library"):
        return None
    texts = list(handing.texts_in(arguments, lists_too=bool(_TAKES_MANY_FILES.search(callee.name))))
    return functools.partial(_handed, callee, texts) if texts or is_by_user else None


def _choose_for_python(function: Any, callee: Callee, arguments: list[Any], is_by_user: bool) -> uses.Tell | None:
    if function is os.getcwd and is_by_user:
        return lambda listener, origin, *_: uses.working_folder(listener, origin)
    if _is_native_test(function):
        return functools.partial(_tested, _TESTS[function], list(handing.texts_in(arguments[:1])))
    if any(function is each for each in (filter, map, itertools.filterfalse)) and _is_native_test(arguments[0]):
        return functools.partial(_tested_each, arguments[0], arguments[1] if len(arguments) > 1 else None)
    is_for_others = callee.module.startswith(_USE_FILES_UNSEEN)
    if is_by_user and (is_for_others or (function is map and describe(arguments[0]).role == "library")):
        texts = handing.texts_in(arguments, lists_too=not callee.module.startswith("sqlite"))
        return functools.partial(_handed, callee._replace(is_native=False), list(texts))
    return None


def _is_native_test(function: Any) -> bool:
    return type(function) is BuiltinFunctionType and function in _TESTS


def _generators_seeded_by(function: Any, callee: Callee, arguments: list[Any]) -> set[str]:
    if callee.module in ("random", "_random") or callee.module.startswith("numpy"):
        owner = getattr(function, "__self__", arguments[0] if arguments else None)  # a method may come unbound
        numpy = sys.modules.get("numpy.random.mtrand")
        is_numpys = numpy and function is numpy.seed
        return {"numpy.random"} if is_numpys else {"random"} if owner is random._inst else set()
    if callee.module.startswith("torch"):
        return {"torch"} if callee.module == "torch.random" else set()
    return {"random", "numpy.random", "torch"} if type(function) is FunctionType and callee.name != "seed" else set()


def _seeded(generators: set[str], listener: Listener, origin: Origin, frame: FrameType, site: Site) -> None:
    """The script's seed still counts if a draw came first, or if this is a loader, after which the calls draw on."""
    watch = listener.watch
    if not origin.keepers:
        watch.seeded |= {name for name in generators - watch.seeded if not watch.knowledge.has_drawn(name)}


def _tested(aspect: Aspect, paths: list[str], listener: Listener, origin: Origin, frame: FrameType, site: Site) -> None:
    for path in filter(can_be_input, paths):
        uses.tested(listener, origin, path, aspect, is_asked_for=True)
        site.finds += 1


def _tested_each(test: Any, paths: Any, listener: Listener, origin: Origin, frame: FrameType, site: Site) -> None:
    """Native code calls the test, unseen. An iterator cannot be asked what it will give."""
    if type(paths) in (list, tuple, set, frozenset, dict):
        _tested(_TESTS[test], list(handing.texts_in(list(paths))), listener, origin, frame, site)
        site.finds += 1
    else:
        name = PORTABLE_TESTS.get(test, test).__name__
        listener.watch.cannot_follow(f"it applied {name} to paths that could not be seen; give it a list of them")


def _handed(callee: Callee, texts: list[str], listener: Listener, origin: Origin, frame: FrameType, site: Site) -> None:
    if origin.is_by_us:
        return
    listener.watch.used_module(callee.module, origin.keepers)
    if not texts:
        return
    if callee.is_native:
        site.finds += handing.to_native(listener, origin, texts)
        unsettled.setdefault(frame, []).append(listener)
    else:
        site.last_named += [(listener.trail(), path) for path in handing.to_library(listener, origin, texts)]
