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
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from oncemap.inputs.input import Aspect, Input
from oncemap.inputs.names import is_url, public
from oncemap.inputs.origins import Origin, can_be_input, origin
from oncemap.inputs.watch import Watch

_Watches = tuple[Watch, ...]
_USERS_OF_OS = (
    "genericpath",
    os.path.__name__,
    "pathlib",
    "pathlib._local",
    "fsspec.implementations.local",
    "oncemap.inputs.local",
)
_TESTS = ("exists", "lexists", "isfile", "isdir", "is_file", "is_dir", "glob", "iglob", "rglob")
_MEASURES = ("stat", "lstat", "getsize", "getmtime", "getctime")
_WRITER = re.compile(r"(^|\.)(write|sink)_|Writer\.")

_context: ContextVar[_Watches | None] = ContextVar("oncemap_watches", default=None)
_open: list[Watch] = []
_running: dict[Watch, int] = {}  # with the thread of each
_started: weakref.WeakKeyDictionary[object, _Watches] = weakref.WeakKeyDictionary()  # threads that steps started
_replaced: list[tuple[Any, str, Any, Any]] = []
_lock = threading.RLock()


def enclosing() -> _Watches:
    """The watches of the steps that this code runs on behalf of."""
    found = _context.get()
    if found is None and _open:
        found = _started.get(threading.current_thread())
    return tuple(watch for watch in found or () if watch in _open)


@contextmanager
def reporting_to(watches: _Watches) -> Iterator[None]:
    token = _context.set(watches)
    try:
        yield
    finally:
        _context.reset(token)


@contextmanager
def opened(watch: Watch) -> Iterator[None]:
    with _lock:
        if not _open:
            _install()
        _open.append(watch)
    try:
        yield
    finally:
        with _lock:
            with suppress(ValueError):  # a forked child starts with none
                _open.remove(watch)
            if not _open:
                _uninstall()


@contextmanager
def running(watch: Watch, outer: _Watches) -> Iterator[None]:
    """Take the block for the work of an open watch's step."""
    token = _context.set((*outer, watch))
    _running[watch] = threading.get_ident()
    try:
        yield
    finally:
        _running.pop(watch, None)
        _context.reset(token)


def _listeners(reading: bool) -> _Watches:
    """A thread that no step is known to own may be serving any of them. What it reads counts for them all."""
    if _context.get() is not None or not reading:
        return enclosing()
    here = threading.get_ident()
    return tuple({*enclosing(), *(watch for watch, thread in list(_running.items()) if thread != here)})


def _report(path: object, reading: bool, tell: Callable[[Watch, str, Origin], None]) -> None:
    if not isinstance(path, str | bytes | os.PathLike) or not (watches := _listeners(reading)):
        return
    if not can_be_input(name := os.fsdecode(path)) or (user := origin()) is None:
        return
    with reporting_to(()):
        for watch in watches:
            try:
                tell(watch, name, user)
            except Exception as error:  # the step's own operation must go ahead
                watch.problem = f"its use of {public(name)} could not be followed ({type(error).__name__})"


def pass_on(inputs: Iterable[Input]) -> None:
    """Count what was learnt for the enclosing steps' sake as theirs: the inputs of an inner step, or of a key."""
    if watches := _listeners(reading=True):
        known = [seen for seen in inputs if can_be_input(seen.path)]
        with reporting_to(()):
            for watch in watches:
                watch.add_known(known)


def read_url(url: str, has_options: bool) -> None:
    _report(url, True, lambda watch, name, origin: watch.saw_url(name, has_options))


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


def _on_rename(source: object, target: object, *folders: int) -> None:
    if max(folders) < 0:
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
    "os.mkdir": lambda path, mode, folder: _written(path if folder < 0 else None, Watch.made_folder),
    "os.remove": lambda path, folder: _written(path if folder < 0 else None),
    "os.rename": _on_rename,
    "shutil.rmtree": lambda path, *_: _written(path, Watch.cleared),
    "sqlite3.connect": _on_connect,
}


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if _open and event in _EVENTS:
        _EVENTS[event](*args)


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
    _started[thread] = enclosing()
    original(thread)


def _submit(original: Callable[..., Any], pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A pool's threads may be older than the step, and serve other steps too."""
    if watches := enclosing():
        return original(pool, _on_behalf, watches, functools.partial(function, *args, **kwargs))
    return original(pool, function, *args, **kwargs)


def _on_behalf(watches: _Watches, task: Callable[[], Any]) -> Any:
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
    _open.clear()
    _running.clear()
    _uninstall()
