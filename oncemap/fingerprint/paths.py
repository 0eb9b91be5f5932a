"""Files that a function reads through a captured path or a constant name."""

import io
import os
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from oncemap.fingerprint.files import file_digest, glob_digest
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import MISSING, PATH_METHODS, Frame, is_path
from oncemap.fingerprint.origins import function_package
from oncemap.fingerprint.symbols import Symbol
from oncemap.fingerprint.walk import Walk

# What of a path the code can see: its "name", whether it "exists", or the content of a "file", "folder" or "glob".
Sight = tuple[str, str]
_WRITING_METHODS = ("mkdir", "touch", "unlink", "write_bytes", "write_text")
_NAMING = ("name", "parts", "stem", "suffix", "suffixes")
_TESTS = ("exists", "is_dir", "is_file", "isdir", "isfile")
_LISTINGS = ("glob", "iterdir", "listdir", "rglob", "scandir", "walk")
# Calls that are known by their names not to read the file that they are given, or to read a whole folder.
_NOT_READERS = (
    *("append", "basename", "dump", "endswith", "FileHandler", "imsave", "imwrite", "join", "makedirs", "mkdir"),
    *("print", "remove", "replace", "save", "split", "startswith", "to_", "unlink", "write"),
)
_FOLDER_READERS = ("from_pretrained", "load", "read_", "scan_", *_LISTINGS)
_READERS = ("Path", "from_file", "imread", "load", "open", "read_", "scan_")
_DEPTH = 6


def link_files(walk: Walk, node: Node, path: Any, symbol: Symbol, frame: Frame, literal: bool = False) -> bool:
    """Count the files that code reads by way of a path, and say whether the path itself matters."""
    sights = dict.fromkeys(_sights(path, symbol, frame, set(), 0))
    named = any(how == "name" for how, _ in sights)
    for how, name in sights:
        if how == "exists":
            node.facts.append(os.path.exists(name))
        elif how != "name":
            named |= not link_file(walk, node, name, how, shown=path if literal else None)
    return named


def link_file(walk: Walk, node: Node, name: str, how: str = "file", shown: str | None = None) -> bool:
    if how == "glob" or os.path.isfile(name) or (how == "folder" and os.path.isdir(name)):
        walk.link(node, f"file {shown or 'content'}", _content, name, how, name=shown, variable=True)
        return True
    return False


def names_opened(frame: Frame) -> Iterator[str]:
    """The attributes and keys that code reads as file names from values that it is handed; "*" for list elements."""
    for call in frame.analysis.calls:
        called = call.base.name if call.base and isinstance(call.base.name, str) else ""
        if not call.args or not called.startswith(_READERS) or (called == "open" and _writes(call, 1, frame)):
            continue
        for arg in (call.args[0], *call.args[0].sources):
            key = arg.args[0] if arg.kind == "item" else None
            if frame.value(arg) is not MISSING or (called == "Path" and set(call.attrs) <= set(_WRITING_METHODS)):
                continue
            if arg.kind == "attr" or (key and key.kind == "const"):
                yield str((key or arg).name)
            elif arg.kind in ("element", "parameter"):
                yield "*"


def link_if_opened(walk: Walk, node: Node, name: str, text: object) -> None:
    """Count the file that a string in a whole value names, if some code opens what it finds under that name."""

    def attempt() -> bool:
        if opened := name in walk.opened:
            node.facts += [name] if link_file(walk, node, str(text)) else []
        return opened

    if type(text) is str and looks_like_file(text):
        walk.later(attempt)


def looks_like_file(text: str) -> bool:
    return ("." in text or "/" in text) and len(text) < 1024 and "\n" not in text


def _content(walk: Walk, node: Node, name: str, how: str) -> None:
    try:
        node.say("file", walk.survey or (glob_digest if how == "glob" else file_digest)(name))
    except OSError as error:
        node.say("unreadable file", error.errno)


def _sights(path: Any, symbol: Symbol, frame: Frame, seen: set[Any], depth: int) -> Iterator[Sight]:
    name = os.fspath(path)
    if (symbol, name) in seen:
        return
    seen.add((symbol, name))
    if symbol.items or not (symbol.uses or symbol.attrs):
        yield "name", name
    for how, other in symbol.uses:
        made = frame.value(other) if how in ("operand", "pass") else MISSING
        if type(made) is str or is_path(made):
            yield from _sights(made, other, frame, seen, depth)
        elif how == "pass":
            yield from _passed(path, symbol, other, frame, seen, depth)
        else:
            yield "name", name
            if how in ("escape", "return", "store") and (is_path(path) or looks_like_file(name)):
                yield "file", name
    for method, member in symbol.attrs.items():
        if not is_path(path) or method in _NAMING:
            yield "name", name
        elif method == "parent":
            yield from _sights(path.parent, member, frame, seen, depth)
        elif method in (*PATH_METHODS, "parents") and not member.attrs and member.hows() <= {"call"}:
            for result in (*member.calls(), *member.items.values()):
                made = frame.value(result)
                yield from [("name", name)] if made is MISSING else _sights(made, result, frame, seen, depth)
        else:
            yield from _method(name, method, member, frame)


def _method(name: str, method: str, member: Symbol, frame: Frame) -> Iterator[Sight]:
    if method == "open" and member.only_called() and all(_writes(call, 0, frame) for call in member.calls()):
        return
    if method in ("open", "read_bytes", "read_text"):
        yield "file", name
    elif method not in _WRITING_METHODS:
        yield "name", name
        yield "exists" if method in _TESTS else "folder" if method in _LISTINGS else "file", name


def _passed(path: Any, symbol: Symbol, call: Symbol, frame: Frame, seen: set[Any], depth: int) -> Iterator[Sight]:
    name, callee = os.fspath(path), frame.value(call.base)
    called = call.base.name if call.base and isinstance(call.base.name, str) else ""
    opens = (callee is io.open or callee is os.open) and call.args[:1] == [symbol]
    if not opens:
        yield "name", name
    if opens or called == "open":
        if not _writes(call, 1, frame):
            yield "file", name
    elif depth < _DEPTH and (inner := _parameter(callee, symbol, call, path)):
        yield from _sights(path, *inner, seen, depth + 1)
    elif called in _TESTS:
        yield "exists", name
    elif called in ("glob", "iglob") and getattr(callee, "__module__", None) == "glob":
        yield "glob", name
    elif not called.startswith(_NOT_READERS):
        yield "folder" if called.startswith(_FOLDER_READERS) else "file", name


def _parameter(callee: Any, symbol: Symbol, call: Symbol, path: Any) -> tuple[Symbol, Frame] | None:
    """The parameter of a function of the user's that an argument is bound to."""
    before = [callee.__self__] if type(callee) is MethodType else []
    function = callee.__func__ if before else callee
    if type(function) is not FunctionType or function_package(function):
        return None
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = [*zip(names[len(before) :], call.args, strict=False), *call.keywords.items()]
    found = [name for name, arg in given if arg is symbol]
    frame = Frame(function, dict(zip(names, before, strict=False)) | dict.fromkeys(found, path))
    parameter = frame.analysis.parameters.get(found[0]) if len(found) == 1 else None
    return (parameter, frame) if parameter else None


def _writes(call: Symbol, place: int, frame: Frame) -> bool:
    mode = frame.value(call.args[place] if len(call.args) > place else call.keywords.get("mode"))
    if type(mode) is int:
        return bool(mode & os.O_WRONLY)
    return type(mode) is str and "+" not in mode and set(mode) <= set("awxbt") and bool(set(mode) & set("awx"))
