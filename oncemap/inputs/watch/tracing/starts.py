"""What is made of the start of a function: the libraries that a step runs, and the user's code that its key lacks."""

import functools
import importlib
import random
from collections import Counter
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from oncemap.inputs import clock
from oncemap.inputs.watch import uses
from oncemap.inputs.watch.listeners import Listener, enclosing, of_a_read, open_watches
from oncemap.inputs.watch.origins import Origin, role_of
from oncemap.inputs.watch.uses import report

_FUTILE_STARTS = 20  # code that starts this often on no step's behalf is passed over for a while
_SENDING = ("send", "sendall", "request", "_request", "urlopen", "handle_request", "handle_async_request")

_modules_of_library_code: dict[CodeType, set[str]] = {}
futile_starts: Counter[CodeType] = Counter()


def started(frame: FrameType) -> bool:
    """Tell the watches of code that has begun to run. It gives whether they need not hear of it again."""
    role, code = role_of(frame.f_globals), frame.f_code
    if role == "network" and code.co_name in _SENDING:
        return report(enclosing(), frame, uses.network, chores_too=True) or _is_futile(code)
    if code is importlib.import_module.__code__:  # the module may be loaded already, and hold nothing but data
        report(of_a_read(), frame, uses.imported, frame.f_locals["name"])
        return False
    if role not in ("user", "library"):
        return True
    modules = _modules_of_library_code.get(code) if role == "library" else None
    for listener in of_a_read():
        if modules and modules <= listener.watch.modules_seen:
            listener.watch.code_seen.add(code)
        elif code not in listener.watch.code_seen:
            report((listener,), frame.f_back, _ran, code, frame.f_globals)
    return all(code in watch.code_seen for watch in open_watches) or _is_futile(code)


def _is_futile(code: CodeType) -> bool:
    futile_starts[code] += 1
    return futile_starts[code] >= _FUTILE_STARTS


def has_given_up() -> bool:
    return max(futile_starts.values(), default=0) >= _FUTILE_STARTS


def _ran(listener: Listener, origin: Origin, code: CodeType, names: dict[str, Any]) -> None:
    watch, module, is_users = listener.watch, str(names.get("__name__")), role_of(names) == "user"
    if origin.is_by_us and not is_users:
        return
    watch.code_seen.add(code)
    modules = set(_modules_named(code, names))
    if not is_users:
        modules.add(module)
        _modules_of_library_code[code] = modules
    elif watch.knowledge.caches_of(code) is None:
        watch.used_code(module, code.co_qualname, code, origin.keepers)
    for name in sorted(modules):
        watch.used_module(name, origin.keepers)


def _modules_named(code: CodeType, names: dict[str, Any]) -> Iterator[str]:
    """Native code raises no event when it runs, so whatever the code that does run refers to counts too."""
    value: Any
    for value in map(names.get, code.co_names):
        kind = type(value)
        if issubclass(kind, ModuleType):
            yield str(object.__getattribute__(value, "__dict__").get("__name__"))
        elif kind in (BuiltinFunctionType, MethodType) and value.__self__ is random._inst:
            yield "random"
        elif issubclass(kind, type) or kind in (FunctionType, BuiltinFunctionType, functools._lru_cache_wrapper):
            yield str(value.__module__)
    if not clock.LOCAL_TIME_NAMES.isdisjoint(code.co_names):
        yield clock.LOCAL_TIME
