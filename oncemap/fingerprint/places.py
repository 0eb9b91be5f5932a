"""Proof that code uses a path only to find files, so that where the project is cannot reach its result.

Each value that is made from the path has a depth: how many of its last parts are beneath the project's folder.
"""

import os
from pathlib import PurePath

from oncemap.fingerprint.calling import handed, is_users_call
from oncemap.fingerprint.code.errors import is_message, is_only_shown, reads_error
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings
from oncemap.fingerprint.premises import Premise

_MOST_STEPS = 500
_SAME = ("Path", "absolute", "abspath", "as_posix", "fspath", "normpath", "realpath", "resolve", "str")
_LISTINGS = ("glob", "iglob", "iterdir", "rglob")
_COLLECTIONS = ("list", "sorted", "tuple")
_NAMING = ("name", "stem", "suffix", "suffixes")
_ASKING = ("filename", "name_or_path")  # what a reader's result may tell of its file
# What these give says nothing of where a file is.
_USERS = (
    *("CrossEncoder", "SentenceTransformer", "connect", "dump", "exists", "from_file", "from_pretrained", "getsize"),
    *("imread", "imwrite", "is_dir", "is_file", "isdir", "isfile", "listdir", "load", "load_file", "loadtxt"),
    *("fromfile", "genfromtxt", "stat"),
    *("makedirs", "mkdir", "open", "read", "save", "savez", "touch", "unlink", "write"),
)
_USERS_BY_PREFIX = ("read_", "scan_", "to_csv", "to_json", "to_parquet", "write_")


def in_project(path: str, project: str) -> tuple[str, ...] | None:
    """The parts of a path beneath the project's folder, if it is there."""
    is_inside = project != os.sep and os.path.join(path, "").startswith(project)
    parts = PurePath(path[len(project) :]).parts
    return parts if is_inside and os.pardir not in parts else None


def only_locates(symbol: Symbol, bindings: Bindings, depth: int) -> list[Premise] | None:
    """What that rests on, or None if the path has any other use."""
    proof = _Proof()
    return [*proof.premises, Premise(unless=proof.may_learn_path)] if proof.path(symbol, bindings, depth) else None


class _Proof:
    def __init__(self) -> None:
        self.premises: list[Premise] = []
        self._steps = 0
        self._paths_met: set[Symbol] = set()
        self._opens = False

    def may_learn_path(self, bindings: Bindings) -> bool:
        """Whether a function may get the path back, from an error or from what was opened or loaded."""
        attributes = [it for it in bindings.analysis.attributes if it.base and it.base not in self._paths_met]
        asked = {it.name for it in attributes if it.base and _may_be_file(it.base, bindings)}
        return (self._opens and "name" in asked) or not asked.isdisjoint(_ASKING) or reads_error(bindings.analysis)

    def path(self, symbol: Symbol, bindings: Bindings, depth: int) -> bool:
        self._steps += 1
        self._paths_met.add(symbol)
        if depth < 0 or symbol.items or self._steps > _MOST_STEPS:
            return False
        by_attributes = all(self._attribute(name, use, bindings, depth) for name, use in symbol.attrs.items())
        return by_attributes and all(self._use(how, symbol, other, bindings, depth) for how, other in symbol.uses)

    def _attribute(self, name: str, use: Symbol, bindings: Bindings, depth: int) -> bool:
        if name in _NAMING:
            return depth > 0
        if name == "parent":
            return self.path(use, bindings, depth - 1)
        if name == "parents":
            ups = [(up, item) for up, item in use.items.items() if type(up) is int and up >= 0]
            is_indexed = len(ups) == len(use.items) and not use.uses and not use.attrs
            return is_indexed and all(self.path(item, bindings, depth - 1 - up) for up, item in ups)
        if name in _LISTINGS and use.only_called():
            return all(_go_down(call.args, bindings) and self._paths(call, bindings, depth + 1) for call in use.calls())
        return use.only_called() and all(self._call(name, call, call.args, bindings, depth) for call in use.calls())

    def _use(self, how: str, symbol: Symbol, other: Symbol, bindings: Bindings, depth: int) -> bool:
        if how == "store":
            return other.kind == "local" and self.path(other, bindings, depth)
        if how == "operand":
            return self._operand(symbol, other, bindings, depth)
        if how != "pass":
            return how == "none"
        if found := handed(symbol, other, bindings):
            self.premises += found.premises
            return all(self.path(*site, depth) for site in found.parameters)
        if is_users_call(other, bindings) or _is_written_out(symbol, other):
            return False
        if other.args[:1] == [symbol] and symbol not in other.args[1:]:
            return self._call(other.called(), other, other.args[1:], bindings, depth)
        return _uses_file(other)

    def _operand(self, symbol: Symbol, result: Symbol, bindings: Bindings, depth: int) -> bool:
        first, *rest = result.args
        if result.name == "format":
            return self.path(result, bindings, depth)
        if result.name == "concat" and result.uses and is_only_shown(result):
            return True
        if first is not symbol or not _go_down(rest, bindings):
            return False
        if result.name == "/":
            return self.path(result, bindings, depth + 1)
        start = bindings.value(rest[0]) if rest else None
        begins_part = type(start) is str and start.startswith(("/", os.sep))
        return result.name in ("+", "concat") and (begins_part or depth > 0) and self.path(result, bindings, depth)

    def _call(self, name: str, call: Symbol, others: list[Symbol], bindings: Bindings, depth: int) -> bool:
        """A method of the path, or a function that takes it first."""
        if name in _SAME and not others:
            return self.path(call, bindings, depth)
        if name in ("Path", "joinpath") or bindings.value(call.base) is os.path.join:
            return _go_down(others, bindings) and self.path(call, bindings, depth + 1)
        if name == "dirname":
            return self.path(call, bindings, depth - 1)
        if name in ("with_name", "with_suffix", "basename"):
            return depth > 0 and (name == "basename" or self.path(call, bindings, depth))
        if name in _LISTINGS:  # the path is a pattern
            return self._paths(call, bindings, depth)
        self._opens |= name == "open"
        return _uses_file(call)

    def _paths(self, symbol: Symbol, bindings: Bindings, depth: int) -> bool:
        """A collection of them."""
        for how, other in symbol.uses:
            is_copied = how == "pass" and other.called() in _COLLECTIONS and not other.keywords
            is_counted = how == "pass" and other.called() == "len"
            if not (how == "iterate" or is_counted or (is_copied and self._paths(other, bindings, depth))):
                return False
        is_looped_over = len(symbol.elements) >= sum(how == "iterate" for how, _ in symbol.uses)
        are_found = all(self.path(element, bindings, depth) for element in symbol.elements)
        return is_looped_over and are_found and not symbol.attrs and not symbol.items


def _go_down(parts: list[Symbol], bindings: Bindings) -> bool:
    """Whether no part that is known leads up or stays put. For any other, the watch has the path as it was spelt."""
    texts = [text for text in map(bindings.value, parts) if type(text) is str]
    return not any(text in ("", os.curdir) or os.pardir in text for text in texts)


def _may_be_file(symbol: Symbol, bindings: Bindings) -> bool:
    is_path = symbol.kind == "op" or symbol.called() == "Path"
    return not is_path and bindings.value(symbol) is MISSING


def _is_written_out(symbol: Symbol, call: Symbol) -> bool:
    """Whether the path is what is written, and not where."""
    is_first = call.args[:1] == [symbol]
    if call.called() == "write":
        return len(call.args) == 1
    return call.called() in ("write_bytes", "write_text") or (call.called() == "dump" and is_first)


def _uses_file(call: Symbol) -> bool:
    """Some readers can be asked for a column of paths, and what `open` gives knows its name."""
    adds_paths = any(name.startswith("include_") or name == "filename" for name in call.keywords)
    asks_name = not call.attrs.keys().isdisjoint(("name", *_ASKING))
    is_user = call.called() in _USERS or call.called().startswith(_USERS_BY_PREFIX) or is_message(call)
    return is_user and not adds_paths and not asks_name
