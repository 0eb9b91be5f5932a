"""What the stack says of a use: whether it is a step's own, and what may keep its content for other calls."""

import dis
import functools
import os
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any, Literal

from oncemap.inputs.packages import ONCEMAP, PYTHON, code_package
from oncemap.inputs.watch.listeners import Listener
from oncemap.inputs.watch.loaders import Keepers

Role = Literal["user", "library", "python", "oncemap", "housekeeping", "network", "spy", "caller"]
_ROLES: dict[Role, str] = {
    "spy": r"oncemap\.inputs\.watch\.(events|replacing|spies|shortcut|tracing|urls|uses|winpaths)",
    "caller": r"oncemap\.engine\.(memoize|snapshot|call\.(caller|loop)|workers\.(local|worker))",
    # What these use is the business of Python, of a log, a progress bar or a test runner, or of the cache.
    "housekeeping": (
        r"_frozen_importlib\w*|importlib\.(_bootstrap\w*|metadata)|zipimport|inspect|traceback|_?(py_)?warnings|logging"
        r"|gettext|coverage|_pytest|debugpy|_?pydev\w*|ipykernel|IPython|filelock|loguru|rich|structlog|tqdm"
        r"|oncemap\.(cache\.(board|claims|home|store|upkeep)|_api\.cache|engine\.(arguments|workers)|fingerprint)"
        r"|oncemap\.inputs\.(stamps|watch)"
    ),
    # And what these use is a client's credentials and route.
    "network": r"socket|ssl|http|urllib\.request|urllib3|httpcore\d*|aiohttp|grpc|netrc|(aio)?botocore|google\.auth",
}
_CACHE_WORD = re.compile("cache|memoi", re.I)
_CONTAINER_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_STORE_GLOBAL = dis.opmap["STORE_GLOBAL"]
_roles: dict[tuple[object, object], Role] = {}


def role_of(names: dict[str, Any]) -> Role:
    """The part that code plays, by its globals."""
    place = names.get("__name__"), names.get("__file__")
    if place not in _roles:
        _roles[place] = _find_role(names)
    return _roles[place]


def _find_role(names: dict[str, Any]) -> Role:
    package = code_package("<any>", names)
    if package is None:
        return "user"
    for role, modules in _ROLES.items():
        if re.match(rf"({modules})\b", names["__name__"]):
            return role
    return "python" if package is PYTHON else "oncemap" if package is ONCEMAP else "library"


class Origin:
    """One use, as one step sees it."""

    __slots__ = ("frames", "is_by_library", "is_by_us", "is_chore", "keepers")

    def __init__(self, listener: Listener, frame: FrameType | None, past_chores: bool) -> None:
        self.frames: list[FrameType] = []  # of installed code, from the use out to the user's nearest code
        self.is_chore = self.is_by_library = self.is_by_us = False
        self.keepers: Keepers = listener.keepers  # those among the user's code
        base, is_past_user = listener.base, False
        while frame is not None and frame is not base:
            role = role_of(frame.f_globals)
            if role == "user":
                is_past_user = True
                code = frame.f_code
                caches = listener.watch.knowledge.caches_of(code)
                self.keepers += (code,) if caches is None else caches  # nothing is known of code that the key lacks
            elif role == "caller":
                is_past_user = True
            elif not is_past_user and role != "spy":
                self.frames.append(frame)
                self.is_chore |= role in ("housekeeping", "network")
                if self.is_chore and not past_chores:
                    return
                self.is_by_library |= role == "library"
                self.is_by_us |= role == "oncemap"
            frame = frame.f_back

    def functions(self) -> list[str]:
        return [frame.f_code.co_qualname for frame in self.frames]

    def library_keepers(self, is_named: bool = True) -> Keepers:
        """The modules on the way here, if any shows that it keeps things, or is reading a file of its own accord."""
        is_unasked = self.is_by_library and not is_named
        return self._modules() if not self.is_by_us and (is_unasked or any(map(_may_keep, self.frames))) else ()

    def assigns_a_global(self) -> bool:
        return any(_STORE_GLOBAL in frame.f_code.co_code[::2] for frame in self.frames)

    def _modules(self) -> Keepers:
        """Python's own are left out, since every step uses them, unless they are what keeps something."""
        frames = [frame for frame in self.frames if role_of(frame.f_globals) == "library" or _may_keep(frame)]
        modules = (sys.modules.get(frame.f_globals["__name__"]) for frame in frames)
        return tuple({id(module): module for module in modules if isinstance(module, ModuleType)}.values())

    def paths_given(self) -> Iterator[str]:
        """The texts and paths that the user's code gave to the installed code on the way here."""
        frame = self.frames[-1]
        code, values = frame.f_code, frame.f_locals
        count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 0xC).bit_count()
        for name in code.co_varnames[:count]:
            yield from _texts(values.get(name), depth=2)


def _texts(value: Any, depth: int) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif issubclass(type(value), os.PathLike):
        yield os.fsdecode(value)
    elif depth and type(value) in (list, tuple, dict) and len(value) <= 4096:
        for item in value.values() if type(value) is dict else value:
            yield from _texts(item, depth - 1)


_keeping: dict[CodeType, bool] = {}


def _may_keep(frame: FrameType) -> bool:
    code = frame.f_code
    if (found := _keeping.get(code)) is None:
        found = _keeping[code] = _is_wrapped_in_cache(code, frame.f_globals) or _stores_for_later(code)
    return found


def _is_wrapped_in_cache(code: CodeType, names: dict[str, Any]) -> bool:
    """An ``lru_cache`` is native code, and has no frame of its own."""
    first, *rest = code.co_qualname.split(".")
    found: Any = names.get(first)
    for name in rest:
        found = getattr(found, "__dict__", {}).get(name)
    found = found.__func__ if type(found) in (staticmethod, classmethod) else found
    return type(found) is functools._lru_cache_wrapper


def _stores_for_later(code: CodeType) -> bool:
    """Whether code speaks of a cache, assigns a global, or puts an item in a container that it did not make."""
    if any(map(_CACHE_WORD.search, (code.co_name, *code.co_names, *code.co_freevars))):
        return True
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        puts_item = step.opname == "STORE_SUBSCR" and steps[place - 2].opname in _CONTAINER_LOADS
        puts_default = step.argval == "setdefault" and steps[place - 1].opname in _CONTAINER_LOADS
        if step.opname == "STORE_GLOBAL" or ((puts_item or puts_default) and code.co_name != "__init__"):
            return True
    return False
