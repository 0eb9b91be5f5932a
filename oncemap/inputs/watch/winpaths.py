"""Spies for Windows, where ``os.path`` tests and resolves paths in native code that raises no audit event."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from oncemap.inputs.watch import replacing, uses
from oncemap.inputs.watch.listeners import Listener, of_a_read
from oncemap.inputs.watch.origins import Origin
from oncemap.inputs.watch.uses import report, report_path
from oncemap.inputs.watch.writes import lineage
from oncemap.inputs.windows import PORTABLE_TESTS

_MOST_LINKS = 64  # more than Windows follows


def install() -> None:
    """A key takes each native test for its portable twin, so none changes."""
    for name, portable in ((test.__name__, test) for test in PORTABLE_TESTS.values()):
        if getattr(os.path, name) in PORTABLE_TESTS:  # or else the user has patched it
            replacing.replace(os.path, name, portable)
    for owner in (getattr(sys.modules.get(module), "_StringGlobber", None) for module in ("glob", "pathlib")):
        if twin := PORTABLE_TESTS.get(getattr(owner, "lexists", None)):
            replacing.replace(owner, "lexists", staticmethod(twin))
    replacing.wrap(os.path, "_getfullpathname", _full_name)
    replacing.wrap(os.path, "_getfinalpathname", _final_name)


def _needs_working_folder(path: Any) -> bool:
    return not (os.path.isabs(path) and os.path.splitdrive(path)[0])


def _full_name(original: Callable[[Any], Any], path: Any) -> Any:
    """The native part of ``abspath``."""
    if (listeners := of_a_read()) and _needs_working_folder(path):
        report(listeners, sys._getframe(1), uses.working_folder)
    return original(path)


def _final_name(original: Callable[[Any], Any], path: Any) -> Any:
    """The native part of ``realpath``."""
    report_path(of_a_read(), path, _followed)
    return original(path)


def _followed(listener: Listener, origin: Origin, path: str) -> None:
    """Tell of each link on the way to a file, as ``realpath`` does by itself on other systems."""
    uses.tested(listener, origin, path, "kind", is_asked_for=False)
    waiting, met = list(lineage(os.path.abspath(path))), set[str]()
    while waiting and len(met) < _MOST_LINKS:
        part = waiting.pop()
        with suppress(OSError):
            target = os.readlink(part)
            if part not in met:
                met.add(part)
                uses.resolved(listener, origin, part)
                waiting += lineage(os.path.normpath(os.path.join(os.path.dirname(part), target)))


def asks_in_vain(frame: FrameType) -> bool:
    """On Windows, ``realpath`` asks for the working folder before it knows whether it needs it."""
    is_realpath = os.name == "nt" and frame.f_globals is vars(os.path) and frame.f_code.co_name == "realpath"
    return is_realpath and not _needs_working_folder(frame.f_locals["path"])
