"""Files that a function reads through a captured path or a constant name."""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType, MethodType
from typing import Any

from oncemap.fingerprint.code import queries
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import MISSING, PATH_METHODS, Bindings, is_path
from oncemap.fingerprint.walk import Walk
from oncemap.inputs.input import ABSENT, DENIED
from oncemap.inputs.names import has_wildcard
from oncemap.inputs.packages import function_package

# What of a path the code can see: its "name", one of _TESTS, or the content of a "file", "folder" or "glob".
# A "write" needs its name, and an "append" nothing. A file that is "handed on" may be read by unknown code.
Sight = tuple[str, str]
_WRITING_METHODS = ("mkdir", "touch", "unlink", "write_bytes", "write_text")
_NAMING = ("name", "parts", "stem", "suffix", "suffixes")
_TESTS = ("exists", "is_dir", "is_file", "isdir", "isfile")
_LISTINGS = ("glob", "iterdir", "listdir", "rglob", "scandir", "walk")
# Calls that are known by their names not to read the file that they are given, or to read a whole folder.
_NOT_READERS = (
    *("append", "basename", "dump", "endswith", "FileHandler", "imsave", "imwrite", "join", "makedirs", "mkdir"),
    *("print", "remove", "replace", "save", "split", "startswith", "to_", "unlink", "write"),
    *("debug", "error", "exception", "info", "warn"),
)
_FOLDER_READERS = (
    *("CrossEncoder", "dataset", "from_pretrained", "ImageFolder", "load", "ParquetDataset", "pipeline", "read_"),
    *("scan_", "SentenceTransformer", *_LISTINGS),
)
_READERS = ("Path", "from_file", "imread", "load", "open", "read_", "scan_")
_COMPARING = ("__eq__", "__ge__", "__gt__", "__hash__", "__le__", "__lt__", "__repr__")
_DEPTH = 6
_LONGEST = 1024
SEARCHED = 100  # how many entries of a container may be the names of files that count


def link_files(walk: Walk, node: Node, path: Any, symbol: Symbol, bindings: Bindings) -> bool:
    """Count the files that code reads by way of a path, and say whether the path itself matters."""
    return _link_sights(walk, node, _sights(path, symbol, bindings, set(), 0))


def _link_sights(walk: Walk, node: Node, sights: Iterable[Sight], shown: str | None = None) -> bool:
    named = False
    for how, name in dict.fromkeys(sights):
        if how in _TESTS:
            kind = walk.state_of("kind", name)
            node.facts.append((kind == "file", kind == "folder"))
        elif how in ("name", "write") or (how != "append" and not link_file(walk, node, name, how, shown)):
            named = True
    return named


def link_file(walk: Walk, node: Node, name: str, how: str = "file", shown: str | None = None) -> bool:
    if how == "glob" or walk.state_of("kind", name) in ("file", how):
        walk.link(node, f"file {shown or 'content'}", _content, name, how, name=shown, variable=True)
        return True
    return False


def link_roots(walk: Walk, node: Node, bindings: Bindings) -> None:
    """Count the files that code names with no captured value: in constants, in queries, or from the working folder."""
    for text, symbol in bindings.analysis.literals.items():
        _link_sights(walk, node, _sights(text, symbol, bindings, set(), 0), text)
    for name in queries.files(bindings.queries) if bindings.queries else ():
        link_file(walk, node, name, "glob" if _is_glob(name) else "file")
    for call in bindings.analysis.calls:
        if call.called() in ("cwd", "getcwd", "home") and (folder := bindings.value(call)) is not MISSING:
            node.facts += [os.fspath(folder)] if link_files(walk, node, folder, call, bindings) else []


def note(walk: Walk, bindings: Bindings) -> None:
    """Record the attributes and keys that code reads, and whether it opens a name that it got in any other way."""
    if bindings.function.__name__ in _COMPARING:  # these take every field of a dataclass, and open none
        return
    for symbol in (*bindings.analysis.attributes, *bindings.analysis.entries, *bindings.analysis.calls):
        keyed = symbol.kind == "item" or (symbol.kind == "call" and symbol.called() == "get")
        name = symbol.name if symbol.kind == "attr" else keyed and symbol.args and bindings.value(symbol.args[0])
        if type(name) is str and not symbol.only_called():
            walk.handed.setdefault(name, []).append((symbol, bindings))
    for call in bindings.analysis.calls:
        called = call.called()
        if not call.args or not called.startswith(_READERS) or (called == "open" and _writes(call, 1, bindings)):
            continue
        if called != "Path" or not set(call.attrs) <= set(_WRITING_METHODS):
            walk.opens_any |= any(_is_unnamed(arg, bindings) for arg in (call.args[0], *call.args[0].sources))


def _is_unnamed(symbol: Symbol, bindings: Bindings) -> bool:
    computed = symbol.kind == "item" and symbol.args[0].kind != "const"
    return (computed or symbol.kind in ("element", "parameter", "unknown")) and bindings.value(symbol) is MISSING


def link_member(walk: Walk, node: Node, name: str, path: Any) -> None:
    """Count the files that code would read through a string or path in a whole value, on finding it by its name.

    A path that no code is seen to write to may be read in ways that are not seen, so its file always counts.
    """
    if type(path) is str and not looks_like_file(path):
        walk.searched[name] += 1
        if walk.searched[name] > SEARCHED or len(path) >= _LONGEST:
            return
    counted: set[Sight] = set()
    done = -1 if is_path(path) else 0

    def attempt() -> bool:
        nonlocal done
        uses = walk.handed.get(name, [])
        if done == len(uses):
            return False
        sights = {
            sight
            for symbol, bindings in uses
            if (value := bindings.value(symbol)) is MISSING or value is path
            for sight in _sights(path, symbol, bindings.assuming(symbol, path), set(), 0)
            if sight[0] != "handed on" or is_path(path)
        }
        if is_path(path) and sights.isdisjoint((how, os.fspath(path)) for how in ("write", "append")):
            sights.add(("file", os.fspath(path)))
        _link_sights(walk, node, sorted(sights - counted))
        counted.update(sights)
        done = len(uses)
        return False

    walk.later(attempt)


def link_if_opened(walk: Walk, node: Node, items: Iterable[object]) -> None:
    """Count the files that the first strings of a container name, if some code opens whatever it is handed."""

    def attempt() -> bool:
        for text in texts if walk.opens_any else ():
            link_file(walk, node, text)
        return walk.opens_any

    if texts := [item for item in islice(items, SEARCHED) if type(item) is str and looks_like_file(item)]:
        walk.later(attempt)


def looks_like_file(text: str) -> bool:
    return ("." in text or "/" in text) and len(text) < _LONGEST and "\n" not in text


def _is_glob(text: str) -> bool:
    return "*" in text and "://" not in text and looks_like_file(text)


def _content(walk: Walk, node: Node, name: str, how: str) -> None:
    if how == "glob" and not has_wildcard(name):
        state = ABSENT
    else:
        state = walk.state_of("content" if how != "glob" and walk.state_of("kind", name) == "file" else "tree", name)
    if state == DENIED:
        node.say("unreadable file", errno.EACCES)
    else:
        node.say("file", None if state == ABSENT else state)


def _sights(path: Any, symbol: Symbol, bindings: Bindings, seen: set[Any], depth: int) -> Iterator[Sight]:
    name = os.fspath(path)
    if (symbol, name) in seen:
        return
    seen.add((symbol, name))
    if symbol.items or not (symbol.uses or symbol.attrs):
        yield "name", name
    for how, other in symbol.uses:
        is_key = other.called() in ("get", "getenv") and other.args[:1] == [symbol]
        made = bindings.value(other) if how in ("operand", "pass") and not is_key else MISSING
        if type(made) is str or is_path(made):
            yield from _sights(made, other, bindings, seen, depth)
        elif how == "pass":
            yield from _passed(path, symbol, other, bindings, seen, depth)
        else:
            yield "name", name
            if how in ("escape", "return", "store") and (is_path(path) or looks_like_file(name)):
                yield "handed on", name
    for method, member in symbol.attrs.items():
        if not is_path(path) or method in _NAMING:
            yield "name", name
            for call in member.calls() if method == "format" else ():
                if type(made := bindings.value(call)) is str:
                    yield from _sights(made, call, bindings, seen, depth)
        elif method == "parent":
            yield from _sights(path.parent, member, bindings, seen, depth)
        elif method in (*PATH_METHODS, "parents") and not member.attrs and member.hows() <= {"call"}:
            for result in (*member.calls(), *member.items.values()):
                made = bindings.value(result)
                yield from [("name", name)] if made is MISSING else _sights(made, result, bindings, seen, depth)
        else:
            yield from _method(name, method, member, bindings)


def _method(name: str, method: str, member: Symbol, bindings: Bindings) -> Iterator[Sight]:
    if method == "open" and member.only_called() and all(_writes(call, 0, bindings) for call in member.calls()):
        yield from ((_writes(call, 0, bindings), name) for call in member.calls())
    elif method in _WRITING_METHODS:
        yield "write" if method.startswith("write") else "append", name
    elif method in ("open", "read_bytes", "read_text"):
        yield "file", name
    elif method in _TESTS:
        yield method, name
    else:
        yield "name", name
        yield "folder" if method in _LISTINGS else "file", name


def _passed(path: Any, symbol: Symbol, call: Symbol, bindings: Bindings, seen: set[Any], depth: int) -> Iterator[Sight]:
    name, callee = os.fspath(path), bindings.value(call.base)
    called = call.called()
    opens = (callee is io.open or callee is os.open) and call.args[:1] == [symbol]
    if not opens:
        yield "name", name
    if opens or called == "open":
        yield _writes(call, 1, bindings) or "file", name
    elif depth < _DEPTH and (inner := _parameter(callee, symbol, call, path)):
        yield from _sights(path, *inner, seen, depth + 1)
    elif called in _TESTS:
        yield called, name
    elif (called in ("glob", "iglob") and getattr(callee, "__module__", None) == "glob") or (
        called.startswith(_FOLDER_READERS) and not called.startswith(_LISTINGS) and _is_glob(name)
    ):
        yield "glob", name
    elif not called.startswith(_NOT_READERS):
        yield "folder" if called.startswith(_FOLDER_READERS) else "file", name


def _parameter(callee: Any, symbol: Symbol, call: Symbol, path: Any) -> tuple[Symbol, Bindings] | None:
    """The parameter of a function of the user's that an argument is bound to."""
    before = [callee.__self__] if type(callee) is MethodType else []
    function = callee.__func__ if before else callee
    if type(function) is not FunctionType or function_package(function):
        return None
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = [*zip(names[len(before) :], call.args, strict=False), *call.keywords.items()]
    found = [name for name, arg in given if arg is symbol]
    bindings = Bindings(function, dict(zip(names, before, strict=False)) | dict.fromkeys(found, path))
    parameter = bindings.analysis.parameters.get(found[0]) if len(found) == 1 else None
    return (parameter, bindings) if parameter else None


def _writes(call: Symbol, place: int, bindings: Bindings) -> str:
    """Whether a call of `open` is a "write" or an "append". Nothing, if it may read."""
    mode = bindings.value(call.args[place] if len(call.args) > place else call.keywords.get("mode"))
    if type(mode) is int and mode & os.O_WRONLY:
        return "append" if mode & os.O_APPEND else "write"
    if type(mode) is str and set(mode) <= set("awxbt") and set(mode) & set("awx"):
        return "append" if "a" in mode else "write"
    return ""
