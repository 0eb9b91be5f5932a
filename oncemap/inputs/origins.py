"""Whether a use of a file is a step's own, judged by the file's place and by the code on the stack."""

import os
import re
import sys
import sysconfig
from types import FrameType
from typing import NamedTuple

from oncemap._errors import PACKAGE

_LIBRARIES = (PACKAGE, "<frozen ", *{sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")})
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/usr/share/zoneinfo/")
# What these modules do with files is the business of Python, of a log, of a client's credentials or of the cache.
_HOUSEKEEPING = re.compile(
    r"(_frozen_importlib\w*|importlib\.(_bootstrap\w*|metadata)|zipimport|linecache|inspect|traceback|coverage|logging"
    r"|filelock|netrc|(aio)?botocore|google\.auth|oncemap\.cache\.(claims|home|store|upkeep)|oncemap\._api\.cache"
    r"|oncemap\.engine\.(arguments|workers)|oncemap\.fingerprint|oncemap\.inputs\.stamps)\b"
)
_CALLERS = ("oncemap.engine.memoize", "oncemap.engine.snapshot", "oncemap.engine.call.caller")
_OURS = (__name__, "oncemap.inputs.spies")


class Origin(NamedTuple):
    """The library code between a step and here, innermost first."""

    modules: list[str]
    functions: list[str]


def can_be_input(path: str) -> bool:
    """The files of the system and of libraries are none."""
    is_systems = path.startswith(_SYSTEM) and not path.startswith("/dev/shm/")
    return not is_systems and "\0" not in path and not _is_library(path + os.sep)


def origin() -> Origin | None:
    """Who is using a file just now, or None if that is no step's doing."""
    frame: FrameType | None = sys._getframe(1)
    modules, functions = list[str](), list[str]()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module not in _OURS:
            if module.startswith(_CALLERS) or not _is_library(frame.f_code.co_filename):
                break
            if _HOUSEKEEPING.match(module):
                return None
            functions.append(frame.f_code.co_qualname)
            modules.append(module)
        frame = frame.f_back
    return Origin(modules, functions)


def _is_library(path: str) -> bool:
    return path.startswith(_LIBRARIES) or "site-packages" + os.sep in path or "dist-packages" + os.sep in path
