"""On Windows, a sign that a process lives: a named event, which the system removes when its maker ends.

An open file would show the same, but nobody could then delete the folder around it.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

assert sys.platform == "win32"

_SYNCHRONIZE, _ACCESS_DENIED = 0x100000, 5
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateEventW.restype = _kernel.OpenEventW.restype = ctypes.c_void_p
_kernel.CloseHandle.argtypes = [ctypes.c_void_p]


def _event(name: str) -> str:
    return f"Global\\oncemap-{name}"  # seen from every user's session, and by services


def show(name: str) -> Callable[[], object]:
    """Put up a sign, and give the way to take it down."""
    handle = _kernel.CreateEventW(None, False, False, _event(name))
    if not handle:
        raise ctypes.WinError(ctypes.get_last_error())
    return partial(_kernel.CloseHandle, handle)


def is_shown(name: str) -> bool:
    handle = _kernel.OpenEventW(_SYNCHRONIZE, False, _event(name))
    if not handle:
        return ctypes.get_last_error() == _ACCESS_DENIED  # it is another user's
    _kernel.CloseHandle(handle)
    return True
