"""What raises no audit event: tests such as ``exists``, environment variables, and work given to other threads.

For these a few names are replaced while any watch is open. The ``os`` module itself is never changed, since its
functions count in keys.
"""

import functools
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

from oncemap.inputs import variables
from oncemap.inputs.input import Aspect
from oncemap.inputs.names import has_wildcard, is_url
from oncemap.inputs.watch import replacing, tracing, uses, winpaths
from oncemap.inputs.watch.listeners import (
    Listener,
    Listeners,
    context,
    enclosing,
    of_a_read,
    reporting_to,
    started_threads,
)
from oncemap.inputs.watch.origins import Origin
from oncemap.inputs.watch.uses import report, report_path

_PATH_MODULES = ("genericpath", os.path.__name__, "pathlib", "pathlib._local", "pathlib._os", "glob")
_USERS_OF_OS = (*_PATH_MODULES, "fsspec.implementations.local", "oncemap.inputs.local")
_ASPECTS: dict[str, Aspect] = {
    **dict.fromkeys(("exists", "lexists", "isfile", "isdir", "is_file", "is_dir", "glob", "iglob", "rglob"), "kind"),
    **dict.fromkeys(("stat", "lstat", "getmtime", "getctime"), "stat"),
    "getsize": "size",
    "select_exists": "kind",  # the last part of a glob
}
_WRITER = re.compile(r"(^|\.)(write|sink)_|Writer\.")
_copy_of_os: tuple[dict[str, Any], ModuleType] | None = None  # with the names that `os` had


def _watched_os() -> ModuleType:
    """A copy of ``os`` with spies in it. It is made again only if ``os`` has changed."""
    global _copy_of_os
    if _copy_of_os is None or _copy_of_os[0] != vars(os):
        names, watched = dict(vars(os)), ModuleType("os")
        stats = {name: functools.partial(_stat, name) for name in ("stat", "lstat")}
        vars(watched).update(names, **stats, getcwd=_getcwd, readlink=_readlink, fspath=_fspath)
        _copy_of_os = names, watched
    return _copy_of_os[1]


def install() -> None:
    watched = _watched_os()
    for name in _USERS_OF_OS:
        if getattr(module := sys.modules.get(name), "os", None) is os:
            replacing.replace(module, "os", watched)
    globber = getattr(sys.modules.get("glob"), "_StringGlobber", None)
    if hasattr(globber, "lstat"):  # on Python 3.13, pathlib's globs test for a path by this reference of their own
        replacing.replace(globber, "lstat", staticmethod(watched.lstat))
    replacing.wrap(type(os.environ), "__getitem__", _get_variable)
    replacing.wrap(type(os.environ), "__iter__", _list_variables)
    replacing.wrap(threading.Thread, "start", _start)
    replacing.wrap(ThreadPoolExecutor, "submit", _submit)
    replacing.wrap(subprocess.Popen, "wait", _wait)
    if os.name == "nt":
        winpaths.install()


def _stat(function: str, path: Any, **options: Any) -> Any:
    if options.get("dir_fd") is None:
        report_path(of_a_read(), path, _tested)
    return getattr(os, function)(path, **options)


def _tested(listener: Listener, origin: Origin, path: str) -> None:
    called = origin.frames[-1].f_code.co_name if origin.frames else "stat"
    uses.tested(listener, origin, path, _ASPECTS.get(called, "kind"), is_asked_for=called in _ASPECTS)


def _readlink(path: Any, **options: Any) -> Any:
    if options.get("dir_fd") is None:
        report_path(of_a_read(), path, uses.resolved)
    return os.readlink(path, **options)


def _getcwd() -> str:
    if (listeners := of_a_read()) and not winpaths.asks_in_vain(caller := sys._getframe(1)):
        report(listeners, caller, uses.working_folder)
    return os.getcwd()


def _fspath(path: Any) -> Any:
    """Arrow and Polars pass each path through ``expanduser``. This sees it even while Python 3.11 is not traced."""
    if sys._getframe(1).f_code.co_name == "expanduser":
        report_path(of_a_read(), path, _expanded)
    return os.fspath(path)


def _expanded(listener: Listener, origin: Origin, path: str) -> None:
    modules = [frame.f_globals["__name__"] for frame in origin.frames[:2]]
    if any(module.startswith(("pyarrow", "polars")) for module in modules) and not is_url(path):
        path = os.path.expanduser(path)
        if any(map(_WRITER.search, origin.functions())):
            uses.written(listener, origin, path)
        elif os.path.isdir(path) or has_wildcard(path):
            uses.read(listener, origin, path, "tree")
        else:  # it may yet be a native writer's target
            listener.trail().saw("content", path, uses.keepers_of(listener, origin, path), certain=False)


def _get_variable(original: Callable[..., Any], environment: Any, name: Any) -> Any:
    if (listeners := of_a_read()) and isinstance(name, str | bytes):
        report(listeners, sys._getframe(1), uses.variable, os.fsdecode(name))
    return original(environment, name)


def _list_variables(original: Callable[..., Any], environment: Any) -> Any:
    if listeners := of_a_read():
        report(listeners, sys._getframe(1), uses.variable, variables.ALL)
    return original(environment)


def _start(original: Callable[..., None], thread: threading.Thread) -> None:
    listeners = uses.inherited_by_task()
    if listeners or context.get() is not None:
        started_threads[thread] = listeners
    if listeners and tracing.IS_BY_THREAD:
        vars(thread)["run"] = functools.partial(_run_traced, thread, thread.run)
    original(thread)


def _run_traced(thread: threading.Thread, run: Callable[[], None]) -> None:
    del vars(thread)["run"]
    with tracing.this_thread():
        run()


def _submit(original: Callable[..., Any], pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A pool's threads may be older than the step, and serve other steps too. They are no call's own."""
    listeners = uses.inherited_by_task()
    if not listeners or type(pool).__name__ == "InterpreterPoolExecutor":
        return original(pool, function, *args, **kwargs)
    with reporting_to(()):
        return original(pool, _on_behalf, listeners, function, args, kwargs)


def _on_behalf(listeners: Listeners, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    with reporting_to(listeners), tracing.this_thread():
        return tracing.call(function, args, kwargs)


def _wait(original: Callable[..., int], process: Any, *args: Any, **kwargs: Any) -> int:
    code = original(process, *args, **kwargs)
    report(enclosing(), None, uses.settled)
    return code
