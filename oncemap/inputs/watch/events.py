"""Python's audit events: files that are opened, listed, renamed and removed, subprocesses, imports and pickles."""

import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from oncemap.inputs.input import look
from oncemap.inputs.watch import commands, handing, tracing, urls, uses
from oncemap.inputs.watch.listeners import Listener, context, enclosing, of_a_read, open_watches, thread
from oncemap.inputs.watch.origins import Origin
from oncemap.inputs.watch.shortcut import route_of
from oncemap.inputs.watch.uses import report, report_path

_WRITING = os.O_EXCL | os.O_TRUNC | os.O_WRONLY


def hook(event: str, args: tuple[Any, ...]) -> None:
    """Any library may raise an event, in a form of its own, and its operation must go ahead."""
    if event in _EVENTS and open_watches and not thread.is_quiet:
        try:
            if event == "open" and _took_shortcut(args[0], args[2]):
                return
            _EVENTS[event](*args)
        except Exception as error:
            for listener in of_a_read():
                listener.watch.cannot_follow(f"its use of {event} could not be followed ({type(error).__name__})")
        tracing.resume()


def _took_shortcut(path: object, flags: int) -> bool:
    listeners = context.get()
    if not listeners or len(listeners) > 1 or flags & _WRITING or type(path) is not str:
        return False
    _, _, base, _, calls = listeners[0]
    if calls is None or not calls.shortcuts.known or route_of(sys._getframe(2), base) not in calls.shortcuts.known:
        return False
    thread.is_quiet = True
    try:
        return calls.read_by_shortcut(path)
    finally:
        thread.is_quiet = False


def _opened(listener: Listener, origin: Origin, path: str, frame: FrameType | None) -> None:
    uses.read(listener, origin, path)
    if listener.calls and (seen := listener.trail().plain_read(path)):
        listener.calls.shortcuts.learn(route_of(frame, listener.base), seen)


def _on_open(path: object, mode: object, flags: int) -> None:
    if not flags & _WRITING:
        report_path(of_a_read(), path, _opened, sys._getframe(1).f_back)
    elif flags & os.O_EXCL:
        report_path(enclosing(), path, _created)
    elif flags & os.O_TRUNC:
        report_path(enclosing(), path, uses.written)
    else:
        report_path(enclosing(), path, lambda listener, origin, name: listener.trail().appended(name))


def _created(listener: Listener, origin: Origin, path: str) -> None:
    if os.path.lexists(path):
        uses.read(listener, origin, path, "kind")
    else:
        uses.written(listener, origin, path)


def _on_list(path: object) -> None:
    report_path(of_a_read(), "." if path is None else path, uses.read, "listing")


def _is_by_name(*folders: int | None) -> bool:
    """Whether an event's paths stand alone, rather than in folders given by descriptor."""
    return all(folder is None or folder < 0 for folder in folders)


def _on_mkdir(path: object, mode: int, folder: int | None) -> None:
    if _is_by_name(folder):
        report_path(enclosing(), path, lambda listener, origin, name: listener.trail().made_folder(name))


def _on_temporary(path: object) -> None:
    report_path(enclosing(), path, lambda listener, origin, name: listener.trail().made_unique(name))


def _on_remove(path: object, folder: int | None) -> None:
    if _is_by_name(folder):
        report_path(enclosing(), path, uses.written)


def _on_rename(source: object, target: object, *folders: int | None) -> None:
    if _is_by_name(*folders):
        report_path(of_a_read(), source, uses.read, "tree")
        report_path(enclosing(), target, uses.written, True)


def _on_link(source: object, target: object, *folders: int | None) -> None:
    if _is_by_name(*folders):
        report_path(enclosing(), target, uses.written)


def _on_copy(source: object, target: object, flags: int) -> None:
    """On Windows, ``shutil.copy2`` opens neither file."""
    report_path(of_a_read(), source, uses.read)
    report_path(enclosing(), target, uses.written)


def _on_chdir(path: object) -> None:
    for watch in open_watches:
        watch.folders.may_have_moved = True


def _on_connect(database: object) -> None:
    if isinstance(database, str | bytes | os.PathLike):
        name = os.fsdecode(database)
        name = name.removeprefix("file:").removeprefix("//").partition("?")[0] if name.startswith("file:") else name
        if name not in ("", ":memory:"):
            report_path(of_a_read(), name, _connected)


def _connected(listener: Listener, origin: Origin, path: str) -> None:
    """A database's log may change while the stamp of its file does not, so it is digested at once."""
    uses.read(listener, origin, path, known=look("content", path))


def _on_subprocess(program: Any, arguments: Any, folder: Any, environment: object) -> None:
    report(of_a_read(), sys._getframe(), handing.to_subprocess, arguments, folder)


def _on_find_class(module: str, name: str) -> None:
    report(of_a_read(), sys._getframe(), _unpickled, module, name)


def _unpickled(listener: Listener, origin: Origin, module: str, name: str) -> None:
    keepers = origin.keepers + origin.library_keepers()
    listener.watch.used_code(module, name, None, keepers)
    listener.watch.used_module(module, keepers)


def _on_exec(code: object) -> None:
    """A module is being imported."""
    if isinstance(code, CodeType) and code.co_name == "<module>":
        urls.install()


def _on_network(*args: object) -> None:
    if listeners := [listener for listener in enclosing() if not listener.watch.uses_network]:
        report(tuple(listeners), sys._getframe(), uses.network, chores_too=True)


_EVENTS: dict[str, Callable[..., object]] = {
    "open": _on_open,
    "os.listdir": _on_list,
    "os.scandir": _on_list,
    "os.mkdir": _on_mkdir,
    "tempfile.mkdtemp": _on_temporary,
    "tempfile.mkstemp": _on_temporary,
    "os.remove": _on_remove,
    "os.rename": _on_rename,
    "os.link": _on_link,
    "os.symlink": _on_link,
    "_winapi.CopyFile2": _on_copy,
    "os.chdir": _on_chdir,
    "shutil.rmtree": lambda path, *_: report_path(enclosing(), path, uses.written, True),
    "sqlite3.connect": _on_connect,
    "subprocess.Popen": _on_subprocess,
    "os.system": lambda command: _on_subprocess(None, commands.in_shell(command), None, None),
    "pickle.find_class": _on_find_class,
    "import": lambda module, *_: report(of_a_read(), sys._getframe(), uses.imported, module),
    "exec": _on_exec,
    "socket.connect": _on_network,
    "socket.sendto": _on_network,
    "http.client.send": _on_network,
}
