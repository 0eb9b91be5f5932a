"""Seeing what running steps do with files, and telling the right watches.

Python's audit events report opening, listing, renaming and removing. They do not report a test such as ``exists``,
or a path on its way to Arrow's or Polars' native code. For those, a few names are replaced while any watch is open.
The ``os`` module itself is never changed, since its functions count in keys.
"""

import functools
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from oncemap.inputs import listeners
from oncemap.inputs.input import Aspect
from oncemap.inputs.listeners import Watches, enclosing, of_a_read, open_watches, reporting_to, started_threads
from oncemap.inputs.names import is_url, public
from oncemap.inputs.origins import Origin, can_be_input, origin
from oncemap.inputs.watch import Watch

_PATH_MODULES = ("genericpath", os.path.__name__, "pathlib", "pathlib._local")
_USERS_OF_OS = (*_PATH_MODULES, "fsspec.implementations.local", "oncemap.inputs.local")
_TESTS = ("exists", "lexists", "isfile", "isdir", "is_file", "is_dir", "glob", "iglob", "rglob")
_MEASURES = ("stat", "lstat", "getsize", "getmtime", "getctime")
_WRITER = re.compile(r"(^|\.)(write|sink)_|Writer\.")

_replaced: list[tuple[Any, str, Any, Any]] = []
_lock = threading.RLock()


@contextmanager
def opened(watch: Watch) -> Iterator[None]:
    with _lock:
        if not open_watches:
            _install()
        open_watches.append(watch)
    try:
        yield
    finally:
        with _lock:
            with suppress(ValueError):  # a forked child starts with none
                open_watches.remove(watch)
            if not open_watches:
                _uninstall()


def _report(path: object, reading: bool, tell: Callable[[Watch, str, Origin], None]) -> None:
    watches = of_a_read() if reading else enclosing()
    if not watches or not isinstance(path, str | bytes | os.PathLike):
        return
    if not can_be_input(name := os.fsdecode(path)) or (user := origin()) is None:
        return
    with reporting_to(()):
        for watch in watches:
            try:
                tell(watch, name, user)
            except Exception as error:  # the step's own operation must go ahead
                watch.problem = f"its use of {public(name)} could not be followed ({type(error).__name__})"


def _read(path: object, aspect: Aspect) -> None:
    _report(path, True, lambda watch, name, origin: watch.saw(aspect, name))


def _written(path: object, how: Callable[[Watch, str], None] = Watch.replaced) -> None:
    _report(path, False, lambda watch, name, origin: how(watch, name))


def _on_open(path: object, mode: object, flags: int) -> None:
    if flags & os.O_EXCL:
        _written(path, Watch.created)
    elif flags & os.O_TRUNC:
        _written(path)
    elif flags & os.O_WRONLY:
        _written(path, Watch.appended)
    else:
        _read(path, "content")


def _is_by_name(*folders: int | None) -> bool:
    """Whether an event's paths stand alone, rather than in folders given by descriptor."""
    return all(folder is None or folder < 0 for folder in folders)


def _on_rename(source: object, target: object, *folders: int | None) -> None:
    if _is_by_name(*folders):
        _read(source, "tree")
        _written(target, Watch.cleared)


def _on_connect(database: object) -> None:
    if isinstance(database, str | bytes | os.PathLike):
        name = os.fsdecode(database)
        name = name.removeprefix("file:").removeprefix("//").partition("?")[0] if name.startswith("file:") else name
        if name not in ("", ":memory:"):
            _read(name, "content")


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.listdir": lambda path: _read("." if path is None else path, "listing"),
    "os.scandir": lambda path: _read("." if path is None else path, "listing"),
    "os.mkdir": lambda path, mode, folder: _written(path if _is_by_name(folder) else None, Watch.made_folder),
    "os.remove": lambda path, folder: _written(path if _is_by_name(folder) else None),
    "os.rename": _on_rename,
    "shutil.rmtree": lambda path, *_: _written(path, Watch.cleared),
    "sqlite3.connect": _on_connect,
}


def _audit(event: str, args: tuple[Any, ...]) -> None:
    """Any library may raise an event, in a form of its own, and its operation must go ahead."""
    if open_watches and event in _EVENTS:
        try:
            _EVENTS[event](*args)
        except Exception as error:
            for watch in of_a_read():
                watch.problem = f"its use of {event} could not be followed ({type(error).__name__})"


def _tested(watch: Watch, name: str, origin: Origin) -> None:
    called = origin.functions[-1].rpartition(".")[2] if origin.functions else "stat"
    watch.saw("stat" if called in _MEASURES else "kind", name, asked=called in _TESTS + _MEASURES)


def _stat(function: str, path: Any, **options: Any) -> Any:
    if options.get("dir_fd") is None:
        _report(path, True, _tested)
    return getattr(os, function)(path, **options)


def _getcwd() -> str:
    _report(".", True, lambda watch, name, origin: None if "tempfile" in origin.modules else watch.saw("cwd", name))
    return os.getcwd()


def _handed_over(watch: Watch, name: str, origin: Origin) -> None:
    if any(module.startswith(("pyarrow", "polars")) for module in origin.modules[:2]) and not is_url(name):
        name = os.path.expanduser(name)
        if not any(map(_WRITER.search, origin.functions)):
            watch.saw("content" if os.path.isfile(name) else "tree", name)
        else:
            watch.replaced(name)


def _fspath(path: Any) -> Any:
    """Arrow and Polars pass each path through ``expanduser`` before their native code opens it."""
    if sys._getframe(1).f_code.co_name == "expanduser":
        _report(path, True, _handed_over)
    return os.fspath(path)


def _start(original: Callable[..., None], thread: threading.Thread) -> None:
    started_threads[thread] = enclosing()
    original(thread)


def _submit(original: Callable[..., Any], pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A pool's threads may be older than the step, and serve other steps too."""
    if watches := enclosing():
        return original(pool, _on_behalf, watches, functools.partial(function, *args, **kwargs))
    return original(pool, function, *args, **kwargs)


def _on_behalf(watches: Watches, task: Callable[[], Any]) -> Any:
    with reporting_to(watches):
        return task()


_SPIES: list[tuple[Any, str, Callable[..., Any]]] = [
    (threading.Thread, "start", _start),
    (ThreadPoolExecutor, "submit", _submit),
]


@functools.cache
def _watched_os() -> ModuleType:
    """A stand-in for ``os``. The audit hook cannot be removed, so it is added here, once."""
    sys.addaudithook(_audit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget)
    module = ModuleType("os")
    stats = {name: functools.partial(_stat, name) for name in ("stat", "lstat")}
    vars(module).update(stats, getcwd=_getcwd, fspath=_fspath, __getattr__=functools.partial(getattr, os))
    return module


def _around(spy: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: spy(original, *args, **kwargs)


def _install() -> None:
    watched = _watched_os()
    users = [module for name in _USERS_OF_OS if getattr(module := sys.modules.get(name), "os", None) is os]
    _replaced.extend((module, "os", os, watched) for module in users)
    for owner, name, spy in _SPIES:
        _replaced.append((owner, name, original := getattr(owner, name), _around(spy, original)))
    for owner, name, _, replacement in _replaced:
        setattr(owner, name, replacement)


def _uninstall() -> None:
    while _replaced:
        owner, name, original, replacement = _replaced.pop()
        if getattr(owner, name) is replacement:
            setattr(owner, name, original)


def _forget() -> None:
    global _lock
    _lock = threading.RLock()
    open_watches.clear()
    listeners.threads_at_work.clear()
    _uninstall()
